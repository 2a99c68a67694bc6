// Package operation is the state machine of a ServiceOperation. It is pure: every transition starts in this file.
package operation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const preflightTimeout = 10 * time.Minute

// kinds gives each type the time that it may take, and its group. One operation of a group runs at a time.
var kinds = map[v1alpha1.OperationType]struct {
	timeout time.Duration
	group   string
}{
	v1alpha1.OperationBackup:            {6 * time.Hour, "Backup"},
	v1alpha1.OperationRestoreToNew:      {6 * time.Hour, ""},
	v1alpha1.OperationExpandStorage:     {time.Hour, "ExpandStorage"},
	v1alpha1.OperationScale:             {6 * time.Hour, "Topology"},
	v1alpha1.OperationResize:            {time.Hour, "Topology"},
	v1alpha1.OperationMinorUpgrade:      {time.Hour, "Topology"},
	v1alpha1.OperationRotateCredentials: {15 * time.Minute, "RotateCredentials"},
}

// Operation is the record that the machine moves.
type Operation = v1alpha1.ServiceOperation

// World is what is known about an operation's service.
type World struct {
	// Gone says why the service can never take an operation again.
	Gone *refusal.Refusal
	// Unavailable says why it takes none for now.
	Unavailable *refusal.Refusal
	// Plan is the edition that the service is pinned to, or else the current one. It is nil if there is none.
	Plan *v1alpha1.ManagedServicePlanSpec
	// Deployment is nil unless the service is placed.
	Deployment *deployment.Spec
	// Runner is the zero value while its record cannot be read.
	Runner protocol.InstanceStatus
	// StoreTrouble says why the bucket cannot be used.
	StoreTrouble *refusal.Refusal
	// Expands means that the provider and the cluster both say that the service's storage class can grow.
	Expands bool
	// Operations are all those on the service.
	Operations []*Operation
	// Pruned are those that the hub has deleted and that had the operation's key. They matter only to a new operation.
	Pruned []accounting.PrunedOperation
	// Restore is filled for a RestoreToNew.
	Restore Restore
	Now     time.Time
}

// Restore is what is known about a restore's two ends.
type Restore struct {
	// Refused says why the request can never be met, and Waiting why it cannot yet.
	Refused, Waiting *refusal.Refusal
	Credential       observed.Presence
	// Target is the service that has the target's name, or nil.
	Target *v1alpha1.ManagedService
}

// step is a phase, and what to say of it.
type step struct {
	phase  v1alpha1.OperationPhase
	why    *refusal.Refusal
	result map[string]string
}

func to(phase v1alpha1.OperationPhase, why *refusal.Refusal) *step {
	if why == nil {
		return nil
	}
	return &step{phase: phase, why: why}
}

func wait(why *refusal.Refusal) *step   { return to(v1alpha1.OperationPending, why) }
func reject(why *refusal.Refusal) *step { return to(v1alpha1.OperationRejected, why) }

func fail(reason, format string, args ...any) *step {
	return to(v1alpha1.OperationFailed, refusal.New(reason, format, args...))
}

func succeed(message string) *step {
	return to(v1alpha1.OperationSucceeded, refusal.New(v1alpha1.ReasonCompleted, "%s", message))
}

// Next returns the operation's next status. If that is Accepted, the caller stores it, records the work, and calls Start.
func Next(o *Operation, w World) v1alpha1.ServiceOperationStatus {
	switch o.Status.Phase {
	case v1alpha1.OperationSucceeded, v1alpha1.OperationFailed, v1alpha1.OperationRejected, v1alpha1.OperationCancelled:
		return o.Status
	case v1alpha1.OperationAccepted:
		return record(o, cmp.Or(w.lost(o), w.overdue(o)), w.Now)
	case v1alpha1.OperationRunning:
		return record(o, cmp.Or(w.outcome(o), w.lost(o), w.overdue(o)), w.Now)
	default:
		if earlier := w.earlierSelf(o); earlier != nil {
			return replay(o, *earlier, w.Now)
		}
		return record(o, w.admit(o), w.Now)
	}
}

