package integration

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// newDatabaseRig has the service "orders" on the dev plan, with the row 1 in its backup.
func newDatabaseRig(t *testing.T) *databaseRig {
	p := databaseEnv(t).newProject(t)
	r := &databaseRig{serviceRig: serviceRig{project: p, cluster: p.activeCluster(t, "db")}}
	asked := p.newService("orders", "db")
	asked.Spec.Parameters = apitest.JSON(`{"database": "shop", "owner": "clerk"}`)
	p.createService(t, asked)
	r.service = r.awaitReady(t)
	r.connect(t, "orders", "orders", v1alpha1.RoleOwner).run(t, "CREATE TABLE orders (id int)", "INSERT INTO orders VALUES (1)")
	r.backup = r.backUp(t, r.service)
	return r
}

func TestEveryWayBackToTheData(t *testing.T) {
	t.Parallel()
	r := newDatabaseRig(t)
	_ = t.Run("a mistaken delete is undone by an adoption", r.adoptsAfterAMistakenDelete) &&
		t.Run("so is a missed revocation deadline", r.adoptsInALaterGeneration) &&
		t.Run("a time alone picks a backup from before, and the binding follows", r.restoresByTimeAlone) &&
		t.Run("a verification tells a good backup from a damaged one", r.verifies) &&
		t.Run("a lost cluster's data comes back under its own name", r.survivesItsCluster)
}

// restoreAsked returns a restore that names nothing but its target.
func restoreAsked(source *v1alpha1.ManagedService, target string) *serviceOperation {
	o := newOperation(source, v1alpha1.OperationRestoreToNew, nil)
	o.Spec.Restore = &v1alpha1.RestoreRequest{Target: v1alpha1.RestoreTarget{Name: target}}
	return o
}

// awaitWindow returns the service's recovery window once that reaches a time.
func (r *databaseRig) awaitWindow(t *testing.T, at *metav1.Time) v1alpha1.RecoveryWindow {
	t.Helper()
	return r.awaitService(t, "orders", "can be restored to "+at.String(), func(s *v1alpha1.ManagedService) error {
		if shown := s.Status.Backup; shown == nil || shown.RecoveryWindow.Latest == nil || shown.RecoveryWindow.Latest.Before(at) {
			return fmt.Errorf("it shows %+v", shown)
		}
		return nil
	}).Status.Backup.RecoveryWindow
}

