package lifecycle

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestTwoNewGrantsAreAmbiguousUntilOneGoes(t *testing.T) {
	s := newSim(t)
	s.grant("a")
	s.grant("b")
	s.expect(v1alpha1.ReasonRegistrationAwaitingGrant, bootstrapping)
	s.expectBlockers(v1alpha1.ReasonAmbiguousGrants)
	s.expectGrant("a", v1alpha1.GrantPending, v1alpha1.ReasonAmbiguousGrants)
	s.expectGrant("b", v1alpha1.GrantPending, v1alpha1.ReasonAmbiguousGrants)

	s.Grants[0].DeletionTimestamp = new(storedTime(s.Now))
	s.expect(v1alpha1.ReasonRegistered, active)
	s.expectGrant("a", v1alpha1.GrantRefused, v1alpha1.ReasonTerminating)
	equal(t, "served generation", 1, s.expectGrant("b", v1alpha1.GrantBound, "").ServedGeneration)
}

func TestSecondGrantOfABoundClusterIsADuplicate(t *testing.T) {
	s := activeSim(t)
	s.grant("second")
	s.expect(v1alpha1.ReasonRegistered)
	refused := s.expectGrant("second", v1alpha1.GrantRefused, v1alpha1.ReasonDuplicateGrant)
	equal(t, "the refused grant is Stalled", true, meta.IsStatusConditionTrue(refused.Conditions, v1alpha1.ConditionStalled))
	equal(t, "the bound grant's conditions", 1, len(s.expectGrant("first", v1alpha1.GrantBound, "").Conditions))
}

func TestGrantWithoutAPlaneSaysWhy(t *testing.T) {
	for reason, c := range map[string]struct {
		change func(*sim)
		phase  v1alpha1.GrantPhase
	}{
		reasonOptInMissing:                 {(*sim).optOut, v1alpha1.GrantPending},
		v1alpha1.ReasonPreflightFailed:     {func(s *sim) { s.Gate = GatePreflightFailed }, v1alpha1.GrantPending},
		v1alpha1.ReasonIncarnationMismatch: {(*sim).deleteCluster, v1alpha1.GrantRefused},
	} {
		s := newSim(t)
		grant := s.grant("first")
		c.change(s)
		grant.Status = GrantStatuses(PlaneSummary{}, s.observe())[0]
		if ready := s.expectGrant("first", c.phase, reason).Conditions[0]; !strings.Contains(ready.Message, hints[reason]) {
			t.Errorf("%s: Ready says %q, without the fix", reason, ready.Message)
		}
	}
}

func TestGrantIsReadyOnlyWhileItsPlaneIs(t *testing.T) {
	s := activeSim(t)
	ready := func(status metav1.ConditionStatus, reason string) metav1.Condition {
		t.Helper()
		s.converge()
		got := s.Grants[0].Status.Conditions[0]
		if got.Status != status || got.Reason != reason || got.ObservedGeneration != 1 {
			t.Errorf("Ready is %+v, want %s (%s)", got, status, reason)
		}
		return got
	}
	ready(metav1.ConditionTrue, "DataPlaneActive")
	s.Unmet = []v1alpha1.Blocker{{Reason: "RunnerSilent", Hint: "Look."}}
	ready(metav1.ConditionFalse, "DataPlaneDegraded")
	s.Unmet, s.connection = nil, ConnectionDown
	ready(metav1.ConditionFalse, "DataPlaneSuspended")

	s.connection = ConnectionUp
	s.optOut()
	if message := ready(metav1.ConditionFalse, "DataPlaneRevoking").Message; !strings.Contains(message, "2030-01-04T00:00:00Z") {
		t.Errorf("Ready says %q, without the deadline", message)
	}
	s.expectGrant("first", v1alpha1.GrantConsumed, v1alpha1.ReasonOptInRemoved)

	s.optIn()
	s.grant("second")
	ready(metav1.ConditionFalse, "Consumed")
}
