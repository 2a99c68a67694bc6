package operation

import (
	"time"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// restoreRecheck is how often a waiting restore is checked. A change in the target's cluster does not enqueue the source.
const restoreRecheck = 15 * time.Second

// DueAt is when time alone may change an unfinished operation. It is zero if it never will.
func DueAt(o *Operation, in Inputs) time.Time {
	switch status := o.Status; {
	case status.Reason == v1alpha1.ReasonAwaitingMaintenanceWindow && in.Plan != nil && in.Plan.Maintenance != nil:
		return protocol.Window(*in.Plan.Maintenance).Opens(in.Now)
	case status.Phase == v1alpha1.OperationPending && o.Spec.Restore != nil:
		return in.Now.Add(restoreRecheck)
	case status.Deadline != nil:
		return status.Deadline.Time
	default:
		return time.Time{}
	}
}
