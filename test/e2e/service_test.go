//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The rows tell the states apart: 1 is in the backup, 2 comes before the
// restore's target time, 3 after it, and 4 only in the final backup.

func (s *scenario) runService(t *testing.T) {
	createService(t, "orders")
	s.orders = awaitDatabase(t, "orders")
	s.orders.query(t, "CREATE TABLE orders (id integer PRIMARY KEY); INSERT INTO orders VALUES (1)")
	s.orders.expectRows(t, "1")
	expect(t, "user, database and TLS",
		s.orders.query(t, "SELECT current_user, current_database(), ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"), "shopkeeper|shop|t")

	// With another authority the same login must fail, or nothing was verified.
	_, err := login{"uri": s.orders.login["uri"], "ca.crt": []byte(readFile(t, state, "pki", "store-ca.crt"))}.psql().try(t)
	expectRefusal(t, err, "certificate verify failed")
}

func (s *scenario) bindReadonly(t *testing.T) {
	reader := s.orders.bind(t, v1alpha1.RoleReadonly)
	reader.expectRows(t, "1")
	_, err := reader.psql().reading("INSERT INTO orders VALUES (99)").try(t)
	expectRefusal(t, err, "permission denied")
}

func (s *scenario) backUp(t *testing.T) {
	expectChecksumsRefused(t)
	s.orders.operate(t, "first-backup", "Backup", "")
	s.backup = admin.get(t, "serviceoperation/first-backup", "{.status.result.backupName}")
	admin.await(t, "servicebackup/"+s.backup, condition("Restorable", "status"), "True")
	expect(t, "the backup's record",
		admin.get(t, "servicebackup/"+s.backup, "{.spec.origin} {.status.recovery.engineVersion} {.status.recovery.database} {.status.recovery.owner}"),
		"Manual "+readFile(t, state, "postgresql-release")+" shop shopkeeper")
	admin.await(t, "servicebackups", `{.items[?(@.spec.origin=="Scheduled")].status.backup.phase}`, "Completed")
}

func (s *scenario) changeBucketKey(t *testing.T) {
	setKey := func(key string) {
		operator.in(project).run(t, "patch", "secret/db-backups", "--patch", fmt.Sprintf(`{"stringData": {"AWS_SECRET_ACCESS_KEY": %q}}`, key))
		// Unprompted, the hub reads the claim again only after minutes.
		admin.run(t, "annotate", "--overwrite", s.orders.service(), "example.com/key="+key)
		operator.in(s.orders.namespace).await(t, "secret/kube-dc-backup-keys", "{.data.AWS_SECRET_ACCESS_KEY}", base64.StdEncoding.EncodeToString([]byte(key)))
	}
	// The archiver needs a segment to try, and no backlog.
	const feedArchiver = "SELECT txid_current(), pg_switch_wal() WHERE (SELECT count(*) FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready') < 2"
	awaitBackupReady := func(want string) {
		eventually(t, func() error {
			s.orders.superuser().run(t, feedArchiver)
			if got := admin.get(t, s.orders.service(), condition("BackupReady", "reason")); got != want {
				return fmt.Errorf("BackupReady has the reason %s, want %s", got, want)
			}
			return nil
		})
	}
	setKey("wrong")
	awaitBackupReady("ArchivingFailing")
	expect(t, "EngineReady", admin.get(t, s.orders.service(), condition("EngineReady", "status")), "True")
	setKey("e2e-secret")
	awaitBackupReady("Available")
}

func (s *scenario) restoreWhole(t *testing.T) {
	s.orders.query(t, "INSERT INTO orders VALUES (2)")
	s.orders.archiveWAL(t)
	s.latest = s.orders.restore(t, s.backup, "whole", "")
	s.latest.expectRows(t, "1")
	if string(s.latest.login["password"]) == string(s.orders.login["password"]) {
		t.Error("the restored service has its source's password")
	}
}

func (s *scenario) deleteOutright(t *testing.T) {
	_, err := operator.try(t, "delete", "namespace", s.latest.namespace, "--dry-run=server")
	expectRefusal(t, err, "ValidatingAdmissionPolicy")
	s.latest.delete(t, v1alpha1.DeletionDelete)
	s.latest.expectDestroyed(t)
}

func (s *scenario) restoreToTime(t *testing.T) {
	// The target time is truncated to a second. The previous step ran long enough for that to be after row 2.
	target := s.orders.query(t, `SELECT to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')`)
	s.orders.query(t, "INSERT INTO orders VALUES (3)")
	s.orders.archiveWAL(t)
	s.latest = s.orders.restore(t, s.backup, "point-in-time", target)
	s.latest.expectRows(t, "1,2")
}

// superuser runs a statement from inside the pod, the only way in for that role.
func (d *database) superuser() command {
	return operator.in(d.namespace).with("exec", "service/"+d.name+"-rw", "--container=postgres", "--", "psql", "--tuples-only", "--no-align", "--command")
}

