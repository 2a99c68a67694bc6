package operation

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A MajorUpgrade backs up the old version, asks the runner to convert the data, and waits for a backup of the new version.
// The deployment's configuration changes only once the data has been converted, in deployment.FollowUpgrade.

func askedMajor(in Inputs, o *Operation) string {
	return catalog.MajorOf(in.Deployment.Catalog, parametersOf(o).ImageName)
}

func checkMajorUpgrade(in Inputs, o *Operation, config v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	running, _ := strconv.Atoi(config.EngineVersion) // A plan's version is a number.
	higher := slices.DeleteFunc(slices.Clone(in.Plan.AllowedImages), func(image string) bool {
		major, err := strconv.Atoi(catalog.MajorOf(in.Deployment.Catalog, image))
		return err != nil || major <= running
	})
	return refusal.All(cmp.Or(
		refusal.Unless(len(higher) > 0, v1alpha1.ReasonImageNotAllowed,
			"The service's plan has no image above major version %s. For a newer one, ask an operator to let the service adopt the catalog.", config.EngineVersion),
		refusal.Unless(slices.Contains(higher, parametersOf(o).ImageName), v1alpha1.ReasonImageNotAllowed,
			"spec.parameters.imageName must be one of %v, the plan's images above major version %s.", higher, config.EngineVersion),
	), checkBackup(in, o, config))
}

func majorUpgradeReady(in Inputs, o *Operation) *transition {
	if in.Runner.Engine.Backup.Reason == protocol.ReasonBackupFailing {
		return reject(refusal.New(v1alpha1.ReasonBackupPreflightFailed, "The last backup failed. Take a Backup first."))
	}
	return cmp.Or(backupReady(in, o), in.noEngineChange(), in.needs(protocol.FeatureUpgrade))
}

func upgrades(spec deployment.Spec, o *Operation) bool {
	return spec.Upgrade != nil && spec.Upgrade.Operation == o.UID
}

func upgraded(in Inputs, o *Operation) bool {
	return in.Deployment.Configuration.EngineVersion == askedMajor(in, o)
}

// proceedWithMajorUpgrade asks for the upgrade once the backup has completed and has its record, and only while the engine is well and archives.
func proceedWithMajorUpgrade(in Inputs, o *Operation) deployment.Spec {
	next, engine := *in.Deployment.DeepCopy(), in.currentEngine()
	key := protocol.ManualBackup(o.UID)
	backedUp := in.Runner.Publication.Find(key).Phase == protocol.BackupCompleted && slices.Contains(in.RecordedBackups, string(key))
	if next.Upgrade == nil && !upgraded(in, o) && backedUp && engine.Has(protocol.FeatureUpgrade) && engine.Ready.OK && engine.Backup.OK {
		// The runner forgets the old version's backups, and would take a listed one again.
		next.BackupRequests = nil
		next.Upgrade = &v1alpha1.EngineUpgrade{Operation: o.UID, Image: parametersOf(o).ImageName, EngineVersion: askedMajor(in, o)}
	}
	return deployment.Numbered(*in.Deployment, next)
}

func majorUpgradeOutcome(in Inputs, o *Operation) *transition {
	switch {
	case upgraded(in, o):
		return newVersionOutcome(in)
	case upgrades(*in.Deployment, o):
		return conversionOutcome(in, o)
	}
	key := protocol.ManualBackup(o.UID)
	switch engine := in.Runner.Engine; {
	case in.Runner.Publication.Find(key).Phase == protocol.BackupFailed:
		return fail(v1alpha1.ReasonBackupPreflightFailed, "The backup before the upgrade failed, so nothing has changed. Its ServiceBackup says where to look.")
	case in.Deployment.Configuration.Backup == nil || engine != nil && engine.Backup.Reason == protocol.ReasonArchivingFailing:
		return fail(v1alpha1.ReasonBackupPreflightFailed, "Archiving has stopped, so nothing has changed. See the service's condition BackupReady.")
	case in.Runner.Publication.Find(key).Phase != protocol.BackupCompleted:
		return nil
	case !slices.Contains(in.RecordedBackups, string(key)):
		return to(v1alpha1.OperationRunning, v1alpha1.ReasonInProgress, "The upgrade starts once its backup has a ServiceBackup. A quota or policy of the Project may be refusing that.")
	}
	t := to(v1alpha1.OperationRunning, v1alpha1.ReasonInProgress, "The old version is backed up. The service is down while its data is converted.")
	t.result = map[string]string{v1alpha1.ResultSafetyBackupName: backup.Name(deployment.Origin(*in.Deployment), key)}
	return t
}

func conversionOutcome(in Inputs, o *Operation) *transition {
	engine, version := in.Runner.Engine, in.Deployment.Configuration.EngineVersion
	switch {
	case engine != nil && engine.Ready.Reason == protocol.ReasonEngineMissing:
		return fail(v1alpha1.ReasonAdapterFailed, "The engine was deleted during the upgrade. Bring it back with the operation RestoreInPlace.")
	case engine.UpgradeStage(o.UID) != protocol.UpgradeReverted:
		return nil
	case engine.Ready.OK && engine.Connectivity.OK:
		return fail(v1alpha1.ReasonAdapterFailed, "The data could not be converted, and the service runs version %s again. "+
			"For the cause, run in its cluster: kubectl -n %s logs deployment/runner", version, protocol.Namespace)
	case slices.Contains(lasting, engine.Ready.Reason), engine.Ready.Reason == protocol.ReasonNotStarting:
		return fail(v1alpha1.ReasonAdapterFailed, "The data could not be converted, and version %s does not start again. See the service's condition EngineReady. "+
			"The operation RestoreInPlace goes back to the backup %s.", version, o.Status.Result[v1alpha1.ResultSafetyBackupName])
	default:
		return nil
	}
}

// lasting are the states that end a MajorUpgrade at once. It would otherwise hold up the operation that cures them.
var lasting = []protocol.Reason{protocol.ReasonDiskFull, protocol.ReasonCrashLooping, protocol.ReasonExtensionFailing}

func newVersionOutcome(in Inputs) *transition {
	engine, config := in.currentEngine(), in.Deployment.Configuration
	const converted = "The data is of version %s now, but "
	switch {
	case engine == nil:
		return nil
	case slices.Contains(lasting, engine.Ready.Reason):
		return fail(v1alpha1.ReasonAdapterFailed, converted+"the engine is not ready. See the service's condition EngineReady.", config.EngineVersion)
	case config.Backup == nil:
		return fail(v1alpha1.ReasonBackupNotConfigured, converted+"backups were turned off before it had one.", config.EngineVersion)
	case !engine.Ready.OK || !engine.Connectivity.OK || !engine.Backup.OK || in.Runner.Publication == nil:
		return nil
	}
	for _, published := range in.Runner.Publication.Backups {
		if published.Phase == protocol.BackupCompleted {
			t := succeed("The service runs version " + config.EngineVersion + ", and has a backup of it.")
			t.result = map[string]string{v1alpha1.ResultBackupName: backup.Name(deployment.Origin(*in.Deployment), published.Key)}
			return t
		}
	}
	return nil
}
