package health

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

var both = []string{"postgresql", "valkey"}

func healthy() Input {
	good := remote.Health{State: remote.Healthy}
	bundle := v1alpha1.ServiceFamilyBundleSpec{MinRunnerVersion: "0.9.0", MinAdapterVersion: 2}
	return Input{
		Stage:     StageManaged,
		Inventory: Inventory{Presence: observed.Present},
		Needs: Needs{
			Bundles: map[string]v1alpha1.ServiceFamilyBundleSpec{"postgresql": bundle, "valkey": bundle},
			Profile: &v1alpha1.ProviderProfileSpec{
				ControlPlane:           v1alpha1.ControlPlaneHosted,
				DefaultEgressProbeURLs: []string{"https://registry.example/v2/"},
				MinWorkerCPU:           new(resource.MustParse("3")),
				MinWorkerMemory:        new(resource.MustParse("6Gi")),
			},
			ObjectStores: []string{"https://store.example"},
		},
		Observation: remote.PlaneObservation{
			Mode: remote.Manage, Connection: good, Enrolment: good, StateGuard: good, BackupAdmission: good,
			Heartbeat: remote.HeartbeatFresh, ReportHealth: good,
			Report: &protocol.Report{
				RunnerVersion: "0.10.0",
				Families: []protocol.Family{
					{Name: "postgresql", AdapterVersion: 2, Admission: protocol.Passed()},
					{Name: "valkey", AdapterVersion: 2, Admission: protocol.Passed()},
				},
				Egress:       []protocol.Check{protocol.Passed()},
				ObjectStore:  new(protocol.Passed()),
				InClusterAPI: protocol.Passed(),
				Discovery:    &protocol.Discovery{},
				Nodes:        &protocol.Nodes{Workers: 3, AverageCPUMillis: 3000, AverageMemoryBytes: 6 << 30},
			},
		},
	}
}

// outcome is an assessment without its messages.
type outcome struct {
	NotTrue     []string
	Unfit       bool
	Families    []string
	ObjectStore bool
}

func outcomeOf(a Assessment) outcome {
	o := outcome{Unfit: !a.Fit, Families: a.ReadyFamilies, ObjectStore: cmp.Equal(a.Capabilities, []string{v1alpha1.CapabilityProjectObjectStore})}
	for _, c := range a.Conditions {
		if c.Status != metav1.ConditionTrue {
			o.NotTrue = append(o.NotTrue, c.Type+"="+string(c.Status)+"/"+c.Reason)
		}
	}
	return o
}

func TestEachFailureHasItsEffectAndNoOther(t *testing.T) {
	unreachable := protocol.Failed(protocol.ReasonUnreachable)
	refused := remote.Health{State: remote.Failed, Reason: remote.ReasonWriteRefused}
	unfit := func(condition string) outcome { return outcome{[]string{condition}, true, both, true} }
	for _, c := range []struct {
		change func(*Input, *protocol.Report)
		want   outcome
	}{
		{func(*Input, *protocol.Report) {}, outcome{nil, false, both, true}},
		{
			func(in *Input, _ *protocol.Report) { in.Inventory.Presence = observed.Absent },
			outcome{[]string{"CapacityInventoryReady=False/InventoryMissing", "InstructionsVerified=Unknown/InventoryMissing"}, true, both, true},
		},
		{func(in *Input, _ *protocol.Report) { in.Inventory.Unverified = 1 }, outcome{[]string{"InstructionsVerified=False/UnverifiableInstructions"}, false, both, true}},
		{func(in *Input, _ *protocol.Report) { in.Observation.Enrolment = refused }, unfit("Enrolled=False/WriteRefused")},
		{func(in *Input, _ *protocol.Report) { in.Observation.StateGuard = refused }, unfit("RunnerStateProtected=False/WriteRefused")},
		{func(in *Input, _ *protocol.Report) { in.Observation.Heartbeat = remote.HeartbeatStale }, unfit("RunnerHeartbeatFresh=False/HeartbeatStale")},
		{func(_ *Input, r *protocol.Report) { r.Egress[0] = unreachable }, unfit("EgressReady=False/Unreachable")},
		{func(_ *Input, r *protocol.Report) { r.Discovery = nil }, unfit("CapabilitiesDiscovered=False/ReadFailed")},
		{func(_ *Input, r *protocol.Report) { r.InClusterAPI = unreachable }, unfit("InClusterAPIHealthy=False/Unreachable")},
		{func(_ *Input, r *protocol.Report) { r.Nodes.AverageCPUMillis-- }, unfit("WorkerShapeQualified=False/WorkersTooSmall")},
		{func(_ *Input, r *protocol.Report) { r.Nodes.AverageMemoryBytes-- }, unfit("WorkerShapeQualified=False/WorkersTooSmall")},
		{func(_ *Input, r *protocol.Report) { r.Nodes.Workers = 0 }, unfit("WorkerShapeQualified=False/NoWorkers")},
		{func(_ *Input, r *protocol.Report) { r.Nodes.NotReady = 1 }, outcome{[]string{"NodesReady=False/NodesNotReady"}, false, both, true}},
		{func(_ *Input, r *protocol.Report) { r.ObjectStore = &unreachable }, outcome{[]string{"ObjectStoreReachable=False/Unreachable"}, false, both, false}},
		{
			func(in *Input, _ *protocol.Report) { in.Needs.ObjectStores = []string{"https://a", "https://b"} },
			outcome{[]string{"ObjectStoreReachable=False/ObjectStoreEndpointsConflict"}, false, both, false},
		},
		{func(_ *Input, r *protocol.Report) { r.RunnerVersion = "0.8.9" }, outcome{[]string{"BundleReady=False/RunnerOutdated"}, true, nil, true}},
		{func(_ *Input, r *protocol.Report) { r.RunnerVersion = "" }, outcome{[]string{"BundleReady=False/RunnerOutdated"}, true, nil, true}},
		{func(_ *Input, r *protocol.Report) { r.Families[1].AdapterVersion = 1 }, outcome{[]string{"AdapterCoverage=False/AdapterOutdated"}, false, both[:1], true}},
		{
			func(_ *Input, r *protocol.Report) {
				r.Families[0].Admission, r.Families[1].Admission = unreachable, unreachable
			},
			outcome{[]string{"FamilyAdmissionReady=False/Unreachable"}, false, nil, true},
		},
	} {
		in := healthy()
		c.change(&in, in.Observation.Report)
		a := Assess(in)
		if diff := cmp.Diff(c.want, outcomeOf(a), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%v (-want +got):\n%s", c.want.NotTrue, diff)
		}
		if blocked := c.want.Unfit || len(c.want.Families) == 0; blocked != (len(a.Unmet) == 1) {
			t.Errorf("%v: the blockers are %v", c.want.NotTrue, a.Unmet)
		}
	}
}

