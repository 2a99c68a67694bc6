package deployment

import (
	"slices"
	"testing"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func changed(spec Spec, edit func(*Spec)) Spec {
	next := *spec.DeepCopy()
	edit(&next)
	return Numbered(spec, next)
}

func askUpgrade(spec *Spec) {
	spec.Upgrade = &v1alpha1.EngineUpgrade{Operation: "operation", Image: "example.com/postgresql:18.1", EngineVersion: "18"}
}

func runnerAt(spec Spec, stage protocol.UpgradeStage) protocol.InstanceStatus {
	return protocol.InstanceStatus{
		AcceptedSequence: spec.Sequence, AppliedSequence: spec.Sequence,
		Engine: &protocol.Engine{UID: "engine", Upgrade: protocol.UpgradeProgress{Operation: "operation", Stage: stage}},
	}
}

func TestAWithdrawnUpgradeStaysUntilTheRunnerHasSettledIt(t *testing.T) {
	first, _ := firstRevision(t)
	asked := changed(first, askUpgrade)
	withdrawn := changed(asked, WithdrawUpgrade)
	for name, c := range map[string]struct {
		spec    Spec
		runner  protocol.InstanceStatus
		stays   bool
		version string
	}{
		"not started":                       {asked, runnerAt(asked, ""), true, "17"},
		"reverted, and still awaited":       {asked, runnerAt(asked, protocol.UpgradeReverted), true, "17"},
		"withdrawn, unknown to the runner":  {withdrawn, runnerAt(asked, ""), true, "17"},
		"withdrawn in time":                 {withdrawn, runnerAt(withdrawn, ""), false, "17"},
		"withdrawn, with no word of engine": {withdrawn, protocol.InstanceStatus{AppliedSequence: withdrawn.Sequence, Engine: &protocol.Engine{}}, true, "17"},
		"withdrawn while converting":        {withdrawn, runnerAt(withdrawn, protocol.UpgradeConverting), true, "17"},
		"withdrawn and reverted":            {withdrawn, runnerAt(withdrawn, protocol.UpgradeReverted), false, "17"},
		"withdrawn too late":                {withdrawn, runnerAt(withdrawn, protocol.UpgradeDone), false, "18"},
	} {
		if got := FollowUpgrade(c.spec, c.runner); (got.Upgrade != nil) != c.stays || got.Configuration.EngineVersion != c.version {
			t.Errorf("%s: got %+v at version %s", name, got.Upgrade, got.Configuration.EngineVersion)
		}
	}
}

func TestANewMajorVersionKeepsItsOwnArchiveThroughARestoreOfTheHub(t *testing.T) {
	first, service := firstRevision(t)
	asked := changed(first, askUpgrade)
	done := Numbered(asked, FollowUpgrade(asked, runnerAt(asked, protocol.UpgradeDone)))
	archive := signed(asked).Upgraded().Backup.ArchiveName
	if archive == ArchiveName(first) || archive != ArchiveName(done) || !slices.Equal(ArchiveNames(asked), []string{ArchiveName(first), archive}) {
		t.Fatalf("the runner is told of %s, and the hub then knows %v", archive, ArchiveNames(done))
	}
	for _, snapshot := range []Spec{first, asked} {
		caughtUp := CatchUp(snapshot, signed(done), 1, monday)
		revised, refused := Revise(caughtUp, service.Spec, caughtUp.Catalog, Storage{}, monday)
		if got := signed(revised); refused != nil || got.Upgrade != nil || got.EngineVersion != "18" || got.Image != done.Configuration.Image || got.Backup.ArchiveName != archive {
			t.Errorf("from sequence %d: got %+v, %v", snapshot.Sequence, got, refused)
		}
	}
	if got := signed(CatchUp(first, signed(asked), 1, monday)).Upgrade; got == nil || !got.Withdrawn || got.ArchiveName != archive {
		t.Errorf("a forgotten upgrade becomes %+v", got)
	}
}

func TestARestoreOfTheHubNeitherStopsNorStartsNorMovesAnEngine(t *testing.T) {
	first, _ := firstRevision(t)
	asleep := changed(first, func(s *Spec) { s.Hibernated = true })
	awake := changed(asleep, func(s *Spec) { s.Hibernated = false })
	if !CatchUp(first, signed(asleep), 1, monday).Hibernated || CatchUp(asleep, signed(awake), 1, monday).Hibernated {
		t.Error("the snapshot decides whether the engine runs")
	}
	requested := changed(first, func(s *Spec) {
		s.Promotion, s.Restart = &v1alpha1.Promotion{Operation: "switchover", From: 1}, "restart"
	})
	later := changed(requested, func(s *Spec) { s.Promotion, s.Restart = nil, "" })
	if got := signed(CatchUp(requested, signed(later), 1, monday)); got.Promote != nil || got.Restart != "" {
		t.Errorf("the snapshot's requests are sent again: %+v", got)
	}
}

func TestHibernationFreesOnlyTheComputeAndOnlyOnceThePodsAreGone(t *testing.T) {
	first, _ := firstRevision(t)
	asleep := changed(first, func(s *Spec) { s.Hibernated = true })
	if got, size := Charge(asleep), first.Configuration.Size; !got.CPU.IsZero() || !got.Memory.IsZero() || !got.Storage.Equal(size.Storage) || got.Instances != size.Instances {
		t.Errorf("the charge is %+v", got)
	}
	current := []protocol.Feature{protocol.FeatureHibernated}
	for name, c := range map[string]struct {
		applied int64
		engine  protocol.Engine
		want    bool
	}{
		"stopped":                  {asleep.Sequence, protocol.Engine{Features: current, Ready: protocol.Failed(protocol.ReasonHibernated)}, true},
		"stopped by the tenant":    {first.Sequence, protocol.Engine{Features: current, Ready: protocol.Failed(protocol.ReasonHibernated)}, false},
		"stopping":                 {asleep.Sequence, protocol.Engine{Features: current, Ready: protocol.Failed(protocol.ReasonUpdating)}, false},
		"ignored by an old runner": {asleep.Sequence, protocol.Engine{Ready: protocol.Passed()}, false},
		"on an old runner's word":  {asleep.Sequence, protocol.Engine{Ready: protocol.Failed(protocol.ReasonHibernated)}, false},
	} {
		if got := WithinCharge(asleep, protocol.InstanceStatus{AppliedSequence: c.applied, Engine: &c.engine}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