func (r *databaseRig) restoresByTimeAlone(t *testing.T) {
	r.edit(t, `{"parameters": {"postgresql": {"parameters": {"work_mem": "9MB"}}}}`)
	r.psql("orders").awaits(t, "SHOW work_mem", "9MB")
	r.psql("orders").run(t, "INSERT INTO orders VALUES (2)")
	before := r.psql("orders").nextSecond(t)
	r.psql("orders").run(t, "DELETE FROM orders")
	r.backUp(t, r.service)
	window := r.awaitWindow(t, before)

	early, late, small := restoreAsked(r.service, "copy"), restoreAsked(r.service, "copy"), restoreAsked(r.service, "copy")
	early.Spec.Restore.TargetTime = &metav1.Time{Time: window.Earliest.Add(-time.Second)}
	late.Spec.Restore.TargetTime = &metav1.Time{Time: window.Latest.Add(time.Hour)}
	small.Spec.Restore.Target.Storage = &v1alpha1.Storage{Size: new(resource.MustParse("10Gi"))}
	r.isRejected(t, early, v1alpha1.ReasonRestoreSourceInvalid)
	r.isRejected(t, late, v1alpha1.ReasonRestoreSourceInvalid)
	r.isRejected(t, small, v1alpha1.ReasonInvalidParameters)

	// The window's very end can be restored, and is the last moment before the mistake.
	restore := restoreAsked(r.service, "copy")
	restore.Spec.Restore.TargetTime = window.Latest
	r.succeeds(t, restore)
	restored := r.awaitServiceCondition(t, "copy", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	check(t, expectEqual("20Gi", restored.Status.EffectiveConfiguration.Size.Storage.String()))

	secretUID := func() string { return r.tenant().run(t, "get", "secret/orders", "-o=jsonpath={.metadata.uid}") }
	uid := secretUID()
	for _, to := range []struct{ service, rows string }{{"copy", "1,2"}, {"orders", ""}} {
		r.kubectl(sandbox.Developer).run(t, "patch", "servicebinding/orders", "--type=merge", "-p", `{"spec": {"serviceRef": {"name": "`+to.service+`"}}}`)
		r.psql("orders").awaits(t, "SELECT current_setting('work_mem'), ("+allOrders+")", "9MB|"+to.rows)
		r.kubectl(sandbox.Developer).run(t, "wait", "servicebinding/orders", "--for=jsonpath={.status.serviceRef.name}="+to.service, "--for=condition=Ready")
	}
	r.deleteUnder(t, "copy", v1alpha1.DeletionDelete)
	r.awaitServiceRemoved(t, "copy")
	check(t, expectEqual(uid, secretUID()))
}

func (r *databaseRig) bucket() string {
	return filepath.Join(r.env.Dir(), "state", "postgresql", "buckets", r.name+"-db-backups")
}

// damage removes a file that PostgreSQL cannot start without.
func (r *databaseRig) damage(t *testing.T, record *v1alpha1.ServiceBackup) {
	t.Helper()
	check(t, os.Remove(filepath.Join(r.bucket(), filepath.Base(record.Status.Recovery.ArchivePath), "base", record.Status.Backup.ID, "global", "pg_control")))
}

func (r *databaseRig) verifies(t *testing.T) {
	damaged := r.backUp(t, r.service)
	r.damage(t, damaged)
	r.awaitOperation(t, r.request(t, newOperation(r.service, v1alpha1.OperationVerifyBackup, nil)), v1alpha1.OperationFailed, v1alpha1.ReasonVerificationFailed)
	r.awaitRestorable(t, damaged.Name, v1alpha1.ReasonVerificationFailed)
	r.awaitFalse(t, v1alpha1.ConditionBackupReady, v1alpha1.ReasonVerificationFailed)

	good := r.backUp(t, r.service)
	resume := r.cluster.pauseEngine(t)
	r.edit(t, `{"parameters": {"backup": {"verifyEveryDays": 7}}}`)
	r.cluster.awaitCPU(t, "24", "2")
	resume()
	eventually(t, "the scheduled verification is on record", func() error {
		verification := r.awaitRestorable(t, good.Name, v1alpha1.ReasonBackupAvailable).Status.Verification
		return expectEqual(true, verification != nil && verification.Result == v1alpha1.VerificationSucceeded)
	})
	r.awaitReady(t)
	r.cluster.awaitCPU(t, "24", "1")
	eventually(t, "both have ended, and left nothing", func() error {
		k := r.kubectl(sandbox.Admin)
		phases := strings.Fields(k.run(t, "get", "serviceoperations", "--field-selector=spec.type=VerifyBackup", "--sort-by=.status.phase", "-o=jsonpath={.items[*].status.phase}"))
		return cmp.Or(expectEqual([]string{"Failed", "Succeeded"}, phases), expectEqual("orders", k.run(t, "get", "managedservices", "-o=jsonpath={.items[*].metadata.name}")))
	})
	r.edit(t, `{"parameters": {"backup": null}}`)
}

func (r *databaseRig) survivesItsCluster(t *testing.T) {
	// The row 3 is in the archive and in no backup, since the later one is taken out of use.
	r.psql("orders").run(t, "INSERT INTO orders VALUES (3)")
	later := r.backUp(t, r.service)
	r.damage(t, later)
	r.awaitOperation(t, r.request(t, newOperation(r.service, v1alpha1.OperationVerifyBackup, nil)), v1alpha1.OperationFailed, v1alpha1.ReasonVerificationFailed)

	lost, admin := r.service, r.kubectl(sandbox.Admin)
	admin.run(t, "delete", "kdccluster/db", "--wait=false")
	r.cluster = r.activeCluster(t, "spare")
	r.awaitOutcomeOf(t, lost, v1alpha1.OutcomeSourceDestroyed)
	r.isRejected(t, restoreAsked(lost, "orders"), v1alpha1.ReasonInvalidParameters)
	admin.run(t, "delete", "managedservice/orders")
	r.succeeds(t, restoreAsked(lost, "orders"))
	r.service = r.awaitServiceCondition(t, "orders", v1alpha1.ConditionEngineReady, metav1.ConditionTrue, "")
	admin.run(t, "patch", "servicebinding/orders", "--type=merge", "-p", fmt.Sprintf(`{"spec": {"serviceUID": %q}}`, r.service.UID))
	r.psql("orders").awaits(t, allOrders, "3")
}

func TestRestoresAndAnAdoptionResumeWhenTheRunnerIsKilledAfterAnyWrite(t *testing.T) {
	t.Parallel()
	r := newDatabaseRig(t)
	kills := killAfterEachWrite(t, r.cluster)
	_ = t.Run("an adoption", r.adoptsUnderFire) &&
		t.Run("a restore in place backs up what it replaces", r.restoresInPlace) &&
		t.Run("without a backup, the old volumes stay until a restore has opened", r.keepsVolumes) &&
		t.Run("a restore to a new service", func(t *testing.T) { check(t, expectEqual("1", r.restored(t, newRestore(r.backup, "copy")))) }) &&
		t.Run("only the expired archives of a destroyed service are removed", r.removesArchives)
	if !t.Failed() && kills.Load() < 40 {
		t.Errorf("the runner was killed only %d times", kills.Load())
	}
}

func (r *databaseRig) adoptsUnderFire(t *testing.T) {
	first, before := r.service, r.unchanged(t, r.service)
	r.kubectl(sandbox.Admin).run(t, "delete", "managedservice/orders")
	again := r.newService("orders", "db")
	again.Spec.Parameters = first.Spec.Parameters
	r.createService(t, again)
	r.service = r.adopt(t, first)
	check(t, expectEqual(before, r.unchanged(t, first)))
	r.cluster.expectBackupGuard(t, first, true)
}

func (r *databaseRig) inPlace(t *testing.T, backupID string) *serviceOperation {
	t.Helper()
	engine := r.cluster.engineOf(t, r.service).GetUID()
	r.awaitService(t, "orders", "shows its engine", func(s *v1alpha1.ManagedService) error {
		return expectEqual(string(engine), s.Status.EngineDetails[v1alpha1.DetailEngineUID])
	})
	return newOperation(r.service, v1alpha1.OperationRestoreInPlace, &v1alpha1.OperationParameters{EngineUID: engine, AcknowledgeDataLoss: true, BackupID: backupID})
}

func (r *databaseRig) restoresInPlace(t *testing.T) {
	r.psql("orders").run(t, "INSERT INTO orders VALUES (2)")
	secret, old := r.cluster.tenant.secretTexts(t, metav1.NamespaceDefault, "orders"), r.cluster.engineOf(t, r.service)
	restore, stale := r.inPlace(t, r.backup.Status.Backup.ID), r.inPlace(t, r.backup.Status.Backup.ID)
	done := r.succeeds(t, restore)
	r.psql("orders").awaits(t, allOrders, "1")
	check(t, expectEqual(r.service.UID, r.awaitReady(t).UID))
	check(t, expectEqual(secret, r.cluster.tenant.secretTexts(t, metav1.NamespaceDefault, "orders")))
	r.isRejected(t, stale, v1alpha1.ReasonRestoreSourceInvalid)

	safety := r.awaitRestorable(t, done.Status.Result[v1alpha1.ResultSafetyBackupName], v1alpha1.ReasonBackupAvailable)
	check(t, expectEqual(archiveOf(old), safety.Status.Recovery.ArchivePath))
	check(t, expectEqual(archiveOf(old)+"-r1", archiveOf(r.cluster.engineOf(t, r.service))))
	r.succeeds(t, r.inPlace(t, safety.Name))
	r.psql("orders").awaits(t, allOrders, "1,2")
	r.awaitReady(t)
}

func (r *databaseRig) keepsVolumes(t *testing.T) {
	damaged := r.backUp(t, r.service)
	r.damage(t, damaged)
	volumes := func() []string {
		return strings.Fields(r.tenant().run(t, "get", "persistentvolumes", "-o=jsonpath={.items[*].metadata.name}"))
	}
	old := volumes()[0]
	data := filepath.Join(r.env.Dir(), "state", "postgresql", "volumes", string(r.cluster.UID), strings.TrimPrefix(old, "pvc-"))
	r.fill(t, "10Gi")
	r.awaitFalse(t, v1alpha1.ConditionEngineReady, "DiskFull")
	failed := r.awaitOperation(t, r.request(t, r.inPlace(t, damaged.Name)), v1alpha1.OperationFailed, v1alpha1.ReasonAdapterFailed)
	check(t, expectEqual("", failed.Status.Result[v1alpha1.ResultSafetyBackupName]))
	check(t, expectEqual("20Gi", new(r.awaitOutcomeOf(t, r.service, v1alpha1.OutcomeActive).Spec.Reserved.Storage).String()))
	_, err := os.Stat(data)
	check(t, err)

	r.succeeds(t, r.inPlace(t, r.backup.Name))
	r.psql("orders").awaits(t, allOrders, "1")
	eventually(t, "the old volume is gone, and no longer charged", func() error {
		_, err := os.Stat(data)
		charged := r.awaitOutcomeOf(t, r.service, v1alpha1.OutcomeActive).Spec.Reserved.Storage
		return cmp.Or(expectEqual(true, errors.Is(err, fs.ErrNotExist)), expectEqual(1, len(volumes())), expectEqual("10Gi", charged.String()))
	})
	r.awaitReady(t)
}

// archives returns the folders of the bucket that hold a file.
func (r *databaseRig) archives(t *testing.T) map[string]bool {
	found := map[string]bool{}
	check(t, fs.WalkDir(os.DirFS(r.bucket()), ".", func(path string, entry fs.DirEntry, err error) error {
		if folder, _, _ := strings.Cut(path, "/"); err == nil && !entry.IsDir() {
			found[folder] = true
		}
		return nil
	}))
	return found
}

func (r *databaseRig) removesArchives(t *testing.T) {
	copied := r.awaitServiceCondition(t, "copy", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	before := r.archives(t)
	r.kubectl(sandbox.Admin).run(t, "patch", "managedservice/orders", "--type=merge", "-p", `{"spec": {"deletionPolicy": "SnapshotAndDelete"}}`)
	r.kubectl(sandbox.Admin).warns(t, v1alpha1.ReasonArchiveExpires, "delete", "managedservice/orders", "--timeout="+patience.String())
	check(t, expectEqual(before, r.archives(t)))

	resume := r.cluster.pauseEngine(t)
	reading := r.starts(t, restoreAsked(r.service, "last"))
	r.expireBackups(t)
	consistently(t, "the archives stay while they are read", 2*time.Second, func() error { return expectEqual(before, r.archives(t)) })
	resume()
	r.awaitOperation(t, reading, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
	last := r.awaitServiceCondition(t, "last", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	eventually(t, "only the running services' archives are left", func() error {
		return expectEqual(map[string]bool{"copy-" + string(copied.UID): true, "last-" + string(last.UID): true}, r.archives(t))
	})
}

// expireBackups ends the retention of the backups of "orders". It edits etcd, since only the hub may write the records.
func (r *databaseRig) expireBackups(t *testing.T) {
	t.Helper()
	store := r.env.embeddedEtcd(t)
	eventually(t, "the records have expired and are gone", func() error {
		stored, err := store.Get(t.Context(), objectKey("servicebackups", r.name, "orders-"), clientv3.WithPrefix())
		check(t, err)
		for _, kv := range stored.Kvs {
			expired := retainUntil.ReplaceAllString(string(kv.Value), `"retainUntil":"2020-01-01T00:00:00Z"`)
			_, err := store.Txn(t.Context()).If(clientv3.Compare(clientv3.ModRevision(string(kv.Key)), "=", kv.ModRevision)).Then(clientv3.OpPut(string(kv.Key), expired)).Commit()
			check(t, err)
		}
		return expectEqual(0, len(stored.Kvs))
	})
}

var retainUntil = regexp.MustCompile(`"retainUntil":"[^"]*"`)
