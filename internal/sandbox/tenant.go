package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/process"
)

const (
	tenantAdminUser = "tenant-admin"
	hubUser         = "kubernetes-admin"
	hubGroup        = "kubeadm:cluster-admins"
	workerCount     = 3
)

func (c *Cluster) defineProcesses() error {
	s := c.sandbox
	define := func(role, path string, args, env []string) *process.Process {
		name := c.Context() + "-" + role
		return process.New(process.Spec{Name: name, Path: path, Args: args, Env: env, Dir: c.file(""), Log: s.dir.log(name)})
	}
	flags, err := s.apiServerFlags(c.port, c.etcdPrefix(), c.file("tokens.key"))
	c.APIServer = define("apiserver", s.programs.APIServer, append(flags,
		"--tls-cert-file="+c.file("server.crt"),
		"--tls-private-key-file="+c.file("server.key"),
		// The paths are relative because this flag cannot carry a comma or colon.
		"--tls-sni-cert-key=../../pki/server.crt,../../pki/server.key:"+c.config.ServerName,
		"--client-ca-file="+c.file("clients-ca.crt"),
		"--token-auth-file="+c.file("tokens.csv"),
	), s.options.kubernetesEnv())
	c.controllers = define("controller-manager", s.programs.ControllerManager,
		append(controllerManagerFlags(c.file("admin.kubeconfig")), "--controllers=namespace-controller,garbage-collector-controller"), s.options.kubernetesEnv())
	c.Runner = define("runner", s.options.program("runner"),
		[]string{"--kubeconfig=" + c.file("runner.kubeconfig"), "--http-address=" + loopback + ":0"}, s.networkEnv(string(c.UID)))
	return err
}

func (c *Cluster) startTenant(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	tokens := fmt.Sprintf("%s,%s,%[2]s,system:masters\n", c.config.BearerToken, tenantAdminUser)
	if err := errors.Join(
		c.servers.WriteServer(c.file("server"), c.serverNames()...),
		os.WriteFile(c.file("tokens.csv"), []byte(tokens), 0o600),
		writeKubeconfig(c.file("admin.kubeconfig"), c.config),
	); err != nil {
		return err
	}
	if err := c.APIServer.Start(); err != nil {
		return err
	}
	if err := c.Await(ctx); err != nil {
		return err
	}
	if err := once(c.file(populatedMarker), func() error { return c.client.Ensure(ctx, c.initialObjects()...) }); err != nil {
		return err
	}
	return errors.Join(
		c.controllers.Start(),
		c.route(c.Address()),
		c.sandbox.kubeconfig.set("", map[string]*rest.Config{c.Context(): c.config}),
	)
}

// route points the cluster's two names at address, or at nothing.
func (c *Cluster) route(address string) error {
	return errors.Join(c.sandbox.proxy.Route(c.Target(), address), c.sandbox.proxy.Route(c.inClusterTarget(), address))
}

func (c *Cluster) serverNames() []string {
	return []string{
		c.ControlPlane(), c.serviceHost(), c.serviceHost() + ".cluster.local", loopback, c.inClusterIP(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	}
}

// inClusterIP is the API server's address as the tenant's Pods know it. It lies
// in 198.18.0.0/15, which is reserved for tests, and only the proxy knows it.
func (c *Cluster) inClusterIP() string {
	sum := sha256.Sum256([]byte(c.UID))
	return netip.AddrFrom4([4]byte{198, 18 + sum[0]%2, sum[1], 1 + sum[2]%254}).String()
}

func (c *Cluster) inClusterTarget() string { return fmt.Sprintf("%s:%d", c.inClusterIP(), tenantPort) }

// initialObjects are those of a new Kamaji cluster with three workers.
func (c *Cluster) initialObjects() []*kube.Object {
	endpoints := kube.Kind{Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice"}.New("default", "kubernetes", kube.Fields{
		"addressType": "IPv4",
		"endpoints":   []kube.Fields{{"addresses": []string{c.inClusterIP()}, "conditions": kube.Fields{"ready": true}}},
		"ports":       []kube.Fields{{"name": "https", "port": tenantPort, "protocol": "TCP"}},
	})
	endpoints.SetLabels(map[string]string{"kubernetes.io/service-name": "kubernetes"})
	objects := []*kube.Object{
		groupBinding("", hubGroup, "ClusterRole", "cluster-admin", hubGroup),
		kube.Kind{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass"}.New("", "standard", kube.Fields{
			"provisioner": "sandbox.kube-dc.com/storage", "allowVolumeExpansion": true,
		}),
		endpoints,
	}
	size := kube.Fields{"cpu": "8", "memory": "32Gi", "pods": "110"}
	for i := range workerCount {
		node := kube.Core("Node").New("", fmt.Sprintf("worker-%d", i+1), kube.Fields{"status": kube.Fields{
			"capacity":    size,
			"allocatable": size,
			"conditions":  []kube.Fields{{"type": "Ready", "status": "True", "reason": "KubeletReady"}},
		}})
		node.SetLabels(map[string]string{"kubernetes.io/hostname": node.GetName()})
		objects = append(objects, node)
	}
	return objects
}
