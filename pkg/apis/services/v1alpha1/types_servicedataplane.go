package v1alpha1

import (
	"slices"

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

// AcceptsServices reports whether a new service can be placed on the plane.
func (p *ServiceDataPlane) AcceptsServices() bool {
	return p.Status.Ready && len(p.Status.ReadyFamilies) > 0 && !p.Spec.Paused()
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

// ServiceDataPlaneSpec is written by the registrar, except for the fields that only operators set.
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
	// storageBudgetOverrides take the place of the profile's budgets, class by class, on this plane alone. Only operators set them.
	// +optional
	// +listType=map
	// +listMapKey=class
	StorageBudgetOverrides []StorageAmount `json:"storageBudgetOverrides,omitempty"`
	// lifecycle says whether the plane takes new services. It is Active if left out. Only operators set it.
	// +optional
	Lifecycle PlaneLifecycle `json:"lifecycle,omitempty"`
	// declareLost ends the registration from the hub's side; its value is the reason. Only operators set it.
	// +optional
	DeclareLost string `json:"declareLost,omitempty"`
	// abandonRemoteRelease gives up a pending remote release; its value is the reason. Only operators set it.
	// +optional
	AbandonRemoteRelease string `json:"abandonRemoteRelease,omitempty"`
}

// Budgets returns the storage budgets that are in force.
func (s ServiceDataPlaneSpec) Budgets() []StorageAmount {
	overridden := func(budget StorageAmount) bool {
		return slices.ContainsFunc(s.StorageBudgetOverrides, func(override StorageAmount) bool { return override.Class == budget.Class })
	}
	return append(slices.DeleteFunc(slices.Clone(s.StorageBudgets), overridden), s.StorageBudgetOverrides...)
}

// Paused reports whether an operator keeps new services off the plane.
func (s ServiceDataPlaneSpec) Paused() bool {
	return s.Lifecycle == LifecyclePaused || s.Lifecycle == LifecycleDraining
}

// PlaneLifecycle says whether a plane takes new services. It never affects those that run.
// +enum
type PlaneLifecycle string

const (
	// LifecycleActive takes new services.
	LifecycleActive PlaneLifecycle = "Active"
	// LifecyclePaused keeps new services waiting.
	LifecyclePaused PlaneLifecycle = "Paused"
	// LifecycleDraining has the effect of Paused, and tells other operators that the plane is to be emptied. The hub moves nothing.
	LifecycleDraining PlaneLifecycle = "Draining"
)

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
	// all its services. It then accepts new ones of its readyFamilies, unless spec.lifecycle says otherwise.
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
	// engineOperators are the releases of the families' operators, as the runner last reported them.
	// +optional
	// +listType=map
	// +listMapKey=family
	EngineOperators []EngineOperator `json:"engineOperators,omitempty"`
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

// EngineOperator is the operator that runs a family's engines in a tenant cluster.
type EngineOperator struct {
	// family is the service family, such as postgresql.
	Family string `json:"family"`
	// version is the operator's release, such as 1.30.2.
	Version string `json:"version"`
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
	ReasonPlacementsPaused             = "Paused"
	ReasonInstallGated                 = "InstallGated"
	ReasonDeletionHeld                 = "DeletionHeld"
	ReasonObjectStoreEndpointsConflict = "ObjectStoreEndpointsConflict"
	ReasonInventoryRecorded            = "InventoryRecorded"
	ReasonInventoryMissing             = "InventoryMissing"
	ReasonInstructionsVerified         = "Verified"
	ReasonUnverifiableInstructions     = "UnverifiableInstructions"
)
