// Package operation is the state machine of a ServiceOperation. It is pure.
//
// This file has the phases and checks.go the checks before acceptance; both are
// the same for every type. What is particular to a type is its row in definitions.go.
package operation

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Operation is the record that the state machine moves.
type Operation = v1alpha1.ServiceOperation

// transition is the phase to move to, and what to say about it. A nil transition leaves the status as it is.
type transition struct {
	phase           v1alpha1.OperationPhase
	reason, message string
	// result is added to the operation's.
	result map[string]string
}

func to(phase v1alpha1.OperationPhase, reason, format string, args ...any) *transition {
	return &transition{phase: phase, reason: reason, message: fmt.Sprintf(format, args...)}
}

// because returns nil if there is no refusal.
func because(why *refusal.Refusal, phase v1alpha1.OperationPhase) *transition {
	if why == nil {
		return nil
	}
	return &transition{phase: phase, reason: why.Reason, message: why.Text()}
}

func wait(why *refusal.Refusal) *transition   { return because(why, v1alpha1.OperationPending) }
func reject(why *refusal.Refusal) *transition { return because(why, v1alpha1.OperationRejected) }

func fail(reason, format string, args ...any) *transition {
	return to(v1alpha1.OperationFailed, reason, format, args...)
}

func succeed(message string) *transition {
	return to(v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted, "%s", message)
}

// Next returns the operation's next status. If that is Accepted, the caller stores it, records the change, and calls Start.
func Next(o *Operation, in Inputs) v1alpha1.ServiceOperationStatus {
	switch o.Status.Phase {
	case v1alpha1.OperationSucceeded, v1alpha1.OperationFailed, v1alpha1.OperationRejected, v1alpha1.OperationCancelled:
		// Neither release 0.1.0 nor a restore of etcd sets Stalled on an operation that it ends.
		status := *o.Status.DeepCopy()
		setStalled(&status, in.Now)
		return status
	case v1alpha1.OperationAccepted:
		return statusAfter(o, in.giveUp(o), in.Now)
	case v1alpha1.OperationRunning:
		return statusAfter(o, cmp.Or(in.outcome(o), in.giveUp(o)), in.Now)
	default:
		if earlier := in.earlierRun(o); earlier != nil {
			return replay(o, *earlier, in.Now)
		}
		return statusAfter(o, in.runChecks(o), in.Now)
	}
}

// Start moves an Accepted operation to Running, or to Rejected if its change could not be recorded.
func Start(o *Operation, refused *refusal.Refusal, result map[string]string, now time.Time) v1alpha1.ServiceOperationStatus {
	running := to(v1alpha1.OperationRunning, v1alpha1.ReasonInProgress, "The cluster is carrying the operation out.")
	running.result = result
	return statusAfter(o, cmp.Or(reject(refused), running), now)
}

// Defer keeps an operation that has passed its checks waiting.
func Defer(o *Operation, why *refusal.Refusal, now time.Time) v1alpha1.ServiceOperationStatus {
	return statusAfter(o, wait(why), now)
}

// Abort fails a Running operation whose next change could not be recorded.
func Abort(o *Operation, refused *refusal.Refusal, now time.Time) v1alpha1.ServiceOperationStatus {
	return statusAfter(o, because(refused, v1alpha1.OperationFailed), now)
}

func (in Inputs) outcome(o *Operation) *transition {
	d := definitions[o.Spec.Type]
	if d.changesService() && in.Deployment == nil {
		return nil
	}
	return d.outcome(in, o)
}

// giveUp fails an accepted operation whose service is gone or whose deadline has passed.
func (in Inputs) giveUp(o *Operation) *transition {
	if gone := in.gone(o); gone != nil || !pastDeadline(o, in.Now) {
		return because(gone, v1alpha1.OperationFailed)
	}
	return fail(v1alpha1.ReasonDeadlineExceeded, "%s", cmp.Or(definitions[o.Spec.Type].overdue,
		"The operation did not finish in time. What it asked for is not undone; the service's conditions say what that waits for."))
}

func pastDeadline(o *Operation, now time.Time) bool {
	return o.Status.Deadline != nil && !now.Before(o.Status.Deadline.Time)
}

// statusAfter returns the status after a transition, with its times. Without one the status stays as it is.
func statusAfter(o *Operation, t *transition, now time.Time) v1alpha1.ServiceOperationStatus {
	status, at := *o.Status.DeepCopy(), &metav1.Time{Time: now}
	if t == nil {
		return status
	}
	switch {
	case t.phase == status.Phase:
	case t.phase == v1alpha1.OperationPreflight:
		status.Deadline = &metav1.Time{Time: now.Add(preflightTimeout)}
	case t.phase == v1alpha1.OperationAccepted:
		status.AcceptedAt, status.Deadline = at, &metav1.Time{Time: now.Add(definitions[o.Spec.Type].timeout)}
	case t.phase == v1alpha1.OperationRunning:
		status.StartedAt = at
	case t.phase.Final():
		status.CompletedAt = at
	default:
		status.Deadline = nil
	}
	status.ObservedGeneration, status.Phase, status.Reason, status.Message = o.Generation, t.phase, t.reason, t.message
	if t.result != nil {
		status.Result = map[string]string{}
		maps.Copy(status.Result, o.Status.Result)
		maps.Copy(status.Result, t.result)
	}
	meta.SetStatusCondition(&status.Conditions, readyCondition(status, now))
	setStalled(&status, now)
	return status
}

// setStalled ends the wait of a tool such as Flux for an operation that will never be Ready.
func setStalled(status *v1alpha1.ServiceOperationStatus, now time.Time) {
	if status.Phase.Final() && status.Phase != v1alpha1.OperationSucceeded {
		refusal.SetStalled(&status.Conditions, &refusal.Refusal{Reason: status.Reason, Message: status.Message}, status.ObservedGeneration, now)
	}
}

func readyCondition(status v1alpha1.ServiceOperationStatus, now time.Time) metav1.Condition {
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: status.Reason, Message: status.Message,
		ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.Time{Time: now},
	}
	if status.Phase == v1alpha1.OperationSucceeded {
		ready.Status = metav1.ConditionTrue
	}
	return ready
}
