package deployment

import (
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Instance is how the runner knows the placement.
func Instance(spec Spec, placement v1alpha1.ServiceDispositionSpec) protocol.Instance {
	return protocol.Instance{
		UID:       placement.Service.UID,
		Name:      placement.Service.Name,
		Namespace: placement.InstanceNamespace,
		Family:    spec.Catalog.Class.Family,
		Project:   placement.Project.Name,
		Plan:      placement.Plan,
	}
}

// Instruction is what the hub signs for a deployment. It is nil while it must
// be withheld: outside an Active registration the hub only ever fences.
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
	}
	if spec.Parameters != nil {
		instruction.Parameters = spec.Parameters.Raw
	}
	if config.Backup != nil && spec.Bucket != "" {
		instruction.Backup = &protocol.Backup{
			Endpoint:      spec.Catalog.Plan.Backup.ObjectStoreEndpoint,
			Bucket:        spec.Bucket,
			ArchiveName:   ArchiveName(placement.Service),
			Schedule:      config.Backup.Schedule,
			RetentionDays: config.Backup.RetentionDays,
		}
	}
	addWork(instruction, spec)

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
