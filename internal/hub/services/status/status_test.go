package status

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// monday is hours away from the plan's backup schedule and maintenance window, both of which show in a status.
var monday = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

// healthy is a service that has been Ready for an hour.
func healthy(t *testing.T) Input {
	in := Input{Decisions: Decisions{Satisfied: true}, BucketClaim: observed.Present}
	in.State = placement.State{
		Service:     apitest.Service("db"),
		Disposition: disposition.New(apitest.Placement("db"), v1alpha1.OutcomeActive, disposition.CausePlaced, monday),
		Deployment:  &v1alpha1.ServiceDeployment{},
		Plane:       apitest.ActivePlane(),
		Watched:     true, Now: monday,
		Instance: remote.InstanceObservation{StatusPresence: observed.Present, Status: protocol.InstanceStatus{
			AppliedRevision: 1,
			Engine:          &protocol.Engine{Ready: protocol.Passed(), Connectivity: protocol.Passed(), Backup: protocol.Passed(), ReadyInstances: 1},
		}},
	}
	in.Disposition.Status.DispatchedAt = new(metav1.NewTime(monday))
	pinned := catalog.Entries{Plan: apitest.Plan(t), Class: apitest.Class(t)}.Pinned()
	in.Deployment.Spec, _ = deployment.Revise(deployment.Unrevised(in.Disposition.Spec), in.Service.Spec, pinned, deployment.Storage{Bucket: "bucket"}, monday)
	in.Service.Status = Derive(in)
	in.Now = in.Now.Add(time.Hour)
	return in
}

func failing(check string) func(*Input) {
	return func(in *Input) {
		in.Plane.Status.Conditions = append(in.Plane.Status.Conditions, metav1.Condition{Type: check, Status: metav1.ConditionFalse})
	}
}

func TestReadyNamesTheWeightiestTrouble(t *testing.T) {
	retiring := func(in *Input) { in.Plane.Status.Registration.Phase = v1alpha1.RegistrationRetiringHeld }
	revoking := func(in *Input) { in.Plane.Status.Registration.Phase = v1alpha1.RegistrationRevoking }
	noEgress := failing(v1alpha1.ConditionEgressReady)
	diskFull := func(in *Input) { in.Instance.Status.Engine.Ready = protocol.Failed(protocol.ReasonDiskFull) }
	noAdapter := failing(v1alpha1.ConditionAdapterCoverage)
	ownFamilyFails := func(in *Input) { in.Plane.Status.ReadyFamilies = []string{"other"} }
	used := func(percent int32) func(*Input) {
		return func(in *Input) { in.Instance.Status.Engine.UsedPercent = percent }
	}
	noStandby := func(in *Input) {
		in.Instance.Status.Engine.Replication = new(protocol.Failed(protocol.ReasonNoSynchronousStandby))
	}
	pair := func(in *Input) {
		in.Deployment.Spec.Catalog.Plan.Topology.HA, in.Deployment.Spec.Configuration.Size.Instances = true, 2
	}
	type changes = []func(*Input)

	for _, c := range []struct {
		changes changes
		reason  string
		phase   v1alpha1.ServicePhase
		stale   bool
	}{
		{nil, reasonAvailable, v1alpha1.ServiceReady, false},
		{changes{diskFull, noEgress, revoking, retiring}, v1alpha1.ReasonDataPlaneRetired, v1alpha1.ServiceDegraded, false},
		{changes{diskFull, noEgress, revoking}, v1alpha1.ReasonDataPlaneRevoking, v1alpha1.ServiceDegraded, false},
		{changes{diskFull, noEgress}, v1alpha1.ReasonDataPlaneDegraded, v1alpha1.ServiceDegraded, false},
		{changes{noAdapter, failing(v1alpha1.ConditionBundleReady)}, reasonAvailable, v1alpha1.ServiceReady, false},
		{changes{noAdapter, ownFamilyFails}, v1alpha1.ReasonDataPlaneDegraded, v1alpha1.ServiceDegraded, false},
		{changes{used(89)}, reasonAvailable, v1alpha1.ServiceReady, false},
		{changes{used(90)}, "DiskFull", v1alpha1.ServiceDegraded, false},
		{changes{noStandby}, reasonAvailable, v1alpha1.ServiceReady, false},
		{changes{noStandby, pair}, "NoSynchronousStandby", v1alpha1.ServiceDegraded, false},
		{changes{func(in *Input) { in.Instance.Status.Engine.Drain = new(protocol.Failed(protocol.ReasonOnlyCopy)) }}, reasonAvailable, v1alpha1.ServiceReady, false},
		{changes{diskFull}, "DiskFull", v1alpha1.ServiceDegraded, false},
		{changes{failing(v1alpha1.ConditionRunnerHeartbeatFresh)}, v1alpha1.ReasonDataPlaneDegraded, v1alpha1.ServiceDegraded, true},
		{changes{failing(v1alpha1.ConditionNodesReady), failing(v1alpha1.ConditionFamilyAdmissionReady)}, reasonAvailable, v1alpha1.ServiceReady, false},
		{changes{failing(v1alpha1.ConditionObjectStoreReachable)}, v1alpha1.ReasonBackupStoreUnreachable, v1alpha1.ServiceDegraded, false},
		{changes{func(in *Input) { in.BucketClaim = observed.Absent }}, v1alpha1.ReasonBucketClaimMissing, v1alpha1.ServiceDegraded, false},
		{changes{func(in *Input) { in.Deployment.Spec.Configuration.Backup = nil }}, reasonAvailable, v1alpha1.ServiceReady, false},
		{changes{func(in *Input) { in.Instance = remote.InstanceObservation{} }}, "StatusUnreadable", v1alpha1.ServiceDegraded, true},
		{changes{func(in *Input) { in.Service.Generation, in.Deployment.Spec.Revision = 2, 2 }}, reasonApplying, v1alpha1.ServiceProvisioning, false},
		{changes{func(in *Input) { in.Service.Generation, in.Satisfied = 2, false }}, reasonApplying, v1alpha1.ServiceProvisioning, false},
		{changes{func(in *Input) { in.Disposition.Status.Outcome = v1alpha1.OutcomeRetained }}, v1alpha1.ReasonDataPlaneRetired, v1alpha1.ServiceRetained, true},
		{changes{func(in *Input) { in.Disposition.Status.Outcome = v1alpha1.OutcomeSourceDestroyed }}, v1alpha1.ReasonDataPlaneRetired, v1alpha1.ServiceFailed, true},
	} {
		in := healthy(t)
		for _, change := range c.changes {
			change(&in)
		}
		got := Derive(in)
		ready := meta.FindStatusCondition(got.Conditions, v1alpha1.ConditionReady)
		stale := meta.IsStatusConditionTrue(got.Conditions, v1alpha1.ConditionStale)
		if ready.Reason != c.reason || (ready.Status == metav1.ConditionTrue) != (c.phase == v1alpha1.ServiceReady) || got.Phase != c.phase || stale != c.stale {
			t.Errorf("got %s, Ready=%s (%s), stale %t; want %s (%s), stale %t", got.Phase, ready.Status, ready.Reason, stale, c.phase, c.reason, c.stale)
		}

		in.Service.Status, in.Now = got, in.Now.Add(time.Hour)
		if diff := cmp.Diff(got, Derive(in)); diff != "" {
			t.Errorf("%s: time alone changed the status:\n%s", c.reason, diff)
		}
	}
}

