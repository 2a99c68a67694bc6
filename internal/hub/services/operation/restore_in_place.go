package operation

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A RestoreInPlace first backs up the engine, and then grants its replacement. All its checks are repeated until the grant.

// enginePatience is how long it waits for an engine that cannot be backed up, and may recover by itself.
const enginePatience = time.Minute

// InPlaceSource returns what a RestoreInPlace restores, or why the service's engine could not run it.
func InPlaceSource(o *Operation, point backup.Point, current deployment.Spec) (*v1alpha1.RestoreSource, *refusal.Refusal) {
	source := sourceOf(o, point, current.Configuration.Image)
	if major := point.Record.Status.Backup.EngineMajor; major != current.Configuration.EngineVersion {
		return source, refusal.New(v1alpha1.ReasonRestoreSourceInvalid, "The backup %s is of major version %s, and the service runs %s. Use RestoreToNew, whose service gets the backup's version.",
			point.Record.Name, major, current.Configuration.EngineVersion)
	}
	if point.Unmeasured {
		return source, refusal.New(v1alpha1.ReasonRestoreSourceInvalid,
			"The end of the recovery window is not known, so the archive may not reach spec.parameters.targetTime. Give a backupID, or use RestoreToNew.")
	}
	fit := deployment.Family(current).Backups.Restore
	if fit == nil {
		return source, nil
	}
	// The hub never edits a service's parameters, so a replay must need no others.
	values, _ := parameters.Parse(current.Parameters)
	plain, _ := fit(values, point.Record.Status.Recovery, false)
	replayed, conflict := fit(values, point.Record.Status.Recovery, point.Time != nil)
	return source, refusal.Unless(conflict == "" && parameters.Equal(plain, replayed), v1alpha1.ReasonRestoreSourceInvalid,
		"The service has run with higher settings since the backup %s, and a restore to a time needs them: %v. Raise them in spec.parameters first, or use RestoreToNew.",
		point.Record.Name, point.Record.Status.Recovery.Settings)
}

// engineUID falls back on the last one that the service showed, so that an engine which was deleted can be replaced too.
func (in Inputs) engineUID() types.UID {
	if engine := in.Runner.Engine; engine != nil && engine.UID != "" {
		return engine.UID
	}
	return types.UID(in.Service.Status.EngineDetails[v1alpha1.DetailEngineUID])
}

func checkInPlace(in Inputs, o *Operation, _ v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	const invalid = v1alpha1.ReasonRestoreSourceInvalid
	asked, engine := parametersOf(o), in.Runner.Engine
	namespaceGone := engine != nil && (engine.Ready.Reason == protocol.ReasonNamespaceMissing || engine.Ready.Reason == protocol.ReasonNamespaceTerminating)
	return refusal.All(
		refusal.Unless(asked.AcknowledgeDataLoss, invalid, "RestoreInPlace discards all that was written after the point that it restores. Set spec.parameters.acknowledgeDataLoss to true."),
		refusal.Unless((asked.BackupID == "") != (asked.TargetTime == nil), invalid, "Set exactly one of spec.parameters.backupID and spec.parameters.targetTime."),
		refusal.Unless(!in.Service.Spec.DeletionProtection, invalid, "The service has spec.deletionProtection. Set that to false first."),
		refusal.Unless(asked.EngineUID != "" && asked.EngineUID == in.engineUID(), invalid,
			"spec.parameters.engineUID must be the service's current status.engineDetails.engineUID, which changes with each RestoreInPlace."),
		refusal.Unless(!namespaceGone, invalid, "The instance's namespace was deleted. Use RestoreToNew."),
		in.Restore.Refused,
	)
}

func inPlaceReady(in Inputs, o *Operation) *transition {
	return cmp.Or(wait(in.StoreTrouble), in.noEngineChange(), restoreReady(in, o))
}

// NextInPlace returns the deployment with a Running RestoreInPlace's next step: its backup, or its grant. The caller has called Next.
func NextInPlace(in Inputs, o *Operation) deployment.Spec {
	current := *in.Deployment.DeepCopy()
	if deployment.ReplacedBy(current, o.UID) || inPlaceReady(in, o) != nil || in.Runner.Engine == nil {
		return current
	}
	engine, taken := in.Runner.Engine, in.Runner.Publication.Find(protocol.ManualBackup(o.UID)).Phase
	grant := v1alpha1.EngineReplacement{EngineUID: parametersOf(o).EngineUID, Source: *in.Restore.Source}
	canBackUp := current.Configuration.Backup != nil && engine.Connectivity.OK && engine.Backup.Reason != protocol.ReasonArchivingFailing
	switch {
	case in.Restore.SafetyBackup != "":
	case taken == protocol.BackupCompleted:
		return current // Its record is not there yet.
	case canBackUp && taken != protocol.BackupFailed:
		applyBackup(&current, o, in.Now)
		return deployment.Numbered(*in.Deployment, current)
	case !engine.Connectivity.OK && slices.Contains(transient, engine.Ready.Reason) && in.Now.Sub(o.Status.AcceptedAt.Time) < enginePatience:
		return current
	default:
		// The volumes of a restore that never opened hold nothing that its backup does not.
		grant.KeepVolumes = engine.Ready.Reason != protocol.ReasonRestoreFailing
	}
	return deployment.GrantReplacement(current, grant)
}

func inPlaceOutcome(in Inputs, o *Operation) *transition {
	if in.Gone != nil {
		return nil
	}
	var t *transition
	switch engine := in.currentEngine(); {
	case !deployment.ReplacedBy(*in.Deployment, o.UID):
		if refused := checkInPlace(in, o, in.Deployment.Configuration); refused != nil {
			t = fail(refused.Reason, "Nothing was replaced. %s", refused.Message)
		}
	case in.Deployment.Replacement != nil && in.Runner.Waiting == protocol.ReasonEngineChanged:
		t = fail(v1alpha1.ReasonRestoreSourceInvalid, "Nothing was replaced: the engine in the cluster is no longer the one in spec.parameters.engineUID.")
	case in.Deployment.Replacement != nil || engine == nil:
	case engine.Ready.OK && engine.Connectivity.OK:
		t = succeed("The service runs with the restored data.")
	case engine.Ready.Reason == protocol.ReasonRestoreFailing && in.Restore.SafetyBackup != "":
		t = fail(v1alpha1.ReasonAdapterFailed, "The restore keeps failing. To go back, ask for another RestoreInPlace, with the backupID %s.", in.Restore.SafetyBackup)
	case engine.Ready.Reason == protocol.ReasonRestoreFailing:
		t = fail(v1alpha1.ReasonAdapterFailed, "The restore keeps failing. Ask for another RestoreInPlace, from another backup. Any volumes that it has kept stay until one has opened.")
	}
	if known := o.Status.Result[v1alpha1.ResultSafetyBackupName]; known == "" && in.Restore.SafetyBackup != "" {
		t = cmp.Or(t, to(o.Status.Phase, o.Status.Reason, "%s", o.Status.Message))
		t.result = map[string]string{v1alpha1.ResultSafetyBackupName: in.Restore.SafetyBackup}
	}
	return t
}
