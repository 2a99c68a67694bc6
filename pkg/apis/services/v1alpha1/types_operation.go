package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceOperation asks for one change to a running service, or for a backup or a restore.
type ServiceOperation struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec is the request. It cannot be changed.
	Spec ServiceOperationSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status ServiceOperationStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceOperationList is a list of ServiceOperation objects.
type ServiceOperationList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceOperation `json:"items"`
}

// ServiceOperationSpec is a request.
type ServiceOperationSpec struct {
	// serviceRef names a ManagedService in this namespace. For RestoreToNew and VerifyBackup it is the source, which may be gone.
	ServiceRef NameReference `json:"serviceRef"`
	// serviceUID is that service's metadata.uid. If it is left out, the hub sets it to that of the service which has the name.
	// +optional
	ServiceUID types.UID `json:"serviceUID,omitempty"`
	// type of the operation.
	Type OperationType `json:"type"`
	// idempotencyKey has up to 128 characters, and defaults to the operation's name. Another operation on the service with the same key is
	// rejected, unless this one has failed or was rejected. The key stays taken when the hub prunes this operation.
	// +optional
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
	// parameters are those of the type.
	// +optional
	Parameters *OperationParameters `json:"parameters,omitempty"`
	// restore is for RestoreToNew only.
	// +optional
	Restore *RestoreRequest `json:"restore,omitempty"`
	// execution says when the operation may start.
	// +optional
	Execution OperationExecution `json:"execution,omitempty"`
}

// OperationParameters holds the parameters of every type. Each type takes only its own.
type OperationParameters struct {
	// instances is for Scale.
	// +optional
	Instances *int32 `json:"instances,omitempty"`
	// cpu is for Resize.
	// +optional
	CPU *resource.Quantity `json:"cpu,omitempty"`
	// memory is for Resize.
	// +optional
	Memory *resource.Quantity `json:"memory,omitempty"`
	// size is for ExpandStorage.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`
	// role is for RotateCredentials: owner, the default, or readonly.
	// +optional
	Role string `json:"role,omitempty"`
	// imageName is for MinorUpgrade and MajorUpgrade: one of the plan's allowedImages.
	// +optional
	ImageName string `json:"imageName,omitempty"`
	// targetInstance is for Switchover and Failover: the standby to promote, such as orders-db-2. Without it, one is chosen.
	// +optional
	TargetInstance string `json:"targetInstance,omitempty"`
	// engineUID is for RestoreInPlace: the service's status.engineDetails.engineUID. No other engine is replaced.
	// +optional
	EngineUID types.UID `json:"engineUID,omitempty"`
	// acknowledgeDataLoss is for RestoreInPlace, and must be true.
	// +optional
	AcknowledgeDataLoss bool `json:"acknowledgeDataLoss,omitempty"`
	// backupID is a ServiceBackup's status.backup.id, or its name. RestoreInPlace takes it or targetTime.
	// For VerifyBackup it defaults to the newest backup.
	// +optional
	BackupID string `json:"backupID,omitempty"`
	// targetTime is for RestoreInPlace: a second in the service's recovery window.
	// +optional
	TargetTime *metav1.Time `json:"targetTime,omitempty"`
}

// OperationExecution says when an operation may start.
type OperationExecution struct {
	// window defaults to Immediate.
	// +optional
	Window ExecutionWindow `json:"window,omitempty"`
}

// ExecutionWindow is when an operation may start.
// +enum
type ExecutionWindow string

const (
	// WindowImmediate starts as soon as the checks pass.
	WindowImmediate ExecutionWindow = "Immediate"
	// WindowNextPlanWindow waits for the service's maintenance window, which is the plan's unless it has its own.
	WindowNextPlanWindow ExecutionWindow = "NextPlanWindow"
)

// RestoreRequest restores a backup into a new service.
type RestoreRequest struct {
	// backupRef is a ServiceBackup of the source. Defaults to the newest one before targetTime.
	// +optional
	BackupRef BackupReference `json:"backupRef,omitzero"`
	// targetTime replays the archive up to this second, which must be in the recovery window. Without it, the restore
	// ends where the backup in backupRef does. With neither, it replays all that was archived after the newest backup.
	// +optional
	TargetTime *metav1.Time `json:"targetTime,omitempty"`
	// target is the new service.
	Target RestoreTarget `json:"target"`
}

// BackupReference names a ServiceBackup.
type BackupReference struct {
	// name of the ServiceBackup.
	Name string `json:"name"`
	// uid, if set, must be its metadata.uid.
	// +optional
	UID types.UID `json:"uid,omitempty"`
}

// RestoreTarget is a new service. The plan, sizes and parameters that it leaves out are the source's.
type RestoreTarget struct {
	// name of the new service. It may be the source's, once that name is free.
	Name string `json:"name"`
	// planRef is the name of a ServiceOffering. That plan's approval and maintenance window apply to the restore.
	// +optional
	PlanRef NameReference `json:"planRef,omitzero"`
	// engineVersion is a full release that the plan has an image of, such as "17.6".
	// Defaults to the backup's if the plan has that, and else to the plan's first.
	// +optional
	EngineVersion string `json:"engineVersion,omitempty"`
	// placement chooses the cluster. Where several could run the service, it defaults to the source's.
	// +optional
	Placement Placement `json:"placement,omitempty"`
	// connectivity chooses how the service is reached.
	// +optional
	Connectivity Connectivity `json:"connectivity,omitempty"`
	// topology is the number of instances.
	// +optional
	Topology *Topology `json:"topology,omitempty"`
	// compute is the CPU and memory of each instance.
	// +optional
	Compute *Compute `json:"compute,omitempty"`
	// storage is the volume of each instance.
	// +optional
	Storage *Storage `json:"storage,omitempty"`
	// shrinkStorage allows a volume that is smaller than the source's. It must still hold the data.
	// +optional
	ShrinkStorage bool `json:"shrinkStorage,omitempty"`
	// parameters are laid over the source's. A database or owner other than the backup's is refused.
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty"`
}