// Start moves an Accepted operation on: to Running, or to Rejected if its work could not be recorded.
func Start(o *Operation, refused *refusal.Refusal, result map[string]string, now time.Time) v1alpha1.ServiceOperationStatus {
	running := &step{v1alpha1.OperationRunning, refusal.New(v1alpha1.ReasonInProgress, "The cluster is carrying the operation out."), result}
	return record(o, cmp.Or(reject(refused), running), now)
}

// admit runs the checks in their documented order. Each may rely on those before it.
func (w World) admit(o *Operation) *step {
	for _, check := range []func(*Operation) *step{
		w.identity, cancelled, w.entitled, w.keyFree, w.available, w.groupFree, w.valid, w.approved, w.inWindow, w.fit,
	} {
		if s := check(o); s != nil {
			return s
		}
	}
	return to(v1alpha1.OperationAccepted, refusal.New(v1alpha1.ReasonPendingCommit, "The operation has passed its checks."))
}

func restores(o *Operation) bool { return o.Spec.Type == v1alpha1.OperationRestoreToNew }

func (w World) identity(o *Operation) *step {
	if restores(o) {
		return nil
	}
	return reject(w.Gone)
}

func cancelled(o *Operation) *step {
	if o.Annotations[v1alpha1.AnnotationCancel] != "true" {
		return nil
	}
	return to(v1alpha1.OperationCancelled, refusal.New(v1alpha1.ReasonCancelled, "The operation was cancelled, and changed nothing."))
}

