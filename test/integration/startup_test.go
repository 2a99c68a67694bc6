package integration

import (
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

// raceBanner is the first line that a program prints if it was built with the race detector.
var raceBanner = regexp.MustCompile(`^.* Data race detection enabled\n`)

func TestHubNamesWhatItLacksInOneLine(t *testing.T) {
	t.Parallel()
	kubeconfig := "--kubeconfig=" + sharedEnv(t).Kubeconfig()
	dir := t.TempDir()
	absent := filepath.Join(dir, "absent")
	// Claimed, so that no other test listens on them.
	closed, err := network.ClaimPort(filepath.Join(dir, "closed"))
	check(t, err)
	serving, err := network.ClaimPort(filepath.Join(dir, "serving"))
	check(t, err)

	for name, test := range map[string]struct {
		args []string
		want []string
	}{
		"kubeconfig":  {[]string{"--kubeconfig=" + absent}, []string{"--kubeconfig", absent}},
		"certificate": {[]string{kubeconfig, "--tls-cert-file=" + absent, "--tls-private-key-file=" + absent}, []string{"--tls-cert-file", absent}},
		"etcd":        {[]string{kubeconfig, "--etcd-servers=http://" + closed.Address()}, []string{"etcd", closed.Address()}},
	} {
		t.Run(name, func(t *testing.T) {
			args := append([]string{"--bind-address=" + network.Loopback, "--secure-port=" + serving.String()}, test.args...)
			cmd := exec.CommandContext(deadline(t), filepath.Join(sandboxtest.BinDir, "apiserver"), args...)
			cmd.Dir = dir
			output, err := cmd.CombinedOutput()
			output = raceBanner.ReplaceAll(output, nil)
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || strings.Count(string(output), "\n") != 1 {
				t.Fatalf("want exit code 1 and one line, got %v:\n%s", err, output)
			}
			for _, want := range test.want {
				if !strings.Contains(string(output), want) {
					t.Errorf("%q does not name %s", output, want)
				}
			}
		})
	}
}

func TestSandboxQuotesAHubThatRefusesItsFlags(t *testing.T) {
	t.Parallel()
	s := launchSandbox(t, testDir(t), "--", "--revocation-grace=soon")
	if err := s.wait(t); err == nil || !strings.Contains(s.output.String(), `"soon"`) {
		t.Errorf("got %v:\n%s", err, s.output)
	}
}

func TestHubServesWithoutClusterAPIAndRegistersOnceItArrives(t *testing.T) {
	t.Parallel()
	e := privateEnv(t, func(o *sandbox.Options) { o.WithoutClusterAPI = true })
	p := e.newProject(t)
	consent := func(name string) *cluster {
		check(t, e.objects.Ensure(t.Context(), sandbox.NewKdcCluster(p.name, name)))
		source, err := e.objects.Get(t.Context(), crds.KdcCluster, p.name, name)
		check(t, err)
		c := &cluster{Cluster: &sandbox.Cluster{Project: p.name, Name: name, UID: source.GetUID()}, project: p}
		c.grant(t, name)
		c.optIn(t)
		return c
	}
	healthy, down := consent("healthy"), consent("down")
	down.annotate(t, map[string]any{sandbox.NetworkAnnotation: string(network.Refuse)})

	healthy.awaitPhase(t, v1alpha1.RegistrationBootstrapping)
	check(t, e.AwaitHub(deadline(t)))

	check(t, e.InstallClusterAPI(deadline(t)))
	healthy.awaitPhase(t, v1alpha1.RegistrationActive)
	down.awaitCondition(t, v1alpha1.ConditionConnectorHealthy, metav1.ConditionFalse, "")
	check(t, e.AwaitHub(deadline(t)))
	if deaths := e.Hubs()[0].Deaths(); deaths != 0 {
		t.Errorf("the hub died %d times", deaths)
	}
}
