package lifecycle

import (
	"testing"
	"time"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestWithdrawalStartsTheGraceOfAnActiveOrSuspendedPlane(t *testing.T) {
	for name, c := range map[string]struct {
		withdraw func(*sim)
		cause    string
	}{
		"grant gone":         {func(s *sim) { s.deleteGrant("first") }, v1alpha1.ReasonGrantDeleted},
		"grant terminating":  {func(s *sim) { s.Grants[0].DeletionTimestamp = new(storedTime(s.Now)) }, v1alpha1.ReasonGrantDeleted},
		"annotation removed": {(*sim).optOut, v1alpha1.ReasonOptInRemoved},
		"annotation changed": {func(s *sim) { s.cluster().OptIn = kubedc.OptInUnrecognized }, v1alpha1.ReasonOptInRemoved},
	} {
		t.Run(name, func(t *testing.T) {
			for _, connection := range []ConnectionState{ConnectionUp, ConnectionDown} {
				s := activeSim(t)
				s.connection = connection
				s.converge()
				s.phases = nil
				c.withdraw(s)
				s.expect(c.cause, revoking)
				equal(t, "revocation", &v1alpha1.Revocation{Cause: c.cause, Deadline: storedTime(s.Now.Add(grace))}, s.record.Revocation)
				equal(t, "wait", grace, UntilNextDeadline(s.record, s.observe()))
			}
		})
	}
}

func TestPlaneThatWasNeverActiveHasNoGrace(t *testing.T) {
	for connection, phase := range map[ConnectionState]v1alpha1.RegistrationPhase{ConnectionUnknown: bootstrapping, ConnectionDown: suspended} {
		s := newSim(t)
		s.grant("first")
		s.connection = connection
		s.converge()
		equal(t, "phase", phase, s.record.Phase)
		s.phases = nil
		s.deleteGrant("first")
		s.expect(v1alpha1.ReasonGrantDeleted, retiringHeld, retired)
	}
}

func TestZeroGraceRetiresAtOnce(t *testing.T) {
	s := activeSim(t)
	s.Periods.RevocationGrace = 0
	s.optOut()
	s.expect(v1alpha1.ReasonOptInRemoved, retiringHeld, retired)
}

func TestDeadlineRetiresThePlaneWhateverTheCredentialOrTheFlagDoes(t *testing.T) {
	s := revokingSim(t)
	s.Placements.Active = 1
	s.connection, s.Periods.RevocationGrace = ConnectionDown, 10*grace
	s.advance(grace - time.Second)
	s.expect(v1alpha1.ReasonGrantDeleted)
	s.advance(time.Second)
	s.expect(v1alpha1.ReasonGrantDeleted, retiringHeld)
}

func TestNewGrantReinstatesAtTheSameGenerationWithinTheSameSecond(t *testing.T) {
	s := revokingSim(t)
	s.grant("second")
	s.expect(v1alpha1.ReasonReinstated, active)
	equal(t, "generation", 1, s.record.Generation)
	equal(t, "revocation", nil, s.record.Revocation)
	s.expectGrant("second", v1alpha1.GrantBound, "")
}

func TestGrantAtTheDeadlineIsTooLateToReinstate(t *testing.T) {
	s := revokingSim(t)
	s.Placements.Active = 1
	s.advance(grace)
	s.grant("late")
	s.expect(v1alpha1.ReasonGrantDeleted, retiringHeld)
}

func TestOptingInAgainDoesNotReviveTheUsedGrant(t *testing.T) {
	s := activeSim(t)
	s.optOut()
	s.expect(v1alpha1.ReasonOptInRemoved, revoking)
	s.optIn()
	s.expect(v1alpha1.ReasonOptInRemoved)
	s.expectBlockers(v1alpha1.ReasonRegistrationAwaitingGrant)
}

func TestGrantThatExistedAtTheWithdrawalNeverBinds(t *testing.T) {
	s := activeSim(t)
	s.advance(time.Hour)
	spare := s.grant("spare")
	s.deleteGrant("first")
	s.expect(v1alpha1.ReasonGrantDeleted, revoking)
	s.expectGrant("spare", v1alpha1.GrantRefused, v1alpha1.ReasonNotAfterWatermark)
	equal(t, "watermark", &spare.CreationTimestamp, s.record.GrantWatermark)

	s.advance(grace)
	s.expect(v1alpha1.ReasonGrantDeleted, retiringHeld, retired)
	s.record = Record{}
	s.expect(v1alpha1.ReasonRegistrationAwaitingGrant, bootstrapping)
}

func TestWithdrawalThatTheRegistrarMissedIsRecordedBeforeReinstatement(t *testing.T) {
	for name, withdrawAndGrant := range map[string]func(*sim){
		"grant replaced": func(s *sim) { s.deleteGrant("first"); s.grant("second") },
		"opt-in toggled": func(s *sim) { s.optOut(); s.grant("second"); s.optIn() },
	} {
		t.Run(name, func(t *testing.T) {
			s := activeSim(t)
			s.grant("spare")
			withdrawAndGrant(s)
			s.expect(v1alpha1.ReasonReinstated, revoking, active)
			s.expectGrant("second", v1alpha1.GrantBound, "")
			s.expectGrant("spare", v1alpha1.GrantRefused, v1alpha1.ReasonDuplicateGrant)
		})
	}
}

func TestReinstatementNeedsEachConditionAndNamesIt(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*sim)
		blockers []string
	}{
		"the opt-in":         {(*sim).optOut, []string{reasonOptInMissing}},
		"a readable cluster": {func(s *sim) { s.Source.Cluster = kubedc.Seen[kubedc.Cluster]{} }, []string{reasonSourceUnreadable}},
		"a readable Project": {func(s *sim) { s.Source.Project.Presence = observed.Unreadable }, []string{reasonSourceUnreadable}},
		"only one grant":     {func(s *sim) { s.grant("third") }, []string{v1alpha1.ReasonAmbiguousGrants}},
		"the binding":        {func(s *sim) { s.chainBroken = true }, []string{v1alpha1.ReasonBindingUnverifiable}},
		"the preflight":      {func(s *sim) { s.Gate = GatePreflightFailed }, []string{v1alpha1.ReasonPreflightFailed}},
		"the registrar":      {func(s *sim) { s.Gate = GateDisabled }, []string{reasonRegistrarDisabled}},
		"a grant that is not terminating": {
			func(s *sim) { s.Grants[0].DeletionTimestamp = new(storedTime(s.Now)) }, []string{v1alpha1.ReasonRegistrationAwaitingGrant},
		},
		"a grant that never served": {
			func(s *sim) { s.Grants[0].Status.ServedGeneration = 1 }, []string{v1alpha1.ReasonRegistrationAwaitingGrant},
		},
		"a grant of an annotated family": {
			func(s *sim) { s.cluster().Families = []string{"valkey"} }, []string{v1alpha1.ReasonRegistrationAwaitingGrant, v1alpha1.ReasonFamiliesNarrower},
		},
		"a grant of every served family": {
			func(s *sim) { s.record.Families = []string{"postgresql", "valkey"} }, []string{v1alpha1.ReasonRegistrationAwaitingGrant, v1alpha1.ReasonFamiliesNarrower},
		},
		"a grant of every running family": {
			func(s *sim) { s.Placements.Families = []string{"valkey"} }, []string{v1alpha1.ReasonRegistrationAwaitingGrant, v1alpha1.ReasonFamiliesNarrower},
		},
		"all at once": {
			func(s *sim) { s.optOut(); s.grant("third"); s.chainBroken = true; s.Gate = GatePreflightFailed },
			[]string{reasonOptInMissing, v1alpha1.ReasonAmbiguousGrants, v1alpha1.ReasonBindingUnverifiable, v1alpha1.ReasonPreflightFailed},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := revokingSim(t)
			s.grant("second")
			c.change(s)
			s.expect(v1alpha1.ReasonGrantDeleted)
			s.expectBlockers(c.blockers...)

			s.Placements.Active = 1
			s.advance(grace)
			s.expect(v1alpha1.ReasonGrantDeleted, retiringHeld)
		})
	}
}

func TestOnlyAConfirmedOrNewGrantLetsARestoredPlaneEnrol(t *testing.T) {
	restored := func() *sim {
		s := activeSim(t)
		s.Grants[0].Labels, s.record.GrantUnconfirmed = map[string]string{v1alpha1.LabelConfirmAfterRestore: "true"}, true
		s.converge()
		equal(t, "unconfirmed at first", true, s.record.GrantUnconfirmed)
		return s
	}
	s := restored()
	in := s.observe()
	in.Source.Chain.Selected = nil
	equal(t, "the family labels to put back", nil, Labels(s.record, in))
	s.Grants[0].Labels = nil
	s.converge()
	equal(t, "unconfirmed without the label", false, s.record.GrantUnconfirmed)

	s = restored()
	s.deleteGrant("first")
	s.converge()
	equal(t, "unconfirmed without the grant", true, s.record.GrantUnconfirmed)
	s.grant("second")
	s.converge()
	equal(t, "unconfirmed with a new grant", false, s.record.GrantUnconfirmed)
}
