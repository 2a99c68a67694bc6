package operation

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const higherImage = "example.com/postgresql:18.1"

// healthyPair has the primary db-1 and the standby db-2, a current runner, and a plan that offers everything.
func healthyPair(s *scenario) {
	s.Plan.Operations.Allowed, s.Plan.Operations.AutoApprove = v1alpha1.OperationTypes(), v1alpha1.OperationTypes()
	s.Plan.AllowedImages, s.Plan.Topology.HA = append(s.Plan.AllowedImages, higherImage), true
	s.Deployment.Configuration.Size.Instances = 2
	engine := s.Runner.Engine
	engine.UID, engine.Primary, engine.Standbys, engine.ReadyInstances, engine.Replication = "engine", 1, []int32{2}, 2, new(protocol.Passed())
	engine.Features = []protocol.Feature{protocol.FeaturePromote, protocol.FeatureRestart, protocol.FeatureHibernated, protocol.FeatureUpgrade}
}

func engineHas(edit func(*protocol.Engine)) change {
	return func(s *scenario) { edit(s.Runner.Engine) }
}

func publishes(key protocol.BackupKey, phase protocol.BackupPhase) change {
	return func(s *scenario) {
		s.Runner.Publication = &protocol.Publication{Backups: []protocol.PublishedBackup{{Key: key, Phase: phase}}}
		s.RecordedBackups = []string{string(key)}
	}
}

func switchTo(instance string) change {
	return is(v1alpha1.OperationSwitchover, asked{TargetInstance: instance})
}

func upgradeMajor(image string) change {
	return is(v1alpha1.OperationMajorUpgrade, asked{ImageName: image})
}

var (
	failOver    = is(v1alpha1.OperationFailover, asked{})
	restartAll  = is(v1alpha1.OperationRestart, asked{})
	hibernate   = is(v1alpha1.OperationHibernate, asked{})
	resume      = is(v1alpha1.OperationResume, asked{})
	primaryDown = engineHas(func(e *protocol.Engine) {
		e.Ready, e.Connectivity = protocol.Failed(protocol.ReasonCrashLooping), protocol.Failed(protocol.ReasonNoPrimary)
	})
)

func asleep(s *scenario) {
	s.Deployment.Hibernated, s.Runner.Engine.Ready = true, protocol.Failed(protocol.ReasonHibernated)
}

