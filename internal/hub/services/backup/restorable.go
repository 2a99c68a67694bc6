package backup

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Source is what has become of the service that was backed up.
type Source struct {
	// Disposition and Plane are nil where there is none.
	Disposition *v1alpha1.ServiceDisposition
	Plane       *v1alpha1.ServiceDataPlane
	// Cluster is about the objects that the placement was bound to, and Claim about the Project's bucket claim.
	Cluster, Claim observed.Presence
	ClaimCreated   time.Time
}

// Unrestorable says why RestoreToNew cannot use a backup, or is nil.
func Unrestorable(record *v1alpha1.ServiceBackup, source Source, now time.Time) *refusal.Refusal {
	status, recorded := record.Status, record.CreationTimestamp
	claimReplaced := !recorded.IsZero() && source.ClaimCreated.After(recorded.Time)
	// If the cluster or the claim cannot be read now, what was last found about it still holds.
	last := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionRestorable)
	gone := func(presence observed.Presence, reason string) bool {
		return presence == observed.Absent || (presence == observed.Unreadable && last != nil && last.Reason == reason)
	}
	switch {
	case status.Backup.Phase != v1alpha1.BackupCompleted:
		return refusal.New(v1alpha1.ReasonBackupNotCompleted, "The backup is %s.", status.Backup.Phase)
	case Expired(status, now):
		return refusal.New(v1alpha1.ReasonBackupExpired, "The backup's retention has ended.")
	case claimReplaced || gone(source.Claim, v1alpha1.ReasonBucketClaimMissing):
		return refusal.New(v1alpha1.ReasonBucketClaimMissing, "The bucket claim that held the backup was deleted, which empties its bucket.")
	case source.Disposition == nil || source.Plane == nil || gone(source.Cluster, v1alpha1.ReasonSourceClusterGone):
		return refusal.New(v1alpha1.ReasonSourceClusterGone,
			"The recovery credential went with the source's cluster or data plane. status.recovery has what a restore by hand needs.")
	case source.Disposition.Status.Unresolved():
		return refusal.New(v1alpha1.ReasonSourceUnresolved,
			"The source may still run, unmanaged. See: kubectl get disposition %s -o yaml", source.Disposition.Name)
	default:
		return nil
	}
}

// SetRestorable sets the Restorable condition.
func SetRestorable(record *v1alpha1.ServiceBackup, source Source, now time.Time) {
	why := Unrestorable(record, source, now)
	if ended := record.Status.Recovery.ArchiveEndedAt; why == nil && ended != nil {
		why = refusal.New(v1alpha1.ReasonArchiveBroken,
			"The archive after this backup ends at %s, when backups were turned off or the bucket changed. RestoreToNew can still use it up to then.",
			ended.UTC().Format(time.RFC3339))
	}
	condition := why.Condition(v1alpha1.ConditionRestorable, v1alpha1.ReasonBackupAvailable, "RestoreToNew can use the backup while its cluster answers.")
	condition.LastTransitionTime = metav1.Time{Time: now}
	meta.SetStatusCondition(&record.Status.Conditions, condition)
}
