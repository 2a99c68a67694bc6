package operation

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func inPlace(s *scenario) {
	is(v1alpha1.OperationRestoreInPlace, asked{EngineUID: "engine", AcknowledgeDataLoss: true, BackupID: "id"})(s)
	s.Service, s.Runner.Engine.UID = apitest.Service("db"), "engine"
	s.Restore = Restore{KeysRead: true, Source: &v1alpha1.RestoreSource{Operation: v1alpha1.Incarnation{UID: s.o.UID}}}
}

func protected(s *scenario) { s.Service.Spec.DeletionProtection = true }

func engineIsDown(reason protocol.Reason) change {
	return func(s *scenario) {
		s.Runner.Engine.Ready, s.Runner.Engine.Connectivity = protocol.Failed(reason), protocol.Failed(reason)
	}
}

func TestARestoreInPlaceNeedsEveryPrecondition(t *testing.T) {
	const rejected = "Rejected RestoreSourceInvalid"
	deleted := func(s *scenario) {
		s.Runner.Engine.UID, s.Service.Status.EngineDetails = "", map[string]string{v1alpha1.DetailEngineUID: "engine"}
	}
	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"all in order":          {nil, accepted},
		"a crashing engine":     {changes{engineIsDown(protocol.ReasonCrashLooping)}, accepted},
		"a deleted engine":      {changes{engineIsDown(protocol.ReasonEngineMissing), deleted}, accepted},
		"a deleted namespace":   {changes{engineIsDown(protocol.ReasonNamespaceMissing), deleted}, rejected},
		"no acknowledgement":    {changes{func(s *scenario) { s.o.Spec.Parameters.AcknowledgeDataLoss = false }}, rejected},
		"another engine":        {changes{func(s *scenario) { s.o.Spec.Parameters.EngineUID = "earlier" }}, rejected},
		"no point":              {changes{func(s *scenario) { s.o.Spec.Parameters.BackupID = "" }}, rejected},
		"two points":            {changes{func(s *scenario) { s.o.Spec.Parameters.TargetTime = &metav1.Time{Time: monday} }}, rejected},
		"a protected service":   {changes{protected}, rejected},
		"a deleted service":     {changes{gone}, "Rejected ServiceIdentityChanged"},
		"an unsettled grant":    {changes{func(s *scenario) { s.Deployment.Replacement = &v1alpha1.EngineReplacement{} }}, "Pending OperationConflict"},
		"a withdrawn consent":   {changes{revoking}, "Pending DataPlaneRevoking"},
		"another type's number": {changes{func(s *scenario) { s.o.Spec.Parameters.Instances = new(int32(2)) }}, "Rejected InvalidParameters"},
	} {
		newScenario(t, append(changes{inPlace}, c.changes...)...).expect(t, name, c.want)
	}
}

func runningInPlace(t *testing.T) *scenario {
	s := newScenario(t, inPlace)
	s.o.Status = Next(s.o, s.Inputs)
	s.o.Status = Start(s.o, nil, nil, s.Now)
	return s
}

