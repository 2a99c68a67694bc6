package deployment

import (
	"github.com/servicehub/servicehub/internal/protocol"
)

// FollowUpgrade settles a major upgrade by the runner's record. The caller numbers the result. Under the old
// sequence, a hub that was restored from a snapshot would not see that the data has been converted.
func FollowUpgrade(current Spec, runner protocol.InstanceStatus) Spec {
	upgrade, engine := current.Upgrade, runner.Engine
	if upgrade == nil || engine == nil {
		return current
	}
	stage := engine.UpgradeStage(upgrade.Operation)
	neverStarts := stage == "" && engine.UID != "" && runner.AppliedSequence >= current.Sequence
	lost := engine.Ready.Reason == protocol.ReasonEngineMissing && runner.AcceptedSequence >= current.Sequence
	switch {
	case stage == protocol.UpgradeDone:
		current.Configuration.Image, current.Configuration.EngineVersion = upgrade.Image, upgrade.EngineVersion
		current.Upgrades, current.Upgrade = current.Upgrades+1, nil
	case upgrade.Withdrawn && (stage == protocol.UpgradeReverted || neverStarts || lost):
		current.Upgrade = nil
	}
	return current
}

// Upgrading reports whether the engine's major version, and so its archive, may be about to change.
func Upgrading(spec Spec, runner protocol.InstanceStatus) bool {
	return spec.Upgrade != nil && runner.Engine.UpgradeStage(spec.Upgrade.Operation) != protocol.UpgradeReverted
}

// WithdrawUpgrade keeps the runner from starting an upgrade that nobody waits for any more. The caller raises the sequence.
func WithdrawUpgrade(spec *Spec) {
	if spec.Upgrade != nil {
		spec.Upgrade = new(*spec.Upgrade)
		spec.Upgrade.Withdrawn = true
	}
}