func (w World) entitled(o *Operation) *step {
	switch {
	case w.Plan == nil && restores(o):
		return reject(cmp.Or(w.Restore.Refused, refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan is not on offer.")))
	case w.Plan == nil:
		return nil // It waits, but only once its key has been checked.
	case !slices.Contains(w.Plan.Operations.Allowed, o.Spec.Type):
		return reject(refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan does not offer %s. It offers %v.", o.Spec.Type, w.Plan.Operations.Allowed))
	case o.Spec.Execution.Window == v1alpha1.WindowNextPlanWindow && w.Plan.Maintenance == nil:
		return reject(refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan has no maintenance window. Use Immediate."))
	case restores(o) && o.Spec.Restore.TargetTime != nil && !w.Plan.Backup.PITR:
		return reject(refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan does not offer restores to a point in time. Leave targetTime out."))
	default:
		return nil
	}
}

// keyFree gives a key to the first operation that the hub sees with it. So no check before this one may wait.
func (w World) keyFree(o *Operation) *step {
	if o.Status.ObservedGeneration > 0 {
		return nil
	}
	for _, other := range w.Operations {
		if other.Status.ObservedGeneration > 0 && holdsKey(other.Status.Phase) && other.Spec.IdempotencyKey == o.Spec.IdempotencyKey {
			return reject(refusal.New(v1alpha1.ReasonOperationConflict, "The operation %s has this idempotency key. See its result, or choose another key.", other.Name))
		}
	}
	for _, other := range w.Pruned {
		if holdsKey(other.Status.Phase) {
			return reject(refusal.New(v1alpha1.ReasonOperationConflict, "The operation %s, which has been pruned, had this idempotency key. Choose another key.", other.Name))
		}
	}
	return nil
}

func holdsKey(phase v1alpha1.OperationPhase) bool {
	return phase != v1alpha1.OperationFailed && phase != v1alpha1.OperationRejected
}

func (w World) available(o *Operation) *step {
	switch {
	case restores(o):
		return nil
	case w.Plan == nil:
		return wait(refusal.New(v1alpha1.ReasonServiceNotPlaced, "The service's plan does not exist."))
	default:
		return wait(w.Unavailable)
	}
}

func (w World) groupFree(o *Operation) *step {
	group := kinds[o.Spec.Type].group
	for _, other := range w.Operations {
		if group != "" && kinds[other.Spec.Type].group == group && UnderWay(other) {
			return wait(refusal.New(v1alpha1.ReasonOperationConflict, "The operation starts when %s has finished.", other.Name))
		}
	}
	return nil
}

// UnderWay reports whether the operation has been accepted and has not finished.
func UnderWay(o *Operation) bool {
	return o.Status.Phase == v1alpha1.OperationAccepted || o.Status.Phase == v1alpha1.OperationRunning
}

func (w World) valid(o *Operation) *step {
	if refused := checkParameters(o); refused != nil || restores(o) {
		return reject(cmp.Or(refused, w.Restore.Refused))
	}
	return reject(w.checkChange(o))
}

func (w World) approved(o *Operation) *step {
	if slices.Contains(w.Plan.Operations.AutoApprove, o.Spec.Type) || o.Annotations[v1alpha1.AnnotationApproved] == "true" {
		return nil
	}
	return to(v1alpha1.OperationAwaitingApproval, refusal.New(v1alpha1.ReasonApprovalRequired,
		"Ask an operator to run: kubectl annotate serviceoperation %s -n %s %s=true", o.Name, o.Namespace, v1alpha1.AnnotationApproved))
}

func (w World) inWindow(o *Operation) *step {
	if o.Spec.Execution.Window != v1alpha1.WindowNextPlanWindow {
		return nil
	}
	if opens := NextWindow(*w.Plan.Maintenance, w.Now); opens.After(w.Now) {
		return wait(refusal.New(v1alpha1.ReasonAwaitingMaintenanceWindow, "The plan's next maintenance window opens at %s.", opens.Format(time.RFC3339)))
	}
	return nil
}

// fit comes last, because it is about the moment at which the operation would start.
func (w World) fit(o *Operation) *step {
	if !restores(o) {
		return w.engineFit(o)
	}
	switch {
	case w.Restore.Waiting != nil:
		return wait(w.Restore.Waiting)
	case o.Status.Phase == v1alpha1.OperationPreflight && w.Restore.Credential == observed.Present:
		return nil
	case o.Status.Phase == v1alpha1.OperationPreflight && w.Restore.Credential == observed.Absent:
		return fail(v1alpha1.ReasonPreflightFailed, "The source's cluster no longer holds its recovery credential. The backup's status.recovery has what a restore by hand needs.")
	case o.Status.Phase == v1alpha1.OperationPreflight && w.overdue(o) != nil:
		return fail(v1alpha1.ReasonPreflightFailed, "The hub could not read the recovery credential. Make the source's cluster reachable, and try again.")
	default:
		return to(v1alpha1.OperationPreflight, refusal.New(v1alpha1.ReasonPendingCommit, "The hub is reading the recovery credential from the source's cluster."))
	}
}

func (w World) lost(o *Operation) *step {
	if restores(o) {
		return nil
	}
	return to(v1alpha1.OperationFailed, w.Gone)
}

func (w World) overdue(o *Operation) *step {
	if deadline := o.Status.Deadline; deadline == nil || w.Now.Before(deadline.Time) {
		return nil
	}
	if o.Spec.Type == v1alpha1.OperationBackup {
		return fail(v1alpha1.ReasonDeadlineExceeded, "The backup did not complete in time, and is abandoned. See the service's condition BackupReady.")
	}
	return fail(v1alpha1.ReasonDeadlineExceeded, "The operation did not finish in time. What it asked for is not undone; the service's conditions say what that waits for.")
}

// record stamps the times. With no step the status stays as it is.
func record(o *Operation, s *step, now time.Time) v1alpha1.ServiceOperationStatus {
	status, at := *o.Status.DeepCopy(), &metav1.Time{Time: now}
	if s == nil {
		return status
	}
	switch {
	case s.phase == status.Phase:
	case s.phase == v1alpha1.OperationPreflight:
		status.Deadline = &metav1.Time{Time: now.Add(preflightTimeout)}
	case s.phase == v1alpha1.OperationAccepted:
		status.AcceptedAt, status.Deadline = at, &metav1.Time{Time: now.Add(kinds[o.Spec.Type].timeout)}
	case s.phase == v1alpha1.OperationRunning:
		status.StartedAt = at
	case s.phase.Final():
		status.CompletedAt = at
	default:
		status.Deadline = nil
	}
	status.ObservedGeneration, status.Phase, status.Reason, status.Message = o.Generation, s.phase, s.why.Reason, s.why.Message
	if s.result != nil {
		status.Result = maps.Clone(s.result)
	}
	meta.SetStatusCondition(&status.Conditions, readyCondition(status, now))
	return status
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
