package deployment

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// CatchUp compares a deployment with the hub's own signed instruction in the cluster.
// It returns current unless a restore of etcd has made the hub forget that instruction. In that case the
// result keeps what operations, bindings and edits did after the snapshot, and turns a
// forgotten deletion grant into a detach. generation is that of the restored service.
func CatchUp(current Spec, inCluster protocol.Instruction, generation int64, now time.Time) Spec {
	if !Forgot(current, inCluster) {
		return current
	}

	next := *current.DeepCopy()
	next.Sequence, next.Revision = inCluster.Sequence+1, max(current.Revision, inCluster.Revision)
	next.Configuration.Image, next.Configuration.EngineVersion = inCluster.Image, inCluster.EngineVersion
	// Their operations have failed with the restore, and must not run again.
	next.Promotion, next.Restart = nil, ""
	if inCluster.BackupPlugin {
		next.BackupMethod = v1alpha1.BackupMethodPlugin
	}
	keepSize(&next, inCluster.Size)
	keepCredentials(&next, inCluster.CredentialVersions, now)
	keepEngine(&next, inCluster)
	if inCluster.AdoptedAt > 0 {
		next.Adoption = &v1alpha1.Adoption{InstanceUID: inCluster.Instance.UID, Sequence: inCluster.AdoptedAt}
	}
	if inCluster.Action != protocol.ActionRevision {
		return detached(next, now)
	}
	keepBindings(&next, inCluster.Bindings)
	keepArchiveBreak(&next, inCluster.Backup)
	keepParameters(&next, inCluster, generation)
	next.Revision++
	return next
}

// Forgot reports whether the cluster holds an instruction that the deployment knows nothing of.
func Forgot(current Spec, inCluster protocol.Instruction) bool {
	// Equal sequences do not prove equal instructions: the restored hub may have recorded a detach
	// before it reached the cluster, and given it the forgotten instruction's number.
	return inCluster.Sequence > current.Sequence || inCluster.Sequence == current.Sequence && !matches(current, inCluster)
}

// FromInstruction rebuilds the deployment of an instance from the hub's own signed instruction, under a plan and class.
func FromInstruction(placement v1alpha1.ServiceDispositionSpec, pinned v1alpha1.PinnedCatalog, i protocol.Instruction, now time.Time) Spec {
	spec := Unrevised(placement)
	spec.Sequence, spec.Revision, spec.Catalog = i.Sequence, i.Revision, pinned
	spec.Configuration = v1alpha1.EffectiveConfiguration{EngineVersion: i.EngineVersion, Image: i.Image, Size: v1alpha1.ServiceSize(i.Size)}
	if i.BackupPlugin {
		spec.BackupMethod = v1alpha1.BackupMethodPlugin
	}
	if i.Backup != nil {
		spec.Catalog.Plan.Backup.ObjectStoreEndpoint = i.Backup.Endpoint
	}
	takeParameters(&spec, i)
	keepCredentials(&spec, i.CredentialVersions, now)
	keepEngine(&spec, i)
	keepBindings(&spec, i.Bindings)
	keepArchiveBreak(&spec, i.Backup)
	return spec
}

// keepEngine keeps the hub from starting or stopping an engine, and from pointing it at an earlier archive.
// The operation behind a grant or an upgrade is forgotten or has failed.
func keepEngine(spec *Spec, inCluster protocol.Instruction) {
	spec.Hibernated, spec.Upgrades, spec.Upgrade = inCluster.Hibernated, inCluster.Upgrades, nil
	if u := inCluster.Upgrade; u != nil {
		spec.Upgrade = &v1alpha1.EngineUpgrade{Operation: u.Operation, Image: u.Image, EngineVersion: u.EngineVersion, Withdrawn: true}
	}
	if inCluster.Restore != nil && (spec.Restore == nil || spec.Replacements != inCluster.Replacements) {
		spec.Restore = new(restoreSource(*inCluster.Restore))
	}
	spec.Replacements, spec.Replacement = inCluster.Replacements, nil
	if grant := inCluster.Replace; grant != nil {
		spec.Replacement = &v1alpha1.EngineReplacement{EngineUID: grant.EngineUID, Source: restoreSource(grant.Restore), KeepVolumes: grant.KeepVolumes, Withdrawn: true}
		spec.Replacement.Source.Operation.UID = grant.Operation
	}
}

func restoreSource(r protocol.Restore) v1alpha1.RestoreSource {
	source := v1alpha1.RestoreSource{Endpoint: r.Source.Endpoint, ArchivePath: archivePath(r.Source.Bucket, r.Source.ArchiveName), BackupID: r.BackupID, ToEnd: r.ToEnd}
	if !r.TargetTime.IsZero() {
		source.TargetTime = &metav1.Time{Time: r.TargetTime}
	}
	return source
}

func keepArchiveBreak(spec *Spec, inCluster *protocol.Backup) {
	if inCluster != nil && !inCluster.BrokenAt.IsZero() {
		spec.ArchiveBreak = &v1alpha1.ArchiveBreak{At: metav1.NewTime(inCluster.BrokenAt), Revision: spec.Revision}
	}
}

