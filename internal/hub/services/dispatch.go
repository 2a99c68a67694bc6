package services

import (
	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
)

// dispatch tells the connector what the cluster should hold, and what to read there.
// restoring says that a restore from this instance needs its recovery credential.
func dispatch(s *scope, backupKeys *remote.BackupKeys, restoring bool) {
	if s.Disposition == nil {
		return
	}
	spec := s.Disposition.Spec
	intent := remote.Intent{
		Generation: spec.Generation, Binding: bindingOf(spec),
		Actions: remote.Actions{ReadRecovery: restoring, ReleaseBackupGuard: backupGuardRelease(s, restoring)},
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
		if instruction.Backup != nil {
			intent.BackupKeys = backupKeys
		}
	}
	if inCluster && s.CannotBeCreated() {
		intent.VerifyNamespace = spec.InstanceNamespace
	}
	s.Connector.SetInstance(spec.DataPlane, s.ID.UID, intent)
}

func revisionApplied(s *scope) bool {
	return s.Deployment.Status.AppliedSequence > 0 || s.Instance.Status.AppliedSequence > 0
}

// backupGuardRelease asks for a namespace release that is due. That waits for
// a restore from the instance, unless an operator has resolved the disposition.
func backupGuardRelease(s *scope, restoring bool) remote.BackupGuardRelease {
	d := s.Disposition
	resolved := d.Status.Resolution != nil
	if !d.Status.GuardReleaseDue() || (restoring && !resolved) || s.Management.Bound(s.Namespace, d.Spec.Binding) == observed.Absent {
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
