package lifecycle

import (
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// lostSim has a plane that was declared lost. Its remote release has ended, and spec.declareLost is cleared.
func lostSim(t *testing.T) *sim {
	s := activeSim(t)
	s.Requests.DeclareLost, s.releasable = true, true
	s.expect(v1alpha1.ReasonDeclaredLost, planeLost)
	s.Requests.DeclareLost = false
	return s
}

func TestEndedPlaneBeginsItsNextGenerationAndBindsAfresh(t *testing.T) {
	for _, start := range []func(*testing.T) *sim{retiredSim, lostSim} {
		s := start(t)
		s.existing.ControlPlane.UID, s.existing.KubeSystemUID = "tcp-2", "kube-system-2"
		s.Unmet = []v1alpha1.Blocker{{Reason: "RunnerSilent", Hint: "Look."}}
		s.grant("second")
		s.expect(v1alpha1.ReasonChecksPending, bootstrapping)
		equal(t, "generation", 2, s.record.Generation)
		equal(t, "binding", &s.existing, s.record.Binding)
		equal(t, "terminalAt", nil, s.record.TerminalAt)
		equal(t, "revocation", nil, s.record.Revocation)
		s.Unmet = nil
		s.expect(v1alpha1.ReasonRegistered, active)
	}
}

func TestRegisteringAgainNeedsEachConditionAndNamesIt(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*sim)
		blockers []string
	}{
		"the original cluster":     {(*sim).deleteCluster, []string{v1alpha1.ReasonSourceDeleted, v1alpha1.ReasonRegistrationAwaitingGrant}},
		"the opt-in":               {(*sim).optOut, []string{reasonOptInMissing}},
		"an annotated family":      {func(s *sim) { s.cluster().Families = nil }, []string{reasonNoFamilyAnnotated}},
		"a cluster that stays":     {func(s *sim) { s.cluster().Deleting = true }, []string{v1alpha1.ReasonSourceDeleting}},
		"Cluster API":              {func(s *sim) { s.cluster().ClusterAPI = false }, []string{reasonClusterAPIDisabled}},
		"a new grant":              {func(s *sim) { s.deleteGrant("second") }, []string{v1alpha1.ReasonRegistrationAwaitingGrant}},
		"only one grant":           {func(s *sim) { s.grant("third") }, []string{v1alpha1.ReasonAmbiguousGrants}},
		"a bundle":                 {func(s *sim) { s.Bundles = []string{"valkey"} }, []string{reasonNoCommonFamily}},
		"the preflight":            {func(s *sim) { s.Gate = GatePreflightFailed }, []string{v1alpha1.ReasonPreflightFailed}},
		"no deployment":            {func(s *sim) { s.Placements.Deployments = 1 }, []string{reasonDeploymentsRemain}},
		"a plane that stays":       {func(s *sim) { s.Requests.Delete = true }, []string{reasonPlaneDeleting}},
		"a Project that stays":     {(*sim).deleteProject, []string{v1alpha1.ReasonProjectDeleting}},
		"declareLost to be empty":  {func(s *sim) { s.Requests.DeclareLost = true }, []string{v1alpha1.ReasonDeclaredLost}},
		"a grant after the ending": {func(s *sim) { s.Inputs.grant("second").Status.FollowsWithdrawalOf = "" }, []string{v1alpha1.ReasonRegistrationAwaitingGrant, v1alpha1.ReasonNotAfterWatermark}},
		"a grant of an annotated family": {
			func(s *sim) { s.cluster().Families = []string{"valkey"} }, []string{v1alpha1.ReasonRegistrationAwaitingGrant, v1alpha1.ReasonFamiliesNarrower},
		},
		"several at once": {
			func(s *sim) {
				s.optOut()
				s.Gate = GateDisabled
				s.Placements.Deployments = 1
				s.Requests.DeclareLost = true
			},
			[]string{reasonOptInMissing, reasonRegistrarDisabled, reasonDeploymentsRemain, v1alpha1.ReasonDeclaredLost},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, start := range []func(*testing.T) *sim{retiredSim, lostSim} {
				s := start(t)
				s.grant("second")
				c.change(s)
				s.expect(s.record.Reason)
				s.expectBlockers(c.blockers...)
			}
		})
	}
}

func TestRetiredPlaneAdvancesWhileInstancesAreRetained(t *testing.T) {
	s := retiredSim(t)
	s.Placements.Unresolved = 1
	s.grant("second")
	s.expect(v1alpha1.ReasonRegistered, bootstrapping, active)
}

func TestLostPlaneAlsoNeedsAnEndedReleaseAndNothingUnresolved(t *testing.T) {
	s := activeSim(t)
	s.Requests.DeclareLost, s.Placements.Unresolved = true, 1
	s.expect(v1alpha1.ReasonDeclaredLost, planeLost)
	s.Requests.DeclareLost = false
	s.grant("second")
	s.expect(v1alpha1.ReasonDeclaredLost)
	s.expectBlockers(reasonRemoteReleasePending, reasonDispositionsUnresolved)

	s.releasable = true
	s.expect(v1alpha1.ReasonDeclaredLost)
	s.expectBlockers(reasonDispositionsUnresolved)
	s.Placements.Unresolved = 0
	s.expect(v1alpha1.ReasonRegistered, bootstrapping, active)
}

func TestGenerationThatSupersededAReleaseFinishesItEvenIfItNeverEnrolled(t *testing.T) {
	s := retiredSim(t)
	s.connection = ConnectionDown
	s.grant("second")
	s.expect(v1alpha1.ReasonCredentialUnusable, bootstrapping, suspended)
	s.deleteGrant("second")
	s.expectRelease(v1alpha1.RemoteReleasePending, installed...)
	s.connection = ConnectionUp
	s.converge()
	equal(t, "the UID that the release needs", s.existing.KubeSystemUID, s.record.Binding.KubeSystemUID)
}

func TestRequestToAbandonOneReleaseDoesNotAbandonTheNext(t *testing.T) {
	s := retiredSim(t)
	s.Requests.AbandonRelease = "an outage"
	s.expectRelease(v1alpha1.RemoteReleaseAbandoned, installed...)
	s.grant("second")
	s.converge()
	s.Requests.DeclareLost = true
	s.expectRelease(v1alpha1.RemoteReleasePending, installed...)
	s.Requests.AbandonRelease = "another outage"
	s.expectRelease(v1alpha1.RemoteReleaseAbandoned, installed...)
}

func TestARestoredPlaneMovesPastTheGenerationThatItsClusterRemembers(t *testing.T) {
	for _, start := range []func(*testing.T) *sim{activeSim, revokingSim} {
		s := start(t)
		reason := s.record.Reason
		s.Connection.TrustedGeneration = s.record.Generation
		s.expect(reason)
		equal(t, "generation", 1, s.record.Generation)
		s.Connection.TrustedGeneration = 2
		s.expect(reason)
		equal(t, "generation", 3, s.record.Generation)
	}
}
