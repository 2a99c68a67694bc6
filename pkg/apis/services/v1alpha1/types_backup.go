package v1alpha1

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceBackup is the hub's record of one backup. It outlives its service, and goes when its retention ends.
type ServiceBackup struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec says what was backed up. Only the hub writes it.
	Spec ServiceBackupSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status ServiceBackupStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceBackupList is a list of ServiceBackup objects.
type ServiceBackupList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceBackup `json:"items"`
}

// ServiceBackupSpec says what was backed up.
type ServiceBackupSpec struct {
	// serviceRef names the ManagedService, which may be gone.
	ServiceRef NameReference `json:"serviceRef"`
	// serviceUID is that service's metadata.uid.
	ServiceUID types.UID `json:"serviceUID"`
	// adoptedInstanceUID is set if that service had adopted its instance. It is the serviceUID of the instance's first backups.
	// +optional
	AdoptedInstanceUID types.UID `json:"adoptedInstanceUID,omitempty"`
	// origin says what started the backup.
	Origin BackupOrigin `json:"origin"`
	// backupName is the engine's backup object in the instance's namespace. It is empty for the origin Other.
	// +optional
	BackupName string `json:"backupName,omitempty"`
	// planName is the service's plan.
	PlanName string `json:"planName"`
	// dataPlane is the DataPlane that the service ran on.
	DataPlane string `json:"dataPlane"`
}

// InstanceUID is the same for all backups of one instance, whichever service it had.
func (s ServiceBackupSpec) InstanceUID() types.UID {
	return cmp.Or(s.AdoptedInstanceUID, s.ServiceUID)
}

// BackupOrigin says what started a backup.
// +enum
type BackupOrigin string

const (
	// BackupManual was asked for by a ServiceOperation.
	BackupManual BackupOrigin = "Manual"
	// BackupScheduled follows the service's schedule.
	BackupScheduled BackupOrigin = "Scheduled"
	// BackupFinal was taken for a SnapshotAndDelete.
	BackupFinal BackupOrigin = "Final"
	// BackupOther was started by somebody in the tenant cluster.
	BackupOther BackupOrigin = "Other"
)

