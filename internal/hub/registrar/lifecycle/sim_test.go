package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	bootstrapping = v1alpha1.RegistrationBootstrapping
	active        = v1alpha1.RegistrationActive
	suspended     = v1alpha1.RegistrationSuspended
	revoking      = v1alpha1.RegistrationRevoking
	retiringHeld  = v1alpha1.RegistrationRetiringHeld
	retired       = v1alpha1.RegistrationRetired
	planeLost     = v1alpha1.RegistrationPlaneLost

	grace     = 72 * time.Hour
	window    = 2 * time.Minute
	stall     = 24 * time.Hour
	retention = 365 * 24 * time.Hour
)

var installed = []string{"trust", "guard"}

// sim simulates the surroundings of one plane. Its fields are the true state, and observe returns what a registrar would see.
type sim struct {
	t *testing.T
	Inputs
	record Record

	// existing are the CAPI Cluster and control plane that exist; an empty UID is a deleted one.
	existing    v1alpha1.ClusterBinding
	chainBroken bool
	connection  ConnectionState
	// releasable lets a pending release succeed.
	releasable bool
	// phases are those entered since the last expectation.
	phases []v1alpha1.RegistrationPhase
}

// newSim has an opted-in, healthy cluster without a grant or a plane.
func newSim(t *testing.T) *sim {
	s := &sim{t: t, connection: ConnectionUp, existing: v1alpha1.ClusterBinding{
		Cluster:       v1alpha1.Incarnation{Name: "db", UID: "capi-1"},
		ControlPlane:  v1alpha1.Incarnation{Name: "db-cp", UID: "tcp-1"},
		KubeSystemUID: "kube-system-1",
	}}
	s.Inputs = Inputs{
		Now:     time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		Periods: Periods{RevocationGrace: grace, ReceiptWindow: window, RetirementStall: stall, RecordRetention: retention},
		Gate:    GateOpen,
		Bundles: []string{"postgresql", "valkey"},
		Profile: "metal",
	}
	s.Source.Project.Presence = observed.Present
	s.Source.Cluster = kubedc.Seen[kubedc.Cluster]{
		Presence: observed.Present,
		Value:    kubedc.Cluster{ClusterAPI: true, OptIn: kubedc.OptInEnabled, Families: []string{"postgresql"}},
	}
	return s
}

// activeSim has an Active plane with the grant "first".
func activeSim(t *testing.T) *sim {
	s := newSim(t)
	s.grant("first")
	s.expect(v1alpha1.ReasonRegistered, bootstrapping, active)
	return s
}

func revokingSim(t *testing.T) *sim {
	s := activeSim(t)
	s.deleteGrant("first")
	s.expect(v1alpha1.ReasonGrantDeleted, revoking)
	return s
}

// retiredSim still has its release pending.
func retiredSim(t *testing.T) *sim {
	s := revokingSim(t)
	s.advance(grace)
	s.expect(v1alpha1.ReasonGrantDeleted, retiringHeld, retired)
	return s
}

func (s *sim) cluster() *kubedc.Cluster { return &s.Source.Cluster.Value }
func (s *sim) advance(d time.Duration)  { s.Now = s.Now.Add(d) }
func (s *sim) optOut()                  { s.cluster().OptIn = kubedc.OptInAbsent }
func (s *sim) optIn()                   { s.cluster().OptIn = kubedc.OptInEnabled }
func (s *sim) deleteProject()           { s.Source.Project.Value.DeletedAt = new(s.Now) }

func (s *sim) deleteCluster() {
	s.Source.Cluster = kubedc.Seen[kubedc.Cluster]{Presence: observed.Absent}
}

// grant stamps the grant as admission does.
func (s *sim) grant(name string, families ...string) *v1alpha1.ServiceDataPlaneGrant {
	if families == nil {
		families = []string{"postgresql"}
	}
	grant := &v1alpha1.ServiceDataPlaneGrant{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Generation: 1, CreationTimestamp: storedTime(s.Now)},
		Spec:       v1alpha1.ServiceDataPlaneGrantSpec{Families: families},
	}
	if r := s.record; r.Grant != nil && (!r.Live() || Withdrawal(r, s.Inputs) != "") {
		grant.Status.FollowsWithdrawalOf = r.Grant.UID
	}
	s.Grants = append(s.Grants, grant)
	return grant
}