func TestANewLeaderKeepsTheStatusUntilItHasLooked(t *testing.T) {
	in := healthy(t)
	in.Watched, in.Instance = false, remote.InstanceObservation{}
	if diff := cmp.Diff(in.Service.Status, Derive(in)); diff != "" {
		t.Error(diff)
	}
}

func TestEngineTroubleComesWithTheCommandToRun(t *testing.T) {
	in := healthy(t)
	in.Instance.Status.Engine.Ready = protocol.Failed(protocol.ReasonUnschedulable)
	got := Derive(in)
	message := meta.FindStatusCondition(got.Conditions, v1alpha1.ConditionEngineReady).Message
	if !strings.HasSuffix(message, "In cluster db-cluster, run: kubectl -n svc-db describe pods") || !got.LastObservedAt.Time.Equal(in.Now) {
		t.Errorf("got %q, last observed at %s", message, got.LastObservedAt)
	}
}

func TestAFamilyWordsItsOwnAdvice(t *testing.T) {
	for reason, want := range map[protocol.Reason]string{
		protocol.ReasonEngineStuck:         "step in. In cluster db-cluster, run: kubectl -n svc-db describe clusters.postgresql.cnpg.io",
		protocol.ReasonBackupFailing:       "run: kubectl -n svc-db describe backups.postgresql.cnpg.io",
		protocol.ReasonArchivingFailing:    "log will fill the volumes. Check the bucket and its keys. In cluster db-cluster, run: kubectl -n svc-db logs -l cnpg.io/cluster --tail=50",
		protocol.ReasonBackupPluginMissing: "The Barman Cloud plugin is not installed. In cluster db-cluster, run: kubectl -n cnpg-system get pods",
	} {
		in := healthy(t)
		in.Instance.Status.Engine.Ready = protocol.Failed(reason)
		if got := meta.FindStatusCondition(Derive(in).Conditions, v1alpha1.ConditionEngineReady).Message; !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q, want it to end in %q", reason, got, want)
		}
	}
}
