package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NameReference names another object.
type NameReference struct {
	// name of the object.
	Name string `json:"name"`
}

// Incarnation names one life of an object: a recreated object has another UID.
type Incarnation struct {
	// name of the object.
	Name string `json:"name"`
	// uid is the object's metadata.uid.
	UID types.UID `json:"uid"`
}

// ClusterBinding ties a registration to the objects behind one tenant cluster.
type ClusterBinding struct {
	// cluster is the Cluster API Cluster in the Project's namespace.
	Cluster Incarnation `json:"cluster"`
	// controlPlane is the Kamaji TenantControlPlane in the Project's namespace.
	ControlPlane Incarnation `json:"controlPlane"`
	// kubeSystemUID is the UID of the tenant cluster's kube-system namespace, taken at first contact.
	// +optional
	KubeSystemUID types.UID `json:"kubeSystemUID,omitempty"`
}

// Blocker is an unmet precondition and what to do about it.
type Blocker struct {
	// reason names the precondition, in CamelCase.
	Reason string `json:"reason"`
	// hint says what to do. The hub writes it; it holds no text from a tenant cluster.
	Hint string `json:"hint"`
}

// StorageAmount is a quantity of storage of one class.
type StorageAmount struct {
	// class is the name of a StorageClass in the tenant cluster.
	Class string `json:"class"`
	// size is the quantity, such as 20Gi.
	Size resource.Quantity `json:"size"`
}

// Resources is a sum of CPU, memory and storage.
type Resources struct {
	// cpu in cores.
	CPU resource.Quantity `json:"cpu"`
	// memory in bytes.
	Memory resource.Quantity `json:"memory"`
	// storage by class.
	// +optional
	// +listType=map
	// +listMapKey=class
	Storage []StorageAmount `json:"storage,omitempty"`
}

// ServiceSize is the number of a service's instances and the size of each.
type ServiceSize struct {
	// instances is the number of instances, each on a worker of its own.
	Instances int32 `json:"instances"`
	// cpu is the request and limit of each instance.
	CPU resource.Quantity `json:"cpu"`
	// memory is the request and limit of each instance.
	Memory resource.Quantity `json:"memory"`
	// storage is the volume size of each instance.
	Storage resource.Quantity `json:"storage"`
	// storageClass is the class of the volumes.
	StorageClass string `json:"storageClass"`
}

// CatalogStatus is the status of a catalog entry.
type CatalogStatus struct {
	// observedGeneration is the generation that the conditions describe.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions say whether the entry can be used.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// ConditionReady sums up the other conditions of an object.
const ConditionReady = "Ready"

// Reasons that several kinds share.
const (
	// ReasonPending is on the Ready condition that an object is created with.
	ReasonPending = "Pending"
	// ReasonUnrecognized stands for a reason from a tenant cluster that is outside the known set.
	ReasonUnrecognized = "Unrecognized"
)
