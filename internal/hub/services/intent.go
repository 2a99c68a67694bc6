package services

import (
	"cmp"
	"context"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// setIntent tells the connector what the cluster should hold, and what to read there. The connector does both
// in the background. adoptable says that an adoption waits only for the hub's read of the instance's namespace.
func setIntent(ctx context.Context, s *scope, backupKeys *remote.BackupKeys, adoptable bool) {
	// An adopted instance's intent is its successor's to set.
	if s.Disposition == nil || s.Disposition.Status.Outcome == v1alpha1.OutcomeAdopted {
		return
	}
	spec := s.Disposition.Spec
	intent := remote.Intent{Generation: spec.Generation, Binding: bindingOf(spec), Actions: remote.Actions{ReleaseBackupGuard: backupGuardRelease(s)}}
	if adoptable {
		intent.Actions = remote.Actions{FindNamespace: spec.InstanceNamespace}
	}
	inCluster := s.Held() && s.Dispatched()
	if !inCluster && intent.Actions == (remote.Actions{}) {
		s.Connector.ForgetInstance(spec.DataPlane, spec.InstanceUID())
		return
	}

	if inCluster && s.Active() && s.Watched {
		intent.RestoreKeys = restoreKeys(ctx, s)
		intent.Instruction = deployment.Instruction(s.Deployment.Spec, spec, s.PlaneActive())
	}
	if instruction := intent.Instruction; instruction != nil {
		// After a restore of etcd, only the instruction in the cluster may still say that a revision was applied.
		read, _ := s.readBacks.of(spec.DataPlane, spec.Generation)
		instruction.Provisioned = revisionApplied(s) || read.instructions[spec.InstanceUID()].Provisioned
		instruction.VolumesMove = s.ProviderClass(instruction.Size.StorageClass).OutlivesWorker
		if instruction.Backup != nil {
			intent.BackupKeys = backupKeys
		}
	}
	if inCluster && s.AbsenceIsFinal() {
		intent.VerifyNamespace = spec.InstanceNamespace
	}
	s.Connector.SetInstance(spec.DataPlane, spec.InstanceUID(), intent)
}

// recordApplied keeps in the deployment's status how far the runner has come, in case the runner loses its own record.
func recordApplied(ctx context.Context, s *scope) error {
	if !s.Active() || s.Deployment == nil {
		return nil
	}
	applied := min(s.Instance.Status.AppliedSequence, s.Deployment.Spec.Sequence)
	if applied <= s.Deployment.Status.AppliedSequence {
		return nil
	}
	return s.updateDeploymentStatus(ctx, func(status *v1alpha1.ServiceDeploymentStatus) { status.AppliedSequence = applied })
}

func revisionApplied(s *scope) bool {
	return s.Deployment.Spec.Adoption != nil || s.Deployment.Status.AppliedSequence > 0 || s.Instance.Status.AppliedSequence > 0
}

// backupGuardRelease asks for a namespace release that is due.
func backupGuardRelease(s *scope) remote.BackupGuardRelease {
	d := s.Disposition
	if !d.Status.GuardReleaseDue() || s.Management.Bound(s.Namespace, d.Spec.Binding) == observed.Absent {
		return remote.BackupGuardRelease{}
	}
	return remote.BackupGuardRelease{Namespace: d.Spec.InstanceNamespace, NeedsFence: d.Status.Resolution == nil}
}

// restoreKeys returns the keys of the archive that a new engine starts from, until the runner has made that engine.
func restoreKeys(ctx context.Context, s *scope) *remote.BackupKeys {
	spec := s.Deployment.Spec
	source := spec.Restore
	if spec.Replacement != nil {
		source = &spec.Replacement.Source
	} else if source == nil || revisionApplied(s) {
		return nil
	}
	keys := s.archiveKeys(ctx, cmp.Or(source.BucketClaimName, spec.Catalog.Plan.Backup.ObjectBucketClaimName), source.ArchivePath)
	if keys == nil {
		s.requeueIn(missingBucketInterval)
	}
	return keys
}
