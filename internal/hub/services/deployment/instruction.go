package deployment

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Instance is how the runner knows the placement.
func Instance(spec Spec, placement v1alpha1.ServiceDispositionSpec) protocol.Instance {
	return protocol.Instance{
		UID:       placement.InstanceUID(),
		Name:      placement.Service.Name,
		Namespace: placement.InstanceNamespace,
		Family:    spec.Catalog.Class.Family,
		Project:   placement.Project.Name,
		Plan:      placement.Plan,
	}
}

// Instruction is what the hub signs for a deployment. Outside an Active
// registration the hub sends only a detach, so any other instruction is nil there.
func Instruction(spec Spec, placement v1alpha1.ServiceDispositionSpec, active bool) *protocol.Instruction {
	config := spec.Configuration
	instruction := &protocol.Instruction{
		Action:        protocol.ActionRevision,
		Sequence:      spec.Sequence,
		Instance:      Instance(spec, placement),
		Revision:      spec.Revision,
		Size:          protocol.Size(config.Size),
		Image:         config.Image,
		EngineVersion: config.EngineVersion,
		Replication:   Replication(spec),
		Maintenance:   Window(spec),
	}
	if spec.Parameters != nil {
		instruction.Parameters = spec.Parameters.Raw
	}
	if config.Backup != nil && spec.Bucket != "" {
		instruction.Backup = &protocol.Backup{
			Endpoint:      spec.Catalog.Plan.Backup.ObjectStoreEndpoint,
			Bucket:        spec.Bucket,
			ArchiveName:   ArchiveName(spec),
			Schedule:      config.Backup.Schedule,
			RetentionDays: config.Backup.RetentionDays,
		}
		if spec.ArchiveBreak != nil {
			instruction.Backup.BrokenAt = spec.ArchiveBreak.At.UTC()
		}
	}
	addChanges(instruction, spec)

	switch {
	case spec.Deletion != nil && spec.Deletion.Policy == v1alpha1.DeletionRetain:
		instruction.Action = protocol.ActionDetach
	case !active:
		return nil
	case spec.Deletion != nil:
		instruction.Action = protocol.ActionDelete
		instruction.FinalBackup = spec.Deletion.Policy == v1alpha1.DeletionSnapshotAndDelete
		instruction.AwaitRecord = AwaitsFinalBackup(spec)
	}
	return instruction
}

// Replication derives from the pinned plan which standbys confirm a commit.
func Replication(spec Spec) protocol.Replication {
	topology, standbys := spec.Catalog.Plan.Topology, spec.Configuration.Size.Instances-1
	synchronous := topology.SynchronousStandbys
	if topology.HA {
		synchronous = max(synchronous, 1)
	}
	if synchronous = min(synchronous, standbys); synchronous <= 0 {
		return protocol.Replication{}
	}
	// Without a standby to spare, requiring them would stop all writes at each restart of one.
	required := topology.Durability == v1alpha1.DurabilityRequired || topology.Durability == "" && standbys > synchronous
	return protocol.Replication{SynchronousStandbys: synchronous, Required: required}
}

// Binding is how the runner knows a binding.
func Binding(b v1alpha1.DeployedBinding) protocol.Binding {
	return protocol.Binding{
		UID: b.UID, Role: protocol.Role(b.Role), ReadOnly: b.Endpoint == v1alpha1.EndpointReadOnly,
		Namespace: b.Secret.Namespace, Secret: b.Secret.Name, Retargeted: b.RetargetedGeneration,
	}
}

// addChanges adds what bindings, operations, a restore and an adoption have asked for.
func addChanges(instruction *protocol.Instruction, spec Spec) {
	instruction.BackupPlugin = spec.BackupMethod == v1alpha1.BackupMethodPlugin
	instruction.BackupRequests = spec.BackupRequests
	for _, b := range slices.Concat(spec.Bindings, spec.ForgottenBindings) {
		instruction.Bindings = append(instruction.Bindings, Binding(b))
	}
	for _, c := range spec.Credentials {
		if instruction.CredentialVersions == nil {
			instruction.CredentialVersions = map[protocol.Role]int64{}
		}
		instruction.CredentialVersions[protocol.Role(c.Role)] = c.Version
	}
	if spec.Adoption != nil {
		instruction.AdoptedAt = spec.Adoption.Sequence
	}
	if spec.Restore != nil {
		instruction.Restore = new(restore(*spec.Restore))
	}
	instruction.Hibernated, instruction.Restart = spec.Hibernated, spec.Restart
	if p := spec.Promotion; p != nil && p.From > 0 {
		instruction.Promote = new(protocol.Promote(*p))
	}
	if u := spec.Upgrade; u != nil {
		instruction.Upgrade = &protocol.Upgrade{
			Operation: u.Operation, Image: u.Image, EngineVersion: u.EngineVersion, ArchiveName: nextArchiveName(spec), Withdrawn: u.Withdrawn,
		}
	}
	instruction.Replacements, instruction.Upgrades = spec.Replacements, spec.Upgrades
	if grant := spec.Replacement; grant != nil {
		instruction.Replace = &protocol.Replace{
			Operation: grant.Source.Operation.UID, EngineUID: grant.EngineUID, Restore: restore(grant.Source),
			ArchiveName: nextArchiveName(spec), KeepVolumes: grant.KeepVolumes, Withdrawn: grant.Withdrawn,
		}
	}
}

func restore(source v1alpha1.RestoreSource) protocol.Restore {
	bucket, archive := SplitArchivePath(source.ArchivePath)
	return protocol.Restore{
		Source:     protocol.Backup{Endpoint: source.Endpoint, Bucket: bucket, ArchiveName: archive},
		BackupID:   source.BackupID,
		TargetTime: ptr.Deref(source.TargetTime, metav1.Time{}).UTC(),
		ToEnd:      source.ToEnd,
	}
}

// SinceAdoption returns the runner's record without what it says of an earlier placement. That one's receipt must not end this one.
func SinceAdoption(spec Spec, runner protocol.InstanceStatus) protocol.InstanceStatus {
	if spec.Adoption != nil && runner.AcceptedSequence < spec.Adoption.Sequence {
		return protocol.InstanceStatus{Refused: runner.Refused}
	}
	return runner
}
