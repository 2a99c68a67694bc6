package lifecycle

import (
	"time"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// WantsPlane reports whether a cluster that has no plane should get one, the gate permitting.
func WantsPlane(w World) bool {
	if w.Source.Project.Presence != observed.Present || w.projectEnding() || !w.optedIn() || w.clusterDeleting() {
		return false
	}
	// A used grant means that the plane was deleted after its end. It stays deleted until there is new consent.
	for _, grant := range w.Grants {
		if grant.Status.ServedGeneration > 0 {
			return len(w.candidates(Record{})) > 0
		}
	}
	return true
}

// Labels returns the families for which the CAPI Cluster should be selected now.
func Labels(r Record, w World) []string {
	if !r.Live() || !r.Contacts() || w.Link.Taken || w.Gate != GateOpen || !w.optedIn() || r.GrantUnconfirmed {
		return nil
	}
	return w.unselected(r)
}

// HeldByGate reports whether the gate is among what keeps the plane from going on.
func HeldByGate(r Record, w World) bool {
	if w.Gate == GateOpen || !w.optedIn() {
		return false
	}
	switch {
	case r.awaitingGrant():
		return true
	case r.Live():
		return len(w.unselected(r)) > 0
	default:
		return r.Phase != v1alpha1.RegistrationRetiringHeld && len(w.candidates(r)) > 0
	}
}

// DeletionBlockers lists what keeps the plane object from being deleted.
func DeletionBlockers(r Record, w World) []v1alpha1.Blocker {
	var u unmet
	u.add(reasonRegistrationNotEnded, r.Grant != nil && !r.Ended())
	u.add(reasonDispositionsActive, w.Holdings.Active > 0)
	u.add(reasonDeploymentsRemain, w.Holdings.Deployments > 0)
	u.add(reasonDispositionsUnresolved, w.Holdings.Unresolved > 0)
	u.add(reasonRemoteReleasePending, r.ReleasePending())
	return u.blockers()
}

// Removable reports whether the plane object should go now: because an operator
// deleted it, because it never had a grant and is not wanted, or because it is old.
func Removable(r Record, w World) bool {
	unwanted := r.Grant == nil && (w.clusterGone() || w.projectEnding() || (w.optedOut() && !w.Orders.DeclareLost))
	expired := r.Ended() && r.TerminalAt != nil && !w.Now.Before(r.TerminalAt.Add(w.Periods.RecordRetention))
	return (w.Orders.Delete || unwanted || expired) && len(DeletionBlockers(r, w)) == 0
}

// Wait is how long it takes until time alone changes a decision; zero if it never will.
func Wait(r Record, w World) time.Duration {
	var deadlines []time.Time
	switch {
	case r.Phase == v1alpha1.RegistrationRevoking && r.Revocation != nil:
		deadlines = append(deadlines, r.Revocation.Deadline.Time)
	case r.Phase == v1alpha1.RegistrationRetiringHeld && r.Since != nil:
		deadlines = append(deadlines, r.Since.Add(w.Periods.RetirementStall))
		if r.ReceiptDeadline != nil {
			deadlines = append(deadlines, r.ReceiptDeadline.Time)
		}
	case r.Ended() && r.TerminalAt != nil:
		deadlines = append(deadlines, r.TerminalAt.Add(w.Periods.RecordRetention))
	}
	var soonest time.Duration
	for _, deadline := range deadlines {
		if left := deadline.Sub(w.Now); left > 0 && (soonest == 0 || left < soonest) {
			soonest = left
		}
	}
	return soonest
}