// archiveWAL saves waiting out archive_timeout.
func (d *database) archiveWAL(t *testing.T) {
	psql := d.superuser()
	file := psql.run(t, "SELECT pg_walfile_name(pg_switch_wal())")
	eventually(t, func() error {
		if last := psql.run(t, "SELECT last_archived_wal FROM pg_stat_archiver"); last < file {
			return fmt.Errorf("the archive ends at %s, before %s", last, file)
		}
		return nil
	})
}

func (s *scenario) snapshotAndDelete(t *testing.T) {
	s.destroyed = s.latest
	s.destroyed.query(t, "INSERT INTO orders VALUES (4)")
	s.destroyed.delete(t, v1alpha1.DeletionSnapshotAndDelete)
	s.destroyed.expectDestroyed(t)
	s.finalBackup = admin.awaitAny(t, "servicebackups", `{.items[?(@.spec.origin=="Final")].metadata.name}`)
	s.latest = s.destroyed.restore(t, s.finalBackup, "from-final", "")
	s.latest.expectRows(t, "1,2,4")
}

// restorePastArchive asks for the moment of the source's destruction, which no transaction can follow.
func (s *scenario) restorePastArchive(t *testing.T) {
	const target = "too-late"
	end := admin.get(t, "dispositions", s.destroyed.inDisposition("{.status.outcomeAt}"))
	status := s.destroyed.attempt(t, "restore-"+target, "RestoreToNew", restoreRequest(t, s.finalBackup, target, end))
	expectEnd(t, status, v1alpha1.OperationFailed, v1alpha1.ReasonAdapterFailed)
	failed := placed(t, target)
	expect(t, "EngineReady", admin.get(t, failed.service(), condition("EngineReady", "reason")), "RestoreFailing")
	failed.delete(t, v1alpha1.DeletionDelete)
	failed.expectDestroyed(t)
}

func (s *scenario) rotatePassword(t *testing.T) {
	old, binding := s.orders.login, s.orders.binding(v1alpha1.RoleOwner)
	s.orders.operate(t, "rotate", "RotateCredentials", "")
	admin.await(t, "servicebinding/"+binding, "{.status.credentialVersion}", "2")
	s.orders.login = readLogin(t, binding)
	s.orders.expectRows(t, "1,2,3")
	_, err := old.psql().try(t)
	expectRefusal(t, err, "password authentication failed")
}

func (s *scenario) resize(t *testing.T) {
	if operator.in(s.latest.namespace).exists(t, "secret/kube-dc-restore-keys") {
		t.Fatal("the restored instance still has the keys of its source")
	}
	s.latest.operate(t, "resize", "Resize", "parameters: {memory: 640Mi}")
	expect(t, "the pod's memory", operator.in(s.latest.namespace).get(t, "pod/"+s.latest.name+"-1", "{.spec.containers[0].resources.limits.memory}"), "640Mi")
	eventually(t, func() error {
		_, err := s.latest.psql().try(t)
		return err
	})
	s.latest.expectRows(t, "1,2,4")
}

// refuseExpansion expects a refusal because of the node's storage class, although the provider profile
// allows expansion.
func (s *scenario) refuseExpansion(t *testing.T) {
	expectEnd(t, s.orders.attempt(t, "expand", "ExpandStorage", "parameters: {size: 2Gi}"), v1alpha1.OperationRejected, v1alpha1.ReasonStorageNotExpandable)
	expect(t, "the Cluster's size", operator.in(s.orders.namespace).get(t, "clusters.postgresql.cnpg.io/orders", "{.spec.storage.size}"), "1Gi")
}

func (s *scenario) retain(t *testing.T) {
	const kept, uids = "clusters.postgresql.cnpg.io,scheduledbackups,persistentvolumeclaims,secrets,pods", "{.items[*].metadata.uid}"
	instance := operator.in(s.orders.namespace)
	before := instance.get(t, kept, uids)
	s.orders.delete(t, v1alpha1.DeletionRetain)
	s.orders.awaitOutcome(t, "Retained true")
	expect(t, "UIDs of "+kept, instance.get(t, kept, uids), before)
	s.orders.expectRows(t, "1,2,3")

	createService(t, s.orders.name)
	admin.await(t, s.orders.service(), condition("Placed", "reason"), v1alpha1.ReasonPredecessorUnresolved)
}

func (s *scenario) recoverRetained(t *testing.T) {
	copied := s.orders.copyTo(t, "after-retain")
	copied.expectRows(t, "1,2,3")
	copied.delete(t, v1alpha1.DeletionDelete)
}

func (s *scenario) freeRetainedName(t *testing.T) {
	s.orders.deleteNamespace(t)
	// The namesake that was waiting starts empty, and archives to a path of its own.
	successor := awaitDatabase(t, s.orders.name)
	expect(t, "tables named orders", successor.query(t, "SELECT count(*) FROM pg_tables WHERE tablename = 'orders'"), "0")
	successor.archiveWAL(t)
	successor.delete(t, v1alpha1.DeletionDelete)
}
