package backup

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Detach is what the hub knows at the moment when it records an instance as Retained.
type Detach struct {
	// Policy is the one that the runner was told to carry out.
	Policy v1alpha1.DeletionPolicy
	// Runner holds the receipt.
	Runner       protocol.InstanceStatus
	Acknowledged []string
	Retention    time.Duration
}

// NamespaceRelease decides whether the backup guard may be lifted from a retained namespace.
// One condition is left to the connector, which checks just before it lifts the guard: the fence must still exist.
func NamespaceRelease(d Detach, now time.Time) *v1alpha1.NamespaceRelease {
	if reason := d.obstacle(now); reason != "" {
		return Skipped(reason, now)
	}
	return &v1alpha1.NamespaceRelease{State: v1alpha1.NamespaceReleasePending, At: metav1.Time{Time: now}}
}

// Skipped is a namespace release that will not happen without a resolution.
func Skipped(reason string, now time.Time) *v1alpha1.NamespaceRelease {
	return &v1alpha1.NamespaceRelease{State: v1alpha1.NamespaceReleaseSkipped, Reason: reason, At: metav1.Time{Time: now}}
}

func (d Detach) obstacle(now time.Time) string {
	publication, receipt := d.Runner.Publication, d.Runner.Receipt
	if d.Policy != v1alpha1.DeletionRetain {
		return v1alpha1.ReasonDeletionRetainedInstance
	}
	if publication == nil || !publication.Closed || receipt == nil || receipt.Publication != publication.ID() {
		return v1alpha1.ReasonPublicationNotClosed
	}
	unacknowledged := slices.DeleteFunc(slices.Clone(publication.Backups),
		func(b protocol.PublishedBackup) bool { return slices.Contains(d.Acknowledged, string(b.Key)) })
	expired := func(b protocol.PublishedBackup) bool {
		return b.Phase == protocol.BackupCompleted && !now.Before(b.CompletedAt.Add(d.Retention))
	}
	switch {
	case slices.ContainsFunc(unacknowledged, func(b protocol.PublishedBackup) bool { return expired(b) && b.Key.Origin() == protocol.OriginFinal }):
		return v1alpha1.ReasonFinalBackupExpired
	// Nothing records a backup once the outcome is stored, so this one will never be acknowledged.
	case slices.ContainsFunc(unacknowledged, func(b protocol.PublishedBackup) bool { return !expired(b) }):
		return v1alpha1.ReasonBackupNeverAcknowledged
	case d.Runner.RestoreCredentialActive:
		return v1alpha1.ReasonRestoreCredentialActive
	default:
		return ""
	}
}

var obstacles = map[string]string{
	v1alpha1.ReasonDeletionRetainedInstance: "the runner retained an instance that it was told to destroy",
	v1alpha1.ReasonFenceMissing:             "the runner's fence is gone from the cluster",
	v1alpha1.ReasonPublicationNotClosed:     "the receipt names no closed backup publication",
	v1alpha1.ReasonFinalBackupExpired:       "a final backup expired before the hub had recorded it",
	v1alpha1.ReasonBackupNeverAcknowledged:  "a backup was never recorded, and its service is gone",
	v1alpha1.ReasonRestoreCredentialActive:  "a restore credential is still Active",
}

// Explain is the message of a skipped release's Event.
func Explain(reason string) string {
	return reason + ": " + obstacles[reason] + ". The namespace stays guarded until an operator records a resolution"
}
