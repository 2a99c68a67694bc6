package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDeployment is a live placement and the instruction that the hub wants
// its runner to hold. It has its disposition's name and namespace, and goes when
// that disposition leaves Active.
type ServiceDeployment struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec is the current instruction. Only the hub writes it.
	Spec ServiceDeploymentSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status ServiceDeploymentStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDeploymentList is a list of ServiceDeployment objects.
type ServiceDeploymentList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceDeployment `json:"items"`
}

// ServiceDeploymentSpec is the current instruction for one instance.
type ServiceDeploymentSpec struct {
	// project is the Project's namespace.
	Project Incarnation `json:"project"`
	// service is the ManagedService.
	Service Incarnation `json:"service"`
	// dataPlane is the name of the ServiceDataPlane.
	DataPlane string `json:"dataPlane"`
	// adoption is set once the instance has been adopted.
	// +optional
	Adoption *Adoption `json:"adoption,omitempty"`
	// sequence rises with every change of the instruction. The runner refuses a lower one.
	Sequence int64 `json:"sequence"`
	// revision counts the changes of configuration and parameters, from 1.
	Revision int64 `json:"revision"`
	// catalog is the copy of the plan and class that the service is pinned to.
	Catalog PinnedCatalog `json:"catalog"`
	// configuration is the service's spec, completed from the pinned plan.
	Configuration EffectiveConfiguration `json:"configuration"`
	// parameters are the service's accepted parameters.
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty"`
	// bucket is the Project's backup bucket, once its claim has been read.
	// +optional
	Bucket string `json:"bucket,omitempty"`
	// bucketClaimUID tells the bucket from a later one of the same name.
	// +optional
	BucketClaimUID types.UID `json:"bucketClaimUID,omitempty"`
	// archiveBreak is the last time that backups were turned off, or that the bucket was replaced.
	// +optional
	ArchiveBreak *ArchiveBreak `json:"archiveBreak,omitempty"`
	// lastReadyImage is the image that the engine was ready with before its image last changed.
	// +optional
	LastReadyImage string `json:"lastReadyImage,omitempty"`
	// backupMethod is the family bundle's, as of the placement or the last adoption.
	// +optional
	BackupMethod BackupMethod `json:"backupMethod,omitempty"`
	// maintenance is the service's own maintenance window.
	// +optional
	Maintenance *MaintenanceWindow `json:"maintenance,omitempty"`
	// overrides are the sizes that operations have set.
	// +optional
	Overrides *SizeOverrides `json:"overrides,omitempty"`
	// hibernated asks for every instance to be stopped.
	// +optional
	Hibernated bool `json:"hibernated,omitempty"`
	// restore is the backup that the instance starts from.
	// +optional
	Restore *RestoreSource `json:"restore,omitempty"`
	// replacements counts the engines that RestoreInPlace has replaced. Each new engine has an archive of its own.
	// +optional
	Replacements int32 `json:"replacements,omitempty"`
	// replacement is the grant of a RestoreInPlace, until the runner has made the new engine.
	// +optional
	Replacement *EngineReplacement `json:"replacement,omitempty"`
	// upgrades counts the major upgrades. Each new version has an archive of its own.
	// +optional
	Upgrades int32 `json:"upgrades,omitempty"`
	// upgrade is the request of a MajorUpgrade, until the runner has converted the data or gone back.
	// +optional
	Upgrade *EngineUpgrade `json:"upgrade,omitempty"`
	// promotion is the request of the Switchover or Failover that is running.
	// +optional
	Promotion *Promotion `json:"promotion,omitempty"`
	// restart is the Restart operation that is running.
	// +optional
	Restart types.UID `json:"restart,omitempty"`
	// credentials are the passwords that have been rotated.
	// +optional
	// +listType=atomic
	Credentials []DeployedCredential `json:"credentials,omitempty"`
	// bindings are the Secrets to deliver.
	// +optional
	// +listType=atomic
	Bindings []DeployedBinding `json:"bindings,omitempty"`
	// forgottenBindings are Secrets that the cluster held after an adoption or a restore of the hub's etcd, and that no
	// ServiceBinding asks for. Each is delivered until a ServiceBinding takes it over.
	// +optional
	// +listType=atomic
	ForgottenBindings []DeployedBinding `json:"forgottenBindings,omitempty"`
	// outdatedGeneration is the service's generation at a restore of the hub's etcd that found newer parameters
	// in the cluster. The parameters of that generation are not applied.
	// +optional
	OutdatedGeneration int64 `json:"outdatedGeneration,omitempty"`
	// backupRequests are the Backup operations that are running.
	// +optional
	// +listType=atomic
	BackupRequests []types.UID `json:"backupRequests,omitempty"`
	// deletion, once set, replaces the revision with a detach or a deletion grant.
	// +optional
	Deletion *DeploymentDeletion `json:"deletion,omitempty"`
}

// PinnedCatalog is a copy of a plan and its class.
type PinnedCatalog struct {
	// plan is the spec of the ManagedServicePlan.
	Plan ManagedServicePlanSpec `json:"plan"`
	// class is the spec of the ManagedServiceClass.
	Class ManagedServiceClassSpec `json:"class"`
}

// DeploymentDeletion is the hub's decision to end a placement.
type DeploymentDeletion struct {
	// policy is Retain for a detach. Any other is a deletion grant.
	Policy DeletionPolicy `json:"policy"`
	// cause says why the placement ends, in CamelCase.
	Cause string `json:"cause"`
	// at is when the decision was made.
	At metav1.Time `json:"at"`
	// finalBackup names the ServiceBackup of a SnapshotAndDelete, once that is recorded and restorable.
	// The runner destroys nothing before.
	// +optional
	FinalBackup string `json:"finalBackup,omitempty"`
	// removesArchive says that the instance's archives are to be removed from the bucket once its last backup has expired.
	// +optional
	RemovesArchive bool `json:"removesArchive,omitempty"`
}

// RequestedSize is the size that a service's spec states. What the spec leaves out is absent.
type RequestedSize struct {
	// instances is spec.topology.instances.
	// +optional
	Instances *int32 `json:"instances,omitempty"`
	// cpu is spec.compute.cpu.
	// +optional
	CPU *resource.Quantity `json:"cpu,omitempty"`
	// memory is spec.compute.memory.
	// +optional
	Memory *resource.Quantity `json:"memory,omitempty"`
	// storage is spec.storage.size.
	// +optional
	Storage *resource.Quantity `json:"storage,omitempty"`
}

// ServiceDeploymentStatus is the progress of the runner, and of the hub's own work on the placement.
type ServiceDeploymentStatus struct {
	// appliedSequence is the newest sequence number that the runner has applied.
	// +optional
	AppliedSequence int64 `json:"appliedSequence,omitempty"`
	// acknowledgedBackups are those in the runner's publication for which a ServiceBackup was written.
	// +optional
	// +listType=atomic
	AcknowledgedBackups []string `json:"acknowledgedBackups,omitempty"`
	// observedSize is the size in the service's spec that the hub has last acted on. Only a change from it makes an operation.
	// +optional
	ObservedSize *RequestedSize `json:"observedSize,omitempty"`
	// verificationScheduledAt is when the hub last asked for a VerifyBackup on the service's schedule.
	// +optional
	VerificationScheduledAt *metav1.Time `json:"verificationScheduledAt,omitempty"`
}
