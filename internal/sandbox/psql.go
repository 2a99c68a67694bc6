package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"

	"github.com/servicehub/servicehub/internal/sandbox/cnpg"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// PSQL returns psql for the running sandbox in dir, logged in with the Secret that a binding has delivered.
// It does what a pod in the tenant cluster would, but looks up the Service's address itself.
func PSQL(ctx context.Context, dir, project, binding string, args ...string) (*exec.Cmd, error) {
	folder := layout(dir)
	switch {
	case !exists(folder.path("kubeconfig")):
		return nil, fmt.Errorf("%s is not a sandbox's folder; name one with --dir", dir)
	case !exists(folder.databases()):
		return nil, fmt.Errorf("the sandbox in %s only simulates its databases. %s", dir, HowToGetPostgreSQL)
	}
	tenant, secret, err := deliveredSecret(ctx, &kubeconfigFile{path: folder.path("kubeconfig")}, project, binding)
	if utilnet.IsConnectionRefused(err) {
		return nil, fmt.Errorf("the sandbox in %s is not running; start it with make run", dir)
	} else if err != nil {
		return nil, err
	}
	text := func(key string) string { return string(secret.Data[key]) }
	address, port, err := resolve(ctx, tenant, text("host"))
	if err != nil {
		return nil, err
	}
	authority := folder.pki(fmt.Sprintf("database-%x.crt", sha256.Sum256(secret.Data["ca.crt"])))
	if err := once(authority+".written", func() error { return os.WriteFile(authority, secret.Data["ca.crt"], 0o600) }); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, folder.path("bin", "psql"), args...)
	login := map[string]string{
		"PGHOST": text("host"), "PGHOSTADDR": address, "PGPORT": strconv.Itoa(int(port)), "PGDATABASE": text("dbname"),
		"PGUSER": text("username"), "PGPASSWORD": text("password"), "PGSSLMODE": text("sslmode"), "PGSSLROOTCERT": authority,
	}
	// A connection service would outrank the variables above.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return login[name] != "" || name == "PGSERVICE"
	})
	for name, value := range login {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

// HowToGetPostgreSQL is for a user whose sandbox has none.
const HowToGetPostgreSQL = "For real ones, install PostgreSQL 14 or later (apt install postgresql) or micromamba, and start again."

func deliveredSecret(ctx context.Context, kubeconfig *kubeconfigFile, project, name string) (kubernetes.Interface, *corev1.Secret, error) {
	config, err := kubeconfig.config(OperatorContext)
	if err != nil {
		return nil, nil, err
	}
	management, err := kube.NewClient(config)
	if err != nil {
		return nil, nil, err
	}
	binding, err := management.Get(ctx, servicesKind("ServiceBinding"), project, name)
	if err != nil {
		return nil, nil, fmt.Errorf("in the Project %s: %w", project, err)
	}
	secretName := kube.String(binding, "status", "secretRef", "name")
	if secretName == "" {
		return nil, nil, fmt.Errorf("the binding has not delivered its Secret; see: kubectl describe servicebinding %s -n %s", name, project)
	}
	service, err := management.Get(ctx, servicesKind("ManagedService"), project, kube.String(binding, "spec", "serviceRef", "name"))
	if err != nil {
		return nil, nil, fmt.Errorf("find the binding's service: %w", err)
	}
	if config, err = kubeconfig.config(tenantContext(project, kube.String(service, "status", "cluster"))); err != nil {
		return nil, nil, err
	}
	tenant, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, nil, err
	}
	secret, err := tenant.CoreV1().Secrets(kube.String(binding, "status", "secretRef", "namespace")).Get(ctx, secretName, metav1.GetOptions{})
	return tenant, secret, err
}

// resolve plays the cluster's DNS and kube-proxy: it returns the address of a ready pod behind the Service that a host names.
func resolve(ctx context.Context, tenant kubernetes.Interface, host string) (address string, port int32, err error) {
	name, namespace, _ := strings.Cut(strings.TrimSuffix(host, ".svc"), ".")
	service, err := tenant.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", 0, fmt.Errorf("look up %s: %w", host, err)
	}
	pods, err := tenant.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.Set(service.Spec.Selector).String()})
	if err != nil {
		return "", 0, err
	}
	for _, pod := range pods.Items {
		ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
		for _, port := range pod.Spec.Containers[0].Ports {
			if ready && port.Name == cnpg.PortName {
				return pod.Status.PodIP, port.ContainerPort, nil
			}
		}
	}
	return "", 0, fmt.Errorf("no instance is ready behind %s", host)
}