// ServiceBackupStatus says how a backup went and how to restore it.
type ServiceBackupStatus struct {
	// backup is what the engine reported.
	// +optional
	Backup BackupProgress `json:"backup,omitempty"`
	// recovery is all that a restore needs, by hand too, beside the keys of the bucket.
	// +optional
	Recovery BackupRecovery `json:"recovery,omitempty"`
	// verification is the result of the last VerifyBackup that came to one.
	// +optional
	Verification *BackupVerification `json:"verification,omitempty"`
	// conditions hold Restorable, which says whether a restore can use the backup.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// BackupProgress is what the engine reported of a backup.
type BackupProgress struct {
	// phase of the backup.
	// +optional
	Phase BackupPhase `json:"phase,omitempty"`
	// id is the backup's ID in the archive.
	// +optional
	ID string `json:"id,omitempty"`
	// engineMajor is the engine's major version.
	// +optional
	EngineMajor string `json:"engineMajor,omitempty"`
	// startedAt is when it started.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// completedAt is when it completed, and the earliest time that it can be restored to.
	// +optional
	CompletedAt *metav1.Time `json:"completedAt,omitempty"`
	// recoveryWindow is the times that it can be restored to. On all but a service's two newest backups, latest may lag by a day.
	// +optional
	RecoveryWindow *RecoveryWindow `json:"recoveryWindow,omitempty"`
	// message says where to look when it failed. The hub writes it.
	// +optional
	Message string `json:"message,omitempty"`
}

// RecoveryWindow is the times that a restore can stop at, both ends included.
type RecoveryWindow struct {
	// earliest is the completion of the first backup.
	Earliest metav1.Time `json:"earliest"`
	// latest is just before the last transaction that is known to be archived. It is absent until the runner has measured it.
	// +optional
	Latest *metav1.Time `json:"latest,omitempty"`
}

// BackupVerification is what a trial restore of a backup showed.
type BackupVerification struct {
	// result says whether the restored instance opened.
	Result VerificationResult `json:"result"`
	// at is when that was seen.
	At metav1.Time `json:"at"`
	// restoreSeconds is the time from the start of the restore until then.
	RestoreSeconds int64 `json:"restoreSeconds"`
	// operation is the name of the VerifyBackup.
	Operation string `json:"operation"`
}

// VerificationResult says whether a trial restore opened.
// +enum
type VerificationResult string

const (
	// VerificationSucceeded means that the restored instance took connections.
	VerificationSucceeded VerificationResult = "Succeeded"
	// VerificationFailed means that the restore failed again and again.
	VerificationFailed VerificationResult = "Failed"
)

// BackupPhase is how far a backup has come.
// +enum
type BackupPhase string

const (
	// BackupPending has not started.
	BackupPending BackupPhase = "Pending"
	// BackupRunning is being written.
	BackupRunning BackupPhase = "Running"
	// BackupCompleted is whole.
	BackupCompleted BackupPhase = "Completed"
	// BackupFailed cannot be used.
	BackupFailed BackupPhase = "Failed"
)

// BackupRecovery says where a backup is and what it holds.
type BackupRecovery struct {
	// retainUntil is the completion plus the retention then in force. It never moves.
	// +optional
	RetainUntil *metav1.Time `json:"retainUntil,omitempty"`
	// family is the service family.
	// +optional
	Family string `json:"family,omitempty"`
	// format is the layout of the archive.
	// +optional
	Format string `json:"format,omitempty"`
	// endpoint is the HTTPS address of the object store.
	// +optional
	Endpoint string `json:"endpoint,omitempty"`
	// archivePath is the archive, as s3://<bucket>/<server name>.
	// +optional
	ArchivePath string `json:"archivePath,omitempty"`
	// bucketClaim is the Project's ObjectBucketClaim for that bucket.
	// +optional
	BucketClaim *Incarnation `json:"bucketClaim,omitempty"`
	// engineVersion is the full release, such as "17.6".
	// +optional
	EngineVersion string `json:"engineVersion,omitempty"`
	// database is the application's database.
	// +optional
	Database string `json:"database,omitempty"`
	// owner is the role that owns it.
	// +optional
	Owner string `json:"owner,omitempty"`
	// settings are the highest values, since the backup, of the settings that a restore to a later time must match.
	// +optional
	Settings map[string]string `json:"settings,omitempty"`
	// size is the service's, as of the end of this backup's archive. A restore's target inherits it.
	// +optional
	Size *ServiceSize `json:"size,omitempty"`
	// autoGrow is the service's too.
	// +optional
	AutoGrow *AutoGrow `json:"autoGrow,omitempty"`
	// parameters are the service's too.
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty"`
	// usedStorage is how much of a volume the engine's files took when the backup was recorded.
	// +optional
	UsedStorage *resource.Quantity `json:"usedStorage,omitempty"`
	// archiveEndedAt is when the archive after this backup was broken off. It cannot be restored to a later time.
	// +optional
	ArchiveEndedAt *metav1.Time `json:"archiveEndedAt,omitempty"`
}

// ConditionRestorable says whether a restore can use a backup, and the archive from then until now.
const ConditionRestorable = "Restorable"

// Reasons of the Restorable condition, beside ReasonBucketClaimMissing.
const (
	ReasonBackupAvailable    = "BackupAvailable"
	ReasonBackupNotCompleted = "BackupNotCompleted"
	ReasonBackupExpired      = "BackupExpired"
	ReasonArchiveBroken      = "ArchiveBroken"
	ReasonSourceUnresolved   = "SourceUnresolved"
	ReasonVerificationFailed = "VerificationFailed"
)
