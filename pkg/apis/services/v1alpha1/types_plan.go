package v1alpha1

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ManagedServicePlan is an offer of one class: its sizes, backups, operations
// and limits. Tenants see published plans as ServiceOfferings.
type ManagedServicePlan struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec is the offer. A placed service keeps the revision that it was placed with.
	Spec ManagedServicePlanSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status ManagedServicePlanStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ManagedServicePlanList is a list of ManagedServicePlan objects.
type ManagedServicePlanList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ManagedServicePlan `json:"items"`
}

// ManagedServicePlanSpec is an offer of one class on tenant clusters.
type ManagedServicePlanSpec struct {
	// classRef names the ManagedServiceClass. It cannot be changed.
	ClassRef NameReference `json:"classRef"`
	// revision is the operator's name for this version of the plan.
	// +optional
	Revision string `json:"revision,omitempty"`
	// description says, for people, what the plan is for.
	// +optional
	Description string `json:"description,omitempty"`
	// disabled refuses new services. Placed ones keep running.
	// +optional
	Disabled bool `json:"disabled,omitempty"`
	// engineVersion is the engine's major version, as a string, such as "17".
	EngineVersion string `json:"engineVersion"`
	// allowedImages are the engine images. Each tag starts with a major version: engineVersion, or a higher
	// one for MajorUpgrade. A new service gets the newest image of engineVersion.
	// +listType=atomic
	AllowedImages []string `json:"allowedImages"`
	// minIsolation must be TenantCluster.
	MinIsolation Isolation `json:"minIsolation"`
	// allowedPlacementModes must be [TenantCluster].
	// +listType=set
	AllowedPlacementModes []PlacementMode `json:"allowedPlacementModes"`
	// allowedConnectivityClasses must be [tenant-native].
	// +listType=set
	AllowedConnectivityClasses []string `json:"allowedConnectivityClasses"`
	// requiredCapabilities must be advertised by a plane. They include projectObjectStore.
	// +listType=set
	RequiredCapabilities []string `json:"requiredCapabilities"`
	// allowedDeletionPolicies are those that a service may choose. Defaults to [Retain].
	// +optional
	// +listType=set
	AllowedDeletionPolicies []DeletionPolicy `json:"allowedDeletionPolicies,omitempty"`
	// maxInstancesPerProject is the most services, retained ones included, that a Project may hold. Without it there is no limit.
	// +optional
	MaxInstancesPerProject int32 `json:"maxInstancesPerProject,omitempty"`
	// topology bounds the number of instances of a service.
	// +optional
	Topology PlanTopology `json:"topology,omitempty"`
	// capacity gives the default size of an instance and its bounds.
	Capacity PlanCapacity `json:"capacity"`
	// backup says where backups go and what a service may choose.
	Backup PlanBackup `json:"backup"`
	// operations lists what may be asked of a running service.
	// +optional
	Operations PlanOperations `json:"operations,omitempty"`
	// maintenance is when services may be restarted. A service may have a window of its own.
	// +optional
	Maintenance *MaintenanceWindow `json:"maintenance,omitempty"`
	// entitlements are features that a tenant-cluster plan must leave off.
	// +optional
	Entitlements *PlanEntitlements `json:"entitlements,omitempty"`
	// exposure is Kube-DC's form of the entitlements to public access. A tenant-cluster plan must leave them off.
	// +optional
	Exposure *PlanExposure `json:"exposure,omitempty"`
	// credentials are Kube-DC's entitlements to other logins. They have no effect here.
	// +optional
	Credentials *PlanCredentials `json:"credentials,omitempty"`
	// meters say what Kube-DC bills for the plan. The hub stores them as they are, and meters nothing.
	// +optional
	// +listType=atomic
	Meters []runtime.RawExtension `json:"meters,omitempty"`
	// support says who is responsible for what.
	Support PlanSupport `json:"support"`
}

