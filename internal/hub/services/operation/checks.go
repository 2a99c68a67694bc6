package operation

import (
	"cmp"
	"slices"
	"time"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// editOutwaits are the refusals that may end without another edit of the size. A person can ask again, but nothing would bring an edit's operation back.
var editOutwaits = []string{v1alpha1.ReasonClusterNotHealthy, v1alpha1.ReasonClusterHibernated, v1alpha1.ReasonParameterSchemaRejected}

// runChecks runs the checks in their documented order, and returns the transition
// of the first that does not pass. Each check may rely on those before it.
func (in Inputs) runChecks(o *Operation) *transition {
	for _, check := range []func(*Operation) *transition{
		in.serviceExists, notCancelled, in.stillWanted, in.entitled, in.keyFree, in.available, in.groupFree, in.awake,
		in.valid, in.approved, in.inWindow, in.parametersFit, in.engineReady, in.ready,
	} {
		if t := check(o); t != nil {
			if IsEdit(o) && slices.Contains(editOutwaits, t.reason) {
				t.phase = v1alpha1.OperationPending
			}
			return t
		}
	}
	return to(v1alpha1.OperationAccepted, v1alpha1.ReasonPendingCommit, "The operation has passed its checks.")
}

func (in Inputs) serviceExists(o *Operation) *transition {
	return reject(in.gone(o))
}

func notCancelled(o *Operation) *transition {
	if o.Annotations[v1alpha1.AnnotationCancel] != "true" {
		return nil
	}
	return to(v1alpha1.OperationCancelled, v1alpha1.ReasonCancelled, "The operation was cancelled, and changed nothing.")
}

func (in Inputs) entitled(o *Operation) *transition {
	return reject(in.notEntitled(o))
}

func (in Inputs) notEntitled(o *Operation) *refusal.Refusal {
	const reason = v1alpha1.ReasonPlanNotEntitled
	switch {
	case in.Plan == nil && !definitions[o.Spec.Type].changesService():
		return cmp.Or(in.Restore.Refused, refusal.New(reason, "The plan is not on offer."))
	case in.Plan == nil:
		return nil // available makes it wait, after keyFree has run.
	}
	return refusal.All(
		refusal.Unless(slices.Contains(in.Plan.Operations.Allowed, o.Spec.Type), reason, "The plan does not offer %s. It offers %v.", o.Spec.Type, in.Plan.Operations.Allowed),
		refusal.Unless(o.Spec.Execution.Window != v1alpha1.WindowNextPlanWindow || in.window(o) != nil || IsEdit(o), reason,
			"Neither the plan nor the service has a maintenance window. Use Immediate."),
		refusal.Unless(!Restores(o) || RequestOf(o).Time == nil || in.Plan.Backup.PITR, reason, "The plan does not offer restores to a point in time. Leave targetTime out."),
	)
}

// keyFree gives an idempotency key to the first operation that the hub sees with it. It runs only
// the first time that the hub sees an operation, so no check before it may make the operation wait.
func (in Inputs) keyFree(o *Operation) *transition {
	return reject(in.keyTaken(o))
}

func (in Inputs) keyTaken(o *Operation) *refusal.Refusal {
	if o.Status.ObservedGeneration > 0 {
		return nil
	}
	for _, other := range in.Operations {
		if other.Status.ObservedGeneration > 0 && holdsKey(other.Status.Phase) && other.Spec.IdempotencyKey == o.Spec.IdempotencyKey {
			return refusal.New(v1alpha1.ReasonOperationConflict, "The operation %s has this idempotency key. See its result, or choose another key.", other.Name)
		}
	}
	for _, other := range in.Pruned {
		if holdsKey(other.Status.Phase) {
			return refusal.New(v1alpha1.ReasonOperationConflict, "The operation %s, which has been pruned, had this idempotency key. Choose another key.", other.Name)
		}
	}
	return nil
}

func holdsKey(phase v1alpha1.OperationPhase) bool {
	return phase != v1alpha1.OperationFailed && phase != v1alpha1.OperationRejected
}

func (in Inputs) available(o *Operation) *transition {
	switch {
	case !definitions[o.Spec.Type].changesService():
		return nil
	case in.Plan == nil:
		return wait(refusal.New(v1alpha1.ReasonServiceNotPlaced, "The service's plan does not exist."))
	default:
		return wait(in.Unavailable)
	}
}

func (in Inputs) groupFree(o *Operation) *transition {
	// Nothing may disturb the conversion of a MajorUpgrade. Before and after it, the upgrade would only wait for the cure.
	if in.corrects(o) && in.Deployment.Upgrade == nil {
		return nil
	}
	own := definitions[o.Spec.Type]
	for _, other := range in.Operations {
		theirs := definitions[other.Spec.Type]
		sameGroup := own.group != "" && own.group == theirs.group
		excluded := (own.exclusive || theirs.exclusive) && own.changesService() && theirs.changesService()
		if underWay(other) && (sameGroup || excluded) {
			return wait(refusal.New(v1alpha1.ReasonOperationConflict, "The operation starts when %s has finished.", other.Name))
		}
	}
	return nil
}

func (in Inputs) awake(o *Operation) *transition {
	if d := definitions[o.Spec.Type]; !d.changesService() || d.whileHibernated || !in.Deployment.Hibernated {
		return nil
	}
	return reject(refusal.New(v1alpha1.ReasonClusterHibernated, "The service is hibernated. Start it with the operation Resume first."))
}

// corrects reports whether the engine is stuck on its current revision in a way that the operation may cure. Such an
// operation does not wait for the one under way, which could only run into its deadline.
func (in Inputs) corrects(o *Operation) bool {
	d := definitions[o.Spec.Type]
	if !d.supersedes || in.Deployment == nil {
		return false
	}
	engine := in.currentEngine()
	return engine != nil && slices.Contains(d.cures, engine.Ready.Reason)
}

// goesBack reports whether the operation undoes an upgrade that the engine is stuck on. The operator has approved that image before.
func (in Inputs) goesBack(o *Operation) bool {
	engine := in.currentEngine()
	return o.Spec.Type == v1alpha1.OperationMinorUpgrade && engine != nil && slices.Contains(imageTrouble, engine.Ready.Reason) &&
		parametersOf(o).ImageName == in.Deployment.LastReadyImage
}

// underWay reports whether the operation has been accepted and has not finished.
func underWay(o *Operation) bool {
	return o.Status.Phase == v1alpha1.OperationAccepted || o.Status.Phase == v1alpha1.OperationRunning
}

func (in Inputs) valid(o *Operation) *transition {
	return reject(in.invalid(o))
}

// misnamed refuses parameters that the type does not take, and missing ones.
func misnamed(o *Operation) *refusal.Refusal {
	d, asked := definitions[o.Spec.Type], parametersOf(o)
	var own parameterSet
	if d.pick != nil {
		own = d.pick(asked)
	}
	missing := d.pick != nil && !d.parametersOptional && own == (parameterSet{})
	return refusal.Unless(!missing && own == asked, v1alpha1.ReasonInvalidParameters, "%s takes %s.", o.Spec.Type, cmp.Or(d.takes, "no parameters"))
}

func (in Inputs) invalid(o *Operation) *refusal.Refusal {
	d, refused := definitions[o.Spec.Type], misnamed(o)
	if refused != nil {
		// The parameters that the type does take may have mistakes of their own.
		if d.pick == nil || d.pick(parametersOf(o)) == (parameterSet{}) {
			return refused
		}
		o = o.DeepCopy()
		o.Spec.Parameters = new(d.pick(parametersOf(o)))
	}
	if d.check == nil {
		return refused
	}
	var next v1alpha1.EffectiveConfiguration
	if d.changesService() {
		next = Apply(*in.Deployment, o, in.Now).Configuration
	}
	return refusal.All(refused, d.check(in, o, next))
}

func (in Inputs) approved(o *Operation) *transition {
	if slices.Contains(in.Plan.Operations.AutoApprove, o.Spec.Type) || o.Annotations[v1alpha1.AnnotationApproved] == "true" || in.goesBack(o) {
		return nil
	}
	return to(v1alpha1.OperationAwaitingApproval, v1alpha1.ReasonApprovalRequired,
		"Ask an operator to run: kubectl annotate serviceoperation %s -n %s %s=true", o.Name, o.Namespace, v1alpha1.AnnotationApproved)
}

// window is the service's own if the operation changes the service, and else the plan's. It is nil if there is none.
func (in Inputs) window(o *Operation) *protocol.Window {
	switch {
	case in.Service != nil && in.Service.Spec.Maintenance.Window != nil && ChangesService(o):
		return (*protocol.Window)(in.Service.Spec.Maintenance.Window)
	case in.Plan != nil:
		return (*protocol.Window)(in.Plan.Maintenance)
	default:
		return nil
	}
}

// inWindow judges an edit by the service's spec as it is now, so that applyImmediately also frees one that is already waiting.
func (in Inputs) inWindow(o *Operation) *transition {
	var opens time.Time
	var otherwise string
	// An edit from before an instance got stuck was not made to cure that, and has the window NextPlanWindow.
	correction := in.corrects(o) && o.Spec.Execution.Window == v1alpha1.WindowImmediate
	switch {
	case IsEdit(o) && o.Spec.Type == v1alpha1.OperationResize && !in.Service.Spec.Maintenance.ApplyImmediately && !correction:
		opens, otherwise = deployment.RestartAt(*in.Deployment, in.Service.Spec, in.Runner, in.Now), " To restart now, set the service's spec.maintenance.applyImmediately."
	case !IsEdit(o) && o.Spec.Execution.Window == v1alpha1.WindowNextPlanWindow:
		opens = in.window(o).Opens(in.Now)
	}
	return wait(refusal.Unless(!opens.After(in.Now), v1alpha1.ReasonAwaitingMaintenanceWindow,
		"The %s starts in the maintenance window at %s.%s", o.Spec.Type, opens.Format(time.RFC3339), otherwise))
}

// transient are the states that an engine leaves by itself.
var transient = []protocol.Reason{
	protocol.ReasonProvisioning, protocol.ReasonUpdating, protocol.ReasonFailingOver, protocol.ReasonReadFailed,
	protocol.ReasonStandbyDown, protocol.ReasonNotStarting, protocol.ReasonUpgrading,
}

// imageTrouble are the states that another image may cure.
var imageTrouble = []protocol.Reason{protocol.ReasonImagePullFailing, protocol.ReasonCrashLooping, protocol.ReasonNotStarting}

// standbyTrouble are the states in which the primary may serve although the engine is not ready.
var standbyTrouble = []protocol.Reason{
	protocol.ReasonStandbyDown, protocol.ReasonStandbyStranded, protocol.ReasonUnschedulable,
	protocol.ReasonImagePullFailing, protocol.ReasonCrashLooping, protocol.ReasonNotStarting, protocol.ReasonExtensionFailing,
}

// engineReady comes after the approval and the window, because it is about the moment at which the operation would start.
func (in Inputs) engineReady(o *Operation) *transition {
	switch d, engine := definitions[o.Spec.Type], in.Runner.Engine; {
	case !d.changesService() || d.needsNoEngine:
		return nil
	case d.needsAcceptedSettings && in.Runner.Waiting == protocol.ReasonAdmissionDenied:
		return reject(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The cluster refuses the service's settings. See its condition Reconciled."))
	case engine != nil && (engine.Ready.OK || slices.Contains(d.cures, engine.Ready.Reason)):
		return nil
	case engine != nil && d.needsOnlyPrimary && engine.Connectivity.OK && slices.Contains(standbyTrouble, engine.Ready.Reason):
		return nil
	case engine == nil || slices.Contains(transient, engine.Ready.Reason):
		return wait(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The operation starts when every instance has finished starting, updating or failing over."))
	case engine.Ready.Reason == protocol.ReasonHibernated:
		return reject(refusal.New(v1alpha1.ReasonClusterHibernated, "The engine was put to sleep in the cluster. Wake it, and try again."))
	default:
		return reject(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The engine is not ready (%s). See the service's condition EngineReady.", engine.Ready.Reason))
	}
}

func (in Inputs) ready(o *Operation) *transition {
	if ready := definitions[o.Spec.Type].ready; ready != nil {
		return ready(in, o)
	}
	return nil
}
