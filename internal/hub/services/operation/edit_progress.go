package operation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// EditState says how a service's size stands to its spec. A higher state needs more attention.
type EditState int

const (
	// InSync means that the service has the size that its spec states.
	InSync EditState = iota
	// Overtaken means that the size was changed in another way, and that no edit is outstanding.
	Overtaken
	// Deferred means that an edit waits for what may take days: its window, an approval or a Resume.
	Deferred
	// UnderWay means that an edit is being carried out, or is about to be.
	UnderWay
	// Refused means that an edit has failed, or is not carried out until somebody acts.
	Refused
)

// EditProgress is the state of a service's size. Why is nil for InSync.
type EditProgress struct {
	State EditState
	Why   *refusal.Refusal
}

// ProgressOfEdits returns the highest state of any number of the size.
func ProgressOfEdits(service *v1alpha1.ManagedService, d *v1alpha1.ServiceDeployment, operations []*Operation, runner protocol.InstanceStatus) (highest EditProgress) {
	s := sizesOf(service, d)
	for _, f := range sizeFields {
		if progress := f.progress(s, latestEdit(operations, f.operation), runner); progress.State > highest.State {
			highest = progress
		}
	}
	return highest
}

func (f sizeField) progress(s sizes, latest *Operation, runner protocol.InstanceStatus) EditProgress {
	current := latest != nil && f.isIn(parametersOf(latest)) && f.same(parametersOf(latest), s.wanted)
	tell := func(state EditState, reason, then string) EditProgress {
		return EditProgress{state, refusal.New(reason, "%s asks for %s, and the service has %s. %s", f.path, f.text(s.wanted), f.text(s.effective), then)}
	}
	switch {
	case current && underWay(latest):
		return EditProgress{UnderWay, refusal.New(v1alpha1.ReasonInProgress, "The operation %s is changing %s to %s.", latest.Name, f.path, f.text(s.wanted))}
	case current && f.same(s.wanted, s.effective) && unsuccessful(latest) && !dropped(latest) && stillLacking(latest, runner):
		return EditProgress{Refused, refusal.New(latest.Status.Reason, "The operation %s has failed to change %s to %s: %s", latest.Name, f.path, f.text(s.wanted), latest.Status.Message)}
	case f.same(s.wanted, s.effective):
		return EditProgress{}
	case !f.same(s.stated, s.observed):
		return tell(UnderWay, v1alpha1.ReasonPending, "The hub has yet to make an operation for that. It needs the cluster to answer, and no quota or policy of the Project to refuse one.")
	case current && dropped(latest):
		return tell(Refused, latest.Status.Reason, fmt.Sprintf("The operation %s is %s: %s", latest.Name, latest.Status.Phase, latest.Status.Message))
	case current && !latest.Status.Phase.Final():
		return tell(waitingState(latest), cmp.Or(latest.Status.Reason, v1alpha1.ReasonPending), "The operation "+latest.Name+" waits: "+latest.Status.Message)
	case f.isIn(s.stated):
		return tell(Overtaken, v1alpha1.ReasonSpecOvertaken,
			fmt.Sprintf("Only a change of the spec acts, so that stays. Put %s into the manifest, or ask for the other with the operation %s.", f.text(s.effective), f.operation))
	default:
		return EditProgress{}
	}
}

// Supersede returns an edit's operation's status with the condition Superseded, once its rejection or failure no longer keeps the
// service from its spec. Without that record, a later change of the size would bring the old failure back.
func Supersede(o *Operation, service *v1alpha1.ManagedService, d *v1alpha1.ServiceDeployment, runner protocol.InstanceStatus, now time.Time) v1alpha1.ServiceOperationStatus {
	status := *o.Status.DeepCopy()
	if !IsEdit(o) || !unsuccessful(o) || service.Generation < editGeneration(o) {
		return status
	}
	s := sizesOf(service, d)
	if !slices.ContainsFunc(sizeFields, func(f sizeField) bool { return f.isIn(parametersOf(o)) && f.progress(s, o, runner).State > Overtaken }) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionSuperseded, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSuperseded,
			Message:            "The service's spec or size has changed since, and nothing of this edit is outstanding.",
			ObservedGeneration: o.Generation, LastTransitionTime: metav1.Time{Time: now},
		})
	}
	return status
}

// stillLacking reports whether the cluster has yet to take on what a failed operation asked for. It may do so after the deadline.
func stillLacking(o *Operation, runner protocol.InstanceStatus) bool {
	switch engine, size := runner.Engine, parametersOf(o).Size; {
	case engine == nil || runner.Waiting == protocol.ReasonAdmissionDenied:
		return true
	case size != nil:
		return engine.StorageBytes < size.Value()
	default:
		return slices.Contains(definitions[o.Spec.Type].cures, engine.Ready.Reason)
	}
}

func waitingState(o *Operation) EditState {
	switch o.Status.Reason {
	case v1alpha1.ReasonAwaitingMaintenanceWindow, v1alpha1.ReasonApprovalRequired, v1alpha1.ReasonClusterHibernated:
		return Deferred
	case v1alpha1.ReasonParameterSchemaRejected:
		return Refused
	default:
		return UnderWay
	}
}
