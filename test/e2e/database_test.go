//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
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

// createService takes more fields of the spec, each on one line.
func createService(t *testing.T, name, plan string, details ...string) {
	t.Helper()
	admin.apply(t, serviceManifest(t, name, plan, details...))
}

func serviceManifest(t *testing.T, name, plan string, details ...string) string {
	return manifest(t, "service.yaml", fields{"NAME": name, "PLAN": plan, "DETAILS": strings.Join(details, "\n  ")})
}

// newDatabase returns a Ready service with an empty table of orders.
func newDatabase(t *testing.T, name, plan string, details ...string) *database {
	t.Helper()
	createService(t, name, plan, details...)
	d := awaitDatabase(t, name)
	d.query(t, "CREATE TABLE orders (id bigint PRIMARY KEY, note text)")
	return d
}

// awaitCondition takes the status and the reason, as in "False DiskFull", and returns the message.
func (d *database) awaitCondition(t *testing.T, conditionType, want string) (message string) {
	t.Helper()
	path := condition(conditionType, "status") + " " + condition(conditionType, "reason") + "|" + condition(conditionType, "message")
	eventually(t, func() error {
		shown, err := admin.try(t, "get", d.service(), "--output=jsonpath="+path)
		var got string
		if got, message, _ = strings.Cut(shown, "|"); err == nil && got != want {
			err = fmt.Errorf("%s of %s is %s, want %s: %s", conditionType, d.name, got, want, message)
		}
		return err
	})
	return message
}

func (d *database) awaitReady(t *testing.T) {
	t.Helper()
	d.awaitCondition(t, v1alpha1.ConditionReady, "True Available")
}

// tenant administers the instance's namespace.
func (d *database) tenant() command { return operator.in(d.namespace) }

func (d *database) engine() string { return "clusters.postgresql.cnpg.io/" + d.name }

// primary returns the names of its pod and of that pod's worker.
func (d *database) primary(t *testing.T) (pod, worker string) {
	t.Helper()
	pod = d.tenant().get(t, d.engine(), "{.status.currentPrimary}")
	return pod, d.tenant().get(t, "pod/"+pod, "{.spec.nodeName}")
}

// standby returns the same for one standby.
func (d *database) standby(t *testing.T) (pod, worker string) {
	t.Helper()
	pod, worker, _ = strings.Cut(d.tenant().run(t, "get", "pods", "--selector=cnpg.io/instanceRole=replica",
		"--output=jsonpath={.items[0].metadata.name} {.items[0].spec.nodeName}"), " ")
	return pod, worker
}

// processes identifies the running servers, so that any restart changes it.
func (d *database) processes(t *testing.T) (all string) {
	t.Helper()
	for pod := range strings.FieldsSeq(d.tenant().run(t, "get", "pods", "--selector=cnpg.io/podRole=instance", "--output=name")) {
		all += pod + " since " + d.tenant().run(t, "exec", pod, "--container=postgres", "--", "psql", "-Atc", "SELECT pg_postmaster_start_time()") + "; "
	}
	return all
}

// setParameters merges JSON into spec.parameters. A restart does not wait for the maintenance window.
func (d *database) setParameters(t *testing.T, parameters string) {
	t.Helper()
	admin.patch(t, d.service(), `{"spec": {"maintenance": {"applyImmediately": true}, "parameters": `+parameters+`}}`)
}

// awaitSetting waits until a new session has the value.
func (d *database) awaitSetting(t *testing.T, name, want string) {
	t.Helper()
	eventually(t, func() error {
		got, err := d.psql().reading("SHOW " + name).try(t)
		if err == nil && got != want {
			err = fmt.Errorf("%s is %s, want %s", name, got, want)
		}
		return err
	})
}

func awaitDatabase(t *testing.T, name string) *database {
	t.Helper()
	(&database{name: name}).awaitReady(t)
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

func (d *database) dump(t *testing.T) string {
	t.Helper()
	return d.client("pg_dump", "--no-owner", "--no-privileges").run(t)
}

func (d *database) delete(t *testing.T, policy v1alpha1.DeletionPolicy) {
	t.Helper()
	d.startDeletion(t, policy)
	admin.run(t, "wait", "--for=delete", d.service(), "--timeout", patience.String())
}

func (d *database) startDeletion(t *testing.T, policy v1alpha1.DeletionPolicy) {
	t.Helper()
	admin.run(t, "patch", d.service(), "--type=merge", "--patch", fmt.Sprintf(`{"spec": {"deletionPolicy": %q, "deletionProtection": false}}`, policy))
	if policy == v1alpha1.DeletionDelete {
		admin.run(t, "annotate", "--overwrite", d.service(), v1alpha1.AnnotationConfirmDelete+"="+d.name)
	}
	admin.run(t, "delete", d.service(), "--wait=false")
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

// superuser runs a statement from inside the pod, the only way in for that role.
func (d *database) superuser() command {
	return operator.in(d.namespace).with("exec", "service/"+d.name+"-rw", "--container=postgres", "--", "psql", "--tuples-only", "--no-align", "--command")
}

// archiveWAL saves waiting out archive_timeout.
func (d *database) archiveWAL(t *testing.T) {
	psql := d.superuser()
	// A segment with nothing in it is not switched.
	psql.run(t, "SELECT txid_current()")
	file := psql.run(t, "SELECT pg_walfile_name(pg_switch_wal())")
	eventually(t, func() error {
		if last := psql.run(t, "SELECT last_archived_wal FROM pg_stat_archiver"); last < file {
			return fmt.Errorf("the archive ends at %s, before %s", last, file)
		}
		return nil
	})
}
