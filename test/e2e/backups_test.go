//go:build e2e

package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type backupsScenario struct {
	db *database
	// base is the newest base backup.
	base string
}

func (s *backupsScenario) steps() []step {
	return []step{
		{"a failed first backup shows, and is tried again", s.retryFirstBackup},
		{"a wrong bucket key shows in BackupReady and the right one mends it", s.changeBucketKey},
		{"a backup completes under the service's timeouts", s.backUpUnderTimeouts},
		{"a restore to a time after max_connections was raised ends", s.restoreAfterMaxConnections},
		{"backups that are turned on again start with a base backup", s.turnOffAndOn},
		{"a missing bucket claim is reported at apply time, with a manifest that creates it", s.createClaim},
		{"the new bucket gets a base backup that restores", s.restoreFromNewBucket},
	}
}

func (s *backupsScenario) retryFirstBackup(t *testing.T) {
	store.refuseBaseBackups.Store(true)
	createService(t, "ledger", devPlan)
	s.db = &database{name: "ledger"}
	s.db.awaitCondition(t, v1alpha1.ConditionBackupReady, "False BackupFailing")
	expect(t, "Ready", admin.get(t, s.db.service(), condition("Ready", "status")), "False")
	store.refuseBaseBackups.Store(false)
	s.db = awaitDatabase(t, s.db.name)
	s.base = s.db.awaitBackups(t, v1alpha1.BackupScheduled, 1)[0]
	s.db.query(t, "CREATE TABLE orders (id bigint PRIMARY KEY); INSERT INTO orders VALUES (1)")
}

func (s *backupsScenario) changeBucketKey(t *testing.T) {
	setKey := func(key string) {
		operator.in(project).run(t, "patch", "secret/db-backups", "--patch", fmt.Sprintf(`{"stringData": {"AWS_SECRET_ACCESS_KEY": %q}}`, key))
		// Unprompted, the hub reads the claim again only after minutes.
		admin.run(t, "annotate", "--overwrite", s.db.service(), "example.com/key="+key)
		operator.in(s.db.namespace).await(t, "secret/kube-dc-backup-keys", "{.data.AWS_SECRET_ACCESS_KEY}", base64.StdEncoding.EncodeToString([]byte(key)))
	}
	// The archiver needs a segment to try, and no backlog.
	const feedArchiver = "SELECT txid_current(), pg_switch_wal() WHERE (SELECT count(*) FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready') < 2"
	awaitBackupReady := func(want string) {
		eventually(t, func() error {
			s.db.superuser().run(t, feedArchiver)
			if got := admin.get(t, s.db.service(), condition("BackupReady", "reason")); got != want {
				return fmt.Errorf("BackupReady has the reason %s, want %s", got, want)
			}
			return nil
		})
	}
	setKey("wrong")
	awaitBackupReady("ArchivingFailing")
	expect(t, "EngineReady", admin.get(t, s.db.service(), condition("EngineReady", "status")), "True")
	setKey("e2e-secret")
	awaitBackupReady("Available")
}

func (s *backupsScenario) backUpUnderTimeouts(t *testing.T) {
	s.db.setParameters(t, settings(`{"statement_timeout": "2s", "idle_in_transaction_session_timeout": "1s"}`))
	s.db.awaitSetting(t, "statement_timeout", "2s")
	s.base = s.db.backUpSlowly(t)
}

