//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// recoveryScenario runs the commands of the page "Get your data back" as they are typed there.
type recoveryScenario struct {
	db *database
	// binding is the application's, which outlives each service.
	binding string
	// backup has only the row 1. At beforeMistake there were the rows 1 and 2.
	backup, beforeMistake string
}

func (s *recoveryScenario) steps() []step {
	return []step{
		{"an adoption restarts nothing and keeps the bound Secret", s.adopt},
		{"a time alone restores, and the binding follows", s.restoreToTime},
		{"a backup is verified, and the scratch service leaves nothing", s.verify},
		{"a restore in place keeps the login, and backs up what it replaces", s.restoreInPlace},
		{"without a backup, the old volumes stay until a restore has opened", s.keepVolumes},
		{"the newest data comes back under its own name after its namespace is lost", s.restoreNewest},
		{"the manual's restore by hand has the rows", s.restoreByHand},
		{"an archive that no backup needs is removed, and no other", s.removeArchive},
		{"a damaged backup fails its verification, and the service says so", s.verifyDamaged},
	}
}

const recoveryDetails = "parameters: {database: shop, owner: shopkeeper, postgresql: {parameters: {work_mem: 9MB}}}"

func (s *recoveryScenario) adopt(t *testing.T) {
	first := newDatabase(t, "till", devPlan, recoveryDetails, "storage: {size: 12Gi}")
	s.binding = first.binding(v1alpha1.RoleOwner)
	first.query(t, "INSERT INTO orders VALUES (1)")
	s.backup = first.backUp(t)
	identity := func() string {
		return first.processes(t) + first.tenant().get(t, "clusters.postgresql.cnpg.io,persistentvolumeclaims,pods", "{.items[*].metadata.uid}") +
			operator.in("shop").get(t, "secret/"+s.binding, "{.metadata.uid} {.data}")
	}
	before := identity()
	first.delete(t, v1alpha1.DeletionRetain)
	admin.await(t, "dispositions", first.inDisposition("{.status.namespaceRelease.state}"), string(v1alpha1.NamespaceReleased))

	createService(t, first.name, devPlan, recoveryDetails)
	admin.await(t, first.service(), condition("Placed", "reason"), v1alpha1.ReasonPredecessorUnresolved)
	first.followManual(t, "Adopt a retained instance")
	s.db = placed(t, first.name)
	s.db.login = first.login
	first.awaitOutcome(t, "Adopted false")
	admin.await(t, "servicebinding/"+s.binding, "{.status.serviceRef.uid} "+condition("Ready", "status"), s.db.uid+" True")
	admin.await(t, "servicebackup/"+s.backup, condition("Restorable", "status"), "True")
	expect(t, "servers, objects and the Secret", identity(), before)
	_, err := operator.try(t, "delete", "namespace", s.db.namespace, "--dry-run=server")
	expectRefusal(t, err, "ValidatingAdmissionPolicy")
}

// extendWindow archives commits until the service can be restored to a time, and returns the window's end. One round may not do:
// the runner sees only the last commit at each sample, and that can be autovacuum's, in a segment that is still open.
func (d *database) extendWindow(t *testing.T, time string) (latest string) {
	t.Helper()
	eventually(t, func() error {
		if latest = admin.get(t, d.service(), "{.status.backup.recoveryWindow.latest}"); latest < time {
			d.archiveWAL(t)
			return fmt.Errorf("the recovery window of %s ends at %q, before %s", d.name, latest, time)
		}
		return nil
	})
	return latest
}

// moveTo points the application's binding at a service, and returns the login in its Secret.
func (s *recoveryScenario) moveTo(t *testing.T, target string) login {
	t.Helper()
	s.db.followManual(t, "Move the applications", "BINDING="+s.binding, "TARGET="+target)
	return readLogin(t, s.binding)
}

func (s *recoveryScenario) restoreToTime(t *testing.T) {
	s.db.query(t, "INSERT INTO orders VALUES (2)")
	s.beforeMistake = s.db.now(t)
	// The window's very end is the hardest time to reach.
	latest := s.db.extendWindow(t, s.beforeMistake)
	s.db.query(t, "DELETE FROM orders WHERE id = 1")

	s.db.followManual(t, "Restore to a time", "TIME="+latest)
	target, secretUID := placed(t, "till-2"), operator.in("shop").get(t, "secret/"+s.binding, "{.metadata.uid}")
	target.login = s.moveTo(t, target.name)
	target.expectRows(t, "1,2")
	expect(t, "the inherited setting and volume",
		target.query(t, "SHOW work_mem")+" "+target.tenant().get(t, "persistentvolumeclaims", "{.items[*].status.capacity.storage}"), "9MB 12Gi")

	s.moveTo(t, s.db.name).expectRows(t, "2")
	target.delete(t, v1alpha1.DeletionDelete)
	expect(t, "the Secret's UID", operator.in("shop").get(t, "secret/"+s.binding, "{.metadata.uid}"), secretUID)
}

func (s *recoveryScenario) verify(t *testing.T) {
	s.db.followManual(t, "Verify a backup")
	expect(t, "the result", admin.get(t, "servicebackup/"+s.backup, "{.status.verification.result}"), string(v1alpha1.VerificationSucceeded))
	expect(t, "services", admin.get(t, "managedservices", "{.items[*].metadata.name}"), s.db.name)
	if namespaces := operator.run(t, "get", "namespaces", "--output=name"); strings.Contains(namespaces, "svc-verify-") {
		t.Errorf("the scratch service has left its namespace: %s", namespaces)
	}
}

func (d *database) engineUID(t *testing.T) string {
	t.Helper()
	return admin.get(t, d.service(), "{.status.engineDetails.engineUID}")
}

