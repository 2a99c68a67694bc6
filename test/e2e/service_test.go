//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// serviceScenario is the life of a service. The rows tell its states apart: 1 is in the
// backup, 2 comes before the restore's target time, 3 after it, and 4 only in the final backup.
type serviceScenario struct {
	// orders is the first service. The others descend from its rows.
	orders *database
	// latest is the descendant that the next step works on.
	latest *database
	backup string
	// destroyed is the service that left finalBackup.
	destroyed   *database
	finalBackup string
}

func (s *serviceScenario) steps() []step {
	return []step{
		{"a service runs and its bound Secret writes rows under verify-full", s.runService},
		{"the readonly role reads and cannot write", s.bindReadonly},
		{"a backup completes on a store that refuses boto3's default checksums", s.backUp},
		{"a restore has the rows of its backup", s.restoreWhole},
		{"Delete destroys the instance", s.deleteOutright},
		{"a restore to a time has the rows from before it", s.restoreToTime},
		{"SnapshotAndDelete leaves a backup that restores without its service", s.snapshotAndDelete},
		{"a restore to a time after the last transaction is refused", s.restorePastArchive},
		{"a rotated password logs in and the old one does not", s.rotatePassword},
		{"Resize restarts a restored instance with its rows", s.resize},
		{"Retain keeps the rows and holds the name", s.retain},
		{"retained rows load into a new service", s.recoverRetained},
		{"deleting the retained namespace frees the name", s.freeRetainedName},
	}
}

func (s *serviceScenario) runService(t *testing.T) {
	s.orders = newDatabase(t, "orders", devPlan, "parameters: {database: shop, owner: shopkeeper}")
	s.orders.query(t, "INSERT INTO orders VALUES (1)")
	s.orders.expectRows(t, "1")
	expect(t, "user, database and TLS",
		s.orders.query(t, "SELECT current_user, current_database(), ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"), "shopkeeper|shop|t")

	// With another authority the same login must fail, or nothing was verified.
	_, err := login{"uri": s.orders.login["uri"], "ca.crt": []byte(readFile(t, prepared(t, "images/store-ca.crt")))}.psql().try(t)
	expectRefusal(t, err, "certificate verify failed")
}

func (s *serviceScenario) bindReadonly(t *testing.T) {
	reader := s.orders.bind(t, v1alpha1.RoleReadonly)
	reader.expectRows(t, "1")
	_, err := reader.psql().reading("INSERT INTO orders VALUES (99)").try(t)
	expectRefusal(t, err, "permission denied")
}

func (s *serviceScenario) backUp(t *testing.T) {
	expectChecksumsRefused(t)
	s.backup = s.orders.backUp(t)
	version, _, _ := strings.Cut(s.orders.query(t, "SHOW server_version"), " ")
	expectText(t, "the shipped image", shippedImage(t), ":"+version+"-")
	expect(t, "the backup's record",
		admin.get(t, "servicebackup/"+s.backup, "{.spec.origin} {.status.recovery.engineVersion} {.status.recovery.database} {.status.recovery.owner}"),
		"Manual "+version+" shop shopkeeper")
}

func (s *serviceScenario) restoreWhole(t *testing.T) {
	s.orders.query(t, "INSERT INTO orders VALUES (2)")
	s.orders.archiveWAL(t)
	s.latest = s.orders.restore(t, s.backup, "whole", "")
	s.latest.expectRows(t, "1")
	if string(s.latest.login["password"]) == string(s.orders.login["password"]) {
		t.Error("the restored service has its source's password")
	}
}

func (s *serviceScenario) deleteOutright(t *testing.T) {
	_, err := operator.try(t, "delete", "namespace", s.latest.namespace, "--dry-run=server")
	expectRefusal(t, err, "ValidatingAdmissionPolicy")
	s.latest.delete(t, v1alpha1.DeletionDelete)
	s.latest.expectDestroyed(t)
}

func (s *serviceScenario) restoreToTime(t *testing.T) {
	target := s.orders.now(t)
	s.orders.query(t, "INSERT INTO orders VALUES (3)")
	s.orders.archiveWAL(t)
	s.latest = s.orders.restore(t, s.backup, "point-in-time", target)
	s.latest.expectRows(t, "1,2")
}

