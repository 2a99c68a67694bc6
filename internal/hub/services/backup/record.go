// Package backup turns a runner's publication into ServiceBackups, says whether
// each can be restored, and decides on the release of a retained namespace. It is pure.
package backup

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Name is the name of a backup's record, given the instance's deployment.Origin. It includes the start of that UID, because a later
// service of the same name can have the same keys. The key of a manual backup is unique by itself.
func Name(service v1alpha1.Incarnation, key protocol.BackupKey) string {
	name := service.Name + "-" + string(key)
	if key.Origin() == protocol.OriginManual {
		return name
	}
	return name + "-" + string(service.UID[:min(len(service.UID), 8)])
}

// New returns the record of a backup that has just been published. All but its ID and times come from the hub's own records.
func New(published protocol.PublishedBackup, spec deployment.Spec, placement v1alpha1.ServiceDispositionSpec, now time.Time) *v1alpha1.ServiceBackup {
	f := deployment.Family(spec)
	record := &v1alpha1.ServiceBackup{
		ObjectMeta: metav1.ObjectMeta{Name: Name(deployment.Origin(spec), published.Key), Namespace: placement.Project.Name},
		Spec: v1alpha1.ServiceBackupSpec{
			ServiceRef: v1alpha1.NameReference{Name: placement.Service.Name}, ServiceUID: placement.Service.UID,
			Origin: v1alpha1.BackupOrigin(published.Key.Origin()), PlanName: placement.Plan, DataPlane: placement.DataPlane,
		},
		Status: v1alpha1.ServiceBackupStatus{
			Backup: v1alpha1.BackupProgress{EngineMajor: spec.Configuration.EngineVersion},
			Recovery: v1alpha1.BackupRecovery{
				Family: f.Name, Format: f.Backups.Format,
				Endpoint: spec.Catalog.Plan.Backup.ObjectStoreEndpoint, ArchivePath: deployment.ArchivePath(spec),
				EngineVersion: f.ImageVersion(spec.Configuration.Image),
			},
		},
	}
	if placement.Predecessor != nil {
		record.Spec.AdoptedInstanceUID = placement.InstanceUID()
	}
	if spec.BucketClaimUID != "" {
		record.Status.Recovery.BucketClaim = &v1alpha1.Incarnation{Name: spec.Catalog.Plan.Backup.ObjectBucketClaimName, UID: spec.BucketClaimUID}
	}
	Follow(record, spec)
	if record.Spec.Origin != v1alpha1.BackupOther {
		record.Spec.BackupName = deployment.Instance(spec, placement).BackupName(published.Key)
	}
	Advance(&record.Status, published, Retention(spec), now)
	return record
}

// Follow records what the service has done since the backup that a restore inherits, or that one to a later time must know of.
func Follow(record *v1alpha1.ServiceBackup, spec deployment.Spec) {
	recovery, broken := &record.Status.Recovery, spec.ArchiveBreak
	if !Continues(record, spec) {
		return
	}
	if spec.Configuration.Backup != nil {
		recovery.Size = spec.Configuration.Size.DeepCopy()
		if !parameters.Equal(recovery.Parameters, spec.Parameters) {
			recovery.Parameters = spec.Parameters.DeepCopy()
		}
	}
	if keep := deployment.Family(spec).Backups.Record; keep != nil {
		values, _ := parameters.Parse(spec.Parameters)
		keep(values, recovery)
	}
	recorded := record.CreationTimestamp
	switch {
	case broken != nil && (spec.Configuration.Backup == nil || !recorded.IsZero() && recorded.Before(&broken.At)):
		recovery.ArchiveEndedAt = &broken.At
	case spec.Configuration.Backup == nil:
		// Release 0.1.0 did not record when backups were turned off.
		recovery.ArchiveEndedAt = record.Status.Backup.CompletedAt
	}
}

// Continues reports whether the deployment's engine is the one that took the backup, with no gap in its archive since.
func Continues(record *v1alpha1.ServiceBackup, spec deployment.Spec) bool {
	_, archive := deployment.SplitArchivePath(record.Status.Recovery.ArchivePath)
	return record.Status.Recovery.ArchiveEndedAt == nil && archive == deployment.ArchiveName(spec)
}

