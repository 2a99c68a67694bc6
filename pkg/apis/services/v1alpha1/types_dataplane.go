package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:onlyVerbs=get,list,watch
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// DataPlane is a Project's read-only view of one of its registered clusters.
// It holds no text that the cluster supplied.
type DataPlane struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec names the cluster and its families.
	Spec DataPlaneSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status DataPlaneStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// DataPlaneList is a list of DataPlane objects.
type DataPlaneList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []DataPlane `json:"items"`
}

// DataPlaneSpec names a registered cluster.
type DataPlaneSpec struct {
	// cluster is the KdcCluster incarnation.
	Cluster Incarnation `json:"cluster"`
	// families are those that the cluster serves.
	// +optional
	// +listType=set
	Families []string `json:"families,omitempty"`
}

// DataPlaneStatus is the registration, health and capacity of a cluster.
type DataPlaneStatus struct {
	// phase of the registration.
	// +optional
	Phase RegistrationPhase `json:"phase,omitempty"`
	// reason for the phase.
	// +optional
	Reason string `json:"reason,omitempty"`
	// generation counts the registrations of this cluster, from 1.
	// +optional
	Generation int64 `json:"generation,omitempty"`
	// acceptingServices is true while new services can be placed here.
	// +optional
	AcceptingServices bool `json:"acceptingServices"`
	// revocation is the cause and deadline of a withdrawal.
	// +optional
	Revocation *Revocation `json:"revocation,omitempty"`
	// remoteRelease tracks the removal of the hub's objects from the cluster.
	// +optional
	RemoteRelease *RemoteRelease `json:"remoteRelease,omitempty"`
	// capacity is what the cluster has, what is reserved, and what is left.
	// +optional
	Capacity *Capacity `json:"capacity,omitempty"`
	// conditions are the results of the cluster's checks.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []DataPlaneCondition `json:"conditions,omitempty"`
	// blockers are the unmet preconditions of the next phase.
	// +optional
	// +listType=atomic
	Blockers []Blocker `json:"blockers,omitempty"`
}

// DataPlaneCondition is the result of one check. It has no message on purpose.
type DataPlaneCondition struct {
	// type names the check.
	Type string `json:"type"`
	// status is True, False or Unknown.
	Status metav1.ConditionStatus `json:"status"`
	// reason for the status, in CamelCase.
	Reason string `json:"reason"`
	// lastTransitionTime is when the status last changed.
	LastTransitionTime metav1.Time `json:"lastTransitionTime"`
}