func (s *recoveryScenario) restoreInPlace(t *testing.T) {
	replaced := s.db.engineUID(t)
	s.db.followManual(t, "Restore in place", "TIME="+s.beforeMistake)
	s.db.expectRows(t, "1,2")
	s.db.awaitReady(t)
	safety := admin.get(t, "serviceoperation/replace-"+replaced, "{.status.result.safetyBackupName}")

	admin.patch(t, s.db.service(), `{"spec": {"deletionProtection": false}}`)
	s.db.operate(t, "RestoreInPlace", s.inPlace(t, safety))
	s.db.expectRows(t, "2")
	s.db.awaitReady(t)
}

func (s *recoveryScenario) inPlace(t *testing.T, backup string) string {
	return fmt.Sprintf("parameters: {engineUID: %q, acknowledgeDataLoss: true, backupID: %s}", s.db.engineUID(t), backup)
}

func (s *recoveryScenario) keepVolumes(t *testing.T) {
	volume := s.db.tenant().get(t, "persistentvolumeclaims", "{.items[*].spec.volumeName}")
	store.refuseBaseBackups.Store(true)
	restore := s.db.start(t, "RestoreInPlace", s.inPlace(t, s.backup))
	eventually(t, func() error {
		if holder := operator.get(t, "persistentvolume/"+volume, "{.status.phase} {.spec.claimRef.name}"); !strings.HasPrefix(holder, "Bound replaced-") {
			return fmt.Errorf("the old volume is %s", holder)
		}
		return nil
	})
	expect(t, "the kept volume's version", readFile(t, volumePath(volume), "pgdata", "PG_VERSION"), "17")
	store.refuseBaseBackups.Store(false)

	expect(t, "the safety backup", restore.awaitSuccess(t).Result[v1alpha1.ResultSafetyBackupName], "")
	s.db.expectRows(t, "1")
	operator.run(t, "wait", "--for=delete", "persistentvolume/"+volume, "--timeout", patience.String())
	s.db.awaitReady(t)
}

// restoreNewest has the row 3 in the archive and in no backup.
func (s *recoveryScenario) restoreNewest(t *testing.T) {
	s.db.query(t, "INSERT INTO orders VALUES (3)")
	s.db.archiveWAL(t)
	s.db.delete(t, v1alpha1.DeletionRetain)
	s.db.deleteNamespace(t)

	s.db.followManual(t, "Restore the newest data")
	s.db = placed(t, s.db.name)
	s.db.login = s.moveTo(t, s.db.name)
	s.db.expectRows(t, "1,3")
}

func (s *recoveryScenario) restoreByHand(t *testing.T) {
	record := "servicebackup/" + s.backup
	bucket, server := path.Split(strings.TrimPrefix(admin.get(t, record, "{.status.recovery.archivePath}"), "s3://"))
	cluster := strings.NewReplacer("<bucket>", path.Clean(bucket), "<server name>", server).Replace(recoveryBlock(t, "Restore by hand"))
	cluster = regexp.MustCompile(`<status\.[\w.]+>`).ReplaceAllStringFunc(cluster, func(field string) string {
		return admin.get(t, record, "{."+strings.Trim(field, "<>")+"}")
	})

	byHand := &database{name: "recovered", namespace: "by-hand"}
	operator.run(t, "create", "namespace", byHand.namespace)
	keys := operator.in(project).get(t, "secret/db-backups", "{.data}")
	byHand.tenant().apply(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db-backups"}, "data": %s}`, keys))
	byHand.tenant().apply(t, cluster)
	byHand.tenant().await(t, byHand.engine(), "{.status.readyInstances}", "1")
	expect(t, "rows", byHand.superuser().run(t, "SELECT string_agg(id::text, ',') FROM orders", "--dbname=shop"), "1")
	operator.run(t, "delete", "namespace", byHand.namespace, "--wait=false")
}

// removeArchive has a service whose write-ahead log is archived and whose backups all fail, so that nothing is retained.
func (s *recoveryScenario) removeArchive(t *testing.T) {
	s.db.awaitReady(t)
	kept := archives(t)
	store.refuseBaseBackups.Store(true)
	createService(t, "short-lived", devPlan)
	(&database{name: "short-lived"}).awaitCondition(t, v1alpha1.ConditionBackupReady, "False BackupFailing")
	gone := placed(t, "short-lived")
	gone.archiveWAL(t)
	expectText(t, "the bucket", archives(t), gone.name+"-"+gone.uid)

	gone.delete(t, v1alpha1.DeletionDelete)
	store.refuseBaseBackups.Store(false)
	eventually(t, func() error {
		if left := archives(t); left != kept {
			return fmt.Errorf("the bucket has %s, want %s", left, kept)
		}
		return nil
	})
}

func (s *recoveryScenario) verifyDamaged(t *testing.T) {
	record := "servicebackup/" + s.db.backUp(t)
	data := "/base/" + admin.get(t, record, "{.status.backup.id}") + "/data.tar"
	for _, file := range bucketFiles(t) {
		if strings.Contains(file, data) {
			s3.run(t, "--request", "DELETE", bucketAddress(t)+"/"+file)
		}
	}
	expectEnd(t, s.db.attempt(t, "VerifyBackup", ""), v1alpha1.OperationFailed, v1alpha1.ReasonVerificationFailed)
	expect(t, "Restorable", admin.get(t, record, condition("Restorable", "reason")), v1alpha1.ReasonVerificationFailed)
	s.db.awaitCondition(t, v1alpha1.ConditionBackupReady, "False VerificationFailed")
}
