package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// editAdminSecret changes the kubeconfig Secret as the Project's admin.
func (c *cluster) editAdminSecret(t *testing.T, edit func(*corev1.Secret)) {
	t.Helper()
	secrets := c.project.admin.kube.CoreV1().Secrets(c.Project)
	secret, err := secrets.Get(t.Context(), c.SecretName(), metav1.GetOptions{})
	check(t, err)
	edit(secret)
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	check(t, err)
}

func (c *cluster) editAdminUser(t *testing.T, edit func(*clientcmdapi.AuthInfo)) {
	t.Helper()
	c.editAdminSecret(t, func(secret *corev1.Secret) {
		config, err := clientcmd.Load(secret.Data["admin.svc"])
		check(t, err)
		for _, user := range config.AuthInfos {
			edit(user)
		}
		secret.Data["admin.svc"], err = clientcmd.Write(*config)
		check(t, err)
	})
}

func (c *cluster) awaitConnectorFailure(t *testing.T, reason string) {
	t.Helper()
	c.awaitCondition(t, v1alpha1.ConditionConnectorHealthy, metav1.ConditionFalse, reason)
}

func (c *cluster) awaitAccepting(t *testing.T) {
	t.Helper()
	c.awaitCondition(t, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionTrue, "")
}

func TestAKubeconfigCannotMakeTheHubRunAProgramOrReadAFile(t *testing.T) {
	t.Parallel()
	p, dir := sharedEnv(t).newProject(t), t.TempDir()
	ran, file := filepath.Join(dir, "ran"), filepath.Join(dir, "file")
	check(t, os.WriteFile(file, []byte("marker"), 0o600))
	for name, edit := range map[string]func(*clientcmdapi.AuthInfo){
		"exec": func(u *clientcmdapi.AuthInfo) {
			*u = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
				APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{ran}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			}}
		},
		"provider":    func(u *clientcmdapi.AuthInfo) { u.AuthProvider = &clientcmdapi.AuthProviderConfig{Name: "oidc"} },
		"token-file":  func(u *clientcmdapi.AuthInfo) { u.TokenFile = file },
		"certificate": func(u *clientcmdapi.AuthInfo) { u.ClientCertificate, u.ClientCertificateData = file, nil },
	} {
		m := p.newMock(t, name)
		m.editAdminUser(t, edit)
		m.register(t)
		m.awaitConnectorFailure(t, "KubeconfigUnsafe")
		check(t, expectEqual(0, len(m.Requests())))

		check(t, m.PublishKubeconfig(t.Context()))
		m.awaitAccepting(t)
		m.editAdminUser(t, edit)
		m.awaitConnectorFailure(t, "KubeconfigUnsafe")
		m.awaitPhase(t, v1alpha1.RegistrationSuspended)
	}
	if _, err := os.Stat(ran); !os.IsNotExist(err) {
		t.Errorf("the program ran: %v", err)
	}
}

func TestOnlyTheAdminSvcKeyOfTheControlPlanesOwnSecretIsUsed(t *testing.T) {
	t.Parallel()
	m := sharedEnv(t).newProject(t).newMock(t, "db")
	m.editAdminSecret(t, func(s *corev1.Secret) {
		s.Data = map[string][]byte{"admin.svc": s.Data["admin.svc"], "admin.conf": []byte("unusable")}
	})
	m.register(t)
	m.awaitAccepting(t)
	for reason, edit := range map[string]func(*corev1.Secret){
		"KubeconfigKeyMissing":    func(s *corev1.Secret) { delete(s.Data, "admin.svc") },
		"KubeconfigInvalid":       func(s *corev1.Secret) { s.Data["admin.svc"] = []byte("{") },
		"KubeconfigNotControlled": func(s *corev1.Secret) { s.OwnerReferences = nil },
	} {
		m.editAdminSecret(t, edit)
		m.awaitConnectorFailure(t, reason)
		check(t, m.PublishKubeconfig(t.Context()))
		m.awaitAccepting(t)
	}
}