// PlanTopology bounds the number of instances of a service.
type PlanTopology struct {
	// minInstances defaults to defaultInstances.
	// +optional
	MinInstances int32 `json:"minInstances,omitempty"`
	// maxInstances defaults to defaultInstances.
	// +optional
	MaxInstances int32 `json:"maxInstances,omitempty"`
	// defaultInstances is for a service that names no number. Defaults to minInstances, or 1.
	// +optional
	DefaultInstances int32 `json:"defaultInstances,omitempty"`
	// ha promises a synchronous standby, and so needs at least two instances.
	// +optional
	HA bool `json:"ha,omitempty"`
	// synchronousStandbys is how many standbys confirm each commit, as far as the service has that many.
	// If it is left out, one does when ha is true, and none otherwise.
	// +optional
	SynchronousStandbys int32 `json:"synchronousStandbys,omitempty"`
	// durability says what a commit does while too few standbys are up. If it is left out, it is required
	// for a service with a standby to spare, as with three instances, and preferred for a smaller one.
	// +optional
	Durability Durability `json:"durability,omitempty"`
}

// Durability says what a commit does while too few standbys are up.
// +enum
type Durability string

const (
	// DurabilityRequired makes it wait for them.
	DurabilityRequired Durability = "required"
	// DurabilityPreferred lets it go on without them.
	DurabilityPreferred Durability = "preferred"
)

// PlanCapacity gives the default size of an instance and its bounds.
type PlanCapacity struct {
	// cpu is the default CPU of an instance.
	CPU resource.Quantity `json:"cpu"`
	// memory is the default memory of an instance.
	Memory resource.Quantity `json:"memory"`
	// storage is the default volume size of an instance.
	Storage resource.Quantity `json:"storage"`
	// maxStorage is the largest volume size. Without it, storage is the largest.
	// +optional
	MaxStorage *resource.Quantity `json:"maxStorage,omitempty"`
	// storageClass is the default class of the volumes.
	StorageClass string `json:"storageClass"`
	// allowedStorageClasses are other classes that a service may choose.
	// +optional
	// +listType=set
	AllowedStorageClasses []string `json:"allowedStorageClasses,omitempty"`
	// computeBounds is the range of CPU and memory. Without it, both are fixed.
	// +optional
	ComputeBounds *ComputeBounds `json:"computeBounds,omitempty"`
	// allocationProtocol may be v1, with which Kube-DC turns its capacity ledger on. Here the ledger is always on.
	// +optional
	AllocationProtocol string `json:"allocationProtocol,omitempty"`
	// storageAllocationMode may be Volume: growing a service's storage always grows its volumes.
	// +optional
	StorageAllocationMode string `json:"storageAllocationMode,omitempty"`
}

// ComputeBounds is the range of an instance's CPU and memory.
type ComputeBounds struct {
	// minCPU is the least CPU.
	MinCPU resource.Quantity `json:"minCPU"`
	// maxCPU is the most CPU.
	MaxCPU resource.Quantity `json:"maxCPU"`
	// minMemory is the least memory.
	MinMemory resource.Quantity `json:"minMemory"`
	// maxMemory is the most memory.
	MaxMemory resource.Quantity `json:"maxMemory"`
}