// Retention is how long the service's backups are kept: its own setting, or else the plan's.
func Retention(spec deployment.Spec) time.Duration {
	days := spec.Catalog.Plan.Backup.RetentionDays
	if own := spec.Configuration.Backup; own != nil {
		days = own.RetentionDays
	}
	return time.Duration(days) * 24 * time.Hour
}

// Finished reports whether nothing that a runner says can change the record any more.
func Finished(status v1alpha1.ServiceBackupStatus) bool {
	return status.Backup.Phase == v1alpha1.BackupCompleted || status.Backup.Phase == v1alpha1.BackupFailed
}

// Advance follows the runner until the backup has finished. Its retention starts no later than now, whatever the tenant's clock says.
func Advance(status *v1alpha1.ServiceBackupStatus, published protocol.PublishedBackup, retention time.Duration, now time.Time) {
	if Finished(*status) {
		return
	}
	progress := &status.Backup
	progress.Phase, progress.ID = v1alpha1.BackupPhase(published.Phase), published.ID
	if !published.StartedAt.IsZero() {
		progress.StartedAt = &metav1.Time{Time: published.StartedAt}
	}
	switch published.Phase {
	case protocol.BackupCompleted:
		progress.CompletedAt = &metav1.Time{Time: published.CompletedAt}
		progress.RecoveryWindow = &v1alpha1.RecoveryWindow{Earliest: *progress.CompletedAt}
		status.Recovery.RetainUntil = &metav1.Time{Time: slices.MinFunc([]time.Time{published.CompletedAt, now}, time.Time.Compare).Add(retention)}
	case protocol.BackupFailed:
		problem := "The backup failed."
		if published.ID == "" && !published.CompletedAt.IsZero() {
			problem = "The backup ended without an ID that the hub can restore from."
		}
		Fail(status, problem+" In the instance's namespace, run: kubectl describe "+family.Named(status.Recovery.Family).Advice.BackupResource, now)
	case protocol.BackupPending, protocol.BackupRunning:
	}
}

// failedRetention is how long the record of a failed backup stays.
const failedRetention = 7 * 24 * time.Hour

// Fail ends a backup that has not finished.
func Fail(status *v1alpha1.ServiceBackupStatus, message string, now time.Time) {
	status.Backup.Phase, status.Backup.Message = v1alpha1.BackupFailed, message
	status.Recovery.RetainUntil = &metav1.Time{Time: now.Add(failedRetention)}
}

// Expired reports whether the retention has ended.
func Expired(status v1alpha1.ServiceBackupStatus, now time.Time) bool {
	return status.Recovery.RetainUntil != nil && !now.Before(status.Recovery.RetainUntil.Time)
}

// NewestFirst returns the completed backups.
func NewestFirst(records []*v1alpha1.ServiceBackup) []*v1alpha1.ServiceBackup {
	completed := slices.DeleteFunc(slices.Clone(records), func(b *v1alpha1.ServiceBackup) bool { return b.Status.Backup.CompletedAt == nil })
	slices.SortFunc(completed, func(a, b *v1alpha1.ServiceBackup) int {
		return cmp.Or(completion(b).Compare(completion(a)), cmp.Compare(b.Name, a.Name))
	})
	return completed
}

func completion(record *v1alpha1.ServiceBackup) time.Time {
	return record.Status.Backup.CompletedAt.Time
}

// Summary is what a service's status says of its backups. Each field is the zero value if there is nothing to say.
type Summary struct {
	Last   *v1alpha1.BackupSummary
	Window *v1alpha1.RecoveryWindow
	// FailedVerification names the newest of the verified backups, if that did not open.
	FailedVerification string
}

// Summarize takes the records of one instance.
func Summarize(records []*v1alpha1.ServiceBackup) (summary Summary) {
	completed := NewestFirst(records)
	if len(completed) == 0 {
		return summary
	}
	summary.Last = &v1alpha1.BackupSummary{Name: completed[0].Name, CompletedAt: *completed[0].Status.Backup.CompletedAt}
	summary.Window = serviceWindow(completed)
	verified := slices.IndexFunc(completed, func(b *v1alpha1.ServiceBackup) bool { return b.Status.Verification != nil })
	if verified >= 0 && failedVerification(completed[verified]) {
		summary.FailedVerification = completed[verified].Name
	}
	return summary
}

func failedVerification(record *v1alpha1.ServiceBackup) bool {
	return record.Status.Verification != nil && record.Status.Verification.Result == v1alpha1.VerificationFailed
}
