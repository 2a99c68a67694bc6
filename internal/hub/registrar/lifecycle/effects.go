package lifecycle

import (
	"time"

	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// WantsPlane reports whether a cluster that has no plane should get one. It ignores the gate.
func WantsPlane(in Inputs) bool {
	if in.Source.Project.Presence != observed.Present || in.projectEnding() || !in.optedIn() || in.clusterDeleting() {
		return false
	}
	// A grant that has served shows that an earlier plane ended and was deleted. Only a new grant gets the cluster another.
	for _, grant := range in.Grants {
		if grant.Status.ServedGeneration > 0 {
			return len(in.candidates(Record{})) > 0
		}
	}
	return true
}

// Labels returns the families for which the CAPI Cluster should be selected now.
func Labels(r Record, in Inputs) []string {
	if !MaySelect(r, in) {
		return nil
	}
	return in.missingLabels(r)
}

// MayRelabel reports whether a label may be removed from the CAPI Cluster. Only the preflight shows that this uninstalls nothing.
func MayRelabel(r Record, in Inputs) bool {
	return in.Gate == GateOpen && in.bindingHolds(r) && !in.Connection.ClaimedByOther
}

// MaySelect reports whether a label may be added to it, which installs something in the cluster.
func MaySelect(r Record, in Inputs) bool {
	return MayRelabel(r, in) && r.Live() && r.MayConnect() && in.optedIn() && !r.GrantUnconfirmed
}

// BlockedByGate reports whether the closed gate is one of the plane's blockers.
func BlockedByGate(r Record, in Inputs) bool {
	if in.Gate == GateOpen || !in.optedIn() {
		return false
	}
	switch {
	case r.awaitingGrant():
		return true
	case r.Live():
		return len(in.missingLabels(r)) > 0
	default:
		return r.Phase != v1alpha1.RegistrationRetiringHeld && len(in.candidates(r)) > 0
	}
}

// DeletionBlockers lists what keeps the plane object from being deleted.
func DeletionBlockers(r Record, in Inputs) []v1alpha1.Blocker {
	var u unmet
	u.add(reasonRegistrationNotEnded, r.Grant != nil && !r.Ended())
	u.add(reasonDispositionsActive, in.Placements.Active > 0)
	u.add(reasonDeploymentsRemain, in.Placements.Deployments > 0)
	u.add(reasonDispositionsUnresolved, in.Placements.Unresolved > 0)
	u.add(reasonRemoteReleasePending, r.ReleasePending())
	return u.blockers()
}

// Removable reports whether the plane object should go now: because an operator
// deleted it, because it never had a grant and is not wanted, or because it is old.
func Removable(r Record, in Inputs) bool {
	unwanted := r.Grant == nil && (in.clusterGone() || in.projectEnding() || (in.optedOut() && !in.Requests.DeclareLost))
	expired := r.Ended() && r.TerminalAt != nil && !in.Now.Before(r.TerminalAt.Add(in.Periods.RecordRetention))
	return (in.Requests.Delete || unwanted || expired) && len(DeletionBlockers(r, in)) == 0
}

// UntilNextDeadline returns the time until the record's next deadline, or zero if it has none.
func UntilNextDeadline(r Record, in Inputs) time.Duration {
	var deadlines []time.Time
	switch {
	case r.Phase == v1alpha1.RegistrationRevoking && r.Revocation != nil:
		deadlines = append(deadlines, r.Revocation.Deadline.Time)
	case r.Phase == v1alpha1.RegistrationRetiringHeld && r.Since != nil:
		deadlines = append(deadlines, r.Since.Add(in.Periods.RetirementStall))
		if r.ReceiptDeadline != nil {
			deadlines = append(deadlines, r.ReceiptDeadline.Time)
		}
	case r.Ended() && r.TerminalAt != nil:
		deadlines = append(deadlines, r.TerminalAt.Add(in.Periods.RecordRetention))
	}
	var soonest time.Duration
	for _, deadline := range deadlines {
		if left := deadline.Sub(in.Now); left > 0 && (soonest == 0 || left < soonest) {
			soonest = left
		}
	}
	return soonest
}
