package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox/cnpg"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

const allOrders = "SELECT string_agg(id::text, ',' ORDER BY id) FROM orders"

// databaseRig has real databases. Its service "orders" has two instances, and a binding of the same name.
type databaseRig struct {
	serviceRig
	// backup has the row 1.
	backup *v1alpha1.ServiceBackup
}

func TestTheSandboxRunsARealDatabase(t *testing.T) {
	t.Parallel()
	p := databaseEnv(t).newProject(t)
	r := &databaseRig{serviceRig: serviceRig{project: p, cluster: p.activeCluster(t, "db")}}
	asked := p.newService("orders", "db")
	asked.Spec.PlanRef.Name = "postgresql-tenant-ha"
	asked.Spec.Parameters = apitest.JSON(`{"database": "shop", "owner": "clerk"}`)
	p.createService(t, asked)
	r.service = r.awaitReady(t)
	r.connect(t, "orders", "orders", v1alpha1.RoleOwner).run(t, "CREATE TABLE orders (id int)", "INSERT INTO orders VALUES (1)")

	_ = t.Run("each role logs in under verify-full, with its own rights", r.logsIn) &&
		t.Run("a rotated password replaces the old one", r.rotates) &&
		t.Run("a commit waits for the standby, which serves reads", r.replicates) &&
		t.Run("a restore has the rows of its backup", r.restoresWhole) &&
		t.Run("settings take effect, with a restart only where they need one", r.takesSettings) &&
		t.Run("a full volume stops the database until it has grown", r.fillsUp) &&
		t.Run("a restore to a time has the rows from before it", r.restoresToATime) &&
		t.Run("Switchover and Failover move the primary with its rows", r.movesItsPrimary) &&
		t.Run("Restart runs once, though the runner is replaced meanwhile", r.restartsOnce) &&
		t.Run("an extension is installed, and stays when it is no longer listed", r.installsExtensions) &&
		t.Run("Hibernate frees the compute, which Resume needs again", r.hibernates) &&
		t.Run("a failed MajorUpgrade goes back, and the next has an archive of its own", r.upgradesItsMajor) &&
		t.Run("a lost volume is not replaced by an empty database", r.losesItsVolume) &&
		t.Run("destruction removes the data and keeps the backups", r.isDestroyed)
}

func (p *project) connect(t *testing.T, binding, service, role string) psql {
	t.Helper()
	p.bind(t, binding, service, role, metav1.NamespaceDefault)
	p.awaitBinding(t, binding, v1alpha1.ReasonCredentialDelivered, 1)
	return p.psql(binding)
}

func (r *databaseRig) tenant() kubectl { return r.env.kubectl().as(r.cluster.Context()) }

func (r *databaseRig) logsIn(t *testing.T) {
	const whoAmI = "SELECT current_user, current_database(), ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
	owner, reader := r.psql("orders"), r.connect(t, "reader", "orders", v1alpha1.RoleReadonly)
	check(t, expectEqual("clerk|shop|t", owner.run(t, whoAmI)))
	check(t, expectEqual("readonly|shop|t\n1", reader.run(t, whoAmI, allOrders)))
	reader.fails(t, "permission denied", "INSERT INTO orders VALUES (99)")
	owner.fails(t, "permission denied", "COPY orders TO PROGRAM 'true'")
	r.psql("nobody").fails(t, `"nobody" not found`)

	stranger, err := os.ReadFile(filepath.Join(r.env.Dir(), "state", "pki", "web-ca.crt"))
	check(t, err)
	r.tamper(t, "ca.crt", string(stranger), "certificate verify failed")
}

// tamper expects a login to fail while a value of the Secret is another. The runner would put that back.
func (r *databaseRig) tamper(t *testing.T, key, value, want string) {
	t.Helper()
	r.cluster.Runner.Stop()
	defer func() { check(t, r.cluster.Runner.Start()) }()
	set := func(value string) {
		r.tenant().run(t, "patch", "secret", "orders", "-p", fmt.Sprintf(`{"stringData": {%q: %q}}`, key, value))
	}
	defer set(r.cluster.tenant.secretTexts(t, metav1.NamespaceDefault, "orders")[key])
	set(value)
	r.psql("orders").fails(t, want)
}

func (r *databaseRig) rotates(t *testing.T) {
	old := r.cluster.tenant.secretTexts(t, metav1.NamespaceDefault, "orders")["password"]
	r.succeeds(t, newOperation(r.service, v1alpha1.OperationRotateCredentials, nil))
	r.awaitBinding(t, "orders", v1alpha1.ReasonCredentialDelivered, 2)
	check(t, expectEqual("1", r.psql("orders").run(t, allOrders)))
	r.tamper(t, "password", old, "password authentication failed")
}

func (r *databaseRig) replicates(t *testing.T) {
	_, err := r.admin.hub.ServiceBindings(r.name).Create(t.Context(), &v1alpha1.ServiceBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "standby"},
		Spec: v1alpha1.ServiceBindingSpec{
			ServiceRef: v1alpha1.NameReference{Name: "orders"}, Role: v1alpha1.RoleOwner,
			Consumer: v1alpha1.BindingConsumer{Namespace: metav1.NamespaceDefault}, Delivery: v1alpha1.BindingDelivery{EndpointName: "read-only"},
		},
	}, metav1.CreateOptions{})
	check(t, err)
	standby := r.psql("standby")
	standby.awaits(t, "SELECT pg_is_in_recovery(), ("+allOrders+")", "t|1")

	engine := r.cluster.engineOf(t, r.service)
	check(t, r.cluster.tenant.objects.Annotate(t.Context(), engine, cnpg.ReplicationAnnotation, "cut"))
	r.awaitFalse(t, v1alpha1.ConditionReplicationReady, "NoSynchronousStandby")
	committed := make(chan error, 1)
	go func() {
		_, err := r.psql("orders").try(t, "CREATE TABLE waited ()")
		committed <- err
	}()
	r.psql("orders").awaits(t, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND usename = current_user", "1")
	check(t, r.cluster.tenant.objects.Annotate(t.Context(), engine, cnpg.ReplicationAnnotation, ""))
	check(t, <-committed)
	standby.awaits(t, "SELECT count(*) FROM waited", "0")
	r.awaitReady(t)
}

