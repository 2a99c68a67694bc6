package operation

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// outcome is nil until a running operation's effect, or its failure, has been seen.
func (w World) outcome(o *Operation) *step {
	switch {
	case restores(o):
		return w.restoreOutcome(o)
	case w.Deployment == nil:
		return nil
	case o.Spec.Type == v1alpha1.OperationBackup:
		return w.backupOutcome(o)
	case o.Spec.Type == v1alpha1.OperationRotateCredentials:
		role := deployment.RotatedRole(o)
		if w.Runner.Credential(protocol.Role(role)).Version < deployment.Credential(*w.Deployment, role).Version {
			return nil
		}
		return succeed("The engine has taken the new password, and the bindings' Secrets follow it.")
	default:
		return w.changeOutcome(o)
	}
}

func (w World) backupOutcome(o *Operation) *step {
	key := protocol.ManualBackup(o.UID)
	var s *step
	switch w.Runner.Publication.Find(key).Phase {
	case protocol.BackupCompleted:
		s = succeed("The backup has completed.")
	case protocol.BackupFailed:
		s = fail(v1alpha1.ReasonAdapterFailed, "The backup failed. Its ServiceBackup says where to look.")
	default:
		return nil
	}
	s.result = map[string]string{v1alpha1.ResultBackupName: backup.Name(w.Deployment.Service, key)}
	return s
}

// changeOutcome trusts only an engine that was observed after the current revision was applied.
func (w World) changeOutcome(o *Operation) *step {
	spec, engine := w.Deployment, w.Runner.Engine
	if w.Runner.AcceptedSequence == spec.Sequence && w.Runner.Waiting == protocol.ReasonAdmissionDenied {
		remedy := "Undo it with another " + string(o.Spec.Type) + "."
		if o.Spec.Type == v1alpha1.OperationExpandStorage {
			remedy = "The new size stays asked for, and is applied once the cluster takes it."
		}
		return fail(v1alpha1.ReasonAdapterFailed, "The cluster refused the change; see the service's condition Reconciled. %s", remedy)
	}
	if w.Runner.AppliedRevision != spec.Revision || engine == nil {
		return nil
	}
	config := spec.Configuration
	if o.Spec.Type == v1alpha1.OperationExpandStorage {
		if engine.StorageBytes < config.Size.Storage.Value() {
			return nil
		}
		return succeed("Every volume has grown.")
	}
	if !engine.Ready.OK || engine.ReadyInstances != config.Size.Instances || engine.Version != protocol.ImageVersion(config.Image) {
		return nil
	}
	return succeed("Every instance is ready and has taken on the change.")
}

func (w World) restoreOutcome(o *Operation) *step {
	target := w.Restore.Target
	if !MadeBy(o, target) || target.DeletionTimestamp != nil {
		return fail(v1alpha1.ReasonAdapterFailed, "The new service was deleted before the restore had finished.")
	}
	conditions := target.Status.Conditions
	engine := meta.FindStatusCondition(conditions, v1alpha1.ConditionEngineReady)
	switch phase := target.Status.Phase; {
	case meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionEngineReady):
		return succeed("The new service runs with the restored data.")
	case engine != nil && engine.Reason == string(protocol.ReasonRestoreFailing):
		return fail(v1alpha1.ReasonAdapterFailed, "The restore keeps failing, as it does for a targetTime after the last archived transaction. "+
			"See the service %s, and delete it under the policy Delete.", target.Name)
	case phase == v1alpha1.ServiceFailed || phase == v1alpha1.ServiceRetained || phase == v1alpha1.ServiceRejected:
		return fail(v1alpha1.ReasonAdapterFailed, "The service %s became %s before the restore had finished.", target.Name, phase)
	default:
		return nil
	}
}

// MadeBy reports whether the service, which may be nil, is the restore's own target.
func MadeBy(o *Operation, service *v1alpha1.ManagedService) bool {
	return service != nil && service.Spec.RestoreFrom != nil && service.Spec.RestoreFrom.Operation.UID == o.UID
}
