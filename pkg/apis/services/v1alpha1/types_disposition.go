package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:onlyVerbs=get,list,watch
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Disposition is a Project's read-only view of what became of one of its
// services, and of what that service still holds.
type Disposition struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec says what was placed where.
	Spec DispositionSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status DispositionStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// DispositionList is a list of Disposition objects.
type DispositionList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []Disposition `json:"items"`
}

// DispositionSpec says what was placed where.
type DispositionSpec struct {
	// service is the ManagedService, which may be gone.
	Service Incarnation `json:"service"`
	// cluster is the KdcCluster that it was placed on.
	Cluster Incarnation `json:"cluster"`
	// plan is the name of its plan.
	Plan string `json:"plan"`
	// instanceNamespace is its namespace in that cluster.
	InstanceNamespace string `json:"instanceNamespace"`
	// reserved is the capacity that it is charged while held.
	Reserved ServiceSize `json:"reserved"`
}

// DispositionStatus is the outcome of a placement.
type DispositionStatus struct {
	// outcome of the placement.
	// +optional
	Outcome Outcome `json:"outcome,omitempty"`
	// outcomeAt is when the outcome was recorded.
	// +optional
	OutcomeAt *metav1.Time `json:"outcomeAt,omitempty"`
	// cause says what led to the outcome, in CamelCase.
	// +optional
	Cause string `json:"cause,omitempty"`
	// held is true while the service's name, plan slot and capacity are held.
	// +optional
	Held bool `json:"held"`
	// namespaceRelease says whether a retained instance's namespace can be deleted yet.
	// +optional
	NamespaceRelease *NamespaceRelease `json:"namespaceRelease,omitempty"`
	// resolution is an operator's ruling on the outcome.
	// +optional
	Resolution *DispositionResolution `json:"resolution,omitempty"`
	// blockers are the steps that free what is held, in an order that loses no data.
	// +optional
	// +listType=atomic
	Blockers []Blocker `json:"blockers,omitempty"`
}

// DispositionResolution is an operator's ruling, without its author or evidence.
type DispositionResolution struct {
	// kind of ruling.
	Kind ResolutionKind `json:"kind"`
	// at is when it was made.
	At metav1.Time `json:"at"`
}
