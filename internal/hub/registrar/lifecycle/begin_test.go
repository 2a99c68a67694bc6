package lifecycle

import (
	"testing"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestOptInWithoutAGrantWaitsUnstampedAndUncontacted(t *testing.T) {
	s := newSim(t)
	s.expect(v1alpha1.ReasonRegistrationAwaitingGrant, bootstrapping)
	s.expectBlockers(v1alpha1.ReasonRegistrationAwaitingGrant)
	equal(t, "contacts", false, s.record.MayConnect())
	equal(t, "labels", nil, s.Source.Chain.Selected)

	s.grant("first")
	s.expect(v1alpha1.ReasonRegistered, active)
	equal(t, "generation", 1, s.record.Generation)
	equal(t, "binding", &s.existing, s.record.Binding)
	equal(t, "labels", []string{"postgresql"}, s.Source.Chain.Selected)
	s.expectBlockers()
	s.expectRelease(v1alpha1.RemoteReleaseNotStarted)
}

func TestOnlyAnOptedInClusterOfALiveProjectGetsAPlane(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*sim)
		want   bool
	}{
		"opted in":           {func(*sim) {}, true},
		"not annotated":      {(*sim).optOut, false},
		"another value":      {func(s *sim) { s.cluster().OptIn = kubedc.OptInUnrecognized }, false},
		"cluster deleting":   {func(s *sim) { s.cluster().Deleting = true }, false},
		"Project deleting":   {(*sim).deleteProject, false},
		"Project unreadable": {func(s *sim) { s.Source.Project.Presence = observed.Unreadable }, false},
		"only a used grant":  {func(s *sim) { s.grant("used").Status.ServedGeneration = 1 }, false},
		"a used and a new":   {func(s *sim) { s.grant("used").Status.ServedGeneration = 1; s.grant("new") }, true},
	} {
		s := newSim(t)
		c.change(s)
		equal(t, name, c.want, WantsPlane(s.observe()))
	}
}

func TestPlaneThatNeverHadAGrantGoesWithTheAnnotationOrTheCluster(t *testing.T) {
	for name, change := range map[string]func(*sim){"annotation": (*sim).optOut, "cluster": (*sim).deleteCluster, "Project": (*sim).deleteProject} {
		s := newSim(t)
		s.converge()
		equal(t, "removable with its "+name, false, Removable(s.record, s.observe()))
		change(s)
		s.converge()
		equal(t, "removable without its "+name, true, Removable(s.record, s.observe()))
	}
}

func TestBootstrappingSaysWhatItWaitsFor(t *testing.T) {
	for reason, c := range map[string]struct {
		change   func(*sim)
		blocker  string
		contacts bool
	}{
		v1alpha1.ReasonBindingUnverifiable:      {change: func(s *sim) { s.chainBroken = true }},
		v1alpha1.ReasonProviderProfileMissing:   {change: func(s *sim) { s.Profile = "" }},
		v1alpha1.ReasonClusterAlreadyRegistered: {change: func(s *sim) { s.Connection.ClaimedByOther = true }},
		v1alpha1.ReasonPreflightFailed:          {change: func(s *sim) { s.Gate = GatePreflightFailed }},
		reasonRegistrarDisabled:                 {change: func(s *sim) { s.Gate = GateDisabled }},
		reasonNoFamilyAnnotated:                 {change: func(s *sim) { s.cluster().Families = nil }},
		reasonNoCommonFamily:                    {change: func(s *sim) { s.Bundles = nil }},
		v1alpha1.ReasonChecksPending: {
			change:  func(s *sim) { s.Unmet = []v1alpha1.Blocker{{Reason: "RunnerSilent", Hint: "Look."}} },
			blocker: "RunnerSilent", contacts: true,
		},
	} {
		t.Run(reason, func(t *testing.T) {
			s := newSim(t)
			s.grant("first")
			healthy := *s
			c.change(s)
			s.expect(reason, bootstrapping)
			if c.blocker == "" {
				c.blocker = reason
			}
			s.expectBlockers(c.blocker)
			equal(t, "contacts", c.contacts, s.record.MayConnect())
			equal(t, "stamped", c.contacts, len(s.Source.Chain.Selected) > 0)

			healthy.record = s.record
			healthy.expect(v1alpha1.ReasonRegistered, active)
		})
	}
}

func TestClusterWithoutClusterAPIHasNoVerifiableBinding(t *testing.T) {
	s := newSim(t)
	s.cluster().ClusterAPI = false
	s.grant("first")
	s.expect(v1alpha1.ReasonBindingUnverifiable, bootstrapping)
	s.expectBlockers(reasonClusterAPIDisabled)
}

func TestClusterThatAnotherPlaneHoldsIsNeverRecordedOrReleased(t *testing.T) {
	s := newSim(t)
	s.grant("first")
	s.connection = ConnectionUnknown
	s.expect(v1alpha1.ReasonChecksPending, bootstrapping)
	s.connection, s.Connection.ClaimedByOther = ConnectionUp, true
	s.expect(v1alpha1.ReasonClusterAlreadyRegistered)
	equal(t, "kube-system UID", "", s.record.Binding.KubeSystemUID)

	s.optOut()
	s.expectRelease(v1alpha1.RemoteReleaseReleased)
}