func TestWhatPromotionsRestartsHibernationAndMajorUpgradesNeed(t *testing.T) {
	const accepted = "Accepted PendingCommit"
	single := func(s *scenario) { s.Deployment.Configuration.Size.Instances = 1 }
	oldRunner := engineHas(func(e *protocol.Engine) { e.Features = nil })
	backups := func(reason protocol.Reason) change {
		return engineHas(func(e *protocol.Engine) { e.Backup = protocol.Failed(reason) })
	}
	upgrading := beside(v1alpha1.OperationMajorUpgrade, v1alpha1.OperationRunning, "")
	lagging := engineHas(func(e *protocol.Engine) { e.Replication = new(protocol.Failed(protocol.ReasonNoSynchronousStandby)) })
	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"a switchover":                   {changes{switchTo("")}, accepted},
		"a switchover to a standby":      {changes{switchTo("db-2")}, accepted},
		"a switchover to the primary":    {changes{switchTo("db-1")}, "Rejected NoChange"},
		"a switchover to no instance":    {changes{switchTo("db-3")}, "Rejected NoReplica"},
		"a switchover to a bare number":  {changes{switchTo("2")}, "Rejected InvalidParameters"},
		"a switchover of one instance":   {changes{switchTo(""), single}, "Rejected NoReplica"},
		"a switchover with no primary":   {changes{switchTo(""), primaryDown}, "Rejected ClusterNotHealthy"},
		"a switchover after a cut":       {changes{switchTo(""), lagging}, "Rejected ClusterNotHealthy"},
		"a failover with no primary":     {changes{failOver, primaryDown, lagging}, accepted},
		"a failover with no standby":     {changes{failOver, engineHas(func(e *protocol.Engine) { e.Standbys = nil })}, "Rejected NoReplica"},
		"a failover with no report":      {changes{failOver, func(s *scenario) { s.Runner.Engine = nil }}, "Pending ClusterNotHealthy"},
		"a failover of a stuck one":      {changes{failOver, engineIs(protocol.ReasonFailingOver), beside(v1alpha1.OperationSwitchover, v1alpha1.OperationRunning, "")}, accepted},
		"a failover beside a resize":     {changes{failOver, beside(v1alpha1.OperationResize, v1alpha1.OperationRunning, "")}, "Pending OperationConflict"},
		"a failover after a conversion":  {changes{failOver, primaryDown, upgrading}, accepted},
		"a failover during one":          {changes{failOver, primaryDown, upgrading, func(s *scenario) { s.Deployment.Upgrade = &v1alpha1.EngineUpgrade{} }}, "Pending OperationConflict"},
		"a failover while hibernated":    {changes{failOver, asleep}, "Rejected ClusterHibernated"},
		"a restart":                      {changes{restartAll}, accepted},
		"hibernating":                    {changes{hibernate}, accepted},
		"hibernating twice":              {changes{hibernate, asleep}, "Rejected ClusterHibernated"},
		"hibernating a broken engine":    {changes{hibernate, primaryDown}, "Rejected ClusterNotHealthy"},
		"hibernating during a backup":    {changes{hibernate, publishes("20260302020000", protocol.BackupRunning)}, "Pending OperationConflict"},
		"resuming":                       {changes{resume, asleep}, accepted},
		"resuming what runs":             {changes{resume}, "Rejected NoChange"},
		"a major upgrade":                {changes{upgradeMajor(higherImage)}, accepted},
		"an upgrade to the same major":   {changes{upgradeMajor(nextImage)}, "Rejected ImageNotAllowed"},
		"an upgrade to an unknown image": {changes{upgradeMajor("example.com/postgresql:19.0")}, "Rejected ImageNotAllowed"},
		"an upgrade without backups":     {changes{upgradeMajor(higherImage), func(s *scenario) { s.Deployment.Configuration.Backup = nil }}, "Rejected BackupNotConfigured"},
		"an upgrade without archiving":   {changes{upgradeMajor(higherImage), backups(protocol.ReasonArchivingFailing)}, "Rejected BackupPreflightFailed"},
		"an upgrade after a bad backup":  {changes{upgradeMajor(higherImage), backups(protocol.ReasonBackupFailing)}, "Rejected BackupPreflightFailed"},
		"an upgrade before any backup":   {changes{upgradeMajor(higherImage), backups(protocol.ReasonBaseBackupPending)}, "Pending ClusterNotHealthy"},
		"an upgrade behind a withdrawn one": {changes{upgradeMajor(higherImage), func(s *scenario) { s.Deployment.Upgrade = &v1alpha1.EngineUpgrade{Withdrawn: true} }},
			"Pending OperationConflict"},

		"a switchover under an old runner": {changes{switchTo(""), oldRunner}, "Pending DataPlaneDegraded"},
		"a failover under an old runner":   {changes{failOver, oldRunner}, "Pending DataPlaneDegraded"},
		"a restart under an old runner":    {changes{restartAll, oldRunner}, "Pending DataPlaneDegraded"},
		"hibernating under an old runner":  {changes{hibernate, oldRunner}, "Pending DataPlaneDegraded"},
		"an upgrade under an old runner":   {changes{upgradeMajor(higherImage), oldRunner}, "Pending DataPlaneDegraded"},
	} {
		newScenario(t, slices.Concat(changes{healthyPair}, c.changes)...).expect(t, name, c.want)
	}
}

// begun accepts the operation and takes its first steps, each of which must be safe to repeat.
func begun(t *testing.T, request change) *scenario {
	s := newScenario(t, healthyPair, request)
	s.o.Status = Next(s.o, s.Inputs)
	s.record(t, func() v1alpha1.ServiceDeploymentSpec { return Apply(*s.Deployment, s.o, s.Now) })
	s.o.Status = Start(s.o, nil, nil, s.Now)
	s.takeStep(t)
	return s
}

func (s *scenario) takeStep(t *testing.T) {
	s.record(t, func() v1alpha1.ServiceDeploymentSpec { return Proceed(s.o, s.Inputs) })
}

func (s *scenario) record(t *testing.T, step func() v1alpha1.ServiceDeploymentSpec) {
	t.Helper()
	s.Deployment = new(step())
	if again := step(); !equality.Semantic.DeepEqual(again, *s.Deployment) {
		t.Errorf("repeating a step of the %s gives %+v", s.o.Spec.Type, again)
	}
}

