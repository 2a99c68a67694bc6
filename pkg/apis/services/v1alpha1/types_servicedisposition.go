package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDisposition records what became of one placement, and holds its name,
// plan slot and capacity until the outcome is final. It lives in the hub's
// namespace; a Project sees its own as Dispositions.
type ServiceDisposition struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec says what was placed where. Only the hub writes it, and changes nothing but reserved.
	Spec ServiceDispositionSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status ServiceDispositionStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDispositionList is a list of ServiceDisposition objects.
type ServiceDispositionList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceDisposition `json:"items"`
}

// ServiceDispositionSpec says whose service was placed where, and what it holds.
type ServiceDispositionSpec struct {
	// project is the Project's namespace.
	Project Incarnation `json:"project"`
	// service is the ManagedService. Its UID identifies the placement.
	Service Incarnation `json:"service"`
	// plan is the name of the plan whose slot is held.
	Plan string `json:"plan"`
	// dataPlane is the name of the ServiceDataPlane.
	DataPlane string `json:"dataPlane"`
	// cluster is the plane's KdcCluster.
	Cluster Incarnation `json:"cluster"`
	// generation is the plane's registration generation at placement.
	Generation int64 `json:"generation"`
	// binding is the plane's binding at placement. Only reads under it count as evidence.
	Binding ClusterBinding `json:"binding"`
	// instanceNamespace is the service's namespace in the tenant cluster.
	InstanceNamespace string `json:"instanceNamespace"`
	// reserved is the capacity that the placement is charged.
	Reserved ServiceSize `json:"reserved"`
	// predecessor is set if the service adopted its instance from an earlier one.
	// +optional
	Predecessor *Predecessor `json:"predecessor,omitempty"`
	// scratch marks the placement of a VerifyBackup's scratch service. It is charged capacity, and takes no plan slot.
	// +optional
	Scratch bool `json:"scratch,omitempty"`
}

// Predecessor is the placement that an instance was adopted from.
type Predecessor struct {
	// serviceUID is that placement's service.
	ServiceUID types.UID `json:"serviceUID"`
	// instanceUID is the service that the instance was first made for. The cluster and the bucket know the instance by it.
	InstanceUID types.UID `json:"instanceUID"`
}

// InstanceUID identifies the placement's instance, which keeps its UID when it is adopted.
func (s ServiceDispositionSpec) InstanceUID() types.UID {
	if s.Predecessor != nil {
		return s.Predecessor.InstanceUID
	}
	return s.Service.UID
}

// ServiceDispositionStatus is the outcome of a placement.
type ServiceDispositionStatus struct {
	// outcome of the placement.
	// +optional
	Outcome Outcome `json:"outcome,omitempty"`
	// outcomeAt is when the outcome was recorded.
	// +optional
	OutcomeAt *metav1.Time `json:"outcomeAt,omitempty"`
	// cause says what led to the outcome, in CamelCase.
	// +optional
	Cause string `json:"cause,omitempty"`
	// dispatchedAt is recorded before anything is sent to the cluster. From then
	// on, the placement is released only on evidence.
	// +optional
	DispatchedAt *metav1.Time `json:"dispatchedAt,omitempty"`
	// finalBackupID identifies the backup that completed before a SnapshotAndDelete destroyed the instance.
	// +optional
	FinalBackupID string `json:"finalBackupID,omitempty"`
	// namespaceRelease says whether a retained instance's namespace can be deleted yet.
	// +optional
	NamespaceRelease *NamespaceRelease `json:"namespaceRelease,omitempty"`
	// resolution is an operator's ruling on a Retained or RemoteOutcomeUnknown
	// outcome. It is set once, freezes the outcome and releases what is held.
	// +optional
	Resolution *Resolution `json:"resolution,omitempty"`
	// lastDeployment is what an adoption continues from. It is kept for as long as the instance can be adopted, or is being.
	// +optional
	LastDeployment *ServiceDeploymentSpec `json:"lastDeployment,omitempty"`
	// successor is set with the outcome Adopted.
	// +optional
	Successor *Successor `json:"successor,omitempty"`
}

// Successor is the placement that has adopted an instance.
type Successor struct {
	// serviceUID is the adopting service, which has the same name.
	ServiceUID types.UID `json:"serviceUID"`
	// generation is the plane's registration generation at the adoption.
	Generation int64 `json:"generation"`
}

// Outcome is what became of a placement.
// +enum
type Outcome string

const (
	// OutcomeActive is running or about to be dispatched. It is held.
	OutcomeActive Outcome = "Active"
	// OutcomeWithdrawn was never applied. It is released.
	OutcomeWithdrawn Outcome = "Withdrawn"
	// OutcomeDestroyed was seen by the hub to be gone from the bound cluster. It is released.
	OutcomeDestroyed Outcome = "Destroyed"
	// OutcomeSourceDestroyed went with its cluster. It is released.
	OutcomeSourceDestroyed Outcome = "SourceDestroyed"
	// OutcomeRetained is detached and may still run. It is held until resolved.
	OutcomeRetained Outcome = "Retained"
	// OutcomeRemoteOutcomeUnknown lost its plane before a receipt came. It is held until resolved.
	OutcomeRemoteOutcomeUnknown Outcome = "RemoteOutcomeUnknown"
	// OutcomeAdopted is managed again, by a later service. All that it held has moved to that one's disposition.
	OutcomeAdopted Outcome = "Adopted"
)

// Resolution is an operator's ruling on an outcome that the cluster cannot report.
type Resolution struct {
	// kind of ruling.
	Kind ResolutionKind `json:"kind"`
	// actor is who made the ruling, in their own words.
	Actor string `json:"actor"`
	// reason is the evidence for it.
	Reason string `json:"reason"`
	// at is when it was made. Defaults to now.
	// +optional
	At metav1.Time `json:"at,omitzero"`
	// authenticatedUser is who sent the request. The server sets it.
	// +optional
	AuthenticatedUser string `json:"authenticatedUser,omitempty"`
}

// ResolutionKind is a ruling on a disposition.
// +enum
type ResolutionKind string

const (
	// ResolutionConfirmedDestroyed states that the instance and its data no longer exist.
	ResolutionConfirmedDestroyed ResolutionKind = "ConfirmedDestroyed"
	// ResolutionAcceptedUnresolved releases the name and capacity although the instance may still exist.
	ResolutionAcceptedUnresolved ResolutionKind = "AcceptedUnresolved"
)

// Unresolved reports whether the instance may still exist, unmanaged, and no operator has ruled on it.
func (s ServiceDispositionStatus) Unresolved() bool {
	return s.Resolution == nil && (s.Outcome == OutcomeRetained || s.Outcome == OutcomeRemoteOutcomeUnknown)
}

// Held reports whether the name, plan slot and capacity are held.
func (s ServiceDispositionStatus) Held() bool {
	return s.Outcome == OutcomeActive || s.Unresolved()
}
