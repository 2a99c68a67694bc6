package backup

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

const week = 7 * 24 * time.Hour

var now = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

func completed(key protocol.BackupKey, ago time.Duration) protocol.PublishedBackup {
	return protocol.PublishedBackup{Key: key, Phase: protocol.BackupCompleted, ID: "20260302T090000", CompletedAt: now.Add(-ago)}
}

func TestARecordFollowsTheRunnerUntilItHasFinished(t *testing.T) {
	running, failed := protocol.PublishedBackup{Phase: protocol.BackupRunning}, protocol.PublishedBackup{Phase: protocol.BackupFailed}
	for name, c := range map[string]struct {
		published []protocol.PublishedBackup
		phase     v1alpha1.BackupPhase
		keptFor   time.Duration
	}{
		"a completion":              {[]protocol.PublishedBackup{running, completed("", time.Hour)}, v1alpha1.BackupCompleted, 2*week - time.Hour},
		"a clock that is far ahead": {[]protocol.PublishedBackup{completed("", -52*week)}, v1alpha1.BackupCompleted, 2 * week},
		"a completion taken back":   {[]protocol.PublishedBackup{completed("", 0), failed, completed("", week)}, v1alpha1.BackupCompleted, 2 * week},
		"a failure taken back":      {[]protocol.PublishedBackup{failed, completed("", 0)}, v1alpha1.BackupFailed, failedRetention},
	} {
		var status v1alpha1.ServiceBackupStatus
		for _, published := range c.published {
			Advance(&status, published, 2*week, now)
		}
		if status.Backup.Phase != c.phase || Expired(status, now.Add(c.keptFor-time.Second)) || !Expired(status, now.Add(c.keptFor)) {
			t.Errorf("%s: got %s until %s", name, status.Backup.Phase, status.Recovery.RetainUntil)
		}
	}
}

func TestTwoServicesOfOneNameShareNoRecord(t *testing.T) {
	for _, key := range []protocol.BackupKey{"20260302020000", protocol.FinalBackup(2)} {
		if name := Name(v1alpha1.Incarnation{Name: "db", UID: "1"}, key); name == Name(v1alpha1.Incarnation{Name: "db", UID: "2"}, key) {
			t.Errorf("both have %s", name)
		}
	}
}

func TestRestorableSaysWhatStandsInTheWay(t *testing.T) {
	type change = func(*v1alpha1.ServiceBackupStatus, *Source)
	outcome := func(outcome v1alpha1.Outcome, resolution *v1alpha1.Resolution) change {
		return func(_ *v1alpha1.ServiceBackupStatus, s *Source) {
			s.Disposition.Status.Outcome, s.Disposition.Status.Resolution = outcome, resolution
		}
	}
	claim := func(p observed.Presence) change {
		return func(_ *v1alpha1.ServiceBackupStatus, s *Source) { s.Claim = p }
	}
	for reason, histories := range map[string][][]change{
		v1alpha1.ReasonBackupAvailable: {
			{outcome(v1alpha1.OutcomeDestroyed, nil)},
			{outcome(v1alpha1.OutcomeRetained, &v1alpha1.Resolution{})},
			{outcome(v1alpha1.OutcomeSourceDestroyed, nil)},
			{func(_ *v1alpha1.ServiceBackupStatus, s *Source) { s.Disposition = nil }},
			{claim(observed.Unreadable)},
			{claim(observed.Absent), claim(observed.Present)}, // as a cache that lags may show
		},
		v1alpha1.ReasonBackupNotCompleted: {{func(b *v1alpha1.ServiceBackupStatus, _ *Source) { b.Backup.Phase = v1alpha1.BackupRunning }}},
		v1alpha1.ReasonBackupExpired:      {{func(b *v1alpha1.ServiceBackupStatus, _ *Source) { b.Recovery.RetainUntil.Time = now }}},
		v1alpha1.ReasonBucketClaimMissing: {
			{claim(observed.Absent), claim(observed.Unreadable)},
			{func(_ *v1alpha1.ServiceBackupStatus, s *Source) { s.ClaimCreated = now.Add(time.Second) }},
			{func(b *v1alpha1.ServiceBackupStatus, _ *Source) {
				b.Recovery.BucketClaim = &v1alpha1.Incarnation{UID: "an earlier one"}
			}},
		},
		v1alpha1.ReasonSourceUnresolved: {{outcome(v1alpha1.OutcomeRetained, nil)}, {outcome(v1alpha1.OutcomeRemoteOutcomeUnknown, nil)}},
		v1alpha1.ReasonVerificationFailed: {{func(b *v1alpha1.ServiceBackupStatus, _ *Source) {
			b.Verification = &v1alpha1.BackupVerification{Result: v1alpha1.VerificationFailed}
		}}},
	} {
		for i, history := range histories {
			placement := apitest.Placement("db")
			record := New(completed("final-2", time.Hour), apitest.Deployment(t, "db"), placement, now)
			record.CreationTimestamp.Time = now
			source := Source{Disposition: disposition.New(placement, v1alpha1.OutcomeActive, "", now), Claim: observed.Present, ClaimUID: "claim", ClaimCreated: now}
			for _, apply := range history {
				apply(&record.Status, &source)
				SetRestorable(record, source, now)
			}
			got := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionRestorable)
			if got.Reason != reason || (got.Status == metav1.ConditionTrue) != (reason == v1alpha1.ReasonBackupAvailable) {
				t.Errorf("%s, case %d: got %s (%s)", reason, i, got.Status, got.Reason)
			}
		}
	}
}