// backUpSlowly stops the checkpointer, as a busy disk would, until the backup has waited for longer than the timeouts.
func (d *database) backUpSlowly(t *testing.T) string {
	psql := d.superuser()
	checkpointer := psql.run(t, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
	signal := func(name string) {
		d.tenant().run(t, "exec", "service/"+d.name+"-rw", "--container=postgres", "--", "sh", "-c", "kill -"+name+" "+checkpointer)
	}
	signal("STOP")
	backup := d.start(t, "Backup", "")
	eventually(t, func() error {
		if psql.run(t, "SELECT count(*) FROM pg_stat_activity WHERE wait_event LIKE 'Checkpoint%' AND query LIKE '%pg_backup_start%' AND query_start < now() - interval '4s'") == "0" {
			return errors.New("no backup has waited for its checkpoint that long")
		}
		return nil
	})
	signal("CONT")
	return backup.awaitSuccess(t).Result[v1alpha1.ResultBackupName]
}

func (s *backupsScenario) restoreAfterMaxConnections(t *testing.T) {
	s.db.setParameters(t, settings(`{"max_connections": "300"}`))
	s.db.awaitSetting(t, "max_connections", "300")
	s.db.awaitReady(t)
	restored := s.db.restoreWith(t, s.base, "2", "more-connections")
	restored.expectRows(t, "1,2")
	expect(t, "max_connections", restored.query(t, "SHOW max_connections"), "300")
	restored.delete(t, v1alpha1.DeletionDelete)
}

func (s *backupsScenario) turnOffAndOn(t *testing.T) {
	s.db.setParameters(t, `{"backup": {"enabled": false}}`)
	s.db.awaitCondition(t, v1alpha1.ConditionBackupReady, "False BackupDisabled")
	s.db.tenant().await(t, s.db.engine(), "{.spec.backup.barmanObjectStore}", "")
	s.db.query(t, "INSERT INTO orders VALUES (3)")
	s.db.archiveWAL(t)
	afterGap := s.db.now(t)

	store.refuseBaseBackups.Store(true)
	s.db.setParameters(t, `{"backup": {"enabled": true}}`)
	s.db.awaitCondition(t, v1alpha1.ConditionBackupReady, "False BackupFailing")
	store.refuseBaseBackups.Store(false)
	s.db.awaitReady(t)

	admin.await(t, "servicebackup/"+s.base, condition("Restorable", "reason"), v1alpha1.ReasonArchiveBroken)
	status := s.db.attempt(t, "RestoreToNew", restoreRequest(t, s.base, "across-the-gap", afterGap))
	expect(t, "a restore across the gap", string(status.Phase), string(v1alpha1.OperationRejected))
	expectText(t, "the refusal", status.Message, "has a gap")

	s.base = s.db.awaitBackups(t, v1alpha1.BackupScheduled, 2)[1]
	restored := s.db.restoreWith(t, s.base, "4", "after-the-gap")
	restored.expectRows(t, "1,2,3,4")
	restored.delete(t, v1alpha1.DeletionDelete)
}

func (s *backupsScenario) createClaim(t *testing.T) {
	operator.in(project).run(t, "delete", "objectbucketclaim/db-backups", "--cascade=foreground")
	admin.run(t, "annotate", "--overwrite", s.db.service(), "example.com/key=deleted")
	s.db.awaitCondition(t, v1alpha1.ConditionBackupReady, "False BucketClaimMissing")
	_, err := admin.reading(serviceManifest(t, "another", devPlan)).try(t, "apply", "--filename=-", "--dry-run=server", "--warnings-as-errors")
	expectRefusal(t, err, v1alpha1.ReasonBucketClaimMissing)
	_, warning, _ := strings.Cut(err.Error(), v1alpha1.ReasonBucketClaimMissing)
	warning, _, _ = strings.Cut(warning, "\n")
	runAdvice(t, warning)
	bucket := "acme-prod-" + s.db.uid
	createBucket(t, bucket)
	bindClaim(t, bucket)
}

func (s *backupsScenario) restoreFromNewBucket(t *testing.T) {
	s.db.awaitReady(t)
	expect(t, "a backup in the old bucket", admin.get(t, "servicebackup/"+s.base, condition("Restorable", "status")), "False")
	s.base = s.db.awaitBackups(t, v1alpha1.BackupScheduled, 3)[2]
	s.db.restoreWith(t, s.base, "5", "new-bucket").expectRows(t, "1,2,3,4,5")
}
