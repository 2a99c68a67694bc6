//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"
)

// commandsScenario does the daily jobs with the plugin alone, as the Project's admin.
type commandsScenario struct{ app login }

func (s *commandsScenario) steps() []step {
	return []step{
		{"create and bind give a login that works when they return", s.createAndBind},
		{"resize, rotate, hibernate and resume have had their effect when they return", s.change},
		{"one restore goes back to a time, and moves the application", s.cutOver},
		{"a retained instance is adopted without its manifest, and then freed", s.adoptAndFree},
		{"the chart's console runs without a token, and sends a visitor to sign in", runConsole},
	}
}

// servicePlugin is "kubectl dataplane service", as the Project's admin.
var servicePlugin = command{args: []string{"../../bin/kubectl-dataplane", "service"}}.with(admin.args[1:]...)

// serviceCommand runs it with the words of a line.
func serviceCommand(t *testing.T, line string) string {
	t.Helper()
	return servicePlugin.run(t, strings.Fields(line)...)
}

func (s *commandsScenario) createAndBind(t *testing.T) {
	serviceCommand(t, "create cart --plan "+devPlan+" --set database=cart --set extensions=citext --protect")
	serviceCommand(t, "bind cart --to shop")
	s.app = readLogin(t, "cart")
	s.app.query(t, "CREATE TABLE orders (id bigint PRIMARY KEY, note citext); INSERT INTO orders VALUES (1)")
	expect(t, "the database", s.app.query(t, "SELECT current_database()"), "cart")
}

func (s *commandsScenario) change(t *testing.T) {
	serviceCommand(t, "resize cart --memory 600Mi --storage 11Gi")
	pods := placed(t, "cart").tenant()
	expect(t, "the memory", pods.get(t, "pod/cart-1", "{.spec.containers[0].resources.limits.memory}"), "600Mi")
	admin.await(t, "managedservice/cart", "{.status.operationSummary.running} {.status.phase}", "0 Ready")
	serviceCommand(t, "resize cart --memory 600Mi --storage 11Gi")

	serviceCommand(t, "rotate cart")
	if _, err := s.app.psql().reading("SELECT 1").try(t); err == nil {
		t.Error("the old password still works")
	}
	s.app = readLogin(t, "cart")
	serviceCommand(t, "hibernate cart")
	expect(t, "the pods", pods.get(t, "pods", "{.items[*].metadata.name}"), "")
	serviceCommand(t, "resume cart")
	s.app.expectRows(t, "1")
}

func (s *commandsScenario) cutOver(t *testing.T) {
	before := (&database{login: s.app}).now(t)
	s.app.query(t, "DELETE FROM orders")
	serviceCommand(t, "backup cart")
	eventually(t, func() error {
		_, err := servicePlugin.try(t, "restore", "cart", "--dry-run=server", "--time", before)
		return err
	})
	serviceCommand(t, "restore cart --move-bindings --yes --time "+before)
	s.app = readLogin(t, "cart")
	s.app.expectRows(t, "1")
}

func (s *commandsScenario) adoptAndFree(t *testing.T) {
	source, copied := placed(t, "cart"), placed(t, "cart-restored")
	copied.awaitReady(t)
	servers := copied.processes(t)
	serviceCommand(t, "delete cart-restored --yes")
	serviceCommand(t, "adopt cart-restored")
	expect(t, "the servers", copied.processes(t), servers)
	s.app.expectRows(t, "1")

	serviceCommand(t, "delete cart --lift-protection --yes")
	serviceCommand(t, "delete cart --policy SnapshotAndDelete --yes")
	expect(t, "the namespace", operator.run(t, "get", "namespace", source.namespace, "--ignore-not-found"), "")
}

// runConsole takes the cluster's issuer of ServiceAccount tokens as the provider. That can be discovered, though nobody can sign in at it.
func runConsole(t *testing.T) {
	const host = "databases.example.com"
	loadImages.run(t, "console")
	operator.run(t, "create", "clusterrolebinding", "discovery", "--clusterrole=system:service-account-issuer-discovery", "--group=system:unauthenticated")
	defer operator.run(t, "delete", "clusterrolebinding", "discovery")
	release.run(t, "--set=console.enabled=true,console.url=https://"+host+",console.oidc.clientID=console",
		"--set=console.oidc.issuerURL=https://kubernetes.default.svc.cluster.local,console.oidc.caConfigMapName=kube-root-ca.crt")
	defer release.run(t)
	pods := hub.with("--selector=app.kubernetes.io/component=console")
	expect(t, "the pod's tokens", pods.get(t, "pods", "{.items[*].spec.volumes[*].projected}"), "")

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+pods.get(t, "pods", "{.items[0].status.podIP}")+":8080", nil)
	check(t, err)
	request.Host, request.Header = host, http.Header{"Accept": {"text/html"}}
	response, err := new(http.Transport).RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	if to := response.Header.Get("Location"); !strings.Contains(to, "code_challenge_method=S256") || !strings.Contains(to, host+"%2Fcallback") {
		t.Errorf("got %s and %q, want the start of a sign-in", response.Status, to)
	}
}