// PlanBackup says where backups go and what a service may choose.
type PlanBackup struct {
	// enabled must be true.
	Enabled bool `json:"enabled"`
	// objectStoreSource must be ProjectBucketClaim.
	ObjectStoreSource ObjectStoreSource `json:"objectStoreSource"`
	// objectStoreEndpoint is the HTTPS address at which tenant workers reach the
	// store. All plans of a family must have the same one.
	ObjectStoreEndpoint string `json:"objectStoreEndpoint"`
	// objectBucketClaimName is the claim in the Project's namespace. Defaults to db-backups.
	// +optional
	ObjectBucketClaimName string `json:"objectBucketClaimName,omitempty"`
	// schedule is the default schedule: five cron fields, in UTC. Defaults to "0 2 * * *".
	// +optional
	Schedule string `json:"schedule,omitempty"`
	// retentionDays is the default retention. Defaults to 7.
	// +optional
	RetentionDays int32 `json:"retentionDays,omitempty"`
	// minRetentionDays is the shortest retention that a service may choose. Defaults to 1.
	// +optional
	MinRetentionDays int32 `json:"minRetentionDays,omitempty"`
	// maxRetentionDays is the longest retention that a service may choose. Defaults to 365.
	// +optional
	MaxRetentionDays int32 `json:"maxRetentionDays,omitempty"`
	// minScheduleIntervalMinutes is the least time between scheduled backups. Defaults to 60.
	// +optional
	MinScheduleIntervalMinutes int32 `json:"minScheduleIntervalMinutes,omitempty"`
	// pitr offers restores to a point in time.
	// +optional
	PITR bool `json:"pitr,omitempty"`
	// allowedCustomEndpoints are the stores that Kube-DC lets a service choose. They have no effect here.
	// +optional
	// +listType=set
	AllowedCustomEndpoints []string `json:"allowedCustomEndpoints,omitempty"`
}

// Endpoint is objectStoreEndpoint in the form in which two plans' are compared.
func (b PlanBackup) Endpoint() string {
	return strings.TrimRight(b.ObjectStoreEndpoint, "/")
}

// ObjectStoreSource is where a plan's bucket comes from.
// +enum
type ObjectStoreSource string

// ObjectStoreProjectBucketClaim uses an ObjectBucketClaim in the Project's namespace.
const ObjectStoreProjectBucketClaim ObjectStoreSource = "ProjectBucketClaim"

// PlanOperations lists what may be asked of a running service.
type PlanOperations struct {
	// allowed are the types of operation that the plan offers. A plan may also list UpdateParameters, which
	// is not offered: an edit of a service's spec.parameters does its job.
	// +optional
	// +listType=set
	Allowed []OperationType `json:"allowed,omitempty"`
	// autoApprove are the allowed types that need no operator's approval.
	// +optional
	// +listType=set
	AutoApprove []OperationType `json:"autoApprove,omitempty"`
}

// Offered leaves out the types that the hub does not implement.
func (o PlanOperations) Offered() PlanOperations {
	offered := func(types []OperationType) []OperationType {
		return slices.DeleteFunc(slices.Clone(types), func(t OperationType) bool { return slices.Contains(UnimplementedOperationTypes(), t) })
	}
	return PlanOperations{Allowed: offered(o.Allowed), AutoApprove: offered(o.AutoApprove)}
}

// UnimplementedOperationTypes returns the types of Kube-DC that a plan may list, and that nobody can ask for.
func UnimplementedOperationTypes() []OperationType {
	return []OperationType{"UpdateParameters"}
}

// OperationType is something that can be asked of a running service.
// +enum
type OperationType string

const (
	// OperationBackup takes a backup now.
	OperationBackup OperationType = "Backup"
	// OperationRestoreToNew restores a backup into a new service.
	OperationRestoreToNew OperationType = "RestoreToNew"
	// OperationRestoreInPlace replaces a service's data with that of one of its backups.
	OperationRestoreInPlace OperationType = "RestoreInPlace"
	// OperationVerifyBackup restores a backup into a scratch service, and records whether that opened.
	OperationVerifyBackup OperationType = "VerifyBackup"
	// OperationExpandStorage grows the volumes.
	OperationExpandStorage OperationType = "ExpandStorage"
	// OperationScale changes the number of instances.
	OperationScale OperationType = "Scale"
	// OperationResize changes CPU and memory.
	OperationResize OperationType = "Resize"
	// OperationRotateCredentials changes a role's password.
	OperationRotateCredentials OperationType = "RotateCredentials"
	// OperationMinorUpgrade moves to another image of the same major version.
	OperationMinorUpgrade OperationType = "MinorUpgrade"
	// OperationMajorUpgrade moves to an image of a higher major version. The service is down meanwhile.
	OperationMajorUpgrade OperationType = "MajorUpgrade"
	// OperationSwitchover makes a standby the primary, and loses nothing.
	OperationSwitchover OperationType = "Switchover"
	// OperationFailover makes a standby the primary, without waiting for the old one.
	OperationFailover OperationType = "Failover"
	// OperationRestart restarts every instance.
	OperationRestart OperationType = "Restart"
	// OperationHibernate stops every instance, and keeps the volumes.
	OperationHibernate OperationType = "Hibernate"
	// OperationResume starts a hibernated service again.
	OperationResume OperationType = "Resume"
)

