package lifecycle

import (
	"testing"
	"time"

	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// retiringSim has one Active disposition left.
func retiringSim(t *testing.T) *sim {
	s := revokingSim(t)
	s.Placements.Active = 1
	s.advance(grace)
	s.expect(v1alpha1.ReasonGrantDeleted, retiringHeld)
	return s
}

func suspendedSim(t *testing.T) *sim {
	s := activeSim(t)
	s.connection = ConnectionDown
	s.expect(v1alpha1.ReasonCredentialUnusable, suspended)
	return s
}

func bootstrappingSim(t *testing.T) *sim {
	s := newSim(t)
	s.grant("first")
	s.Unmet = []v1alpha1.Blocker{{Reason: "RunnerSilent", Hint: "Look."}}
	s.expect(v1alpha1.ReasonChecksPending, bootstrapping)
	return s
}

// beforeRetirement runs a test from each phase that comes before RetiringHeld, with one Active disposition.
func beforeRetirement(t *testing.T, test func(*testing.T, *sim)) {
	for phase, start := range map[v1alpha1.RegistrationPhase]func(*testing.T) *sim{
		bootstrapping: bootstrappingSim, active: activeSim, suspended: suspendedSim, revoking: revokingSim,
	} {
		t.Run(string(phase), func(t *testing.T) {
			s := start(t)
			s.Placements.Active = 1
			test(t, s)
		})
	}
}

func TestPlaneRetiresOnceNoDispositionIsActiveAndKeepsItsFamilies(t *testing.T) {
	s := retiringSim(t)
	s.expectBlockers(reasonDispositionsActive)
	s.Placements = Placements{Unresolved: 1}
	s.cluster().Families = nil
	s.expect(v1alpha1.ReasonGrantDeleted, retired)
	equal(t, "terminalAt", new(storedTime(s.Now)), s.record.TerminalAt)
	equal(t, "families", []string{"postgresql"}, s.record.Families)
}

func TestRetirementStallsAfterItsPeriodAndIsNotLost(t *testing.T) {
	s := retiringSim(t)
	equal(t, "wait", stall, UntilNextDeadline(s.record, s.observe()))
	s.advance(stall - time.Second)
	s.expect(v1alpha1.ReasonGrantDeleted)
	s.advance(time.Second)
	s.expect(v1alpha1.ReasonRetirementStalled)
	s.advance(retention)
	s.expect(v1alpha1.ReasonRetirementStalled)
	s.Placements.Active = 0
	s.expect(v1alpha1.ReasonGrantDeleted, retired)
}

func TestDeclareLostEndsEveryPhaseThatHasNotEnded(t *testing.T) {
	declare := func(_ *testing.T, s *sim) {
		s.Requests.DeclareLost = true
		s.expect(v1alpha1.ReasonDeclaredLost, planeLost)
		s.expectRelease(v1alpha1.RemoteReleasePending, installed...)
	}
	beforeRetirement(t, declare)
	declare(t, retiringSim(t))
}

func TestDeletingClusterRetiresAndVanishedClusterIsLost(t *testing.T) {
	beforeRetirement(t, func(_ *testing.T, s *sim) {
		vanished := *s
		vanished.deleteCluster()
		vanished.expect(v1alpha1.ReasonSourceDeleted, planeLost)

		s.cluster().Deleting = true
		s.expect(v1alpha1.ReasonSourceDeleting, retiringHeld)
		s.advance(2 * window)
		s.expect(v1alpha1.ReasonSourceDeleting)

		detached := *s
		detached.Placements.Active = 0
		detached.expect(v1alpha1.ReasonSourceDeleting, retired)
		for _, s := range []*sim{s, &detached} {
			s.deleteCluster()
			s.expect(v1alpha1.ReasonSourceDeleted, planeLost)
		}
	})
}

func TestRetiredPlaneStaysRetiredWhenItsClusterIsDeletedLater(t *testing.T) {
	s := retiredSim(t)
	s.deleteCluster()
	s.expect(v1alpha1.ReasonGrantDeleted)
}

func TestProjectDeletingOutranksWithdrawalAndWaitsForReceipts(t *testing.T) {
	beforeRetirement(t, func(t *testing.T, s *sim) {
		s.deleteProject()
		s.advance(window / 4)
		s.deleteGrant("first")
		s.deleteCluster()
		s.expect(v1alpha1.ReasonProjectDeleting, retiringHeld)
		equal(t, "wait", 3*window/4, UntilNextDeadline(s.record, s.observe()))

		answered := *s
		answered.Placements.Active = 0
		answered.expect(v1alpha1.ReasonProjectDeleting, retired)

		s.advance(3*window/4 - time.Second)
		s.expect(v1alpha1.ReasonProjectDeleting)
		s.advance(time.Second)
		s.expect(v1alpha1.ReasonProjectDeleting, planeLost)
	})
}

func TestProjectDeletingBoundsARetirementUnderWay(t *testing.T) {
	s := retiringSim(t)
	s.deleteProject()
	s.expect(v1alpha1.ReasonProjectDeleting)
	s.advance(window)
	s.expect(v1alpha1.ReasonProjectDeleting, planeLost)
}

func TestChangedBoundUIDRetiresAndIsLostAfterTheReceiptWindow(t *testing.T) {
	beforeRetirement(t, func(_ *testing.T, s *sim) {
		s.existing.Cluster.UID = "capi-2"
		s.expect(v1alpha1.ReasonIncarnationChanged, retiringHeld)
		s.advance(window)
		s.expect(v1alpha1.ReasonIncarnationChanged, planeLost)
		s.expectRelease(v1alpha1.RemoteReleasePending, installed...)
	})
}

func TestReplacedControlPlaneIsLostAtOnce(t *testing.T) {
	beforeRetirement(t, func(_ *testing.T, s *sim) {
		s.existing.ControlPlane.UID = "tcp-2"
		s.expect(v1alpha1.ReasonIncarnationChanged, retiringHeld, planeLost)
		s.expectRelease(v1alpha1.RemoteReleaseIncarnationGone)
	})
}

func TestAnotherClusterAtTheSameAddressIsAnIncarnationChange(t *testing.T) {
	s := activeSim(t)
	s.existing.KubeSystemUID = "kube-system-2"
	s.expect(v1alpha1.ReasonIncarnationChanged, retiringHeld, retired)
	s.expectRelease(v1alpha1.RemoteReleaseIncarnationGone)
}

func TestChainThatLeadsElsewhereIsAnIncarnationChange(t *testing.T) {
	s := activeSim(t)
	in := s.observe()
	in.Source.Chain.Binding.ControlPlane = v1alpha1.Incarnation{Name: "other-cp", UID: "tcp-2"}
	equal(t, "reason", v1alpha1.ReasonIncarnationChanged, Step(s.record, in).Reason)
}

func TestReleaseRetriesUntilItEnds(t *testing.T) {
	for state, end := range map[v1alpha1.RemoteReleaseState]func(*sim){
		v1alpha1.RemoteReleaseReleased:        func(s *sim) { s.connection, s.releasable = ConnectionUp, true },
		v1alpha1.RemoteReleaseSuperseded:      func(s *sim) { s.connection = ConnectionUp; s.grant("second") },
		v1alpha1.RemoteReleaseIncarnationGone: func(s *sim) { s.existing.ControlPlane.UID = "" },
		v1alpha1.RemoteReleaseAbandoned:       func(s *sim) { s.Requests.AbandonRelease = "gone" },
	} {
		t.Run(string(state), func(t *testing.T) {
			s := activeSim(t)
			s.Periods.RevocationGrace, s.connection = 0, ConnectionDown
			s.optOut()
			s.converge()
			s.optIn()
			s.advance(2 * retention)
			s.expectRelease(v1alpha1.RemoteReleasePending, installed...)
			equal(t, "the grant's copy", s.record.RemoteRelease, s.Grants[0].Status.RemoteRelease)

			end(s)
			if state == v1alpha1.RemoteReleaseAbandoned {
				s.expectRelease(state, installed...)
			} else {
				s.expectRelease(state)
			}
			equal(t, "the grant's copy", s.record.RemoteRelease, s.Grants[0].Status.RemoteRelease)
		})
	}
}

func TestReleaseListsWhatRemains(t *testing.T) {
	s := retiredSim(t)
	in := s.observe()
	in.Connection.Release = v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleasePending, RemainingObjects: []string{"guard"}}
	s.step(in)
	in.Connection.Release.RemainingObjects = installed // a new leader starts over
	s.step(in)
	s.expectRelease(v1alpha1.RemoteReleasePending, "guard")
}

