package protocol

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Feature is a part of an instruction that an adapter may not know, and would then ignore.
type Feature string

// Each feature is named after the field of Instruction that it covers.
const (
	FeaturePromote    Feature = "Promote"
	FeatureRestart    Feature = "Restart"
	FeatureHibernated Feature = "Hibernated"
	FeatureUpgrade    Feature = "Upgrade"
)

var features = []Feature{FeaturePromote, FeatureRestart, FeatureHibernated, FeatureUpgrade}

// Has reports whether the engine's adapter carries the feature out. e may be nil.
func (e *Engine) Has(feature Feature) bool { return e != nil && slices.Contains(e.Features, feature) }

// Stopped means that the engine is hibernated, and that its last pod is gone. e may be nil.
func (e *Engine) Stopped() bool {
	return e.Has(FeatureHibernated) && e.Ready.Reason == ReasonHibernated
}

// Promote asks for one change of primary. Instances are given by their ordinals.
type Promote struct {
	// Operation tells one request from the next.
	Operation types.UID `json:"operation"`
	// From is the primary that the hub saw.
	From int32 `json:"from"`
	// Target is 0 to let the adapter choose. Then a primary other than From meets the request already.
	Target int32 `json:"target,omitempty"`
	// Forced does not wait for the old primary, and may lose what only that one has.
	Forced bool `json:"forced,omitempty"`
}

// Promotion is what became of the last Promote.
type Promotion struct {
	Operation types.UID `json:"operation"`
	// Target is 0 if no standby could be promoted. Nothing has changed then.
	Target int32 `json:"target,omitempty"`
	// Ended means that the engine has a primary again. That need not be Target.
	Ended bool `json:"ended,omitempty"`
}

// Upgrade asks for one attempt to convert the engine's data to a higher major version.
type Upgrade struct {
	// Operation tells one request from the next.
	Operation     types.UID `json:"operation"`
	Image         string    `json:"image"`
	EngineVersion string    `json:"engineVersion"`
	// ArchiveName is the new version's folder in the bucket.
	ArchiveName string `json:"archiveName"`
	// Withdrawn forbids the runner to start converting. Once that has started, it runs to its end.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

func (u *Upgrade) validate(own *Backup) error {
	switch {
	case u == nil:
		return nil
	case !IsUID(u.Operation) || u.Image == "" || !isSubdomain(u.ArchiveName):
		return errors.New("an upgrade needs an operation, an image and an archive name")
	case own != nil && own.ArchiveName == u.ArchiveName:
		return errors.New("a new major version must not write to the archive of the old one")
	}
	return nil
}

// Upgraded returns the revision as it describes the engine after its Upgrade.
func (i Instruction) Upgraded() Instruction {
	if i.Backup != nil {
		i.Backup = new(*i.Backup)
		i.Backup.ArchiveName = i.Upgrade.ArchiveName
	}
	i.Image, i.EngineVersion, i.Upgrades, i.Upgrade = i.Upgrade.Image, i.Upgrade.EngineVersion, i.Upgrades+1, nil
	return i
}

// UpgradeStage is how far an Upgrade has come. It is empty before the first.
type UpgradeStage string

const (
	// UpgradeStopping stops the instances of the old version, which finish its archive.
	UpgradeStopping UpgradeStage = "Stopping"
	// UpgradeConverting converts the data.
	UpgradeConverting UpgradeStage = "Converting"
	// UpgradeDone means that the data is of the new version, and that the old version's backups are no longer published.
	UpgradeDone UpgradeStage = "Done"
	// UpgradeReverted means that the engine is set to the old version and its archive again.
	UpgradeReverted UpgradeStage = "Reverted"
)

// UpgradeProgress is what became of the last Upgrade.
type UpgradeProgress struct {
	Operation types.UID    `json:"operation"`
	Stage     UpgradeStage `json:"stage"`
}

// UpgradeStage returns how far the operation's Upgrade has come. e may be nil.
func (e *Engine) UpgradeStage(operation types.UID) UpgradeStage {
	if e == nil || e.Upgrade.Operation != operation {
		return ""
	}
	return e.Upgrade.Stage
}

// maxStandbys is the most instances that a service can have.
const maxStandbys = 100

func (e *Engine) vetOperations() bool {
	e.Features = keep(features, len(features), e.Has)
	e.Standbys = keep(e.Standbys, maxStandbys, func(ordinal int32) bool { return ordinal > 0 && ordinal <= maxCount })
	e.Restarted = matchOrEmpty(uidPattern, e.Restarted)
	e.Promotion.Operation = matchOrEmpty(uidPattern, e.Promotion.Operation)
	if !IsUID(e.Upgrade.Operation) || !slices.Contains([]UpgradeStage{UpgradeStopping, UpgradeConverting, UpgradeDone, UpgradeReverted}, e.Upgrade.Stage) {
		e.Upgrade = UpgradeProgress{}
	}
	return within(maxCount, e.Promotion.Target)
}
