package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// withoutCluster leaves the plugin no kubeconfig, and points the library's fallback at a server that must not be called.
func withoutCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	fallback := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a request for %s", r.URL) }))
	original := clientcmd.ClusterDefaults.Server
	clientcmd.ClusterDefaults.Server = fallback.URL
	t.Cleanup(func() {
		clientcmd.ClusterDefaults.Server = original
		fallback.Close()
	})
}

func expectExit(t *testing.T, line string, wantCode int, want string) {
	t.Helper()
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	code := Run(t.Context(), strings.Fields("kubectl-dataplane "+line), streams)
	if all := out.String() + errOut.String(); code != wantCode || !strings.Contains(all, want) {
		t.Errorf("%s: got exit code %d and %q; want %d and %q", line, code, all, wantCode, want)
	}
}

func TestBadCommandLineIsRefusedBeforeAnyRequest(t *testing.T) {
	withoutCluster(t)
	for line, want := range map[string]string{
		"grnat db":                  "grant",
		"grant":                     "the name of a KdcCluster",
		"grant a b":                 "one argument",
		"grant db --families a_b":   `"a_b" is not the name of a family`,
		"grant db --dry-run=maybe":  "client, server or none",
		"grant db --timeout soon":   "--timeout",
		"status -o wide":            "json or yaml",
		"withdraw db --force":       "kubectl dataplane withdraw --help",
		"service craete db":         `no command "craete"`,
		"service backup":            "the name of a service",
		"service backup db -o yaml": "add --dry-run",
		"service resize db":         "at least one of the flags",
		"service restore db --in-place --into copy": "[in-place into]",
		"console --port 70000":                      "--port",
		"rollout --stages 0":                        "neither a number of services nor a percentage",
		"rollout -l a=b=c":                          "--selector",
		"rollout --skip orders-db":                  "PROJECT/SERVICE",
		"rollout --ready-timeout 0":                 "--ready-timeout",
		"rollout --stop --now":                      "[now stop]",
		"resolve x --reason y":                      "--kind must be ConfirmedDestroyed or AcceptedUnresolved",
		"resolve x --kind AcceptedUnresolved":       "--reason",
	} {
		expectExit(t, line, exitMisuse, want)
	}
}

func TestNoServerIsGuessed(t *testing.T) {
	withoutCluster(t)
	expectExit(t, "status", exitFailed, "--kubeconfig")
	expectExit(t, "status --context absent", exitFailed, "--context")
}

func TestServerErrorsComeWithTheirFix(t *testing.T) {
	withoutCluster(t)
	for status, want := range map[int]string{
		http.StatusUnauthorized:       "Sign in",
		http.StatusForbidden:          "kubectl auth whoami",
		http.StatusNotFound:           "context of the management cluster",
		http.StatusServiceUnavailable: "kubectl get apiservice",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", status) }))
		for _, command := range []string{"status", "grant db", "service backup db", "console --no-browser"} {
			expectExit(t, command+" --server "+server.URL, exitFailed, want)
		}
		server.Close()
	}
}

func TestResolveNeverGuessesBetweenDispositions(t *testing.T) {
	record := func(name, project string, outcome v1alpha1.Outcome) v1alpha1.ServiceDisposition {
		return v1alpha1.ServiceDisposition{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       v1alpha1.ServiceDispositionSpec{Project: v1alpha1.Incarnation{Name: project}, Service: v1alpha1.Incarnation{Name: "db"}},
			Status:     v1alpha1.ServiceDispositionStatus{Outcome: outcome},
		}
	}
	serviceDispositions := []v1alpha1.ServiceDisposition{
		record("old", "a", v1alpha1.OutcomeDestroyed), record("kept", "a", v1alpha1.OutcomeRetained),
		record("one", "b", v1alpha1.OutcomeRetained), record("two", "b", v1alpha1.OutcomeRemoteOutcomeUnknown),
	}
	for name, want := range map[string]string{"a/db": "kept", "old": "old", "two": "two", "b/db": "", "db": "", "c/db": ""} {
		got := ""
		if d, err := pick(serviceDispositions, name); err == nil {
			got = d.Name
		}
		if got != want {
			t.Errorf("%s: picked %q, want %q", name, got, want)
		}
	}
}
