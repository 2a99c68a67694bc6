//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// login is a bound Secret's data.
type login map[string][]byte

// client runs a PostgreSQL client program in the tenant's workload, with only the Secret to go by.
func (l login) client(program string, args ...string) command {
	const script = `printf %s "$1" >/tmp/ca.crt; shift; PGSSLROOTCERT=/tmp/ca.crt PGSSLMODE=verify-full exec "$@"`
	return operator.in("shop").with("exec", "--stdin", "shop", "--", "sh", "-c", script, "sh", string(l["ca.crt"]),
		program, "--dbname", string(l["uri"])).with(args...)
}

func (l login) psql() command {
	return l.client("psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1")
}

func (l login) query(t *testing.T, sql string) string {
	t.Helper()
	return l.psql().reading(sql).run(t)
}

func (l login) expectRows(t *testing.T, want string) {
	t.Helper()
	expect(t, "rows", l.query(t, "SELECT string_agg(id::text, ',' ORDER BY id) FROM orders"), want)
}

func readLogin(t *testing.T, binding string) (l login) {
	t.Helper()
	check(t, json.Unmarshal([]byte(operator.in("shop").get(t, "secret/"+binding, "{.data}")), &l))
	return l
}

// database is a placed service. Once it has been Ready, it has its owner's login.
type database struct {
	login
	name, uid, namespace string
}

func (d *database) service() string { return "managedservice/" + d.name }

// binding returns a name that differs even between successive services of one name.
func (d *database) binding(role string) string { return fmt.Sprintf("%s-%s-%.8s", d.name, role, d.uid) }

func createService(t *testing.T, name string) {
	admin.apply(t, manifest(t, "service.yaml", fields{"NAME": name}))
}

func awaitDatabase(t *testing.T, name string) *database {
	t.Helper()
	admin.await(t, "managedservice/"+name, condition("Ready", "status"), "True")
	d := placed(t, name)
	d.login = d.bind(t, v1alpha1.RoleOwner)
	return d
}

func placed(t *testing.T, name string) *database {
	t.Helper()
	d := &database{name: name}
	d.uid = admin.get(t, d.service(), "{.metadata.uid}")
	d.namespace = admin.get(t, d.service(), "{.status.instanceNamespace}")
	return d
}

func (d *database) bind(t *testing.T, role string) login {
	t.Helper()
	name := d.binding(role)
	admin.apply(t, manifest(t, "binding.yaml", fields{"NAME": name, "SERVICE": d.name, "ROLE": role}))
	admin.await(t, "servicebinding/"+name, condition("Ready", "status"), "True")
	return readLogin(t, name)
}

// attempt waits for an operation to end. details is one more field of its spec.
func (d *database) attempt(t *testing.T, name, operationType, details string) (status v1alpha1.ServiceOperationStatus) {
	t.Helper()
	admin.apply(t, manifest(t, "operation.yaml", fields{"NAME": name, "SERVICE": d.name, "UID": d.uid, "TYPE": operationType, "DETAILS": details}))
	eventually(t, func() error {
		check(t, json.Unmarshal([]byte(admin.get(t, "serviceoperation/"+name, "{.status}")), &status))
		if !status.Phase.Final() {
			return fmt.Errorf("operation %s is %s: %s: %s", name, status.Phase, status.Reason, status.Message)
		}
		return nil
	})
	return status
}

func (d *database) operate(t *testing.T, name, operationType, details string) {
	t.Helper()
	expectEnd(t, d.attempt(t, name, operationType, details), v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
}

func expectEnd(t *testing.T, status v1alpha1.ServiceOperationStatus, phase v1alpha1.OperationPhase, reason string) {
	t.Helper()
	if status.Phase != phase || status.Reason != reason {
		t.Fatalf("the operation is %s (%s), want %s (%s): %s", status.Phase, status.Reason, phase, reason, status.Message)
	}
}

// restore makes the service target from a backup. Without a time it ends where the backup does.
func (d *database) restore(t *testing.T, backup, target, time string) *database {
	t.Helper()
	d.operate(t, "restore-"+target, "RestoreToNew", restoreRequest(t, backup, target, time))
	return awaitDatabase(t, target)
}

func restoreRequest(t *testing.T, backup, target, time string) string {
	t.Helper()
	admin.await(t, "servicebackup/"+backup, condition("Restorable", "status"), "True")
	if time != "" {
		time = fmt.Sprintf("targetTime: %q, ", time)
	}
	return fmt.Sprintf("restore: {%sbackupRef: {name: %s, uid: %s}, target: {name: %s, planRef: {name: postgresql-tenant-dev}, "+
		"placement: {clusterRef: {name: db-cluster}}, connectivity: {classRef: {name: tenant-native}}}}",
		time, backup, admin.get(t, "servicebackup/"+backup, "{.metadata.uid}"), target)
}

// copyTo is the recovery of a retained instance: a dump, loaded into a new service.
func (d *database) copyTo(t *testing.T, name string) *database {
	t.Helper()
	dump := d.client("pg_dump", "--no-owner", "--no-privileges").run(t)
	createService(t, name)
	target := awaitDatabase(t, name)
	target.query(t, dump)
	return target
}

func (d *database) delete(t *testing.T, policy v1alpha1.DeletionPolicy) {
	t.Helper()
	admin.run(t, "patch", d.service(), "--type=merge", "--patch", fmt.Sprintf(`{"spec": {"deletionPolicy": %q, "deletionProtection": false}}`, policy))
	if policy == v1alpha1.DeletionDelete {
		admin.run(t, "annotate", d.service(), v1alpha1.AnnotationConfirmDelete+"="+d.name)
	}
	admin.run(t, "delete", d.service())
}

// awaitOutcome takes the outcome and whether the name is held, as in "Retained true".
func (d *database) awaitOutcome(t *testing.T, want string) {
	t.Helper()
	admin.await(t, "dispositions", d.inDisposition("{.status.outcome} {.status.held}"), want)
}

func (d *database) inDisposition(path string) string {
	return fmt.Sprintf(`{range .items[?(@.spec.service.uid=="%s")]}%s{end}`, d.uid, path)
}

func (d *database) expectDestroyed(t *testing.T) {
	t.Helper()
	d.awaitOutcome(t, "Destroyed false")
	if operator.exists(t, "namespace/"+d.namespace) {
		t.Fatalf("%s is recorded as Destroyed, yet its namespace %s exists", d.name, d.namespace)
	}
}

// deleteNamespace is refused until the hub has released the backup guard.
func (d *database) deleteNamespace(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		_, err := operator.try(t, "delete", "namespace", d.namespace)
		return err
	})
	d.expectDestroyed(t)
}