// restored returns the rows of a restore's target.
func (r *databaseRig) restored(t *testing.T, restore *serviceOperation) string {
	t.Helper()
	target := restore.Spec.Restore.Target.Name
	r.succeeds(t, restore)
	return r.connect(t, target, target, v1alpha1.RoleOwner).run(t, allOrders)
}

func (r *databaseRig) restoresWhole(t *testing.T) {
	r.backup = r.backUp(t, r.service)
	r.psql("orders").run(t, "INSERT INTO orders VALUES (2)")
	r.backUp(t, r.service)
	check(t, expectEqual("1", r.restored(t, newRestore(r.backup, "whole"))))
}

func (r *databaseRig) takesSettings(t *testing.T) {
	const started = "SELECT pg_postmaster_start_time()"
	owner := r.psql("orders")
	before := owner.run(t, started)
	check(t, expectEqual("1GB", owner.run(t, "SHOW shared_buffers")))
	r.edit(t, `{"parameters": {"postgresql": {"parameters": {"work_mem": 8192, "statement_timeout": "30s", "max_connections": 150}}},
		"maintenance": {"window": {"day": "`+farWindow().Day+`", "durationMinutes": 60}}}`)
	owner.awaits(t, "SHOW work_mem", "8MB")
	r.awaitServiceCondition(t, "orders", v1alpha1.ConditionReconciled, metav1.ConditionFalse, v1alpha1.ReasonAwaitingMaintenanceWindow)
	check(t, expectEqual(before, owner.run(t, started)))
	// A window of a whole day is always open.
	r.edit(t, `{"maintenance": {"window": {"day": "Any", "durationMinutes": 1440}}}`)
	owner.awaits(t, "SHOW max_connections", "150")
	r.psql("standby").awaits(t, "SHOW max_connections", "150")
	r.awaitReady(t)
}

func (r *databaseRig) fillsUp(t *testing.T) {
	r.fill(t, "20Gi")
	r.awaitFalse(t, v1alpha1.ConditionEngineReady, "DiskFull")
	r.psql("orders").fails(t, "no instance is ready", allOrders)
	r.expand(t, r.service, "40Gi")
	r.awaitReady(t)
	check(t, expectEqual("1,2", r.psql("orders").run(t, allOrders)))
}

// nextSecond returns once the database's clock has passed a whole second, since a target time has no fraction.
func (p psql) nextSecond(t *testing.T) *metav1.Time {
	t.Helper()
	var seconds int64
	_, err := fmt.Sscan(p.run(t,
		"SELECT extract(epoch FROM next)::bigint FROM date_trunc('second', now() + '1s') next, pg_sleep_until(next + '1ms')"), &seconds)
	check(t, err)
	return &metav1.Time{Time: time.Unix(seconds, 0)}
}

// restoresToATime also replays the rise of max_connections, which a recovery pauses at unless it has the higher value.
func (r *databaseRig) restoresToATime(t *testing.T) {
	restore := newRestore(r.backup, "timed")
	restore.Spec.Restore.TargetTime = r.psql("orders").nextSecond(t)
	r.psql("orders").run(t, "DELETE FROM orders")
	r.backUp(t, r.service)
	check(t, expectEqual("1,2", r.restored(t, restore)))
}

func (r *databaseRig) losesItsVolume(t *testing.T) {
	whole := r.awaitServiceCondition(t, "whole", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	r.tenant().run(t, "delete", "pvc,pod", "whole-1", "--ignore-not-found", "-n", whole.Status.InstanceNamespace)
	r.awaitServiceCondition(t, "whole", v1alpha1.ConditionEngineReady, metav1.ConditionFalse, "EngineStuck")
	r.psql("whole").fails(t, "", allOrders)
}

func (r *databaseRig) isDestroyed(t *testing.T) {
	files := os.DirFS(filepath.Join(r.env.Dir(), "state", "postgresql"))
	find := func(pattern string) []string {
		found, err := fs.Glob(files, pattern)
		check(t, err)
		return found
	}
	volumes, backups := "volumes/"+string(r.cluster.UID)+"/*", "buckets/"+r.name+"-db-backups/*/base/*"
	before := find(backups)
	if len(find(volumes)) < 4 || !slices.ContainsFunc(before, func(path string) bool { return strings.HasSuffix(path, r.backup.Status.Backup.ID) }) {
		t.Fatalf("the sandbox has the volumes %v and the backups %v", find(volumes), before)
	}
	for _, name := range []string{"orders", "whole", "timed", "newer"} {
		r.deleteUnder(t, name, v1alpha1.DeletionDelete)
	}
	eventually(t, "no volume is left", func() error { return expectEqual(nil, find(volumes)) })
	check(t, expectEqual(before, find(backups)))

	r.env.kubectl().run(t, "delete", "objectbucketclaim", "db-backups", "-n", r.name)
	eventually(t, "the bucket is empty", func() error { return expectEqual(nil, find(backups)) })
}
