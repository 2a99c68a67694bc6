package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ProviderProfile is what has been qualified on the infrastructure provider of tenant clusters.
type ProviderProfile struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec describes the provider.
	Spec ProviderProfileSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status CatalogStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ProviderProfileList is a list of ProviderProfile objects.
type ProviderProfileList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ProviderProfile `json:"items"`
}

// ProviderProfileSpec describes an infrastructure provider.
type ProviderProfileSpec struct {
	// provider equals the label kube-dc.com/infrastructure-provider of the CAPI
	// Clusters that the profile is for. Defaults to the profile's name.
	// +optional
	Provider string `json:"provider,omitempty"`
	// projectSelector limits the profile to Project namespaces with matching
	// labels. Without it, any Project can choose the profile by labelling its cluster.
	// +optional
	ProjectSelector *metav1.LabelSelector `json:"projectSelector,omitempty"`
	// supportState is a note for operators. Defaults to Current.
	// +optional
	SupportState SupportState `json:"supportState,omitempty"`
	// kubernetesAccess says how the hub reaches the clusters.
	// +optional
	KubernetesAccess KubernetesAccess `json:"kubernetesAccess,omitempty"`
	// storageClasses are the classes that services may use.
	// +optional
	// +listType=map
	// +listMapKey=name
	StorageClasses []ProviderStorageClass `json:"storageClasses,omitempty"`
	// loadBalancer records the provider's load balancer. Tenant planes expose nothing through it.
	// +optional
	LoadBalancer *ProviderLoadBalancer `json:"loadBalancer,omitempty"`
	// defaultEgressProbeURLs are HTTPS addresses that every instance needs, such
	// as an image registry. A failure takes the plane out of service, so leave
	// out the object store, which has a probe of its own.
	// +optional
	// +listType=set
	DefaultEgressProbeURLs []string `json:"defaultEgressProbeURLs,omitempty"`
	// controlPlane says where the clusters' API servers run. Defaults to Hosted.
	// +optional
	ControlPlane ControlPlaneLocation `json:"controlPlane,omitempty"`
	// qualifiedFamilies records the families with completed drills. It is not enforced.
	// +optional
	// +listType=set
	QualifiedFamilies []string `json:"qualifiedFamilies,omitempty"`
	// minWorkerCPU is the least average allocatable CPU per worker.
	// +optional
	MinWorkerCPU *resource.Quantity `json:"minWorkerCPU,omitempty"`
	// minWorkerMemory is the least average allocatable memory per worker.
	// +optional
	MinWorkerMemory *resource.Quantity `json:"minWorkerMemory,omitempty"`
}

// SupportState is how far a provider is supported.
// +enum
type SupportState string

const (
	// SupportPreview is still being qualified.
	SupportPreview SupportState = "Preview"
	// SupportCurrent is fully supported.
	SupportCurrent SupportState = "Current"
	// SupportDeprecated is on its way out.
	SupportDeprecated SupportState = "Deprecated"
)

// KubernetesAccess says how the hub reaches a provider's clusters.
type KubernetesAccess struct {
	// type of access. Defaults to KamajiAdminSvc.
	// +optional
	Type KubernetesAccessType `json:"type,omitempty"`
	// capiProvider is the name of the Cluster API infrastructure provider.
	// +optional
	CAPIProvider string `json:"capiProvider,omitempty"`
}

// KubernetesAccessType is a way to reach a tenant cluster.
// +enum
type KubernetesAccessType string

// AccessKamajiAdminSvc uses the key admin.svc of Kamaji's admin kubeconfig Secret.
const AccessKamajiAdminSvc KubernetesAccessType = "KamajiAdminSvc"

// ControlPlaneLocation is where a cluster's API servers run.
// +enum
type ControlPlaneLocation string

// ControlPlaneHosted runs the API servers in the management cluster.
const ControlPlaneHosted ControlPlaneLocation = "Hosted"

// ProviderStorageClass is a StorageClass of a provider's clusters.
type ProviderStorageClass struct {
	// name of the StorageClass.
	Name string `json:"name"`
	// snapshot records whether the class takes volume snapshots.
	// +optional
	Snapshot bool `json:"snapshot"`
	// expansion records whether the class grows mounted volumes.
	// +optional
	Expansion bool `json:"expansion"`
	// topologyAware records whether a volume is tied to a zone or node.
	// +optional
	TopologyAware bool `json:"topologyAware"`
	// outlivesWorker says that another worker can mount a volume once its own is gone. A drain then moves a service
	// of one instance. Otherwise the drain is blocked, because the worker holds the only copy of the data.
	// +optional
	OutlivesWorker bool `json:"outlivesWorker,omitempty"`
	// performanceClass is a label for the class's speed, such as Standard.
	// +optional
	PerformanceClass string `json:"performanceClass,omitempty"`
	// planeStorageBudget is the most storage of this class that services may reserve on one plane.
	// +optional
	PlaneStorageBudget *resource.Quantity `json:"planeStorageBudget,omitempty"`
}

// ProviderLoadBalancer records a provider's load balancer.
type ProviderLoadBalancer struct {
	// type of the load balancer, or None.
	Type string `json:"type"`
	// qualified records whether it has been tested.
	// +optional
	Qualified bool `json:"qualified"`
}
