package integration

import (
	"regexp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestQualifyPassesASoundClusterAndFailsABrokenOne(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	admin := p.kubectl(sandbox.Admin)

	admin.dataplane(t, 4, "qualify", "db").says(t, "--yes")
	check(t, expectEqual("", admin.run(t, "get", "managedservices", "-o", "name")))

	// Other tests publish plans, and take them away again.
	report := p.env.kubectl().dataplane(t, 0, "qualify", "db", "-n", p.name, "--plan", devPlan, "--yes").prints(t,
		"pass capability projectObjectStore", "pass bind an application", "pass take a backup", "pass restore it to a new service",
		"pass delete under Delete", "pass delete under SnapshotAndDelete", "pass delete under Retain", " 0 failed, 0 skipped")
	check(t, expectEqual("", admin.run(t, "get", "managedservices,servicebindings", "-o", "name")))

	// The report's own command frees what the drill has left.
	leftover := regexp.MustCompile(`kubectl\s+delete\s+namespace\s+(\S+)`).FindStringSubmatch(report.stdout)
	if leftover == nil {
		t.Fatalf("the report names no retained namespace:\n%s", report.stdout)
	}
	eventually(t, "the retained namespace may be deleted", func() error {
		return c.tenant.kube.CoreV1().Namespaces().Delete(t.Context(), leftover[1], metav1.DeleteOptions{})
	})
	eventually(t, "nothing is held", func() error {
		return expectEqual("false false false", admin.run(t, "get", "dispositions", "-o", "jsonpath={.items[*].status.held}"))
	})

	c.SetObjectStoreFault(network.Refuse)
	c.awaitCondition(t, v1alpha1.ConditionObjectStoreReachable, metav1.ConditionFalse, "")
	admin.dataplane(t, 3, "qualify", "db", "--yes", "--timeout=1s", "-o", "json").prints(t, `"passed": false`).says(t, "FAIL ObjectStoreReachable")
}
