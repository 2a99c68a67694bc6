package rules

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// This file has all the transitions of one service: it adopts the catalog, then upgrades, then must be Ready.

// State is where a service stands.
type State string

const (
	// Queued has not been started.
	Queued State = "Queued"
	// Waiting has been asked to move, and starts by itself when its window opens.
	Waiting State = "Waiting"
	// Moving is being changed.
	Moving State = "Moving"
	// Done is Ready with all its changes.
	Done State = "Done"
	// Skipped is left as it is.
	Skipped State = "Skipped"
	// Failed stops the rollout.
	Failed State = "Failed"
)

// Action is a write to the API.
type Action string

const (
	// None writes nothing.
	None Action = ""
	// Start marks the service. If it has a catalog to adopt, it also asks for that.
	Start Action = "Start"
	// Upgrade creates an approved MinorUpgrade.
	Upgrade Action = "Upgrade"
	// Finish marks the service as Finished.
	Finish Action = "Finish"
	// Reopen marks a Finished service as Started again. That tells the rollout of the next edition to repair it.
	Reopen Action = "Reopen"
	// CallOff takes back what has been asked for and has not begun, and queues the service again.
	CallOff Action = "CallOff"
)

// Step is a service's state, and what to do for it now.
type Step struct {
	State  State
	Detail string
	Action Action
}

func (f Fleet) step(m Move, o Options) Step {
	s := f.Services[m.UID]
	if !isRunning(s) {
		return Step{State: Skipped, Detail: "it has been deleted or detached"}
	}
	switch mark := markOf(s); {
	case m.Skip != "":
		return f.skip(m, s, m.Skip)
	case mark.Edition != m.Edition || mark.Progress == Finished && m.rank != rankFinished && m.remains(s):
		// What a rollout of an earlier edition asked for would start outside the stages of this one.
		return Step{State: Queued, Action: when(f.hasRequests(s), CallOff)}
	case mark.Progress == Finished && isBroken(s):
		return Step{State: Failed, Detail: failure(s).Detail, Action: Reopen}
	case mark.Progress == Finished:
		return Step{State: Done}
	case f.Edition(m.Plan) != m.Edition:
		// The rollout is over. The service keeps its mark if it has been changed, so that the next one can repair it.
		return Step{State: Queued}
	case s.Status.Phase == v1alpha1.ServiceHibernated:
		return f.skip(m, s, "it is hibernated")
	case s.Status.CatalogUpdate != nil:
		return f.adopt(m, s, o)
	default:
		return f.upgrade(m, s, o)
	}
}

// remains is true for a finished service with more to do, as after a rollout with KeepImage.
func (m Move) remains(s *service) bool {
	return m.Adoption != nil && s.Status.CatalogUpdate != nil || m.Upgrade != nil && s.Status.EffectiveConfiguration.Image == m.Upgrade.From
}

// begin is the step of a queued service whose turn has come.
func (f Fleet) begin(m Move) Step {
	s := f.Services[m.UID]
	if why := f.obstacle(m, s); why != "" {
		return f.skip(m, s, why)
	}
	if m.outdated(s) {
		return f.skip(m, s, notAsShown)
	}
	return Step{State: Moving, Action: Start}
}

const notAsShown = "its changes are no longer those of the preview"

func (m Move) outdated(s *service) bool {
	update := s.Status.CatalogUpdate
	return update != nil && !equality.Semantic.DeepEqual(update, m.Adoption)
}

func (f Fleet) adopt(m Move, s *service, o Options) Step {
	switch pending := s.Status.PendingMaintenance; {
	case s.Status.CatalogUpdate.Refusal != "":
		return f.skip(m, s, refusedAdoption(s.Status.CatalogUpdate))
	case m.outdated(s):
		return f.skip(m, s, notAsShown)
	case f.troubled(m, s, o):
		return f.skip(m, s, f.obstacle(m, s))
	case !isAdopting(s):
		return Step{State: Moving, Action: Start}
	case m.Immediate != (s.Annotations[v1alpha1.AnnotationAdoptWindow] != ""):
		return Step{State: Waiting, Action: Start}
	case pending != nil && s.Status.CatalogUpdate.Restarts && !m.Immediate:
		return Step{State: Waiting, Detail: "Its maintenance window opens at " + pending.WindowOpensAt.UTC().Format(time.RFC3339) + "."}
	default:
		return Step{State: Moving}
	}
}

func (f Fleet) upgrade(m Move, s *service, o Options) Step {
	upgrades := f.upgrades(m.UID)
	i := slices.IndexFunc(upgrades, func(op *operation) bool { return op.Labels[Key] == string(m.Edition) })
	if i >= 0 {
		return f.follow(m, s, upgrades[i], o)
	}
	// An upgrade may be the cure of a service under repair. Any other must first have come through its adoption.
	if m.Upgrade != nil && s.Status.EffectiveConfiguration.Image == m.Upgrade.From && (isSettled(s) || m.Repair) {
		return Step{State: Moving, Action: Upgrade}
	}
	return f.settle(m, s, o, time.Time{})
}

