package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ManagedServiceStatus is the state of a service. It holds no free text from the tenant cluster.
type ManagedServiceStatus struct {
	// observedGeneration is the generation that the hub has seen; 0 before that.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`
	// phase sums up the conditions.
	// +optional
	Phase ServicePhase `json:"phase,omitempty"`
	// dataPlane is the DataPlane that the service was placed on. A service is placed once.
	// +optional
	DataPlane string `json:"dataPlane,omitempty"`
	// cluster is the name of that plane's KdcCluster.
	// +optional
	Cluster string `json:"cluster,omitempty"`
	// instanceNamespace is the service's namespace in the tenant cluster.
	// +optional
	InstanceNamespace string `json:"instanceNamespace,omitempty"`
	// planRevision is the revision of the plan that the service is pinned to.
	// +optional
	PlanRevision string `json:"planRevision,omitempty"`
	// acceptedRevision is the newest revision of the instance that the hub has recorded.
	// +optional
	AcceptedRevision int64 `json:"acceptedRevision,omitempty"`
	// appliedRevision is the newest revision that the runner has applied.
	// +optional
	AppliedRevision int64 `json:"appliedRevision,omitempty"`
	// acceptedGeneration is the newest generation of the spec that acceptedRevision satisfies.
	// +optional
	AcceptedGeneration int64 `json:"acceptedGeneration,omitempty"`
	// appliedGeneration is the newest generation of the spec that appliedRevision satisfies.
	// +optional
	AppliedGeneration int64 `json:"appliedGeneration,omitempty"`
	// lastObservedAt is when the instance was last seen to change. The Stale condition tells whether it is still being watched.
	// +optional
	LastObservedAt *metav1.Time `json:"lastObservedAt,omitempty"`
	// effectiveConfiguration is the spec, completed from the plan, as of acceptedRevision.
	// +optional
	EffectiveConfiguration *EffectiveConfiguration `json:"effectiveConfiguration,omitempty"`
	// endpoints are the addresses of the service inside the tenant cluster.
	// +optional
	// +listType=map
	// +listMapKey=name
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	// credentials describe the password of each role. A ServiceBinding delivers one.
	// +optional
	// +listType=map
	// +listMapKey=role
	Credentials []CredentialStatus `json:"credentials,omitempty"`
	// lastBackup is the newest backup that completed.
	// +optional
	LastBackup *BackupSummary `json:"lastBackup,omitempty"`
	// backup says what the service can be restored to.
	// +optional
	Backup *ServiceRecovery `json:"backup,omitempty"`
	// usage is how much of its size the service uses, as last measured.
	// +optional
	Usage *Usage `json:"usage,omitempty"`
	// operationSummary sums up the service's operations. It is absent while there are none.
	// +optional
	OperationSummary *OperationSummary `json:"operationSummary,omitempty"`
	// pendingMaintenance is absent unless a change waits for the maintenance window.
	// +optional
	PendingMaintenance *PendingMaintenance `json:"pendingMaintenance,omitempty"`
	// catalogUpdate is what adopting the current plan and class would do. It is absent while CatalogPinned is True.
	// +optional
	CatalogUpdate *CatalogUpdate `json:"catalogUpdate,omitempty"`
	// engineDetails are facts about the engine, such as readyInstances.
	// +optional
	EngineDetails map[string]string `json:"engineDetails,omitempty"`
	// conditions say how far the service has come, and what to do if it waits.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// DetailEngineUID is the key of engineDetails that a RestoreInPlace must repeat.
const DetailEngineUID = "engineUID"

// OperationSummary sums up the operations on a service.
type OperationSummary struct {
	// waiting counts the operations that have not been accepted yet.
	Waiting int32 `json:"waiting"`
	// running counts those that are under way.
	Running int32 `json:"running"`
	// current is the oldest operation under way, or else the oldest that waits.
	// +optional
	Current *OperationBrief `json:"current,omitempty"`
	// last is the operation that finished last.
	// +optional
	Last *OperationBrief `json:"last,omitempty"`
}

// OperationBrief points to an operation.
type OperationBrief struct {
	// name of the ServiceOperation.
	Name string `json:"name"`
	// type of the operation.
	Type OperationType `json:"type"`
	// phase of the operation.
	Phase OperationPhase `json:"phase"`
	// reason says what it waits for, or how it ended.
	Reason string `json:"reason"`
}

// PendingMaintenance is what waits for a service's maintenance window.
type PendingMaintenance struct {
	// windowOpensAt is the start of the next window.
	WindowOpensAt metav1.Time `json:"windowOpensAt"`
	// changes name what waits: a parameter, an operation, or the adoption of the catalog.
	// +listType=atomic
	Changes []string `json:"changes"`
}

// CatalogUpdate is what adopting the current plan and class would do to a service.
type CatalogUpdate struct {
	// planRevision is the current plan's revision.
	// +optional
	PlanRevision string `json:"planRevision,omitempty"`
	// changes are those that the instance would take on. An adoption may also change only what can be asked of it.
	// +optional
	// +listType=atomic
	Changes []Change `json:"changes,omitempty"`
	// restarts says that the adoption restarts the service, and so waits for its maintenance window.
	// +optional
	Restarts bool `json:"restarts,omitempty"`
	// refusal says why the service cannot adopt the catalog.
	// +optional
	Refusal string `json:"refusal,omitempty"`
}

// Change is a setting with its old and its new value.
type Change struct {
	// setting is a name such as image, memory or backup.retentionDays.
	Setting string `json:"setting"`
	// from is the value that the service has.
	From string `json:"from"`
	// to is the value that it would get.
	To string `json:"to"`
}

// EffectiveConfiguration is a service's spec, completed from its plan.
type EffectiveConfiguration struct {
	// engineVersion is the engine's major version.
	EngineVersion string `json:"engineVersion"`
	// image is the engine image.
	Image string `json:"image"`
	// size is the number of instances and the size of each.
	Size ServiceSize `json:"size"`
	// backup is absent when the service has turned backups off.
	// +optional
	Backup *BackupSchedule `json:"backup,omitempty"`
}

// Usage is how much of its size a service uses.
type Usage struct {
	// storage is about the fullest volume.
	Storage StorageUsage `json:"storage"`
}

// StorageUsage says how full a volume is.
type StorageUsage struct {
	// used is the size of the engine's files, to the next percent of capacity. The file system's own overhead comes on top.
	Used resource.Quantity `json:"used"`
	// capacity is the size that the volume has now.
	Capacity resource.Quantity `json:"capacity"`
	// percent is used as a share of capacity.
	Percent int32 `json:"percent"`
}

// BackupSchedule says when backups are taken and how long they are kept.
type BackupSchedule struct {
	// schedule is five cron fields, in UTC.
	Schedule string `json:"schedule"`
	// retentionDays is how long a backup is kept.
	RetentionDays int32 `json:"retentionDays"`
}

// CredentialStatus describes a role's password without giving it away.
type CredentialStatus struct {
	// role is owner or readonly.
	Role string `json:"role"`
	// secretName is the Secret in the instance's namespace that holds it.
	SecretName string `json:"secretName"`
	// version starts at 1, and rises with each rotation that the engine has taken.
	Version int64 `json:"version"`
	// fingerprint changes with the password. It is salted with a value that stays in the tenant cluster.
	// +optional
	Fingerprint string `json:"fingerprint,omitempty"`
	// rotatedAt is when the last rotation started.
	// +optional
	RotatedAt *metav1.Time `json:"rotatedAt,omitempty"`
}

// ServiceRecovery says what a service can be restored to.
type ServiceRecovery struct {
	// recoveryWindow covers the backups since the archive last began. Each ServiceBackup from before that has its own.
	RecoveryWindow RecoveryWindow `json:"recoveryWindow"`
}

// BackupSummary points to a completed backup.
type BackupSummary struct {
	// name of the ServiceBackup.
	Name string `json:"name"`
	// completedAt is when it completed.
	CompletedAt metav1.Time `json:"completedAt"`
}

// Endpoint is a way to connect to a service.
type Endpoint struct {
	// name of the endpoint, such as read-write.
	Name string `json:"name"`
	// addresses of the endpoint.
	// +listType=atomic
	Addresses []EndpointAddress `json:"addresses"`
	// verification says whether the runner has found the endpoint backed by a ready instance.
	Verification EndpointVerification `json:"verification"`
}

// EndpointAddress is a host and port inside the tenant cluster.
type EndpointAddress struct {
	// host is a full DNS name.
	Host string `json:"host"`
	// port is a TCP port.
	Port int32 `json:"port"`
}

// EndpointVerification says whether an endpoint has been checked.
// +enum
type EndpointVerification string

const (
	// EndpointVerified is backed by a ready instance.
	EndpointVerified EndpointVerification = "Verified"
	// EndpointUnverified is not known to be.
	EndpointUnverified EndpointVerification = "Unverified"
)

// ServicePhase sums up the conditions of a service.
// +enum
type ServicePhase string

const (
	// ServicePending waits to be placed.
	ServicePending ServicePhase = "Pending"
	// ServiceRejected is not accepted by its plan, and has not been placed.
	ServiceRejected ServicePhase = "Rejected"
	// ServicePlacing holds a reservation and waits to be dispatched.
	ServicePlacing ServicePhase = "Placing"
	// ServiceProvisioning has been dispatched, and its newest revision has not been ready yet.
	ServiceProvisioning ServicePhase = "Provisioning"
	// ServiceReady passes every check.
	ServiceReady ServicePhase = "Ready"
	// ServiceDegraded has trouble of its own or of its plane.
	ServiceDegraded ServicePhase = "Degraded"
	// ServiceHibernated has no running instance, and keeps its volumes.
	ServiceHibernated ServicePhase = "Hibernated"
	// ServiceFailed has lost its instance or never got one, and is not placed again.
	ServiceFailed ServicePhase = "Failed"
	// ServiceDeleting waits for its deletion policy to be carried out.
	ServiceDeleting ServicePhase = "Deleting"
	// ServiceRetained is detached: its instance may still run, unmanaged.
	ServiceRetained ServicePhase = "Retained"
)

// Conditions of a service, beside Ready.
const (
	ConditionAccepted          = "Accepted"
	ConditionPlaced            = "Placed"
	ConditionReconciled        = "Reconciled"
	ConditionEngineReady       = "EngineReady"
	ConditionConnectivityReady = "ConnectivityReady"
	ConditionBackupReady       = "BackupReady"
	ConditionReplicationReady  = "ReplicationReady"
	ConditionStorageReady      = "StorageReady"
	ConditionDrainable         = "Drainable"
	ConditionStale             = "Stale"
	ConditionCatalogPinned     = "CatalogPinned"
	ConditionSizeInSync        = "SizeInSync"
)

// Conditions that tools such as Flux and Helm wait on. Each is present only while it is True.
const (
	// ConditionStalled means that nothing more will happen until somebody acts.
	ConditionStalled = "Stalled"
	// ConditionSuperseded is on the rejected or failed operation of an edit, once nothing of that edit is outstanding.
	ConditionSuperseded = "Superseded"
	// ConditionReconciling means that an edit is being carried out.
	ConditionReconciling = "Reconciling"
)

// Reasons for Accepted=False.
const (
	ReasonPlanNotEntitled         = "PlanNotEntitled"
	ReasonClassNotVerified        = "ClassNotVerified"
	ReasonConnectivityClassAbsent = "ConnectivityClassAbsent"
	ReasonParameterSchemaRejected = "ParameterSchemaRejected"
	ReasonPlanQuotaExceeded       = "PlanQuotaExceeded"
)

// Reasons for Placed=False.
const (
	ReasonClusterNotFound           = "ClusterNotFound"
	ReasonClusterNotRegistered      = "ClusterNotRegistered"
	ReasonClusterIncarnationChanged = "ClusterIncarnationChanged"
	ReasonClusterNotEligible        = "ClusterNotEligible"
	ReasonClusterAmbiguous          = "ClusterAmbiguous"
	ReasonFamilyNotQualified        = "FamilyNotQualified"
	ReasonSelfDataPlaneRequired     = "SelfDataPlaneRequired"
	ReasonPredecessorUnresolved     = "PredecessorUnresolved"
	ReasonNoQualifiedDataPlane      = "NoQualifiedDataPlane"
	ReasonReservationRejected       = "ReservationRejected"
	ReasonDispositionLimitReached   = "DispositionLimitReached"
	ReasonAdoptionRefused           = "AdoptionRefused"
	ReasonAdoptionPending           = "AdoptionPending"
)

// Reasons of a placed service's conditions and Events.
const (
	ReasonDataPlaneDegraded          = "DataPlaneDegraded"
	ReasonDataPlaneRevoking          = "DataPlaneRevoking"
	ReasonDataPlaneRetired           = "DataPlaneRetired"
	ReasonDeletionConfirmationNeeded = "DeletionConfirmationNeeded"
	ReasonDeletionBlocked            = "DeletionBlocked"
	ReasonRetained                   = "Retained"
	ReasonParameterMutationRejected  = "ParameterMutationRejected"
	ReasonBackupStoreUnreachable     = "BackupStoreUnreachable"
	ReasonBucketClaimMissing         = "BucketClaimMissing"
	ReasonCatalogAdopted             = "CatalogAdopted"
	ReasonSpecOvertaken              = "SpecOvertaken"
	ReasonCatalogRevisionChanged     = "CatalogRevisionChanged"
	ReasonDeletionPolicyDowngraded   = "DeletionPolicyDowngraded"
	ReasonProjectDeleted             = "ProjectDeleted"
	ReasonNotReplicated              = "NotReplicated"
	ReasonDiskFilling                = "DiskFilling"
	ReasonStorageGrown               = "StorageGrown"
	ReasonArchiveExpires             = "ArchiveExpires"
	ReasonArchiveRemoved             = "ArchiveRemoved"
	ReasonReconcileFailed            = "ReconcileFailed"
)
