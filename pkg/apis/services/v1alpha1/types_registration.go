package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Registration is a plane's place in its lifecycle. Every deadline is recorded
// here, so that it outlives a restart of the hub.
type Registration struct {
	// phase of the registration.
	// +optional
	Phase RegistrationPhase `json:"phase,omitempty"`
	// reason for the phase.
	// +optional
	Reason string `json:"reason,omitempty"`
	// generation counts the registrations of this cluster, from 1. Signed work names it.
	// +optional
	Generation int64 `json:"generation,omitempty"`
	// since is when the phase began.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// grant is the grant that was bound last.
	// +optional
	Grant *Incarnation `json:"grant,omitempty"`
	// grantWatermark is the creation time of the newest grant that was bound, or
	// that existed when a consent ended. No such grant can be bound afterwards.
	// The time is for information: the hub tells a newer grant by the withdrawal
	// that it stamps on each grant at creation, which also works within one second.
	// +optional
	GrantWatermark *metav1.Time `json:"grantWatermark,omitempty"`
	// binding is the cluster that this generation is tied to.
	// +optional
	Binding *ClusterBinding `json:"binding,omitempty"`
	// providerProfile is the ProviderProfile that this generation is pinned to.
	// +optional
	ProviderProfile string `json:"providerProfile,omitempty"`
	// suspendedFrom is the phase that a Suspended plane returns to.
	// +optional
	SuspendedFrom RegistrationPhase `json:"suspendedFrom,omitempty"`
	// revocation is the cause and deadline of a withdrawal.
	// +optional
	Revocation *Revocation `json:"revocation,omitempty"`
	// receiptDeadline is when a retiring plane stops waiting for receipts and is lost.
	// +optional
	ReceiptDeadline *metav1.Time `json:"receiptDeadline,omitempty"`
	// terminalAt is when the plane became Retired or PlaneLost.
	// +optional
	TerminalAt *metav1.Time `json:"terminalAt,omitempty"`
	// remoteRelease tracks the removal of the hub's objects from the cluster.
	// +optional
	RemoteRelease *RemoteRelease `json:"remoteRelease,omitempty"`
	// spentAbandonment is the spec.abandonRemoteRelease that was left over when
	// this generation began. It does not abandon this generation's release.
	// +optional
	SpentAbandonment string `json:"spentAbandonment,omitempty"`
	// grantUnconfirmed is true from a restore of the hub's etcd until the bound grant has been
	// confirmed or replaced. Meanwhile the hub does not enrol in a cluster that lacks its trust bundle.
	// +optional
	GrantUnconfirmed bool `json:"grantUnconfirmed,omitempty"`
}

// RegistrationPhase is a phase of a plane's lifecycle.
// +enum
type RegistrationPhase string

const (
	// RegistrationBootstrapping binds, enrols and installs; nothing is placed.
	RegistrationBootstrapping RegistrationPhase = "Bootstrapping"
	// RegistrationActive places and manages services.
	RegistrationActive RegistrationPhase = "Active"
	// RegistrationSuspended waits for the cluster's credential to work again.
	RegistrationSuspended RegistrationPhase = "Suspended"
	// RegistrationRevoking is the grace period after a withdrawal.
	RegistrationRevoking RegistrationPhase = "Revoking"
	// RegistrationRetiringHeld detaches every instance and keeps its data.
	RegistrationRetiringHeld RegistrationPhase = "RetiringHeld"
	// RegistrationRetired has no Active disposition left.
	RegistrationRetired RegistrationPhase = "Retired"
	// RegistrationPlaneLost ended without word from the cluster.
	RegistrationPlaneLost RegistrationPhase = "PlaneLost"
)

// Reasons of a registration.
const (
	ReasonRegistrationAwaitingGrant = "RegistrationAwaitingGrant"
	ReasonBindingUnverifiable       = "BindingUnverifiable"
	ReasonProviderProfileMissing    = "ProviderProfileMissing"
	ReasonSourceDeleting            = "SourceDeleting"
	ReasonProjectDeleting           = "ProjectDeleting"
	ReasonReinstated                = "Reinstated"
	ReasonDeclaredLost              = "DeclaredLost"
	ReasonRetirementStalled         = "RetirementStalled"
	ReasonPreflightFailed           = "PreflightFailed"
	ReasonClusterAlreadyRegistered  = "ClusterAlreadyRegistered"
	ReasonChecksPending             = "ChecksPending"
	ReasonRegistered                = "Registered"
	ReasonCredentialUnusable        = "CredentialUnusable"
	ReasonResumed                   = "Resumed"
	ReasonGrantDeleted              = "GrantDeleted"
	ReasonOptInRemoved              = "OptInRemoved"
	ReasonIncarnationChanged        = "IncarnationChanged"
	ReasonSourceDeleted             = "SourceDeleted"
)

// Revocation is a withdrawal of consent and the end of its grace period.
type Revocation struct {
	// cause says how the consent was withdrawn: GrantDeleted or OptInRemoved.
	Cause string `json:"cause"`
	// deadline is when the plane retires unless it has been reinstated.
	Deadline metav1.Time `json:"deadline"`
}

// RemoteRelease tracks the removal of runner trust and the runner-state guard from a cluster.
type RemoteRelease struct {
	// state of the release.
	State RemoteReleaseState `json:"state"`
	// remainingObjects are the hub's objects that may still be in the cluster.
	// +optional
	// +listType=atomic
	RemainingObjects []string `json:"remainingObjects,omitempty"`
}

// RemoteReleaseState is the state of a remote release.
// +enum
type RemoteReleaseState string

const (
	// RemoteReleaseNotStarted belongs to a registration that has not ended.
	RemoteReleaseNotStarted RemoteReleaseState = "NotStarted"
	// RemoteReleasePending is retried with back-off.
	RemoteReleasePending RemoteReleaseState = "Pending"
	// RemoteReleaseReleased left none of the hub's objects in the cluster.
	RemoteReleaseReleased RemoteReleaseState = "Released"
	// RemoteReleaseSuperseded gave way to a later registration.
	RemoteReleaseSuperseded RemoteReleaseState = "Superseded"
	// RemoteReleaseIncarnationGone found that the bound cluster no longer exists.
	RemoteReleaseIncarnationGone RemoteReleaseState = "IncarnationGone"
	// RemoteReleaseAbandoned was given up by an operator.
	RemoteReleaseAbandoned RemoteReleaseState = "Abandoned"
)
