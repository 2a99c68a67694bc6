package disposition

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	active     = v1alpha1.OutcomeActive
	withdrawn  = v1alpha1.OutcomeWithdrawn
	destroyed  = v1alpha1.OutcomeDestroyed
	withSource = v1alpha1.OutcomeSourceDestroyed
	retained   = v1alpha1.OutcomeRetained
	unknown    = v1alpha1.OutcomeRemoteOutcomeUnknown
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func dispatched(outcome v1alpha1.Outcome) v1alpha1.ServiceDispositionStatus {
	return v1alpha1.ServiceDispositionStatus{Outcome: outcome, OutcomeAt: &metav1.Time{Time: start}, DispatchedAt: &metav1.Time{Time: start}}
}

func resolved(outcome v1alpha1.Outcome, at time.Time) v1alpha1.ServiceDispositionStatus {
	status := dispatched(outcome)
	status.Resolution = &v1alpha1.Resolution{Kind: v1alpha1.ResolutionAcceptedUnresolved, At: metav1.Time{Time: at}}
	return status
}

func TestEveryOutcomeMeetsEveryEvent(t *testing.T) {
	// One column for each event, in the order of their constants:
	// Cancelled, NothingApplied, Detached, Deleted, NamespaceGone, SourceGone, Lost.
	type row [Lost]v1alpha1.Outcome
	stays := func(o v1alpha1.Outcome) row { return row{o, o, o, o, o, o, o} }
	for name, c := range map[string]struct {
		from v1alpha1.ServiceDispositionStatus
		to   row
	}{
		"undispatched":      {v1alpha1.ServiceDispositionStatus{Outcome: active}, row{withdrawn, active, active, active, active, withdrawn, withdrawn}},
		"dispatched":        {dispatched(active), row{active, withdrawn, retained, destroyed, active, withSource, unknown}},
		"retained":          {dispatched(retained), row{retained, retained, retained, retained, destroyed, withSource, retained}},
		"unknown":           {dispatched(unknown), row{unknown, unknown, unknown, unknown, destroyed, withSource, unknown}},
		"resolved retained": {resolved(retained, start), stays(retained)},
		"resolved unknown":  {resolved(unknown, start), stays(unknown)},
		"withdrawn":         {dispatched(withdrawn), stays(withdrawn)},
		"destroyed":         {dispatched(destroyed), stays(destroyed)},
		"source destroyed":  {dispatched(withSource), stays(withSource)},
	} {
		for i, want := range c.to {
			if got := Next(c.from, Event(i+1)); got != want {
				t.Errorf("%s, event %d: got %s, want %s", name, i+1, got, want)
			}
		}
	}
}

func TestNothingIsReleasedOnAGuess(t *testing.T) {
	asked := func(policy v1alpha1.DeletionPolicy) *v1alpha1.DeploymentDeletion {
		return &v1alpha1.DeploymentDeletion{Policy: policy, Cause: CauseServiceDeleted}
	}
	grant, detach := asked(v1alpha1.DeletionSnapshotAndDelete), asked(v1alpha1.DeletionRetain)
	gone := &protocol.Receipt{Outcome: protocol.OutcomeDestroyed, FinalBackupID: "20260101T000000"}
	never := &protocol.Receipt{Outcome: protocol.OutcomeNothingApplied}
	kept := &protocol.Receipt{Outcome: protocol.OutcomeRetained, Reason: protocol.ReasonFinalBackupFailed}

	for name, c := range map[string]struct {
		from     v1alpha1.Outcome
		evidence Evidence
		want     v1alpha1.Outcome
		cause    string
	}{
		"no evidence":                          {active, Evidence{}, active, ""},
		"the wish to end a dispatched service": {active, Evidence{Cancelled: CauseServiceDeleted}, active, ""},
		"a receipt that nobody asked for":      {active, Evidence{Receipt: gone, Namespace: observed.Absent}, active, ""},
		"a receipt the hub cannot check":       {active, Evidence{Asked: grant, Receipt: gone}, active, ""},
		"a receipt the cluster belies":         {active, Evidence{Asked: grant, Receipt: gone, Namespace: observed.Present}, active, ""},
		"an unchecked NothingApplied":          {active, Evidence{Asked: detach, Receipt: never}, active, ""},
		"an unchecked receipt on a lost plane": {active, Evidence{Asked: grant, Receipt: gone, Lost: CausePlaneLost}, unknown, CausePlaneLost},
		"a checked destruction":                {active, Evidence{Asked: grant, Receipt: gone, Namespace: observed.Absent}, destroyed, CauseServiceDeleted},
		"a checked NothingApplied":             {active, Evidence{Asked: detach, Receipt: never, Namespace: observed.Absent}, withdrawn, CauseServiceDeleted},
		"a detach":                             {active, Evidence{Asked: detach, Receipt: kept}, retained, CauseServiceDeleted},
		"a deletion that kept the data":        {active, Evidence{Asked: grant, Receipt: kept}, retained, "FinalBackupFailed"},
		"a receipt outranks the plane's loss":  {active, Evidence{Asked: detach, Receipt: kept, Lost: CausePlaneLost}, retained, CauseServiceDeleted},
		"the cluster's end outranks its loss":  {active, Evidence{Source: observed.Absent, Lost: CausePlaneLost}, withSource, CauseClusterDeleted},
		"an unreadable cluster":                {retained, Evidence{Lost: CausePlaneLost}, retained, ""},
		"a retained namespace that is gone":    {retained, Evidence{Namespace: observed.Absent}, destroyed, CauseNamespaceAbsent},
	} {
		got := Advance(dispatched(c.from), c.evidence, start.Add(time.Hour))
		if got.Outcome != c.want || got.Cause != c.cause || got.OutcomeAt.After(start) != (c.want != c.from) {
			t.Errorf("%s: got %s (%s) at %s, want %s (%s)", name, got.Outcome, got.Cause, got.OutcomeAt, c.want, c.cause)
		}
		if want := name == "a checked destruction"; (got.FinalBackupID != "") != want {
			t.Errorf("%s: the final backup is %q", name, got.FinalBackupID)
		}
	}
}

func TestRetentionRunsFromTheOutcomeOrItsResolution(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		status v1alpha1.ServiceDispositionStatus
		want   time.Time
	}{
		"active":                 {dispatched(active), time.Time{}},
		"retained":               {dispatched(retained), time.Time{}},
		"unknown":                {dispatched(unknown), time.Time{}},
		"destroyed":              {dispatched(destroyed), start.Add(365 * day)},
		"resolved":               {resolved(retained, start.Add(10*day)), start.Add(375 * day)},
		"a backdated resolution": {resolved(retained, start.Add(-400*day)), start.Add(365 * day)},
	} {
		if got, collectable := CollectableAt(c.status, 365*day); !got.Equal(c.want) || collectable == c.want.IsZero() {
			t.Errorf("%s: got %s, %t; want %s", name, got, collectable, c.want)
		}
	}
}
