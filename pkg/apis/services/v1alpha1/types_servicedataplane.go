package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDataPlane is a tenant cluster that the hub has registered to run
// services. It is for operators; a Project sees its own planes as DataPlanes.
type ServiceDataPlane struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec says where the plane comes from and what it may run.
	Spec ServiceDataPlaneSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status ServiceDataPlaneStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDataPlaneList is a list of ServiceDataPlane objects.
type ServiceDataPlaneList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceDataPlane `json:"items"`
}

// ServiceDataPlaneSpec is written by the registrar, except for the two fields that operators set.
type ServiceDataPlaneSpec struct {
	// source is the KdcCluster incarnation behind the plane. It cannot be changed.
	Source DataPlaneSource `json:"source"`
	// providerProfileRef names the ProviderProfile of the cluster's infrastructure provider.
	// +optional
	ProviderProfileRef *NameReference `json:"providerProfileRef,omitempty"`
	// isolation that the plane offers. Defaults to TenantCluster.
	// +optional
	Isolation Isolation `json:"isolation,omitempty"`
	// connectivity is the plane's connectivity class. Defaults to tenant-native.
	// +optional
	Connectivity string `json:"connectivity,omitempty"`
	// allowedProjects may place services here. It is the source Project alone, which is also the default.
	// +optional
	// +listType=set
	AllowedProjects []string `json:"allowedProjects,omitempty"`
	// families are those that the cluster's annotation, its grant and the family bundles have in common.
	// +optional
	// +listType=set
	Families []string `json:"families,omitempty"`
	// storageBudgets are copied from the provider profile. With none, storage
	// is unknown and nothing may grow; with any, a class without one has none.
	// +optional
	// +listType=map
	// +listMapKey=class
	StorageBudgets []StorageAmount `json:"storageBudgets,omitempty"`
	// declareLost ends the registration from the hub's side; its value is the reason. Only operators set it.
	// +optional
	DeclareLost string `json:"declareLost,omitempty"`
	// abandonRemoteRelease gives up a pending remote release; its value is the reason. Only operators set it.
	// +optional
	AbandonRemoteRelease string `json:"abandonRemoteRelease,omitempty"`
}

// DataPlaneSource is a KdcCluster incarnation and its Project.
type DataPlaneSource struct {
	// namespace is the Project's namespace.
	Namespace string `json:"namespace"`
	// projectUID is the UID of that namespace. Defaults to its UID when the plane is created.
	// +optional
	ProjectUID types.UID `json:"projectUID,omitempty"`
	// name of the KdcCluster.
	Name string `json:"name"`
	// uid of the KdcCluster.
	UID types.UID `json:"uid"`
}

// Isolation is how far a plane separates one tenant's services from another's.
// +enum
type Isolation string

// IsolationTenantCluster runs services in a cluster of the tenant's own.
const IsolationTenantCluster Isolation = "TenantCluster"

// ConnectivityTenantNative reaches a service from inside its tenant cluster only.
const ConnectivityTenantNative = "tenant-native"

// ServiceDataPlaneStatus is the registration, health and capacity of a plane.
type ServiceDataPlaneStatus struct {
	// observedGeneration is the metadata.generation that the registrar has seen.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// registration is the plane's place in its lifecycle.
	// +optional
	Registration Registration `json:"registration,omitempty"`
	// ready is true while the plane is Active and passes the checks that concern
	// all its services. It then accepts new ones of its readyFamilies.
	// +optional
	Ready bool `json:"ready"`
	// readyFamilies are the families of the spec that passed their checks.
	// +optional
	// +listType=set
	ReadyFamilies []string `json:"readyFamilies,omitempty"`
	// capabilities are what the plane offers now, such as projectObjectStore.
	// +optional
	// +listType=set
	Capabilities []string `json:"capabilities,omitempty"`
	// runnerSelected is set for good once the CAPI Cluster has had the label that selects it for the runner.
	// +optional
	RunnerSelected bool `json:"runnerSelected,omitempty"`
	// runnerVersion is the version that the runner reports.
	// +optional
	RunnerVersion string `json:"runnerVersion,omitempty"`
	// capacity is the ledger's account of the plane.
	// +optional
	Capacity *Capacity `json:"capacity,omitempty"`
	// blockers are the unmet preconditions of the next phase.
	// +optional
	// +listType=atomic
	Blockers []Blocker `json:"blockers,omitempty"`
	// conditions are the results of the plane's checks.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// Capacity is what a plane has, what is reserved on it, and what is left.
type Capacity struct {
	// total is what usable workers have beside the tenant's own pods, and the storage budgets.
	Total Resources `json:"total"`
	// reserved is held by dispositions.
	Reserved Resources `json:"reserved"`
	// free is total less reserved, and never negative.
	Free Resources `json:"free"`
}

// Conditions of a data plane.
const (
	ConditionConnectorHealthy       = "ConnectorHealthy"
	ConditionEnrolled               = "Enrolled"
	ConditionRunnerStateProtected   = "RunnerStateProtected"
	ConditionBundleReady            = "BundleReady"
	ConditionAdapterCoverage        = "AdapterCoverage"
	ConditionEgressReady            = "EgressReady"
	ConditionCapabilitiesDiscovered = "CapabilitiesDiscovered"
	ConditionWorkerShapeQualified   = "WorkerShapeQualified"
	ConditionInClusterAPIHealthy    = "InClusterAPIHealthy"
	ConditionRunnerHeartbeatFresh   = "RunnerHeartbeatFresh"
	ConditionNodesReady             = "NodesReady"
	ConditionFamilyAdmissionReady   = "FamilyAdmissionReady"
	ConditionObjectStoreReachable   = "ObjectStoreReachable"
	ConditionBackupAdmissionReady   = "BackupAdmissionReady"
	ConditionCapacityInventoryReady = "CapacityInventoryReady"
	ConditionInstructionsVerified   = "InstructionsVerified"
	ConditionAcceptingPlacements    = "AcceptingPlacements"
	ConditionRemoteReleasePending   = "RemoteReleasePending"
	ConditionPlaneDeletion          = "PlaneDeletion"
)

// Reasons of a data plane's conditions.
const (
	ReasonRegistrationNotActive        = "RegistrationNotActive"
	ReasonInstallGated                 = "InstallGated"
	ReasonDeletionHeld                 = "DeletionHeld"
	ReasonObjectStoreEndpointsConflict = "ObjectStoreEndpointsConflict"
	ReasonInventoryRecorded            = "InventoryRecorded"
	ReasonInventoryMissing             = "InventoryMissing"
	ReasonInstructionsVerified         = "Verified"
	ReasonUnverifiableInstructions     = "UnverifiableInstructions"
)
