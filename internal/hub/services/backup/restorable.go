package backup

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Source is what has become of the instance that was backed up, and of its bucket. Its cluster plays no part in a restore.
type Source struct {
	// Disposition is the instance's newest, or nil.
	Disposition *v1alpha1.ServiceDisposition
	// The rest is about the Project's bucket claim of the name that the backup was taken under.
	ClaimName    string
	Claim        observed.Presence
	ClaimUID     types.UID
	ClaimCreated time.Time
}

// Unrestorable says why no restore can use a backup, or is nil.
func Unrestorable(record *v1alpha1.ServiceBackup, source Source, now time.Time) *refusal.Refusal {
	status := record.Status
	switch d := source.Disposition; {
	case status.Backup.Phase != v1alpha1.BackupCompleted:
		return refusal.New(v1alpha1.ReasonBackupNotCompleted, "The backup is %s.", status.Backup.Phase)
	case Expired(status, now):
		return refusal.New(v1alpha1.ReasonBackupExpired, "The backup's retention has ended.")
	case claimGone(record, source):
		return refusal.New(v1alpha1.ReasonBucketClaimMissing, "The bucket claim that held the backup was deleted, which empties its bucket.")
	case d != nil && d.Status.Unresolved():
		return refusal.New(v1alpha1.ReasonSourceUnresolved,
			"The source may still run, unmanaged. Adopt it, or have its disposition ended. See: kubectl get disposition %s -o yaml", d.Name)
	default:
		return nil
	}
}

func claimGone(record *v1alpha1.ServiceBackup, source Source) bool {
	switch held, recorded := record.Status.Recovery.BucketClaim, record.CreationTimestamp; {
	case source.Claim == observed.Unreadable:
		// What was last found about the claim still holds.
		last := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionRestorable)
		return last != nil && last.Reason == v1alpha1.ReasonBucketClaimMissing
	case source.Claim == observed.Absent:
		return true
	case held != nil:
		return held.UID != source.ClaimUID
	default:
		return !recorded.IsZero() && source.ClaimCreated.After(recorded.Time)
	}
}

// SetRestorable sets the Restorable condition.
func SetRestorable(record *v1alpha1.ServiceBackup, source Source, now time.Time) {
	why := Unrestorable(record, source, now)
	switch ended := record.Status.Recovery.ArchiveEndedAt; {
	case why != nil:
	case failedVerification(record):
		why = refusal.New(v1alpha1.ReasonVerificationFailed, "The backup did not open in the operation %s. A restore uses it only if it is named.", record.Status.Verification.Operation)
	case ended != nil:
		why = refusal.New(v1alpha1.ReasonArchiveBroken,
			"The archive after this backup ends at %s, when backups were turned off or the bucket changed. A restore can still use it up to then.", stamp(ended.Time))
	}
	condition := why.Condition(v1alpha1.ConditionRestorable, v1alpha1.ReasonBackupAvailable, "The backup can be restored on any cluster of the Project.")
	condition.LastTransitionTime = metav1.Time{Time: now}
	meta.SetStatusCondition(&record.Status.Conditions, condition)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
