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

// restoreRecheck paces the look at a waiting restore, whose target cluster signals nothing to its source.
const restoreRecheck = 15 * time.Second

// DueAt is when time alone may change an unfinished operation. It is zero if it never will.
func DueAt(o *Operation, w World) time.Time {
	switch status := o.Status; {
	case status.Reason == v1alpha1.ReasonAwaitingMaintenanceWindow && w.Plan != nil && w.Plan.Maintenance != nil:
		return NextWindow(*w.Plan.Maintenance, w.Now)
	case status.Phase == v1alpha1.OperationPending && restores(o):
		return w.Now.Add(restoreRecheck)
	case status.Deadline != nil:
		return status.Deadline.Time
	default:
		return time.Time{}
	}
}
