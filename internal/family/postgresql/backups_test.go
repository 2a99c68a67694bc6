package postgresql

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

func restoring(targetTime time.Time) protocol.Instruction {
	i := revision(`{"database":"shop","owner":"shopkeeper"}`)
	i.Restore = &protocol.Restore{
		Source:   protocol.Backup{Endpoint: "https://old.example.com", Bucket: "old-backups", ArchiveName: "orders-source"},
		BackupID: "20260102T030405", TargetTime: targetTime,
	}
	return i
}

func TestARestoreStopsWhereItsBackupEndsOrAtItsTime(t *testing.T) {
	const format = `recovery:
  database: shop
  owner: shopkeeper
  recoveryTarget:
    backupID: 20260102T030405
    %s
  secret:
    name: orders-app
  source: restore-source
`
	for target, at := range map[string]time.Time{
		"targetImmediate: true":              {},
		`targetTime: "2026-01-02T10:00:00Z"`: time.Date(2026, 1, 2, 12, 0, 0, 0, time.FixedZone("", 2*60*60)),
	} {
		expectYAML(t, render(t, restoring(at)).Spec.Bootstrap, fmt.Sprintf(format, target))
	}
}

func TestARestoreReadsItsSourcesArchiveAndWritesItsOwn(t *testing.T) {
	archive := func(s *objectStore) [3]string {
		return [3]string{s.EndpointURL, s.DestinationPath + "/" + s.ServerName, s.S3Credentials.SecretAccessKey.Name}
	}
	spec := render(t, restoring(time.Time{})).Spec
	want := [][3]string{
		{"https://old.example.com", "s3://old-backups/orders-source", family.RestoreKeysSecret},
		{"https://s3.example.com", "s3://backups/orders-uid", family.BackupKeysSecret},
	}
	if diff := cmp.Diff(want, [][3]string{archive(spec.ExternalClusters[0].Store), archive(spec.Backup.Store)}); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestThePluginTakesThePlaceOfEveryInTreeSetting(t *testing.T) {
	i := restoring(time.Time{})
	if stores := renderPluginStores(i); len(stores) > 0 {
		t.Errorf("in-tree backups got %d ObjectStores", len(stores))
	}
	i.BackupPlugin = true
	c := render(t, i)
	if c.Spec.Backup != nil || !c.archives() {
		t.Errorf("the Cluster has the in-tree settings %v, and archives: %t", c.Spec.Backup, c.archives())
	}
	expectYAML(t, c.Spec.Plugins, `- isWALArchiver: true
  name: barman-cloud.cloudnative-pg.io
  parameters:
    barmanObjectName: archive
    serverName: orders-uid
`)
	expectYAML(t, c.Spec.ExternalClusters, `- name: restore-source
  plugin:
    name: barman-cloud.cloudnative-pg.io
    parameters:
      barmanObjectName: restore-source
      serverName: orders-source
`)
	expectYAML(t, renderSingleBackup(i.Instance, protocol.FinalBackup(1)).of(c).Spec, `cluster:
  name: orders
method: plugin
pluginConfiguration:
  name: barman-cloud.cloudnative-pg.io
target: primary
`)

	type summary struct{ Name, Destination, ServerName, Keys, Retention string }
	var got []summary
	for _, store := range renderPluginStores(i) {
		s := store.Spec.Configuration
		got = append(got, summary{store.Name, s.DestinationPath, s.ServerName, s.S3Credentials.AccessKeyID.Name, store.Spec.RetentionPolicy})
		if diff := cmp.Diff(c.Spec.Env, store.Spec.Sidecar.Env); diff != "" {
			t.Errorf("the checksum settings of %s (-Cluster +sidecar):\n%s", store.Name, diff)
		}
	}
	// A retention on the source would prune another service's backups.
	want := []summary{{"archive", "s3://backups", "", family.BackupKeysSecret, "7d"}, {"restore-source", "s3://old-backups", "", family.RestoreKeysSecret, ""}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTurningBackupsOnChangesNothingInThePods(t *testing.T) {
	off := revision("")
	off.Backup = nil
	on := render(t, revision("")).Spec
	on.Backup = nil
	if diff := cmp.Diff(render(t, off).Spec, on); diff != "" {
		t.Errorf("(-off +on):\n%s", diff)
	}
}

func TestAScheduleRunsAtItsTimesWhenSecondsAreReadFirst(t *testing.T) {
	operator := cron.NewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.DowOptional)
	for given, want := range map[string][]string{
		"0 2 * * *":     {"Fri 02:00:00 Jan 2", "Sat 02:00:00 Jan 3"},
		" 0  1 * * 0 ":  {"Sun 01:00:00 Jan 4", "Sun 01:00:00 Jan 11"},
		"30 */12 * * *": {"Thu 12:30:00 Jan 1", "Fri 00:30:00 Jan 2"},
	} {
		schedule, err := operator.Parse(renderSchedule(revision("").Instance, protocol.Backup{Schedule: given}).Spec.Schedule)
		if err != nil {
			t.Fatal(err)
		}
		const layout = "Mon 15:04:05 Jan 2"
		first := schedule.Next(time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC))
		if diff := cmp.Diff(want, []string{first.Format(layout), schedule.Next(first).Format(layout)}); diff != "" {
			t.Errorf("%q (-want +got):\n%s", given, diff)
		}
	}
}

func TestOnlyOurOwnUnfinishedAndUnwantedBackupsAreAbandoned(t *testing.T) {
	const wanted, scheduled = types.UID("wanted"), "orders-20260102020000"
	instance, now := revision("").Instance, time.Now()
	withdrawn := instance.BackupName(protocol.ManualBackup("withdrawn"))
	for _, c := range []struct {
		name, phase string
		age         time.Duration
		want        bool
	}{
		{instance.BackupName(protocol.ManualBackup(wanted)), "running", 2 * finishTimeout, false},
		{withdrawn, "pending", 0, true},
		{withdrawn, "running", 0, true},
		{withdrawn, "walArchivingFailing", 0, true},
		{withdrawn, "completed", 0, false},
		{withdrawn, "failed", 0, false},
		{scheduled, "pending", startTimeout / 2, false},
		{scheduled, "pending", 2 * startTimeout, true},
		{scheduled, "walArchivingFailing", 2 * startTimeout, true},
		{scheduled, "running", 2 * startTimeout, false},
		{scheduled, "running", 2 * finishTimeout, true},
		{scheduled, "completed", 2 * finishTimeout, false},
		{instance.BackupName(protocol.FinalBackup(3)), "running", 2 * finishTimeout, false},
		{"by-hand", "running", 2 * finishTimeout, false},
	} {
		b := renderBackup("Backup", instance, c.name)
		b.CreationTimestamp, b.Status.Phase = metav1.NewTime(now.Add(-c.age)), c.phase
		if got := abandoned(b, keyOf(b, instance), []types.UID{wanted}, now); got != c.want {
			t.Errorf("%s, %s for %s: got %t, want %t", c.name, c.phase, c.age, got, c.want)
		}
	}
}