// ServiceOperationStatus is the progress of an operation.
type ServiceOperationStatus struct {
	// observedGeneration is the generation that the hub has seen; 0 before that.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`
	// phase of the operation.
	// +optional
	Phase OperationPhase `json:"phase,omitempty"`
	// reason says, in CamelCase, what it waits for or how it ended.
	// +optional
	Reason string `json:"reason,omitempty"`
	// message says what to do about that.
	// +optional
	Message string `json:"message,omitempty"`
	// acceptedAt is when it passed every check. From then on it cannot be cancelled.
	// +optional
	AcceptedAt *metav1.Time `json:"acceptedAt,omitempty"`
	// startedAt is when the work was recorded for the cluster.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// deadline is when it fails unless it has finished.
	// +optional
	Deadline *metav1.Time `json:"deadline,omitempty"`
	// completedAt is when it reached its final phase.
	// +optional
	CompletedAt *metav1.Time `json:"completedAt,omitempty"`
	// result holds backupName, the backup that was taken or restored. A RestoreToNew adds targetName, targetUID and targetDeletionPolicy.
	// A VerifyBackup adds those, and verification, verifiedAt and restoreSeconds. A RestoreInPlace adds safetyBackupName if it could take one.
	// +optional
	Result map[string]string `json:"result,omitempty"`
	// conditions hold Ready, which is True once the operation has succeeded, and Stalled once it has ended in any other way.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// OperationPhase is how far an operation has come.
// +enum
type OperationPhase string

const (
	// OperationPending waits for its service, another operation or its window.
	OperationPending OperationPhase = "Pending"
	// OperationAwaitingApproval waits for an operator.
	OperationAwaitingApproval OperationPhase = "AwaitingApproval"
	// OperationPreflight waits for the hub to read the keys of a restore's bucket.
	OperationPreflight OperationPhase = "Preflight"
	// OperationAccepted has passed every check.
	OperationAccepted OperationPhase = "Accepted"
	// OperationRunning is being carried out.
	OperationRunning OperationPhase = "Running"
	// OperationSucceeded was seen to have its effect.
	OperationSucceeded OperationPhase = "Succeeded"
	// OperationFailed was accepted and did not finish.
	OperationFailed OperationPhase = "Failed"
	// OperationRejected was refused, and changed nothing.
	OperationRejected OperationPhase = "Rejected"
	// OperationCancelled was called off before it was accepted.
	OperationCancelled OperationPhase = "Cancelled"
)

// Final reports whether the phase is one that an operation never leaves.
func (p OperationPhase) Final() bool {
	return p == OperationSucceeded || p == OperationFailed || p == OperationRejected || p == OperationCancelled
}

// Reasons of an operation, beside those that it shares with services and bindings.
const (
	ReasonOperationConflict         = "OperationConflict"
	ReasonAwaitingMaintenanceWindow = "AwaitingMaintenanceWindow"
	ReasonApprovalRequired          = "ApprovalRequired"
	ReasonServiceNotPlaced          = "ServiceNotPlaced"
	ReasonPendingCommit             = "PendingCommit"
	ReasonInProgress                = "InProgress"
	ReasonCompleted                 = "Completed"
	ReasonCancelled                 = "Cancelled"
	ReasonSuperseded                = "Superseded"
	ReasonAdapterFailed             = "AdapterFailed"
	ReasonDeadlineExceeded          = "DeadlineExceeded"
	ReasonInvalidParameters         = "InvalidParameters"
	ReasonNoChange                  = "NoChange"
	ReasonPlanLimitExceeded         = "PlanLimitExceeded"
	ReasonClusterNotHealthy         = "ClusterNotHealthy"
	ReasonClusterHibernated         = "ClusterHibernated"
	ReasonNoReplica                 = "NoReplica"
	ReasonServiceNotFound           = "ServiceNotFound"
	ReasonImageNotAllowed           = "ImageNotAllowed"
	ReasonMajorVersionChange        = "MajorVersionChange"
	ReasonStorageNotExpandable      = "StorageNotExpandable"
	ReasonBackupNotConfigured       = "BackupNotConfigured"
	ReasonBackupPreflightFailed     = "BackupPreflightFailed"
	ReasonBackupAdmissionNotReady   = "BackupAdmissionNotReady"
	ReasonRestoreSourceInvalid      = "RestoreSourceInvalid"
)

// Keys of an operation's result.
const (
	ResultBackupName           = "backupName"
	ResultTargetName           = "targetName"
	ResultTargetUID            = "targetUID"
	ResultTargetDeletionPolicy = "targetDeletionPolicy"
	ResultSafetyBackupName     = "safetyBackupName"
	ResultVerification         = "verification"
	ResultVerifiedAt           = "verifiedAt"
	ResultRestoreSeconds       = "restoreSeconds"
)