func TestAFloodOfBackupsPushesOutTheFailedAndThenTheOldest(t *testing.T) {
	records := func(service types.UID, count int) (all []*v1alpha1.ServiceBackup) {
		for i := range count {
			record := &v1alpha1.ServiceBackup{Spec: v1alpha1.ServiceBackupSpec{ServiceUID: service}}
			record.CreationTimestamp.Time = now.Add(time.Duration(i) * time.Second)
			all = append(all, record)
		}
		return all
	}
	own := records("db", maxServiceRecords+2)
	own[500].Status.Backup.Phase = v1alpha1.BackupFailed
	if got := Surplus(own, Share(own)); !slices.Equal(got, []*v1alpha1.ServiceBackup{own[500], own[0]}) {
		t.Errorf("%d records go", len(got))
	}

	modest := records("modest", 30)
	project := slices.Concat(own, modest)
	for i := range 18 {
		project = append(project, records(types.UID(fmt.Sprint(i)), 600)...)
	}
	if left := len(own) - len(Surplus(own, Share(project))); left != maxProjectRecords/20 || Surplus(modest, Share(project)) != nil {
		t.Errorf("in a full Project of 20 services, the largest keeps %d, and a small one loses %d", left, len(Surplus(modest, Share(project))))
	}
}

// A missing fence, the sixth reason to skip, shows only in the cluster.
func TestOnlyACleanRetainDetachReleasesTheNamespace(t *testing.T) {
	unacknowledged := func(published protocol.PublishedBackup) func(*Detach) {
		return func(d *Detach) {
			d.Runner.Publication.Backups = append(d.Runner.Publication.Backups, published)
			d.Runner.Receipt.Publication = d.Runner.Publication.ID()
		}
	}
	for reason, changes := range map[string][]func(*Detach){
		"": {func(*Detach) {}, unacknowledged(completed("20260101020000", 2*week))},
		v1alpha1.ReasonDeletionRetainedInstance: {
			func(d *Detach) { d.Policy = v1alpha1.DeletionDelete },
			func(d *Detach) { d.Policy = v1alpha1.DeletionSnapshotAndDelete },
		},
		v1alpha1.ReasonPublicationNotClosed: {
			func(d *Detach) { d.Runner.Publication = nil },
			func(d *Detach) { d.Runner.Publication.Backups = nil },
			func(d *Detach) {
				d.Runner.Publication.Closed = false
				d.Runner.Receipt.Publication = d.Runner.Publication.ID()
			},
		},
		v1alpha1.ReasonFinalBackupExpired: {unacknowledged(completed("final-2", week))},
		v1alpha1.ReasonBackupNeverAcknowledged: {
			func(d *Detach) { d.Acknowledged = nil },
			unacknowledged(completed("final-2", week-time.Second)),
		},
		v1alpha1.ReasonRestoreCredentialActive: {
			func(d *Detach) { d.Runner.RestoreCredentialActive = true },
		},
	} {
		for i, change := range changes {
			publication := &protocol.Publication{Closed: true, Backups: []protocol.PublishedBackup{completed("20260302020000", time.Hour)}}
			d := Detach{
				Policy: v1alpha1.DeletionRetain, Acknowledged: []string{"20260302020000"}, Retention: week,
				Runner: protocol.InstanceStatus{Publication: publication, Receipt: &protocol.Receipt{Publication: publication.ID()}},
			}
			change(&d)
			if got := NamespaceRelease(d, now); got.Reason != reason || (got.State == v1alpha1.NamespaceReleasePending) != (reason == "") {
				t.Errorf("%q, case %d: got %+v", reason, i, got)
			}
		}
	}
}

func TestABackupWithAnotherFormatOfIDSaysWhyItFailed(t *testing.T) {
	spec, foreign := apitest.Deployment(t, "db"), completed("final-2", 0)
	foreign.ID = "snapshot-7"
	published := deployment.Family(spec).Publish([]protocol.PublishedBackup{foreign}).Backups[0]
	got := New(published, spec, apitest.Placement("db"), now).Status.Backup
	if got.Phase != v1alpha1.BackupFailed || !strings.Contains(got.Message, "without an ID") || !strings.HasSuffix(got.Message, "describe backups.postgresql.cnpg.io") {
		t.Errorf("got %s: %s", got.Phase, got.Message)
	}
}