// afterHealthy has the status that the reconcile of a healthy plane stored.
func afterHealthy() (Input, Assessment) {
	in := healthy()
	a := Assess(in)
	in.Stored.Conditions = a.Conditions
	in.Stored.ReadyFamilies, in.Stored.Capabilities, in.Stored.RunnerVersion = a.ReadyFamilies, a.Capabilities, a.RunnerVersion
	return in, a
}

func TestStoredResultsStandWhileAnAnswerIsOnItsWay(t *testing.T) {
	for name, change := range map[string]func(*remote.PlaneObservation){
		"connecting":       func(o *remote.PlaneObservation) { *o = remote.PlaneObservation{Mode: remote.Manage} },
		"no heartbeat yet": func(o *remote.PlaneObservation) { o.Heartbeat = remote.HeartbeatUnknown },
		"new settings": func(o *remote.PlaneObservation) {
			o.Report, o.ReportHealth = nil, remote.Health{State: remote.Failed, Reason: remote.ReasonReportOutdated}
		},
	} {
		in, want := afterHealthy()
		change(&in.Observation)
		in.Inventory.Presence = observed.Unreadable
		if diff := cmp.Diff(want, Assess(in)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestNothingIsTrueUnlessItWasChecked(t *testing.T) {
	for name, change := range map[string]func(*Input){
		"never answered": func(in *Input) {
			in.Stored, in.Observation = v1alpha1.ServiceDataPlaneStatus{}, remote.PlaneObservation{Mode: remote.Manage}
		},
		"unreachable": func(in *Input) {
			in.Observation.Connection = remote.Health{State: remote.Failed, Reason: remote.ReasonUnreachable}
		},
		"no Secret": func(in *Input) { in.Fault = SecretFault(kubedc.Credential{Presence: observed.Absent}) },
		"ended":     func(in *Input) { in.Stage, in.Observation = StageEnded, remote.PlaneObservation{} },
	} {
		in, _ := afterHealthy()
		// The inventory outlasts a connection.
		in.Inventory.Presence = observed.Absent
		change(&in)
		a := Assess(in)
		if got := outcomeOf(a); len(got.NotTrue) != len(a.Conditions) || a.Fit || len(a.ReadyFamilies)+len(a.Capabilities) > 0 {
			t.Errorf("%s: %+v", name, a)
		}
	}
}

func TestRunnerStateGuardIsGatedAfterRetirement(t *testing.T) {
	in, _ := afterHealthy()
	in.Stage = StageEnded
	if got := meta.FindStatusCondition(Assess(in).Conditions, v1alpha1.ConditionRunnerStateProtected); got.Reason != v1alpha1.ReasonInstallGated {
		t.Errorf("RunnerStateProtected is %+v", got)
	}
}

func TestAtMostFiveNodesAreNamed(t *testing.T) {
	in := healthy()
	in.Observation.Report.Nodes.NotReady, in.Observation.Report.Nodes.NotReadyNames = 9, strings.Fields("a b c d e f")
	if got := meta.FindStatusCondition(Assess(in).Conditions, v1alpha1.ConditionNodesReady).Message; !strings.Contains(got, "9 (a, b, c, d, e)") {
		t.Errorf("NodesReady says %q", got)
	}
}

func TestAPlaneShowsTheLastReportedOperatorsOfItsOwnFamilies(t *testing.T) {
	in := healthy()
	report := in.Observation.Report
	report.Families[0].OperatorVersion = "1.30.2"
	report.Families = append(report.Families, protocol.Family{Name: "made-up", OperatorVersion: "1.0"})
	want := []v1alpha1.EngineOperator{{Family: "postgresql", Version: "1.30.2"}}
	if diff := cmp.Diff(want, Assess(in).EngineOperators); diff != "" {
		t.Error(diff)
	}
	in.Stored.EngineOperators, in.Observation = want, remote.PlaneObservation{}
	if diff := cmp.Diff(want, Assess(in).EngineOperators); diff != "" {
		t.Errorf("without a report: %s", diff)
	}
}