func TestFamiliesAreTheIntersectionOfAnnotationGrantAndBundles(t *testing.T) {
	s := newSim(t)
	s.cluster().Families = []string{"kafka", "mysql", "postgresql", "valkey"}
	s.Bundles = []string{"mysql", "postgresql", "search", "valkey"}
	s.grant("first", "valkey", "kafka", "search", "postgresql")
	s.expect(v1alpha1.ReasonRegistered, bootstrapping, active)
	equal(t, "families", []string{"postgresql", "valkey"}, s.record.Families)
}

func TestNarrowingTheAnnotationIsNoWithdrawal(t *testing.T) {
	s := activeSim(t)
	s.cluster().Families = nil
	s.expect(v1alpha1.ReasonRegistered)
	equal(t, "families", nil, s.record.Families)
	equal(t, "labels", []string{"postgresql"}, s.Source.Chain.Selected)
	s.expectGrant("first", v1alpha1.GrantBound, "")
}

func TestClosedGateStopsStampingButNotWithdrawal(t *testing.T) {
	s := newSim(t)
	s.grant("first", "postgresql", "valkey")
	s.expect(v1alpha1.ReasonRegistered, bootstrapping, active)
	s.Gate = GatePreflightFailed
	equal(t, "held with nothing to stamp", false, BlockedByGate(s.record, s.observe()))

	s.cluster().Families = []string{"postgresql", "valkey"}
	s.expect(v1alpha1.ReasonRegistered)
	equal(t, "labels", []string{"postgresql"}, s.Source.Chain.Selected)
	equal(t, "held", true, BlockedByGate(s.record, s.observe()))

	s.deleteGrant("first")
	s.expect(v1alpha1.ReasonGrantDeleted, revoking)
	s.advance(grace)
	s.expect(v1alpha1.ReasonGrantDeleted, retiringHeld, retired)
}

func TestProfileIsPinnedForAGeneration(t *testing.T) {
	s := retiredSim(t)
	equal(t, "profile", "metal", s.record.ProviderProfile)
	s.Profile = "cloud"
	s.grant("second")
	s.expect(v1alpha1.ReasonRegistered, bootstrapping, active)
	s.Profile = "roomier"
	s.converge()
	equal(t, "profile", "cloud", s.record.ProviderProfile)
}

func TestCredentialFailureSuspendsAndReturnsToThePreviousPhase(t *testing.T) {
	s := newSim(t)
	s.grant("first")
	s.connection, s.Unmet = ConnectionDown, []v1alpha1.Blocker{{Reason: "RunnerSilent", Hint: "Look."}}
	s.expect(v1alpha1.ReasonCredentialUnusable, bootstrapping, suspended)
	s.expectBlockers(v1alpha1.ReasonCredentialUnusable)
	s.connection = ConnectionUp
	s.expect(v1alpha1.ReasonChecksPending, bootstrapping)
	s.Unmet = nil
	s.expect(v1alpha1.ReasonRegistered, active)

	s.connection = ConnectionDown
	s.expect(v1alpha1.ReasonCredentialUnusable, suspended)
	s.connection = ConnectionUp
	s.expect(v1alpha1.ReasonResumed, active)
}

func TestConnectionWithoutAnAnswerChangesNoPhase(t *testing.T) {
	s := activeSim(t)
	s.connection = ConnectionUnknown
	s.expect(v1alpha1.ReasonRegistered)
	s.connection = ConnectionDown
	s.expect(v1alpha1.ReasonCredentialUnusable, suspended)
	s.connection = ConnectionUnknown
	s.expect(v1alpha1.ReasonCredentialUnusable)
}

func TestBrokenOwnerChainSuspendsWithoutRetiring(t *testing.T) {
	s := activeSim(t)
	s.chainBroken = true
	s.expect(v1alpha1.ReasonBindingUnverifiable, suspended)
	s.expectBlockers(v1alpha1.ReasonBindingUnverifiable)
	s.chainBroken = false
	s.expect(v1alpha1.ReasonResumed, active)
}

func TestFailingCheckLeavesAnActivePlaneActive(t *testing.T) {
	s := activeSim(t)
	s.Unmet = []v1alpha1.Blocker{{Reason: "RunnerSilent", Hint: "Look."}}
	s.expect(v1alpha1.ReasonRegistered)
	s.expectBlockers("RunnerSilent")
}

func TestPlaneThatWasDeletedBeginsPastItsEarlierGenerations(t *testing.T) {
	s := newSim(t)
	s.grant("used").Status.ServedGeneration = 3
	s.grant("new")
	s.expect(v1alpha1.ReasonRegistered, bootstrapping, active)
	equal(t, "generation after a used grant", 4, s.record.Generation)

	s = newSim(t)
	s.Connection.Generation = 5
	s.grant("new")
	s.expect(v1alpha1.ReasonRegistered, bootstrapping, active)
	equal(t, "generation after the runner's pin", 6, s.record.Generation)
}