func TestNothingIsReplacedWithoutABackupOrTheOldVolumes(t *testing.T) {
	backupIs := func(phase protocol.BackupPhase) change {
		return func(s *scenario) {
			s.Runner.Publication = &protocol.Publication{Backups: []protocol.PublishedBackup{{Key: protocol.ManualBackup(s.o.UID), Phase: phase}}}
		}
	}
	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"at first":                    {nil, "backs up"},
		"a running backup":            {changes{backupIs(protocol.BackupRunning)}, "backs up"},
		"a backup with no record":     {changes{backupIs(protocol.BackupCompleted)}, "waits"},
		"a recorded backup":           {changes{backupIs(protocol.BackupCompleted), func(s *scenario) { s.Restore.SafetyBackup = "safety" }}, "destroys"},
		"a failed backup":             {changes{backupIs(protocol.BackupFailed)}, "keeps"},
		"backups that are off":        {changes{func(s *scenario) { s.Deployment.Configuration.Backup = nil }}, "keeps"},
		"failing archiving":           {changes{func(s *scenario) { s.Runner.Engine.Backup = protocol.Failed(protocol.ReasonArchivingFailing) }}, "keeps"},
		"a full disk":                 {changes{engineIsDown(protocol.ReasonDiskFull)}, "keeps"},
		"a failover":                  {changes{engineIsDown(protocol.ReasonFailingOver)}, "waits"},
		"a failover that never ends":  {changes{engineIsDown(protocol.ReasonFailingOver), func(s *scenario) { s.Now = s.Now.Add(enginePatience) }}, "keeps"},
		"a restore that never opened": {changes{engineIsDown(protocol.ReasonRestoreFailing)}, "destroys"},
		"unread keys":                 {changes{backupIs(protocol.BackupFailed), func(s *scenario) { s.Restore.KeysRead = false }}, "waits"},
	} {
		s := runningInPlace(t)
		for _, apply := range c.changes {
			apply(s)
		}
		next, got := NextInPlace(s.Inputs, s.o), "waits"
		switch grant := next.Replacement; {
		case grant != nil && grant.KeepVolumes:
			got = "keeps"
		case grant != nil:
			got = "destroys"
		case len(next.BackupRequests) > 0:
			got = "backs up"
		}
		if s.Deployment = &next; got != c.want || NextInPlace(s.Inputs, s.o).Sequence != next.Sequence {
			t.Errorf("%s: it %s, want it to %s, once", name, got, c.want)
		}
	}
}

func TestARequestToTheOldEngineIsNotRepeatedOnItsSuccessor(t *testing.T) {
	for _, request := range []change{restartAll, switchTo(""), failOver, is(v1alpha1.OperationBackup, asked{})} {
		s := begun(t, request)
		granted := deployment.GrantReplacement(*s.Deployment, v1alpha1.EngineReplacement{EngineUID: "engine"})
		// A hub that crashed before it stored the phase Running applies the operation again.
		s.Deployment = new(Apply(granted, s.o, s.Now))
		if got := s.Deployment; got.Restart != "" || got.Promotion != nil || got.BackupRequests != nil || got.Sequence != granted.Sequence {
			t.Errorf("the new engine is asked for the %s too: %+v", s.o.Spec.Type, got)
		}
		s.expect(t, string(s.o.Spec.Type), "Failed Superseded")
	}
}

func TestProtectionThatComesBeforeTheGrantStopsTheRestore(t *testing.T) {
	s := runningInPlace(t)
	protected(s)
	s.expect(t, "protected", "Failed RestoreSourceInvalid")
}

func TestAGrantThatNobodyWaitsForIsWithdrawnAndFinishedOnlyIfBegun(t *testing.T) {
	s := runningInPlace(t)
	s.Restore.SafetyBackup = "safety"
	granted := NextInPlace(s.Inputs, s.o)
	if WithoutFinishedRequests(granted, s.Operations).Replacement.Withdrawn {
		t.Fatal("the grant of a running operation is withdrawn")
	}
	s.o.Status.Phase = v1alpha1.OperationFailed
	withdrawn := deployment.Numbered(granted, WithoutFinishedRequests(granted, s.Operations))
	for name, c := range map[string]struct {
		runner       protocol.InstanceStatus
		stays        bool
		replacements int32
	}{
		"not heard of": {protocol.InstanceStatus{AcceptedSequence: granted.Sequence}, true, 0},
		"never begun":  {protocol.InstanceStatus{AcceptedSequence: withdrawn.Sequence}, false, 0},
		"begun":        {protocol.InstanceStatus{AcceptedSequence: withdrawn.Sequence, Replacement: protocol.Replacement{Operation: s.o.UID}}, true, 0},
		"done":         {protocol.InstanceStatus{Replacement: protocol.Replacement{Operation: s.o.UID, Done: true}}, false, 1},
	} {
		if got := deployment.FollowReplacement(withdrawn, c.runner); !withdrawn.Replacement.Withdrawn || (got.Replacement != nil) != c.stays || got.Replacements != c.replacements {
			t.Errorf("%s: got %+v after %d replacements", name, got.Replacement, got.Replacements)
		}
	}
}