func (s *serviceScenario) snapshotAndDelete(t *testing.T) {
	s.destroyed = s.latest
	s.destroyed.query(t, "INSERT INTO orders VALUES (4)")
	s.destroyed.delete(t, v1alpha1.DeletionSnapshotAndDelete)
	s.destroyed.expectDestroyed(t)
	s.finalBackup = s.destroyed.awaitBackups(t, v1alpha1.BackupFinal, 1)[0]
	s.latest = s.destroyed.restore(t, s.finalBackup, "from-final", "")
	s.latest.expectRows(t, "1,2,4")
}

// restorePastArchive asks for the moment of the source's destruction, which no transaction can follow.
func (s *serviceScenario) restorePastArchive(t *testing.T) {
	const target = "too-late"
	end := admin.get(t, "dispositions", s.destroyed.inDisposition("{.status.outcomeAt}"))
	status := s.destroyed.attempt(t, "RestoreToNew", restoreRequest(t, s.finalBackup, target, end))
	expectEnd(t, status, v1alpha1.OperationRejected, v1alpha1.ReasonRestoreSourceInvalid)
	expectText(t, "the refusal", status.Message, "after the recovery window")
	if admin.exists(t, "managedservice/"+target) {
		t.Error("the refused restore has created its target")
	}
}

func (s *serviceScenario) rotatePassword(t *testing.T) {
	old, binding := s.orders.login, s.orders.binding(v1alpha1.RoleOwner)
	s.orders.operate(t, "RotateCredentials", "")
	admin.await(t, "servicebinding/"+binding, "{.status.credentialVersion}", "2")
	s.orders.login = readLogin(t, binding)
	s.orders.expectRows(t, "1,2,3")
	_, err := old.psql().try(t)
	expectRefusal(t, err, "password authentication failed")
}

func (s *serviceScenario) resize(t *testing.T) {
	if operator.in(s.latest.namespace).exists(t, "secret/kube-dc-restore-keys") {
		t.Fatal("the restored instance still has the keys of its source")
	}
	s.latest.operate(t, "Resize", "parameters: {memory: 640Mi}")
	expect(t, "the pod's memory", operator.in(s.latest.namespace).get(t, "pod/"+s.latest.name+"-1", "{.spec.containers[0].resources.limits.memory}"), "640Mi")
	s.latest.expectRows(t, "1,2,4")
}

func (s *serviceScenario) retain(t *testing.T) {
	const kept, uids = "clusters.postgresql.cnpg.io,scheduledbackups,persistentvolumeclaims,secrets,pods", "{.items[*].metadata.uid}"
	instance := operator.in(s.orders.namespace)
	before := instance.get(t, kept, uids)
	s.orders.delete(t, v1alpha1.DeletionRetain)
	s.orders.awaitOutcome(t, "Retained true")
	expect(t, "UIDs of "+kept, instance.get(t, kept, uids), before)
	s.orders.expectRows(t, "1,2,3")

	createService(t, s.orders.name, devPlan)
	admin.await(t, s.orders.service(), condition("Placed", "reason"), v1alpha1.ReasonPredecessorUnresolved)
}

func (s *serviceScenario) recoverRetained(t *testing.T) {
	createService(t, "after-retain", devPlan)
	copied := awaitDatabase(t, "after-retain")
	copied.query(t, s.orders.dump(t))
	copied.expectRows(t, "1,2,3")
	copied.delete(t, v1alpha1.DeletionDelete)
}

func (s *serviceScenario) freeRetainedName(t *testing.T) {
	s.orders.deleteNamespace(t)
	// The namesake that was waiting starts empty, and archives to a path of its own.
	successor := awaitDatabase(t, s.orders.name)
	expect(t, "tables named orders", successor.query(t, "SELECT count(*) FROM pg_tables WHERE tablename = 'orders'"), "0")
	successor.archiveWAL(t)
	successor.delete(t, v1alpha1.DeletionDelete)
}
