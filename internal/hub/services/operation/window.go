package operation

import (
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// NextWindow returns the start of the window that is open now, or else of the next one.
func NextWindow(window v1alpha1.MaintenanceWindow, now time.Time) time.Time {
	now = now.UTC()
	// Yesterday's window may run past midnight.
	opens := time.Date(now.Year(), now.Month(), now.Day()-1, int(window.StartHour), 0, 0, 0, time.UTC)
	for range 9 {
		if opens.Weekday().String() == window.Day && now.Before(opens.Add(time.Duration(window.DurationMinutes)*time.Minute)) {
			break
		}
		opens = opens.AddDate(0, 0, 1)
	}
	return opens
}

// restoreRecheck is how often a waiting restore is checked. A change in the target's cluster does not enqueue the source.
const restoreRecheck = 15 * time.Second

// DueAt is when time alone may change an unfinished operation. It is zero if it never will.
func DueAt(o *Operation, in Inputs) time.Time {
	switch status := o.Status; {
	case status.Reason == v1alpha1.ReasonAwaitingMaintenanceWindow && in.Plan != nil && in.Plan.Maintenance != nil:
		return NextWindow(*in.Plan.Maintenance, in.Now)
	case status.Phase == v1alpha1.OperationPending && o.Spec.Restore != nil:
		return in.Now.Add(restoreRecheck)
	case status.Deadline != nil:
		return status.Deadline.Time
	default:
		return time.Time{}
	}
}
