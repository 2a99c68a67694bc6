package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// SizeOverrides is what operations have changed. A plan's new defaults leave these sizes alone.
type SizeOverrides struct {
	// instances comes from Scale.
	// +optional
	Instances *int32 `json:"instances,omitempty"`
	// cpu comes from Resize.
	// +optional
	CPU *resource.Quantity `json:"cpu,omitempty"`
	// memory comes from Resize.
	// +optional
	Memory *resource.Quantity `json:"memory,omitempty"`
	// storage comes from ExpandStorage or spec.storage.autoGrow.
	// +optional
	Storage *resource.Quantity `json:"storage,omitempty"`
}

// ArchiveBreak is a gap in a service's archive. No earlier backup can be restored to a time after it.
type ArchiveBreak struct {
	// at is when the hub recorded it.
	At metav1.Time `json:"at"`
	// revision is the first one after it.
	Revision int64 `json:"revision"`
}

// DeployedCredential is the version that a role's password should have, once it has been rotated.
type DeployedCredential struct {
	// role is owner or readonly.
	Role string `json:"role"`
	// version starts at 1.
	Version int64 `json:"version"`
	// operation is the RotateCredentials that asked for this version.
	Operation types.UID `json:"operation"`
	// rotatedAt is when that was recorded.
	RotatedAt metav1.Time `json:"rotatedAt"`
}

// DeployedBinding is a Secret that the runner should keep.
type DeployedBinding struct {
	// uid of the ServiceBinding.
	UID types.UID `json:"uid"`
	// role is owner or readonly.
	Role string `json:"role"`
	// endpoint is read-write or read-only.
	Endpoint string `json:"endpoint"`
	// secret is where the credentials go.
	Secret SecretReference `json:"secret"`
	// retargetedGeneration repeats the binding's. The instance with the higher one takes the Secret over.
	// +optional
	RetargetedGeneration int64 `json:"retargetedGeneration,omitempty"`
}

// RestoreSource is the backup that a service starts from.
type RestoreSource struct {
	// operation is the ServiceOperation that asked for the restore.
	Operation Incarnation `json:"operation"`
	// backup is the ServiceBackup.
	Backup Incarnation `json:"backup"`
	// service is the service that was backed up.
	Service Incarnation `json:"service"`
	// dataPlane is where that service ran.
	DataPlane string `json:"dataPlane"`
	// endpoint is the HTTPS address of the object store.
	Endpoint string `json:"endpoint"`
	// archivePath is the source's archive.
	ArchivePath string `json:"archivePath"`
	// bucketClaimName is the Project's ObjectBucketClaim whose keys open it. Defaults to the plan's.
	// +optional
	BucketClaimName string `json:"bucketClaimName,omitempty"`
	// backupID is the backup's ID in the archive.
	BackupID string `json:"backupID"`
	// targetTime is the second that the archive is replayed to.
	// +optional
	TargetTime *metav1.Time `json:"targetTime,omitempty"`
	// toEnd replays all of the archive. With neither this nor targetTime, the restore ends where the backup does.
	// +optional
	ToEnd bool `json:"toEnd,omitempty"`
	// image is the engine image that the service starts with.
	Image string `json:"image"`
	// scratch marks the service of a VerifyBackup. The hub destroys it when that has its result.
	// +optional
	Scratch bool `json:"scratch,omitempty"`
}

// Adoption is how a deployment continues that of an earlier service.
type Adoption struct {
	// instanceUID is the service that the instance was first made for.
	InstanceUID types.UID `json:"instanceUID"`
	// sequence is that of the instruction that lifts the fence.
	Sequence int64 `json:"sequence"`
}

// EngineReplacement grants the destruction of one engine, and names the backup that its successor starts from.
type EngineReplacement struct {
	// engineUID is the only engine that may be destroyed.
	EngineUID types.UID `json:"engineUID"`
	// source is the backup to restore.
	Source RestoreSource `json:"source"`
	// keepVolumes keeps the engine's volumes until the new engine has opened, because it could not be backed up.
	// +optional
	KeepVolumes bool `json:"keepVolumes,omitempty"`
	// withdrawn forbids the runner to begin. It finishes a replacement that it has begun.
	// +optional
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// EngineUpgrade asks for one attempt to convert the data to a higher major version.
type EngineUpgrade struct {
	// operation is the MajorUpgrade.
	Operation types.UID `json:"operation"`
	// image is the new version's.
	Image string `json:"image"`
	// engineVersion is the new major version.
	EngineVersion string `json:"engineVersion"`
	// withdrawn forbids the runner to start converting. A conversion that has started runs to its end.
	// +optional
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// Promotion asks for one change of primary. Instances are given by the number that ends their name.
type Promotion struct {
	// operation is the Switchover or Failover.
	Operation types.UID `json:"operation"`
	// from is the primary to replace. The request goes to the cluster once this is set.
	// +optional
	From int32 `json:"from,omitempty"`
	// target is the standby to promote. Without it, the runner chooses.
	// +optional
	Target int32 `json:"target,omitempty"`
	// forced does not wait for the old primary.
	// +optional
	Forced bool `json:"forced,omitempty"`
}

// BackupMethod is how an engine reaches its archive.
// +enum
type BackupMethod string

const (
	// BackupMethodInTree uses the Barman support that is built into CloudNativePG.
	BackupMethodInTree BackupMethod = "InTree"
	// BackupMethodPlugin uses the Barman Cloud plugin, which the tenant cluster must have.
	BackupMethodPlugin BackupMethod = "Plugin"
)
