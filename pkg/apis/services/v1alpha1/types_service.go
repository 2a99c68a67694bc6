package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ManagedService asks for a service, such as a PostgreSQL database, on one of the Project's clusters.
type ManagedService struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec is the service that is asked for. The hub never rewrites it.
	Spec ManagedServiceSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status ManagedServiceStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ManagedServiceList is a list of ManagedService objects.
type ManagedServiceList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ManagedService `json:"items"`
}

// ManagedServiceSpec is a request for a service. What it leaves out comes from the plan.
type ManagedServiceSpec struct {
	// classRef names the class, as a ServiceOffering shows it. It is fixed once the service is placed.
	ClassRef NameReference `json:"classRef"`
	// planRef is the name of a ServiceOffering. It is fixed once the service is placed.
	PlanRef NameReference `json:"planRef"`
	// placement chooses the cluster. It is fixed once the service is placed.
	// +optional
	Placement Placement `json:"placement,omitempty"`
	// connectivity chooses how the service is reached. It is fixed once the service is placed.
	// +optional
	Connectivity Connectivity `json:"connectivity,omitempty"`
	// engineVersion is the plan's major version, as a string, such as "17". A placed service changes it through a MajorUpgrade.
	// +optional
	EngineVersion string `json:"engineVersion,omitempty"`
	// topology is the number of instances. For an edit, the hub makes the operation Scale.
	// +optional
	Topology *Topology `json:"topology,omitempty"`
	// compute is the CPU and memory of each instance. For an edit, the hub makes the operation Resize.
	// +optional
	Compute *Compute `json:"compute,omitempty"`
	// storage is the volume of each instance.
	// +optional
	Storage *Storage `json:"storage,omitempty"`
	// parameters are settings of the engine, by the offering's parameterSchema.
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty"`
	// maintenance says when the service may be restarted.
	// +optional
	Maintenance Maintenance `json:"maintenance,omitzero"`
	// deletionPolicy says what deleting this object does to the data. Defaults to Retain.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
	// deletionProtection refuses to delete this object until an earlier update has cleared it.
	// +optional
	DeletionProtection bool `json:"deletionProtection,omitempty"`
	// restoreFrom is the backup that the service starts from. Only the hub sets it, for a RestoreToNew or a VerifyBackup.
	// +optional
	RestoreFrom *RestoreSource `json:"restoreFrom,omitempty"`
}

// Scratch reports whether the service exists only for a VerifyBackup.
func (s ManagedServiceSpec) Scratch() bool {
	return s.RestoreFrom != nil && s.RestoreFrom.Scratch
}

// Maintenance says when a service may be restarted.
type Maintenance struct {
	// applyImmediately carries out an edit that restarts the service at once, and not in the next window.
	// +optional
	ApplyImmediately bool `json:"applyImmediately,omitempty"`
	// window takes the place of the plan's maintenance window.
	// +optional
	Window *MaintenanceWindow `json:"window,omitempty"`
}

// Placement chooses the cluster of a service. With no reference, the Project's only eligible cluster is taken.
type Placement struct {
	// mode defaults to TenantCluster, the only one that this hub places.
	// +optional
	Mode PlacementMode `json:"mode,omitempty"`
	// clusterRef names a KdcCluster in this namespace. It excludes dataPlaneRef.
	// +optional
	ClusterRef *NameReference `json:"clusterRef,omitempty"`
	// dataPlaneRef names a DataPlane of this Project, and so one incarnation of a cluster.
	// +optional
	DataPlaneRef *NameReference `json:"dataPlaneRef,omitempty"`
	// siteSelector admits only data planes with matching labels.
	// +optional
	SiteSelector *metav1.LabelSelector `json:"siteSelector,omitempty"`
}

// PlacementMode is the kind of cluster that a service runs on.
// +enum
type PlacementMode string

const (
	// PlacementTenantCluster runs the service on a cluster of the Project's own.
	PlacementTenantCluster PlacementMode = "TenantCluster"
	// PlacementProviderShared asks for the provider's own cluster, which this hub refuses.
	PlacementProviderShared PlacementMode = "ProviderShared"
)

// Connectivity chooses how a service is reached.
type Connectivity struct {
	// classRef names a ConnectivityClass. Defaults to tenant-native.
	// +optional
	ClassRef NameReference `json:"classRef,omitzero"`
}

// Topology is the number of a service's instances.
type Topology struct {
	// instances each run on a worker of their own.
	// +optional
	Instances *int32 `json:"instances,omitempty"`
}

// Compute is the CPU and memory of each instance, as both request and limit.
type Compute struct {
	// cpu in cores, such as 2 or 500m.
	// +optional
	CPU *resource.Quantity `json:"cpu,omitempty"`
	// memory, such as 4Gi.
	// +optional
	Memory *resource.Quantity `json:"memory,omitempty"`
}

// Storage is the volume of each instance.
type Storage struct {
	// size, such as 20Gi. For an edit, the hub makes the operation ExpandStorage. A volume cannot shrink.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`
	// class is a StorageClass that the plan allows. It is fixed once the service is placed.
	// +optional
	Class string `json:"class,omitempty"`
	// autoGrow lets the hub grow the volumes by half whenever one is three quarters full. It can be changed at any time.
	// +optional
	AutoGrow *AutoGrow `json:"autoGrow,omitempty"`
}

// AutoGrow bounds the growth of a service's volumes.
type AutoGrow struct {
	// maxSize is the size that they do not grow past by themselves, such as 100Gi.
	MaxSize resource.Quantity `json:"maxSize"`
}

// DeletionPolicy says what deleting a service does to its data.
// +enum
type DeletionPolicy string

const (
	// DeletionRetain leaves the instance running, unmanaged. Its name and capacity stay held.
	DeletionRetain DeletionPolicy = "Retain"
	// DeletionSnapshotAndDelete destroys the instance after a final backup has completed.
	DeletionSnapshotAndDelete DeletionPolicy = "SnapshotAndDelete"
	// DeletionDelete destroys the instance. It needs the annotation services.kube-dc.com/confirm-delete.
	DeletionDelete DeletionPolicy = "Delete"
)
