package status

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// This file describes what has been asked of a running service and is not done: edits, operations and an adoption of the catalog.

// observeEdits fills in b.edits.
func (b *builder) observeEdits() {
	b.edits = operation.ProgressOfEdits(b.Service, b.Deployment, b.Operations, b.Instance.Status)
	b.set(b.edits.Why.Condition(v1alpha1.ConditionSizeInSync, reasonInSync, "The service has the size that its spec states."))
	outstanding := b.edits.State == operation.Deferred || b.edits.State == operation.UnderWay
	if b.Refused != nil && b.FitsStatedSize && outstanding {
		// The parameters follow the size that was edited with them.
		b.Refused = nil
	}
	if b.Refused != nil {
		b.WaitingParameters = nil
	}
	if len(b.WaitingParameters) > 0 && b.edits.State < operation.Deferred {
		b.edits = operation.EditProgress{State: operation.Deferred, Why: ParametersWait(b.WaitingParameters, b.restartAt())}
	}
}

// ParametersWait says that the changes at the paths wait for the window.
func ParametersWait(paths []string, opens time.Time) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonAwaitingMaintenanceWindow,
		"The edit needs a restart, so the maintenance window at %s applies spec.parameters.%s. To restart now, set spec.maintenance.applyImmediately.",
		opens.Format(time.RFC3339), strings.Join(paths, ", spec.parameters."))
}

func (b *builder) restartAt() time.Time {
	return deployment.RestartAt(b.Deployment.Spec, b.Service.Spec, protocol.InstanceStatus{}, b.Now)
}

// onlyEditOutstanding means that the instance has its last accepted revision, and that no more than an edit is refused or yet to be done.
func (b *builder) onlyEditOutstanding() bool {
	if b.status.AppliedRevision != b.status.AcceptedRevision {
		return false
	}
	if b.Refused != nil {
		return b.Refused.Reason == v1alpha1.ReasonParameterSchemaRejected && !parameters.Equal(b.Service.Spec.Parameters, b.Deployment.Spec.Parameters)
	}
	return b.edits.State >= operation.Deferred
}

func (b *builder) pendingMaintenance() *v1alpha1.PendingMaintenance {
	var changes []string
	for _, path := range b.WaitingParameters {
		changes = append(changes, "spec.parameters."+path)
	}
	for _, o := range b.Operations {
		if o.Status.Reason == v1alpha1.ReasonAwaitingMaintenanceWindow && operation.ChangesService(o) && len(changes) < maxListedChanges {
			changes = append(changes, string(o.Spec.Type)+" "+o.Name)
		}
	}
	opens := b.restartAt()
	if !b.AdoptionAt.IsZero() {
		// An adoption may wait for another window, which the service has from then on.
		if len(changes) == 0 || opens.IsZero() || b.AdoptionAt.Before(opens) {
			opens = b.AdoptionAt
		}
		changes = append(changes, "the adoption of the catalog")
	}
	if len(changes) == 0 || opens.IsZero() {
		return nil
	}
	return &v1alpha1.PendingMaintenance{WindowOpensAt: metav1.Time{Time: opens}, Changes: changes}
}

// maxListedChanges keeps a thousand waiting operations out of the status.
const maxListedChanges = 20

func (b *builder) catalogPinned() metav1.Condition {
	const name, changed = v1alpha1.ConditionCatalogPinned, v1alpha1.ReasonCatalogRevisionChanged
	asked := metav1.HasAnnotation(b.Service.ObjectMeta, v1alpha1.AnnotationAdoptCatalog)
	switch update := b.CatalogUpdate; {
	case update == nil:
		return isTrue(name, reasonCurrent, "The service follows the current plan and class.")
	case asked && update.Refusal != "":
		return fails(name, refusal.New(changed, "The changed catalog cannot be adopted. %s", update.Refusal))
	case b.AdoptionOutdated:
		return isFalse(name, changed, "The annotation "+v1alpha1.AnnotationAdoptCatalog+" names a revision that the plan no longer has.")
	case !b.AdoptionAt.IsZero():
		return fails(name, refusal.New(changed, "The adoption of the changed catalog restarts the service, and waits for the maintenance window at %s.", b.AdoptionAt.Format(time.RFC3339)))
	case asked:
		return isFalse(name, changed, "The service adopts the changed catalog once its cluster is Active and answers, and no MajorUpgrade or RestoreInPlace is under way.")
	default:
		return isFalse(name, changed, "The catalog has changed; status.catalogUpdate says how. The service keeps its earlier plan and class until an operator annotates it with "+
			v1alpha1.AnnotationAdoptCatalog+"=true.")
	}
}

// summarize takes the operations oldest first.
func summarize(operations []*operation.Operation) *v1alpha1.OperationSummary {
	if len(operations) == 0 {
		return nil
	}
	var summary v1alpha1.OperationSummary
	var lastAt time.Time
	for _, o := range operations {
		brief := &v1alpha1.OperationBrief{Name: o.Name, Type: o.Spec.Type, Phase: o.Status.Phase, Reason: o.Status.Reason}
		switch {
		case o.Status.Phase.Final():
			if at := o.Status.CompletedAt; at != nil && !at.Time.Before(lastAt) {
				summary.Last, lastAt = brief, at.Time
			}
		case o.Status.AcceptedAt != nil:
			if summary.Running++; summary.Running == 1 {
				summary.Current = brief
			}
		default:
			if summary.Waiting++; summary.Current == nil {
				summary.Current = brief
			}
		}
	}
	return &summary
}

// signalTools sets the conditions that Flux, Helm and other users of kstatus wait on.
func (b *builder) signalTools() {
	var reconciling *refusal.Refusal
	stalled := b.stalled()
	// Those tools take Reconciling before Stalled, and would wait on.
	if b.edits.State == operation.UnderWay && stalled == nil {
		reconciling = b.edits.Why
	}
	b.setWhile(v1alpha1.ConditionStalled, stalled)
	b.setWhile(v1alpha1.ConditionReconciling, reconciling)
}

// setWhile keeps a condition True for as long as there is a reason, and absent otherwise.
func (b *builder) setWhile(name string, why *refusal.Refusal) {
	if why == nil {
		meta.RemoveStatusCondition(&b.status.Conditions, name)
	} else {
		b.set(isTrue(name, why.Reason, why.Text()))
	}
}

// needsEdit are the reasons, beside those of the condition Accepted, that only another spec ends.
var needsEdit = []string{
	v1alpha1.ReasonParameterMutationRejected, v1alpha1.ReasonSelfDataPlaneRequired, v1alpha1.ReasonClusterAmbiguous,
	v1alpha1.ReasonAdoptionRefused, v1alpha1.ReasonHubRestored,
}

func (b *builder) stalled() *refusal.Refusal {
	ready := b.get(v1alpha1.ConditionReady)
	switch phase := b.status.Phase; {
	case phase == v1alpha1.ServiceDeleting || ready == nil:
		return nil
	case phase == v1alpha1.ServiceFailed || phase == v1alpha1.ServiceRetained || ready.Reason == string(protocol.ReasonRestoreFailing):
		return &refusal.Refusal{Reason: ready.Reason, Message: ready.Message}
	case b.Refused != nil && (placement.RefusesAcceptance(b.Refused) || slices.Contains(needsEdit, b.Refused.Reason)):
		return b.Refused
	case b.edits.State == operation.Refused:
		return b.edits.Why
	default:
		return nil
	}
}