// OperationTypes returns every OperationType.
func OperationTypes() []OperationType {
	return []OperationType{
		OperationBackup, OperationRestoreToNew, OperationRestoreInPlace, OperationVerifyBackup, OperationExpandStorage,
		OperationScale, OperationResize, OperationRotateCredentials, OperationMinorUpgrade, OperationMajorUpgrade,
		OperationSwitchover, OperationFailover, OperationRestart, OperationHibernate, OperationResume,
	}
}

// MaintenanceWindow is a weekly or daily period, in UTC.
type MaintenanceWindow struct {
	// day is a weekday, such as Sun or Sunday, or Any for every day.
	Day string `json:"day"`
	// startHour is from 0 to 23.
	// +optional
	StartHour int32 `json:"startHour"`
	// durationMinutes is from 1 to 1440.
	DurationMinutes int32 `json:"durationMinutes"`
}

// PlanEntitlements are features that tenant clusters do not support.
type PlanEntitlements struct {
	// publicLoadBalancer exposes a service through a public load balancer.
	// +optional
	PublicLoadBalancer bool `json:"publicLoadBalancer,omitempty"`
	// gateway exposes a service through a Gateway.
	// +optional
	Gateway bool `json:"gateway,omitempty"`
	// managedSecretDelivery delivers credentials as a ManagedSecret.
	// +optional
	ManagedSecretDelivery bool `json:"managedSecretDelivery,omitempty"`
}

// PlanExposure is Kube-DC's form of the entitlements to public access.
type PlanExposure struct {
	// allowPublicLoadBalancer must be false.
	// +optional
	AllowPublicLoadBalancer bool `json:"allowPublicLoadBalancer,omitempty"`
	// gateway describes a shared listener. It must be absent.
	// +optional
	Gateway *runtime.RawExtension `json:"gateway,omitempty"`
}

// PlanCredentials are Kube-DC's entitlements to other logins.
type PlanCredentials struct {
	// allowExistingUsers lets Kube-DC manage the password of a login that a tenant made.
	// +optional
	AllowExistingUsers bool `json:"allowExistingUsers,omitempty"`
	// allowBreakGlass lets Kube-DC give out a superuser.
	// +optional
	AllowBreakGlass bool `json:"allowBreakGlass,omitempty"`
}

// PlanSupport says who is responsible for what.
type PlanSupport struct {
	// tier is the operator's name for the level of support.
	// +optional
	Tier string `json:"tier,omitempty"`
	// responsibilityText tells the tenant that node capacity, cluster health and the cluster's network are theirs.
	ResponsibilityText string `json:"responsibilityText"`
}

// ManagedServicePlanStatus says whether a plan can be used.
type ManagedServicePlanStatus struct {
	CatalogStatus `json:",inline"`
	// family is copied from the class.
	// +optional
	Family string `json:"family,omitempty"`
	// parameterSchema is the class's, without what the plan does not allow. The offering shows it.
	// +optional
	ParameterSchema *runtime.RawExtension `json:"parameterSchema,omitempty"`
}

// Reasons why a plan is not Ready, beside those that it shares with services.
const (
	ReasonStorageClassUnavailable = "StorageClassUnavailable"
	ReasonStorageBudgetTooSmall   = "StorageBudgetTooSmall"
	ReasonImageUnsuitable         = "ImageUnsuitable"
	ReasonCapabilityUnknown       = "CapabilityUnknown"
	ReasonPlanInvalid             = "PlanInvalid"
)
