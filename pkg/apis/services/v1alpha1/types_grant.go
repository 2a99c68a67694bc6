package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDataPlaneGrant is a Project admin's consent to register one KdcCluster
// incarnation as a data plane. Deleting the grant withdraws the consent.
type ServiceDataPlaneGrant struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec says what is granted. It cannot be changed.
	Spec ServiceDataPlaneGrantSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status ServiceDataPlaneGrantStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDataPlaneGrantList is a list of ServiceDataPlaneGrant objects.
type ServiceDataPlaneGrantList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceDataPlaneGrant `json:"items"`
}

// ServiceDataPlaneGrantSpec says which cluster may run which families.
type ServiceDataPlaneGrantSpec struct {
	// kdcCluster is the KdcCluster, in this namespace, that may be registered.
	KdcCluster Incarnation `json:"kdcCluster"`
	// families is the most that the cluster may serve, such as [postgresql].
	// +listType=set
	Families []string `json:"families"`
	// disclosure acknowledges that the cluster's administrators can read every
	// credential delivered there, the key of the Project's backup bucket included.
	Disclosure Disclosure `json:"disclosure"`
}

// Disclosure is what a Project admin acknowledges with a grant.
// +enum
type Disclosure string

// DisclosureProjectCredentials acknowledges that cluster administrators can read Project credentials.
const DisclosureProjectCredentials Disclosure = "ProjectCredentialsToClusterAdministrators"

// ServiceDataPlaneGrantStatus says what became of a grant.
type ServiceDataPlaneGrantStatus struct {
	// observedGeneration is the generation that the registrar has seen; 0 before that.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`
	// phase of the grant.
	// +optional
	Phase GrantPhase `json:"phase,omitempty"`
	// reason explains any phase but Bound.
	// +optional
	Reason string `json:"reason,omitempty"`
	// dataPlane is the name of the cluster's data plane.
	// +optional
	DataPlane string `json:"dataPlane,omitempty"`
	// servedGeneration is the registration generation that this grant was bound
	// to. A grant serves at most one.
	// +optional
	ServedGeneration int64 `json:"servedGeneration,omitempty"`
	// followsWithdrawalOf is the UID of the grant whose consent had already
	// ended when this one was created. It is set at creation and never changes.
	// Only a grant that follows a plane's last withdrawal can reinstate the
	// plane or register it again.
	// +optional
	FollowsWithdrawalOf types.UID `json:"followsWithdrawalOf,omitempty"`
	// remoteRelease tracks the removal of the hub's objects from the cluster.
	// +optional
	RemoteRelease *RemoteRelease `json:"remoteRelease,omitempty"`
	// conditions holds Ready, which follows the data plane.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// GrantPhase is the phase of a grant.
// +enum
type GrantPhase string

const (
	// GrantPending has not been bound or refused yet.
	GrantPending GrantPhase = "Pending"
	// GrantBound backs the current registration of its cluster.
	GrantBound GrantPhase = "Bound"
	// GrantConsumed has served a registration and cannot serve another.
	GrantConsumed GrantPhase = "Consumed"
	// GrantRefused cannot be bound; the reason says why.
	GrantRefused GrantPhase = "Refused"
)

// Reasons of a Pending or Refused grant.
const (
	ReasonAmbiguousGrants     = "AmbiguousGrants"
	ReasonDuplicateGrant      = "DuplicateGrant"
	ReasonNotAfterWatermark   = "NotAfterWatermark"
	ReasonFamiliesNarrower    = "FamiliesNarrower"
	ReasonIncarnationMismatch = "IncarnationMismatch"
	ReasonTerminating         = "Terminating"
)
