package operation

import (
	"slices"
	"time"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func applyBackup(spec *deployment.Spec, o *Operation, _ time.Time) {
	if !slices.Contains(spec.BackupRequests, o.UID) {
		spec.BackupRequests = append(spec.BackupRequests, o.UID)
	}
}

func checkBackup(_ Inputs, _ *Operation, config v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	return refusal.Unless(config.Backup != nil, v1alpha1.ReasonBackupNotConfigured, "The service has spec.parameters.backup.enabled set to false.")
}

func backupReady(in Inputs, _ *Operation) *transition {
	switch archiving := in.Runner.Engine.Backup; {
	case in.StoreTrouble != nil:
		return reject(refusal.New(v1alpha1.ReasonBackupPreflightFailed, "%s", in.StoreTrouble.Error()))
	case archiving.Reason == protocol.ReasonArchivingFailing:
		return reject(refusal.New(v1alpha1.ReasonBackupPreflightFailed, "Archiving fails. See the service's condition BackupReady."))
	case !archiving.OK && archiving.Reason != protocol.ReasonBackupFailing:
		return wait(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The backup starts when archiving has been confirmed."))
	default:
		return nil
	}
}

func backupOutcome(in Inputs, o *Operation) *transition {
	key := protocol.ManualBackup(o.UID)
	var t *transition
	switch in.Runner.Publication.Find(key).Phase {
	case protocol.BackupCompleted:
		t = succeed("The backup has completed.")
	case protocol.BackupFailed:
		t = fail(v1alpha1.ReasonAdapterFailed, "The backup failed. Its ServiceBackup says where to look.")
	default:
		if !slices.Contains(in.Deployment.BackupRequests, o.UID) {
			return fail(v1alpha1.ReasonSuperseded, "A RestoreInPlace has replaced the engine before the backup had finished.")
		}
		return nil
	}
	t.result = map[string]string{v1alpha1.ResultBackupName: backup.Name(deployment.Origin(*in.Deployment), key)}
	return t
}