func (s *sim) deleteGrant(name string) {
	s.Grants = slices.DeleteFunc(s.Grants, func(g *v1alpha1.ServiceDataPlaneGrant) bool { return g.Name == name })
}

func (s *sim) observe() Inputs {
	in := s.Inputs
	chain := &in.Source.Chain
	chain.Presence = observed.Absent
	if !s.chainBroken && s.existing.Cluster.UID != "" && s.existing.ControlPlane.UID != "" {
		chain.Presence, chain.Binding = observed.Present, v1alpha1.ClusterBinding{Cluster: s.existing.Cluster, ControlPlane: s.existing.ControlPlane}
	}
	in.Connection.Release = v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseNotStarted, RemainingObjects: installed}
	binding := s.record.Binding
	if binding == nil {
		return in
	}
	presence := map[bool]observed.Presence{true: observed.Present, false: observed.Absent}
	in.Source.Bound.Cluster = presence[binding.Cluster == s.existing.Cluster]
	in.Source.Bound.ControlPlane = presence[binding.ControlPlane == s.existing.ControlPlane]
	if s.record.MayConnect() || s.record.ReleasePending() {
		in.Connection.State = s.connection
	}
	if in.Connection.State == ConnectionUp {
		in.Connection.KubeSystemUID = s.existing.KubeSystemUID
		if s.record.ReleasePending() && s.releasable {
			in.Connection.Release = v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseReleased}
		}
	}
	return in
}

// step makes one decision and carries out its effects. It reports whether anything changed.
func (s *sim) step(in Inputs) bool {
	before := s.record
	s.record = Step(before, in)
	if s.record.Phase != before.Phase {
		s.phases = append(s.phases, s.record.Phase)
	}
	labels := Labels(s.record, in)
	s.Source.Chain.Selected = append(s.Source.Chain.Selected, labels...)
	summary := PlaneSummary{Record: s.record, Name: "dp", Ready: s.record.Phase == active && len(in.Unmet) == 0}
	for i, status := range GrantStatuses(summary, in) {
		in.Grants[i].Status = status
	}
	return len(labels) > 0 || !equality.Semantic.DeepEqual(before, s.record)
}

func (s *sim) converge() {
	s.t.Helper()
	for range 20 {
		if !s.step(s.observe()) {
			return
		}
	}
	s.t.Fatalf("the record does not converge: %v", s.phases)
}

// expect steps until nothing changes, and checks the phases that were entered and the last reason.
func (s *sim) expect(reason string, phases ...v1alpha1.RegistrationPhase) {
	s.t.Helper()
	s.converge()
	if !slices.Equal(s.phases, phases) || s.record.Reason != reason {
		s.t.Fatalf("entered %v and is %s (%s), want %v and %s", s.phases, s.record.Phase, s.record.Reason, phases, reason)
	}
	s.phases = nil
}

func (s *sim) expectGrant(name string, phase v1alpha1.GrantPhase, reason string) v1alpha1.ServiceDataPlaneGrantStatus {
	s.t.Helper()
	status := s.Inputs.grant(types.UID(name)).Status
	if status.Phase != phase || status.Reason != reason {
		s.t.Errorf("grant %s is %s (%s), want %s (%s)", name, status.Phase, status.Reason, phase, reason)
	}
	return status
}

func (s *sim) expectBlockers(reasons ...string) {
	s.t.Helper()
	equal(s.t, "blockers", reasons, reasonsOf(s.t, Blockers(s.record, s.observe())))
}

func (s *sim) expectRelease(state v1alpha1.RemoteReleaseState, remaining ...string) {
	s.t.Helper()
	s.converge()
	equal(s.t, "remote release", &v1alpha1.RemoteRelease{State: state, RemainingObjects: remaining}, s.record.RemoteRelease)
}

func reasonsOf(t *testing.T, blockers []v1alpha1.Blocker) []string {
	t.Helper()
	var reasons []string
	for _, blocker := range blockers {
		if blocker.Hint == "" {
			t.Errorf("blocker %s has no hint", blocker.Reason)
		}
		reasons = append(reasons, blocker.Reason)
	}
	return reasons
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
