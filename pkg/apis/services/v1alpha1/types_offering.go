package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=get,list,watch
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceOffering is the read-only view of a published plan that is Ready: all that is needed
// to write a ManagedService. Its name is the plan's.
type ServiceOffering struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec is the offer.
	Spec ServiceOfferingSpec `json:"spec"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceOfferingList is a list of ServiceOffering objects.
type ServiceOfferingList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceOffering `json:"items"`
}

// ServiceOfferingSpec is what a plan offers a tenant.
type ServiceOfferingSpec struct {
	// class is the value for a service's spec.classRef.name.
	Class string `json:"class"`
	// family is the service family, which a cluster's grant must cover.
	Family string `json:"family"`
	// description says what the plan is for.
	// +optional
	Description string `json:"description,omitempty"`
	// connectivityClasses are the values for a service's spec.connectivity.classRef.name.
	// +listType=set
	ConnectivityClasses []string `json:"connectivityClasses"`
	// engineVersion is the engine's major version.
	EngineVersion string `json:"engineVersion"`
	// images are the engine images. A new service gets the newest of engineVersion.
	// +listType=atomic
	Images []string `json:"images"`
	// parameterSchema is the JSON Schema of the spec.parameters that the plan allows.
	// +optional
	ParameterSchema *runtime.RawExtension `json:"parameterSchema,omitempty"`
	// topology bounds the number of instances.
	Topology PlanTopology `json:"topology"`
	// capacity gives the default size of an instance and its bounds.
	Capacity PlanCapacity `json:"capacity"`
	// backup gives the default backup settings and their bounds.
	Backup OfferingBackup `json:"backup"`
	// deletionPolicies are the values for a service's spec.deletionPolicy.
	// +listType=set
	DeletionPolicies []DeletionPolicy `json:"deletionPolicies"`
	// maxInstancesPerProject is the most services, retained ones included, that a Project may hold. Without it there is no limit.
	// +optional
	MaxInstancesPerProject int32 `json:"maxInstancesPerProject,omitempty"`
	// operations lists what may be asked of a running service, and what needs no approval.
	// +optional
	Operations PlanOperations `json:"operations,omitempty"`
	// maintenance is the weekly maintenance window.
	// +optional
	Maintenance *MaintenanceWindow `json:"maintenance,omitempty"`
	// supportTier is the operator's name for the level of support.
	// +optional
	SupportTier string `json:"supportTier,omitempty"`
	// responsibilityText says what the tenant is responsible for.
	ResponsibilityText string `json:"responsibilityText"`
}

// OfferingBackup gives a plan's default backup settings and their bounds.
type OfferingBackup struct {
	// schedule is the default schedule: five cron fields, in UTC.
	Schedule string `json:"schedule"`
	// minScheduleIntervalMinutes is the least time between scheduled backups.
	MinScheduleIntervalMinutes int32 `json:"minScheduleIntervalMinutes"`
	// retentionDays is the default retention.
	RetentionDays int32 `json:"retentionDays"`
	// minRetentionDays is the shortest retention.
	MinRetentionDays int32 `json:"minRetentionDays"`
	// maxRetentionDays is the longest retention.
	MaxRetentionDays int32 `json:"maxRetentionDays"`
	// pitr offers restores to a point in time.
	// +optional
	PITR bool `json:"pitr,omitempty"`
}