func TestUnreadableControlPlaneDoesNotEndARelease(t *testing.T) {
	s := retiredSim(t)
	in := s.observe()
	in.Source.Bound.ControlPlane = observed.Unreadable
	equal(t, "pending", true, Step(s.record, in).ReleasePending())
}

func TestDeletionIsHeldAndNamesEachBlocker(t *testing.T) {
	s := activeSim(t)
	s.Requests.Delete, s.Placements = true, Placements{Active: 1, Deployments: 1}
	held := func(reasons ...string) {
		t.Helper()
		s.converge()
		equal(t, "deletion blockers", reasons, reasonsOf(t, DeletionBlockers(s.record, s.observe())))
		equal(t, "removable", len(reasons) == 0, Removable(s.record, s.observe()))
	}
	held(reasonRegistrationNotEnded, reasonDispositionsActive, reasonDeploymentsRemain)
	s.Requests.DeclareLost, s.Placements = true, Placements{Unresolved: 1}
	held(reasonDispositionsUnresolved, reasonRemoteReleasePending)
	s.Placements = Placements{}
	held(reasonRemoteReleasePending)
	s.Requests.AbandonRelease = "gone"
	held()
}

func TestPlaneIsCollectedAfterTheRetentionPeriodUnlessItHoldsSomething(t *testing.T) {
	s := retiredSim(t)
	s.releasable = true
	s.converge()
	equal(t, "wait", retention, UntilNextDeadline(s.record, s.observe()))
	s.advance(retention - time.Second)
	equal(t, "removable early", false, Removable(s.record, s.observe()))
	s.advance(time.Second)
	equal(t, "removable", true, Removable(s.record, s.observe()))
	s.Placements.Unresolved = 1
	equal(t, "removable while unresolved", false, Removable(s.record, s.observe()))
}