// keepBindings lists exactly the Secrets that the cluster holds. A restored ServiceBinding that is not among them is delivered afterwards.
func keepBindings(spec *Spec, inCluster []protocol.Binding) {
	known := spec.Bindings
	spec.Bindings, spec.ForgottenBindings = nil, nil
	for _, b := range inCluster {
		deployed := v1alpha1.DeployedBinding{
			UID: b.UID, Role: string(b.Role), Endpoint: v1alpha1.EndpointReadWrite, Secret: v1alpha1.SecretReference{Namespace: b.Namespace, Name: b.Secret},
			RetargetedGeneration: b.Retargeted,
		}
		if b.ReadOnly {
			deployed.Endpoint = v1alpha1.EndpointReadOnly
		}
		if slices.Contains(known, deployed) {
			spec.Bindings = append(spec.Bindings, deployed)
		} else {
			spec.ForgottenBindings = append(spec.ForgottenBindings, deployed)
		}
	}
}

// keepParameters keeps the snapshot from taking back an edit, which may have turned on backups or a setting that applications need.
func keepParameters(spec *Spec, inCluster protocol.Instruction, generation int64) {
	if !parameters.Equal(&runtime.RawExtension{Raw: inCluster.Parameters}, spec.Parameters) {
		spec.OutdatedGeneration = generation
		takeParameters(spec, inCluster)
	}
}

func takeParameters(spec *Spec, inCluster protocol.Instruction) {
	spec.Parameters, spec.Configuration.Backup = nil, nil
	if len(inCluster.Parameters) > 0 {
		spec.Parameters = &runtime.RawExtension{Raw: inCluster.Parameters}
	}
	if backup := inCluster.Backup; backup != nil {
		spec.Bucket, spec.Configuration.Backup = backup.Bucket, &v1alpha1.BackupSchedule{Schedule: backup.Schedule, RetentionDays: backup.RetentionDays}
	}
}

// Outdated refuses the parameters of a restored service until somebody has edited its spec.
func Outdated(current Spec, service *v1alpha1.ManagedService) *refusal.Refusal {
	if service.Generation > current.OutdatedGeneration || parameters.Equal(service.Spec.Parameters, current.Parameters) {
		return nil
	}
	return refusal.New(v1alpha1.ReasonHubRestored, "The hub was restored from a snapshot that is older than the instance's parameters, and leaves those as they are. "+
		"Apply the service's current manifest. Any edit of the spec applies spec.parameters as they then stand.")
}

// CatchUpWithFence is for an instance whose instruction is gone and whose
// receipt is left, as after a destruction that the hub has forgotten.
func CatchUpWithFence(current Spec, now time.Time) Spec {
	if current.Deletion != nil {
		return current
	}
	current.Sequence++
	return detached(current, now)
}

// detached turns the deployment into a detach. That cancels a deletion grant, unless the runner has begun to destroy.
func detached(spec Spec, now time.Time) Spec {
	if actionOf(spec) != protocol.ActionDetach {
		spec.Deletion = &v1alpha1.DeploymentDeletion{Policy: v1alpha1.DeletionRetain, Cause: v1alpha1.ReasonHubRestored, At: metav1.Time{Time: now}}
	}
	return spec
}

func actionOf(spec Spec) protocol.Action {
	switch {
	case spec.Deletion == nil:
		return protocol.ActionRevision
	case spec.Deletion.Policy == v1alpha1.DeletionRetain:
		return protocol.ActionDetach
	default:
		return protocol.ActionDelete
	}
}

func matches(spec Spec, inCluster protocol.Instruction) bool {
	return inCluster.Action == actionOf(spec) && inCluster.Revision == spec.Revision &&
		inCluster.Hibernated == spec.Hibernated && inCluster.Upgrades == spec.Upgrades && (inCluster.Upgrade != nil) == (spec.Upgrade != nil) &&
		equality.Semantic.DeepEqual(v1alpha1.ServiceSize(inCluster.Size), spec.Configuration.Size)
}

// keepSize repeats the size changes of the operations that the hub has forgotten.
func keepSize(spec *Spec, inCluster protocol.Size) {
	var changed v1alpha1.SizeOverrides
	size := spec.Configuration.Size
	if inCluster.Instances != size.Instances {
		changed.Instances = &inCluster.Instances
	}
	if !inCluster.CPU.Equal(size.CPU) {
		changed.CPU = &inCluster.CPU
	}
	if !inCluster.Memory.Equal(size.Memory) {
		changed.Memory = &inCluster.Memory
	}
	if inCluster.Storage.Cmp(size.Storage) > 0 {
		changed.Storage = &inCluster.Storage
	}
	Resize(spec, changed)
}

// keepCredentials keeps the next rotation from asking for a version that a password has already.
func keepCredentials(spec *Spec, versions map[protocol.Role]int64, now time.Time) {
	for _, role := range slices.Sorted(maps.Keys(versions)) {
		if versions[role] > Credential(*spec, string(role)).Version {
			SetCredential(spec, v1alpha1.DeployedCredential{Role: string(role), Version: versions[role], RotatedAt: metav1.Time{Time: now}})
		}
	}
}