func TestARequestSucceedsOnlyOnItsOwnEffect(t *testing.T) {
	const running, succeeded, failed = "Running InProgress", "Succeeded Completed", "Failed AdapterFailed"
	promoted := func(target, primary int32, ended bool) change {
		return engineHas(func(e *protocol.Engine) {
			e.Promotion, e.Primary = protocol.Promotion{Operation: "op-uid", Target: target, Ended: ended}, primary
			e.Standbys = []int32{1}
		})
	}
	applied := func(s *scenario) { s.Runner.AppliedRevision = s.Deployment.Revision }
	ownBackup := protocol.ManualBackup("op-uid")
	granted := func(s *scenario) {
		publishes(ownBackup, protocol.BackupCompleted)(s)
		s.takeStep(t)
	}
	stage := func(stage protocol.UpgradeStage) change {
		return engineHas(func(e *protocol.Engine) { e.Upgrade = protocol.UpgradeProgress{Operation: "op-uid", Stage: stage} })
	}
	converted := func(s *scenario) {
		s.Deployment.Upgrade, s.Deployment.Configuration.EngineVersion, s.Runner.Publication = nil, "18", nil
	}
	major := upgradeMajor(higherImage)
	for name, c := range map[string]struct {
		request change
		then    changes
		want    string
	}{
		"a healthy engine that has not switched": {switchTo(""), nil, running},
		"a switchover under way":                 {switchTo(""), changes{promoted(2, 1, false)}, running},
		"a switchover":                           {switchTo(""), changes{promoted(2, 2, true)}, succeeded},
		"a switchover whose old primary is down": {switchTo(""), changes{promoted(2, 2, true), engineIs(protocol.ReasonStandbyDown)}, running},
		"one whose old primary does not answer":  {switchTo(""), changes{promoted(2, 2, true), engineHas(func(e *protocol.Engine) { e.Standbys = nil })}, running},
		"a failover whose old primary is down":   {failOver, changes{promoted(2, 2, true), engineIs(protocol.ReasonStandbyDown)}, succeeded},
		"no standby was fit":                     {switchTo(""), changes{promoted(0, 1, true)}, "Failed NoReplica"},
		"another instance became the primary":    {switchTo(""), changes{promoted(2, 3, true)}, failed},
		"a switchover overtaken by a failover":   {switchTo(""), changes{func(s *scenario) { s.Deployment.Promotion.Operation = "other" }}, "Failed Superseded"},

		"an earlier restart": {restartAll, changes{engineHas(func(e *protocol.Engine) { e.Restarted = "other" })}, running},
		"a restart":          {restartAll, changes{engineHas(func(e *protocol.Engine) { e.Restarted = "op-uid" })}, succeeded},

		"instances that are stopping": {hibernate, changes{applied, engineIs(protocol.ReasonUpdating)}, running},
		"instances that have stopped": {hibernate, changes{applied, engineIs(protocol.ReasonHibernated)}, succeeded},

		"a failed backup before an upgrade":   {major, changes{publishes(ownBackup, protocol.BackupFailed)}, "Failed BackupPreflightFailed"},
		"a conversion":                        {major, changes{granted, stage(protocol.UpgradeConverting), engineIs(protocol.ReasonUpgrading)}, running},
		"an old version that is starting":     {major, changes{granted, stage(protocol.UpgradeReverted), engineIs(protocol.ReasonProvisioning)}, running},
		"an old version that runs again":      {major, changes{granted, stage(protocol.UpgradeReverted)}, failed},
		"an old version that does not start":  {major, changes{granted, stage(protocol.UpgradeReverted), primaryDown}, failed},
		"a new version without a backup":      {major, changes{converted, publishes("base-000000-1", protocol.BackupRunning)}, running},
		"a new version with a backup":         {major, changes{converted, publishes("base-000000-1", protocol.BackupCompleted)}, succeeded},
		"a new version that needs a new size": {major, changes{converted, engineIs(protocol.ReasonDiskFull)}, failed},
	} {
		s := begun(t, c.request)
		for _, change := range c.then {
			change(s)
		}
		s.expect(t, name, c.want)
	}
}

func TestAMajorUpgradeIsAskedForOnlyAfterItsBackup(t *testing.T) {
	s := begun(t, upgradeMajor(higherImage))
	publishes(protocol.ManualBackup(s.o.UID), protocol.BackupCompleted)(s)
	s.RecordedBackups = nil
	s.takeStep(t)
	if s.Deployment.Upgrade != nil || !slices.Contains(s.Deployment.BackupRequests, s.o.UID) {
		t.Fatalf("before the backup has a record: %+v", s.Deployment)
	}
	publishes(protocol.ManualBackup(s.o.UID), protocol.BackupCompleted)(s)
	s.takeStep(t)
	want := v1alpha1.EngineUpgrade{Operation: s.o.UID, Image: higherImage, EngineVersion: "18"}
	if got := s.Deployment; got.Upgrade == nil || *got.Upgrade != want || got.BackupRequests != nil || got.Configuration.EngineVersion != "17" {
		t.Errorf("after the backup: %+v", got)
	}
}

func TestARequestEndsWithItsOperation(t *testing.T) {
	for _, request := range []change{switchTo(""), failOver, restartAll} {
		s := begun(t, request)
		if !HasRequests(WithoutFinishedRequests(*s.Deployment, s.Operations)) {
			t.Errorf("a running %s has no request", s.o.Spec.Type)
		}
		s.o.Status.Phase = v1alpha1.OperationFailed
		if HasRequests(WithoutFinishedRequests(*s.Deployment, s.Operations)) {
			t.Errorf("a failed %s could still run", s.o.Spec.Type)
		}
	}
}