func TestWatchesFollowANewCredentialAuthorityAndAddress(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	service := p.readyService(t, "orders", c.Name)
	engine := crds.PostgresCluster.New(service.Status.InstanceNamespace, service.Name, nil)
	c.Engine.SetPaused(true)
	move := func() error {
		const port = 7443
		if err := p.env.Reroute(fmt.Sprintf("%s.%s.svc:%d", c.ControlPlane(), c.Project, port), c.Address()); err != nil {
			return err
		}
		controlPlane := crds.TenantControlPlane.New(c.Project, c.ControlPlane(), nil)
		check(t, c.SetNetworkFault(t.Context(), network.Refuse))
		return p.env.objects.Merge(t.Context(), controlPlane, kube.Fields{"spec": kube.Fields{"networkProfile": kube.Fields{"port": port}}})
	}
	for i, rotate := range []func() error{
		func() error { return c.RotateCredential(deadline(t)) },
		func() error { return c.RotateCA(deadline(t)) },
		move,
	} {
		check(t, rotate())
		primary := fmt.Sprint("orders-", i+2)
		check(t, c.tenant.objects.SetStatus(t.Context(), engine, kube.Fields{"currentPrimary": primary}))
		p.awaitService(t, "orders", "shows the new primary", func(s *v1alpha1.ManagedService) error {
			return expectEqual(primary, s.Status.EngineDetails["currentPrimary"])
		})
	}

	check(t, c.tenant.kube.RbacV1().ClusterRoleBindings().Delete(t.Context(), "kubeadm:cluster-admins", metav1.DeleteOptions{}))
	c.awaitConnectorFailure(t, "Forbidden")
}

func TestASkewedRunnerClockChangesNothing(t *testing.T) {
	t.Parallel()
	m := sharedEnv(t).newProject(t).activeMock(t, "db")
	m.stopRunner()
	for _, skew := range []time.Duration{-10 * time.Minute, 10 * time.Minute} {
		consistently(t, "the heartbeat stays fresh", 12*time.Second, func() error {
			m.Beat(1, time.Now().Add(skew))
			plane, err := m.project.env.hub.ServiceDataPlanes().Get(t.Context(), m.planeName(), metav1.GetOptions{})
			if err != nil {
				return err
			}
			return hasCondition(plane.Status.Conditions, v1alpha1.ConditionRunnerHeartbeatFresh, metav1.ConditionTrue, "")
		})
	}
	// The wait gives up long before the last stamp's time comes.
	m.awaitCondition(t, v1alpha1.ConditionRunnerHeartbeatFresh, metav1.ConditionFalse, "HeartbeatStale")
}

func TestTheRunnerStateGuardDeniesEveryoneButTheHubAndTheRunner(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	service := p.readyService(t, "orders", c.Name)
	tenant := p.env.kubectl().as(c.Context())
	in := func(args ...string) []string { return append(args, "--namespace", protocol.Namespace) }
	named := func(kind protocol.Kind) string { return protocol.Ref{Kind: kind, Instance: service.UID}.Name() }
	const denied = "only the hub and its runner change it"
	awaitEnforcement := func() {
		eventually(t, "the runner-state guard is in force", func() error {
			_, _, err := tenant.try(t, in("delete", "configmap", "runner-trust", "--dry-run=server")...)
			return expectEqual(true, err != nil)
		})
	}
	awaitEnforcement()

	tenant.fails(t, denied, in("delete", "configmap", named(protocol.KindStatus))...)
	tenant.fails(t, denied, in("delete", "secret", named(protocol.KindBackupKeys))...)
	tenant.fails(t, denied, in("label", "configmap", "runner-pin", protocol.KindLabel+"-")...)
	tenant.fails(t, denied, in("patch", "configmap", "runner-report", "--type=merge", "-p", `{"data":{"payload":"forged"}}`)...)
	tenant.fails(t, denied, in("delete", "configmap", "runner-trust", "--as", protocol.RunnerUser)...)
	tenant.fails(t, denied, in("delete", "configmap", named(protocol.KindInstruction), "--as", protocol.RunnerUser)...)
	tenant.fails(t, denied, in("delete", "configmap", "runner-trust", "--as=kubernetes-admin", "--as-group=kubeadm:cluster-admins")...)
	tenant.fails(t, "wait for the release", "delete", "namespace", protocol.Namespace)
	tenant.run(t, in("create", "configmap", "unrelated")...)
	tenant.run(t, in("delete", "configmap", "unrelated")...)

	// An administrator can always disable the runner-state guard, but not for long.
	binding := []string{"validatingadmissionpolicybinding", "kube-dc-service-runner-state"}
	tenant.run(t, append([]string{"patch", "--type=merge", "-p", `{"spec":{"validationActions":["Audit"]}}`}, binding...)...)
	eventually(t, "the hub repairs the binding", func() error {
		return expectEqual("Deny", tenant.run(t, append([]string{"get", "-o=jsonpath={.spec.validationActions[0]}"}, binding...)...))
	})
	awaitEnforcement()
}