func (f Fleet) follow(m Move, s *service, op *operation, o Options) Step {
	status := op.Status
	outcome := fmt.Sprintf("the operation %s is %s (%s): %s", op.Name, status.Phase, status.Reason, status.Message)
	unhealthy := status.Phase == v1alpha1.OperationRejected && status.Reason == v1alpha1.ReasonClusterNotHealthy
	switch {
	case (isWaiting(op) || unhealthy) && !m.Repair && unreadySinceAdoption(s, o):
		return f.settle(m, s, o, time.Time{})
	case isWaiting(op) && f.troubled(m, s, o):
		return f.skip(m, s, f.obstacle(m, s))
	case isWaiting(op) && m.Immediate && op.Spec.Execution.Window != v1alpha1.WindowImmediate:
		// An operation cannot be edited, so the service starts again with another.
		return Step{State: Waiting, Action: CallOff}
	case isWaiting(op) && status.Reason == v1alpha1.ReasonAwaitingMaintenanceWindow:
		return Step{State: Waiting, Detail: status.Message}
	case isWaiting(op):
		return Step{State: Moving}
	case status.Phase == v1alpha1.OperationCancelled, status.Phase == v1alpha1.OperationRejected && slices.Contains(notTheEditionsFault, status.Reason):
		return f.skip(m, s, outcome)
	case status.Phase == v1alpha1.OperationRejected:
		return Step{State: Failed, Detail: outcome}
	case status.Phase == v1alpha1.OperationFailed && !recovered(s, op):
		return Step{State: Failed, Detail: outcome}
	}
	step := f.settle(m, s, o, ptr.Deref(status.AcceptedAt, metav1.Time{}).Time)
	if step.State == Done && !status.Phase.Final() {
		return Step{State: Moving}
	}
	return step
}

// unreadySinceAdoption is true of trouble that began soon after the service took on its plan. A wrong backup endpoint, for one, takes minutes to show.
func unreadySinceAdoption(s *service, o Options) bool {
	after := condition(s, v1alpha1.ConditionReady).LastTransitionTime.Sub(condition(s, v1alpha1.ConditionCatalogPinned).LastTransitionTime.Time)
	return !isReady(s) && !isOutOfReach(s) && after >= 0 && after <= o.ReadyTimeout
}

// recovered is true for a service that got to the image of a failed operation after all.
func recovered(s *service, op *operation) bool {
	return isSettled(s) && op.Spec.Parameters != nil && op.Spec.Parameters.ImageName == s.Status.EffectiveConfiguration.Image
}

// notTheEditionsFault are the reasons for which a rejected upgrade says nothing about the next service's.
var notTheEditionsFault = []string{
	v1alpha1.ReasonClusterNotHealthy, v1alpha1.ReasonClusterHibernated, v1alpha1.ReasonNoChange,
	// The Project has made a MajorUpgrade meanwhile, or has removed the service's only window.
	v1alpha1.ReasonMajorVersionChange, v1alpha1.ReasonPlanNotEntitled,
}

// settle waits for a changed service to be Ready.
func (f Fleet) settle(m Move, s *service, o Options, changedAt time.Time) Step {
	since := slices.MaxFunc([]time.Time{
		changedAt, condition(s, v1alpha1.ConditionCatalogPinned).LastTransitionTime.Time, condition(s, v1alpha1.ConditionReady).LastTransitionTime.Time,
	}, time.Time.Compare)
	switch {
	case isSettled(s):
		return Step{State: Done, Action: Finish}
	// A service under repair goes on showing its old trouble until its pods have been replaced.
	case isBroken(s) && !m.Repair, f.Now.Sub(since) > o.ReadyTimeout:
		return failure(s)
	default:
		return Step{State: Moving}
	}
}

func isSettled(s *service) bool {
	return isReady(s) && s.Status.AppliedRevision == s.Status.AcceptedRevision
}

func failure(s *service) Step {
	why := condition(s, v1alpha1.ConditionReady)
	if isReady(s) {
		why = condition(s, v1alpha1.ConditionReconciled)
	}
	return Step{State: Failed, Detail: fmt.Sprintf("%s is %s (%s): %s", why.Type, why.Status, why.Reason, why.Message)}
}

// troubled is for a service that waits. The rollout has not caused its trouble, which must not hold up other Projects.
func (f Fleet) troubled(m Move, s *service, o Options) bool {
	return (!m.Repair || isOutOfReach(s)) && !isReady(s) && f.Now.Sub(condition(s, v1alpha1.ConditionReady).LastTransitionTime.Time) > o.ReadyTimeout
}

func (f Fleet) skip(m Move, s *service, why string) Step {
	mark := markOf(s)
	return Step{State: Skipped, Detail: why, Action: when(f.hasRequests(s) || mark == Mark{m.Edition, Started}, CallOff)}
}

// hasRequests reports whether a rollout has asked for something that has not begun.
func (f Fleet) hasRequests(s *service) bool {
	return asksToAdopt(s) || slices.ContainsFunc(f.upgrades(s.UID), isWaiting)
}

// asksToAdopt tells a rollout's request from one that an operator has made by hand, which is not a rollout's to take back.
func asksToAdopt(s *service) bool {
	mark := markOf(s)
	return isAdopting(s) && mark.Edition != "" && mark.Progress != Finished
}

func when(needed bool, action Action) Action {
	if needed {
		return action
	}
	return None
}
