package operation

import (
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// restoreRecheck is how often a waiting restore is checked. Neither a change in the target's cluster nor the end of a short patience enqueues it.
const restoreRecheck = 15 * time.Second

// CapacityRecheck is how often to try again what waits for capacity. Capacity that one service frees enqueues no other.
const CapacityRecheck = 30 * time.Second

// DueAt is when time alone may change an unfinished operation. It is zero if it never will.
func DueAt(o *Operation, in Inputs) time.Time {
	switch status := o.Status; {
	case Restores(o) && (status.Phase == v1alpha1.OperationPending || status.Phase == v1alpha1.OperationPreflight),
		o.Spec.Type == v1alpha1.OperationRestoreInPlace && underWay(o):
		return in.Now.Add(restoreRecheck)
	case status.Reason == v1alpha1.ReasonAwaitingMaintenanceWindow && in.window(o) != nil:
		return in.window(o).Opens(in.Now)
	case status.Reason == v1alpha1.ReasonReservationRejected:
		return in.Now.Add(CapacityRecheck)
	case status.Deadline != nil:
		return status.Deadline.Time
	default:
		return time.Time{}
	}
}
