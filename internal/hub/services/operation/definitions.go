package operation

import (
	"time"

	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type parameterSet = v1alpha1.OperationParameters

// definition is all that is particular to one type of operation. The state machine does the rest.
type definition struct {
	// timeout runs from acceptance. If it ends, the message is overdue, or a general one.
	timeout time.Duration
	overdue string
	// group names the types of which only one operation runs on a service at a time. The empty group has no such limit.
	group string
	// exclusive is for a type that runs beside no other operation that changes the service, whatever its group.
	exclusive bool

	// pick returns the parameters that the type takes, and takes describes them. A type without pick takes none.
	pick               func(asked parameterSet) parameterSet
	takes              string
	parametersOptional bool

	// apply records the change in the deployment. Applying it twice must change nothing more.
	apply func(*deployment.Spec, *Operation, time.Time)
	// proceed, if set, returns the deployment with the next step of a Running operation, numbered. It must be safe to repeat.
	proceed func(Inputs, *Operation) deployment.Spec
	// check, if set, refuses a request that does not suit the service. next is the configuration after apply.
	check func(in Inputs, o *Operation, next v1alpha1.EffectiveConfiguration) *refusal.Refusal
	// cures are the engine's problems that the operation may fix. It waits
	// for a transient problem to end, and any other problem rejects it.
	cures []protocol.Reason
	// supersedes lets it start, for one of those problems, while another operation of its group is under way.
	supersedes bool
	// needsNoEngine lets it start whatever state the engine is in.
	needsNoEngine bool
	// whileHibernated lets it start while the service is hibernated. Any other type is rejected then.
	whileHibernated bool
	// needsOnlyPrimary lets it start while a standby is down.
	needsOnlyPrimary bool
	// needsAcceptedSettings is for a type that cannot undo settings which the cluster has refused, and would only queue behind them.
	needsAcceptedSettings bool
	// restores is for a type that reads a backup. Its Inputs have a Restore.
	restores bool
	// ready, if set, is the last check before acceptance. It returns nil when the operation may start.
	ready func(Inputs, *Operation) *transition
	// outcome returns nil until the operation's effect, or its failure, has been observed.
	outcome func(Inputs, *Operation) *transition
}

// changesService is false for an operation that leaves its service alone, and so needs it neither healthy nor in existence.
func (d definition) changesService() bool { return d.apply != nil }

//exhaustive:enforce
var definitions = map[v1alpha1.OperationType]definition{
	v1alpha1.OperationScale: {
		timeout: 6 * time.Hour, group: "Topology",
		pick:  func(p parameterSet) parameterSet { return parameterSet{Instances: p.Instances} },
		takes: "spec.parameters.instances alone",
		apply: applySize, check: checkConfiguration, outcome: rolloutOutcome,
		cures: []protocol.Reason{protocol.ReasonUnschedulable, protocol.ReasonStandbyStranded, protocol.ReasonNotStarting}, supersedes: true,
	},
	v1alpha1.OperationResize: {
		timeout: time.Hour, group: "Topology",
		pick:  func(p parameterSet) parameterSet { return parameterSet{CPU: p.CPU, Memory: p.Memory} },
		takes: "spec.parameters.cpu, memory or both",
		apply: applySize, check: checkConfiguration, outcome: rolloutOutcome,
		cures: []protocol.Reason{protocol.ReasonUnschedulable, protocol.ReasonCrashLooping, protocol.ReasonNotStarting}, supersedes: true,
	},
	v1alpha1.OperationMinorUpgrade: {
		timeout: time.Hour, group: "Topology",
		pick:  func(p parameterSet) parameterSet { return parameterSet{ImageName: p.ImageName} },
		takes: "spec.parameters.imageName alone",
		apply: applyImage, check: checkConfiguration, outcome: rolloutOutcome,
		cures: imageTrouble, supersedes: true,
	},
	v1alpha1.OperationMajorUpgrade: {
		timeout: 12 * time.Hour, group: "Topology", exclusive: true,
		overdue: "The upgrade did not finish in time. A conversion that has started goes on; see the service's conditions and its status.effectiveConfiguration.",
		pick:    func(p parameterSet) parameterSet { return parameterSet{ImageName: p.ImageName} },
		takes:   "spec.parameters.imageName alone",
		apply:   applyBackup, proceed: proceedWithMajorUpgrade, check: checkMajorUpgrade, ready: majorUpgradeReady, outcome: majorUpgradeOutcome,
		needsAcceptedSettings: true,
	},
	v1alpha1.OperationSwitchover: {
		timeout: 30 * time.Minute, group: "Topology",
		overdue: "The switchover did not finish in time. If the service has no primary, ask for a Failover.",
		pick:    func(p parameterSet) parameterSet { return parameterSet{TargetInstance: p.TargetInstance} },
		takes:   "spec.parameters.targetInstance or nothing", parametersOptional: true,
		apply: applyPromotion, proceed: proceedWithPromotion, check: checkPromotion, ready: switchoverReady, outcome: promotionOutcome,
	},
	v1alpha1.OperationFailover: {
		timeout: 15 * time.Minute, group: "Topology",
		overdue: "No standby became the primary in time. See the service's condition EngineReady.",
		pick:    func(p parameterSet) parameterSet { return parameterSet{TargetInstance: p.TargetInstance} },
		takes:   "spec.parameters.targetInstance or nothing", parametersOptional: true,
		apply: applyPromotion, proceed: proceedWithPromotion, check: checkPromotion, ready: promotionReady, outcome: promotionOutcome,
		cures:      []protocol.Reason{protocol.ReasonFailingOver, protocol.ReasonEngineNotReady, protocol.ReasonCrashLooping, protocol.ReasonNotStarting},
		supersedes: true, needsNoEngine: true,
	},
	v1alpha1.OperationRestart: {
		timeout: time.Hour, group: "Topology",
		apply: applyRestart, ready: restartReady, outcome: restartOutcome,
		needsAcceptedSettings: true,
	},
	v1alpha1.OperationHibernate: {
		timeout: time.Hour, group: "Topology", exclusive: true,
		overdue: "The instances did not stop in time, and their CPU and memory stay reserved until they do. A Resume calls it off.",
		apply:   applyHibernation, ready: hibernationReady, outcome: hibernationOutcome,
		needsAcceptedSettings: true,
	},
	v1alpha1.OperationResume: {
		timeout: time.Hour, group: "Topology",
		apply: applyHibernation, check: checkResume, outcome: resumeOutcome,
		whileHibernated: true, needsNoEngine: true,
	},
	v1alpha1.OperationExpandStorage: {
		timeout: time.Hour, group: "ExpandStorage",
		pick:  func(p parameterSet) parameterSet { return parameterSet{Size: p.Size} },
		takes: "spec.parameters.size alone",
		apply: applySize, check: checkExpansion, outcome: expansionOutcome,
		cures: []protocol.Reason{
			protocol.ReasonDiskFull, protocol.ReasonCrashLooping, protocol.ReasonNotStarting, protocol.ReasonEngineNotReady, protocol.ReasonEngineStuck,
		},
		needsOnlyPrimary: true,
	},
	v1alpha1.OperationRotateCredentials: {
		timeout: 15 * time.Minute, group: "RotateCredentials",
		pick:  func(p parameterSet) parameterSet { return parameterSet{Role: p.Role} },
		takes: "spec.parameters.role or nothing", parametersOptional: true,
		apply: applyRotation, check: checkRotation, outcome: rotationOutcome,
		needsAcceptedSettings: true, needsOnlyPrimary: true,
	},
	v1alpha1.OperationBackup: {
		timeout: 6 * time.Hour, group: "Backup",
		overdue: "The backup did not complete in time, and is abandoned. See the service's condition BackupReady.",
		apply:   applyBackup, check: checkBackup, ready: backupReady, outcome: backupOutcome,
		needsAcceptedSettings: true, needsOnlyPrimary: true,
	},
	v1alpha1.OperationRestoreToNew: {
		timeout: 6 * time.Hour, restores: true,
		check: checkRestore, ready: restoreReady, outcome: restoreOutcome,
	},
	v1alpha1.OperationVerifyBackup: {
		timeout: 6 * time.Hour, restores: true, group: "VerifyBackup",
		overdue: "The scratch service did not open in time, and is destroyed. That says nothing about the backup.",
		pick:    func(p parameterSet) parameterSet { return parameterSet{BackupID: p.BackupID} },
		takes:   "spec.parameters.backupID or nothing", parametersOptional: true,
		check: checkRestore, ready: restoreReady, outcome: verificationOutcome,
	},
	v1alpha1.OperationRestoreInPlace: {
		timeout: 6 * time.Hour, restores: true, group: "RestoreInPlace",
		overdue: "The restore did not finish in time. It goes on if the runner has begun it, and never starts otherwise; see the service's condition EngineReady.",
		pick: func(p parameterSet) parameterSet {
			return parameterSet{EngineUID: p.EngineUID, AcknowledgeDataLoss: p.AcknowledgeDataLoss, BackupID: p.BackupID, TargetTime: p.TargetTime}
		},
		takes: "spec.parameters.engineUID, acknowledgeDataLoss, and one of backupID and targetTime",
		// Its changes depend on how its backup goes, so NextInPlace makes them while it runs.
		apply: func(*deployment.Spec, *Operation, time.Time) {},
		check: checkInPlace, ready: inPlaceReady, outcome: inPlaceOutcome,
		needsNoEngine: true,
	},
}

// Apply returns the deployment with an accepted operation's change. Applying it twice changes nothing more.
func Apply(current deployment.Spec, o *Operation, now time.Time) deployment.Spec {
	next := *current.DeepCopy()
	if d := definitions[o.Spec.Type]; d.changesService() {
		d.apply(&next, o, now)
		deployment.DropRequestsToOldEngine(&next)
	}
	return deployment.Numbered(current, next)
}

// Proceed returns the deployment with a Running operation's next step. That is the current one for most types.
func Proceed(o *Operation, in Inputs) deployment.Spec {
	if proceed := definitions[o.Spec.Type].proceed; proceed != nil {
		return proceed(in, o)
	}
	return *in.Deployment
}

// Restores reports whether the operation reads a backup.
func Restores(o *Operation) bool { return definitions[o.Spec.Type].restores }

func parametersOf(o *Operation) parameterSet {
	return ptr.Deref(o.Spec.Parameters, parameterSet{})
}
