package services

import (
	"context"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// setIntent tells the connector what the cluster should hold, and what to read there. The connector does both
// in the background. credentialWanted says that a RestoreToNew from this instance needs its recovery credential.
func setIntent(s *scope, backupKeys *remote.BackupKeys, credentialWanted bool) {
	if s.Disposition == nil {
		return
	}
	spec := s.Disposition.Spec
	intent := remote.Intent{
		Generation: spec.Generation, Binding: bindingOf(spec),
		Actions: remote.Actions{ReadRecovery: credentialWanted, ReleaseBackupGuard: backupGuardRelease(s, credentialWanted)},
	}
	inCluster := s.Held() && s.Dispatched()
	if !inCluster && intent.Actions == (remote.Actions{}) {
		s.Connector.ForgetInstance(spec.DataPlane, s.ID.UID)
		return
	}

	if inCluster && s.Active() && s.Watched {
		intent.RestoreKeys = restoreKeys(s)
		intent.Instruction = deployment.Instruction(s.Deployment.Spec, spec, s.PlaneActive())
	}
	if instruction := intent.Instruction; instruction != nil {
		// After a restore of etcd, only the instruction in the cluster may still say that a revision was applied.
		read, _ := s.readBacks.of(spec.DataPlane, spec.Generation)
		instruction.Provisioned = revisionApplied(s) || read.instructions[s.ID.UID].Provisioned
		instruction.VolumesMove = s.ProviderClass(instruction.Size.StorageClass).OutlivesWorker
		if instruction.Backup != nil {
			intent.BackupKeys = backupKeys
		}
	}
	if inCluster && s.AbsenceIsFinal() {
		intent.VerifyNamespace = spec.InstanceNamespace
	}
	s.Connector.SetInstance(spec.DataPlane, s.ID.UID, intent)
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
	return s.Deployment.Status.AppliedSequence > 0 || s.Instance.Status.AppliedSequence > 0
}

// backupGuardRelease asks for a namespace release that is due. That waits for
// a restore from the instance, unless an operator has resolved the disposition.
func backupGuardRelease(s *scope, credentialWanted bool) remote.BackupGuardRelease {
	d := s.Disposition
	resolved := d.Status.Resolution != nil
	if !d.Status.GuardReleaseDue() || (credentialWanted && !resolved) || s.Management.Bound(s.Namespace, d.Spec.Binding) == observed.Absent {
		return remote.BackupGuardRelease{}
	}
	return remote.BackupGuardRelease{Namespace: d.Spec.InstanceNamespace, NeedsFence: !resolved}
}

// restoreKeys gives a restore's target the recovery credential of its source, until
// the runner has applied a revision. The hub holds the credential in memory only.
func restoreKeys(s *scope) *remote.BackupKeys {
	source := s.Deployment.Spec.Restore
	if source == nil || revisionApplied(s) {
		return nil
	}
	if read := s.Connector.Instance(source.DataPlane, source.Service.UID).Actions; read.Recovery == observed.Present {
		return &read.RecoveryKeys
	}
	return nil
}
