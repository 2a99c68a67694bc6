package integration

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// service runs "kubectl dataplane service" with the words of a line.
func (k kubectl) service(t *testing.T, wantCode int, line string) pluginRun {
	t.Helper()
	return k.dataplane(t, wantCode, append([]string{"service"}, strings.Fields(line)...)...)
}

func TestEachDailyJobIsOneCommand(t *testing.T) {
	t.Parallel()
	p := databaseEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	admin, developer, reader := p.kubectl(sandbox.Admin), p.kubectl(sandbox.Developer), p.kubectl(sandbox.User)
	const create = "create orders --plan " + devPlan
	// The binding's name is the Secret's and its namespace's.
	app := p.psql("orders-default")
	field := func(t *testing.T, service, path string) string {
		return reader.run(t, "get", "managedservice", service, "-o", "jsonpath="+path)
	}

	_ = t.Run("a refusal comes at once, and leaves nothing behind", func(t *testing.T) {
		developer.service(t, 2, "create orders").says(t, "--plan must be one of "+devPlan)
		developer.service(t, 2, "create Orders --plan "+devPlan+" --memory 4 --set backup.retentionDays=week").says(t, "the name must", "--memory needs a unit", "--set backup.retentionDays must be a whole number")
		developer.service(t, 1, create+" --cpu 500").says(t, "PlanNotEntitled")
		developer.service(t, 1, create+" --set databse=shop").says(t, "ParameterSchemaRejected", "databse")
		developer.service(t, 1, create+" --on bd").says(t, "ClusterNotFound", "--allow-waiting")
		reader.service(t, 1, create).says(t, "forbidden")
		developer.service(t, 1, "backup orders").says(t, `no service "orders"`)
		reader.service(t, 0, "list").says(t, "No services")
	}) && t.Run("create and bind", func(t *testing.T) {
		const asked = create + " --storage 10GiB --set database=shop --set extensions=pg_trgm,citext --protect"
		manifest := developer.service(t, 0, asked+" --dry-run -o yaml").prints(t, "size: 10Gi", "- pg_trgm").stdout
		developer.stdin(manifest).run(t, "apply", "--dry-run=server", "-f", "-")
		developer.service(t, 0, asked).says(t, "Cluster db has room", "pass Available").prints(t, "managedservice/orders created")
		developer.service(t, 0, "bind orders --to default").prints(t, "servicebinding/orders-default created")
		developer.service(t, 0, "bind orders --to default").prints(t, "unchanged")
		developer.service(t, 1, "bind orders --to kube-system").says(t, "ConsumerNamespaceRejected")
		developer.service(t, 1, "bind orders --to kube-system --wait=false").says(t, "ConsumerNamespaceRejected")
		developer.service(t, 2, "bind orders --to default --endpoint read-only").says(t, "--secret is taken")
		check(t, expectEqual("shop", app.run(t, "CREATE TABLE orders (id int)", "INSERT INTO orders VALUES (1)", "SELECT current_database()")))
	}) && t.Run("resize, rotate, hibernate and resume", func(t *testing.T) {
		developer.service(t, 1, "resize orders --cpu 2 --storage 1Gi").says(t, "nothing was changed", "InvalidParameters")
		developer.service(t, 0, "resize orders --cpu 2 --storage 11Gi").prints(t, "orders-expandstorage-", "orders-resize-")
		eventually(t, "the service's status has caught up", func() error { return expectEqual("0", field(t, "orders", "{.status.operationSummary.running}")) })
		p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
		developer.service(t, 0, "resize orders --cpu 2000m").prints(t, "has the size")
		developer.service(t, 0, "rotate orders")
		developer.service(t, 0, "hibernate orders")
		developer.service(t, 1, "backup orders").says(t, "ClusterHibernated")
		developer.service(t, 0, "resume orders")
		p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
		check(t, expectEqual("1", app.run(t, allOrders)))
		reader.service(t, 0, "status orders --check").prints(t, "Ready (Available)", "1 x (2 cpu, 2Gi, 11Gi disk)", "default/orders", "RotateCredentials")
		expectRows(t, reader.service(t, 0, "list -A").stdout, "^"+p.name+" +orders +Ready ")
	}) && t.Run("restore to a time, and cut over", func(t *testing.T) {
		before := app.nextSecond(t).UTC().Format(time.RFC3339)
		app.run(t, "DELETE FROM orders")
		developer.service(t, 0, "backup orders").says(t, "Backup: ")
		eventually(t, "the recovery window has the moment", func() error {
			return expectEqual(true, field(t, "orders", "{.status.backup.recoveryWindow.latest}") >= before)
		})
		developer.service(t, 2, "restore orders --time "+strings.TrimSuffix(before, "Z")).says(t, "with its zone")
		developer.service(t, 1, "restore orders --time 48h").says(t, "RestoreSourceInvalid")
		developer.service(t, 4, "restore orders --move-bindings --time "+before)
		manifests := developer.service(t, 0, "restore orders --move-bindings --dry-run -o yaml").prints(t, "# Then, in a step of its own: servicebinding/orders-default moved").stdout
		if applied := developer.stdin(manifests).run(t, "apply", "--dry-run=server", "-f", "-"); strings.Contains(applied, "servicebinding") {
			t.Errorf("the manifests move the applications before the restore has its data: %s", applied)
		}
		developer.service(t, 0, "restore orders --move-bindings --yes --time "+before).prints(t, "servicebinding/orders-default moved", "orders-restored has the data").
			says(t, "Warning: binding orders-kube-system cannot be delivered")
		developer.service(t, 1, "bind orders-restored --move-from odrers").says(t, `no service "odrers"`)
		check(t, expectEqual("1", app.run(t, allOrders)))
		developer.service(t, 0, "bind orders --move-from orders-restored --yes").prints(t, "servicebinding/orders-default moved")
		check(t, expectEqual("0", app.run(t, "SELECT count(*) FROM orders")))
		developer.service(t, 0, "bind orders-restored --move-from orders --yes").prints(t, "The applications of orders use orders-restored")

		developer.service(t, 2, "restore orders --in-place --time "+before).says(t, "--lift-protection")
		developer.service(t, 0, "restore orders --in-place --lift-protection --dry-run -o yaml --time "+before).prints(t, "deletionProtection: false")
		developer.stdin("yes\n").service(t, 4, "restore orders --in-place --lift-protection --time "+before)
		developer.service(t, 1, "restore orders --in-place --lift-protection --yes --time 48h").says(t, "RestoreSourceInvalid")
		check(t, expectEqual("true", field(t, "orders", "{.spec.deletionProtection}")))
		developer.stdin("orders\n").service(t, 0, "restore orders --in-place --lift-protection --time "+before)
		check(t, expectEqual("true", field(t, "orders", "{.spec.deletionProtection}")))
		developer.service(t, 0, "bind orders --to default --secret replaced")
		check(t, expectEqual("1", p.psql("replaced-default").run(t, allOrders)))
	}) && t.Run("upgrade", func(t *testing.T) {
		developer.service(t, 0, "upgrade orders").prints(t, "already runs 17.", "also offers 18.")
		developer.service(t, 2, "upgrade orders --to 19").says(t, "--to must be one of 17.")
		developer.service(t, 3, "upgrade orders --to 18 --yes --timeout 2s").says(t, "ApprovalRequired").prints(t, "orders-majorupgrade-")

		upgrade := developer.dataplaneCommand(t, strings.Fields("service upgrade orders-restored --to 18 --yes"))
		var output transcript
		upgrade.Stdout, upgrade.Stderr = &output, &output
		check(t, upgrade.Start())
		output.await(t, v1alpha1.ReasonApprovalRequired)
		p.env.kubectl().run(t, "annotate", "serviceoperations", "-n", p.name, "--field-selector=spec.serviceRef.name=orders-restored", v1alpha1.AnnotationApproved+"=true")
		if err := upgrade.Wait(); err != nil {
			t.Fatalf("%v:\n%s", err, &output)
		}
		output.await(t, "Service orders-restored runs 18.")
		reader.service(t, 0, "status orders-restored --check").prints(t, "18.")
	}) && t.Run("delete, adopt and free", func(t *testing.T) {
		developer.service(t, 0, "delete orders-restored --yes").says(t, "pass Retained")
		developer.service(t, 1, "adopt orders-restored").says(t, "only a Project admin")
		admin.service(t, 0, "adopt orders-restored").prints(t, "is managed again")
		check(t, expectEqual("1", app.run(t, allOrders)))
		developer.service(t, 0, "delete orders-restored --yes")
		admin.service(t, 0, "delete orders-restored --policy Delete --yes").says(t, "pass Destroyed")

		developer.service(t, 2, "delete orders --yes").says(t, "deletion protection")
		developer.service(t, 4, "delete orders --lift-protection --policy SnapshotAndDelete")
		operator := p.env.kubectl()
		developer.answerAfter(t, "type orders:", "orders", func() {
			operator.run(t, "-n", p.name, "patch", "managedservice", "orders", "--type=merge", "-p", `{"spec": {"deletionPolicy": "SnapshotAndDelete"}}`)
		}, 1, "service", "delete", "orders", "--lift-protection").says(t, "has changed meanwhile")
		check(t, expectEqual("true", field(t, "orders", "{.spec.deletionProtection}")))
		developer.service(t, 0, "delete orders --lift-protection --policy SnapshotAndDelete --yes").says(t, "pass Destroyed")
		developer.service(t, 0, "restore orders --move-bindings --yes").prints(t, "Service orders has the data")
		check(t, expectEqual("1", p.psql("replaced-default").run(t, allOrders)))
	}) && t.Run("adopt what a retirement has detached", func(t *testing.T) {
		admin.dataplane(t, 0, "withdraw", "db", "--yes")
		p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDataPlaneRevoking)
		developer.service(t, 1, "backup orders").says(t, "this would wait", "DataPlaneRevoking")
		developer.service(t, 1, "delete orders --policy Delete --yes").says(t, "this would wait", "DeletionBlocked")
		p.env.kubectl().run(t, "patch", "servicedataplane", c.planeName(), "--subresource=status", "--type=merge",
			"-p", `{"status":{"registration":{"revocation":{"deadline":"2020-01-01T00:00:00Z"}}}}`)
		c.awaitPhase(t, v1alpha1.RegistrationRetired)
		detached := p.awaitService(t, "orders", "is Retained", func(s *v1alpha1.ManagedService) error { return expectEqual(v1alpha1.ServiceRetained, s.Status.Phase) })
		admin.service(t, 1, "adopt orders").says(t, "is not Active")

		admin.dataplane(t, 0, "grant", "db", "--yes")
		admin.service(t, 1, `adopt orders --parameters {"database":"other"}`).says(t, "nothing was changed", "AdoptionRefused")
		check(t, expectEqual(string(detached.UID), field(t, "orders", "{.metadata.uid}")))
		admin.service(t, 0, "adopt orders").prints(t, "managedservice/orders deleted", "is managed again")
		developer.service(t, 0, "bind orders --to default --secret again")
		check(t, expectEqual("1", p.psql("again-default").run(t, allOrders)))
	})
}
