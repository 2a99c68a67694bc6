package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NamespaceRelease says whether the backup guard still keeps a retained instance's namespace from being deleted.
type NamespaceRelease struct {
	// state of the release.
	State NamespaceReleaseState `json:"state"`
	// reason says, in CamelCase, why it was skipped.
	// +optional
	Reason string `json:"reason,omitempty"`
	// at is when the state was recorded.
	At metav1.Time `json:"at"`
}

// NamespaceReleaseState is the progress of a namespace release.
// +enum
type NamespaceReleaseState string

const (
	// NamespaceReleasePending is due, and is retried until the cluster has taken it.
	NamespaceReleasePending NamespaceReleaseState = "Pending"
	// NamespaceReleased lets the tenant delete the namespace.
	NamespaceReleased NamespaceReleaseState = "Released"
	// NamespaceReleaseSkipped leaves the namespace guarded until an operator records a resolution.
	NamespaceReleaseSkipped NamespaceReleaseState = "Skipped"
)

// The Event of a skipped release, and the reasons for one.
const (
	ReasonNamespaceReleaseSkipped  = "NamespaceReleaseSkipped"
	ReasonDeletionRetainedInstance = "DeletionRetainedInstance"
	ReasonFenceMissing             = "FenceMissing"
	ReasonPublicationNotClosed     = "PublicationNotClosed"
	ReasonFinalBackupExpired       = "FinalBackupExpired"
	ReasonBackupNeverAcknowledged  = "BackupNeverAcknowledged"
	ReasonRestoreCredentialActive  = "RestoreCredentialActive"
)

// GuardReleaseDue reports whether the hub still has to lift the backup guard: after a clean detach, or after a resolution.
func (s ServiceDispositionStatus) GuardReleaseDue() bool {
	if s.Resolution != nil {
		return s.NamespaceRelease == nil || s.NamespaceRelease.State != NamespaceReleased
	}
	return s.Unresolved() && s.NamespaceRelease != nil && s.NamespaceRelease.State == NamespaceReleasePending
}
