package services

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Events repeat the hub's own messages, which hold no text from a tenant cluster. Each follows a stored change, so none comes twice.

func eventType(trouble bool) string {
	if trouble {
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}

// announceStatus emits an Event for each change of readiness, and when an edit or an adoption is refused or begins to wait for the window.
func (s *scope) announceStatus(before v1alpha1.ManagedServiceStatus) {
	after := s.Service.Status
	ready, wasReady := conditionOf(after, v1alpha1.ConditionReady), conditionOf(before, v1alpha1.ConditionReady)
	// A service that provisions goes through several reasons, none of which is news.
	changed := after.Phase != before.Phase || ready.Reason != wasReady.Reason && after.Phase != v1alpha1.ServiceProvisioning
	switch {
	case !changed:
	case ready.Reason == v1alpha1.ReasonDataPlaneRevoking && s.Plane.Status.Registration.Revocation != nil:
		s.Events.Eventf(s.Service, corev1.EventTypeWarning, ready.Reason,
			"The consent for cluster %s was withdrawn. Unless it is reinstated by %s, this service is detached: it keeps its data, and is no longer managed",
			after.Cluster, s.Plane.Status.Registration.Revocation.Deadline.UTC().Format(time.RFC3339))
	default:
		s.Events.Event(s.Service, eventType(troubled(after.Phase)), ready.Reason, ready.Message)
	}

	if stalled := conditionOf(after, v1alpha1.ConditionStalled); stalled.Message != conditionOf(before, v1alpha1.ConditionStalled).Message && stalled.Reason != "" && stalled.Message != ready.Message {
		s.Events.Event(s.Service, corev1.EventTypeWarning, stalled.Reason, stalled.Message)
	}
	if pending := after.PendingMaintenance; pending != nil && !equality.Semantic.DeepEqual(pending, before.PendingMaintenance) {
		s.Events.Eventf(s.Service, corev1.EventTypeNormal, v1alpha1.ReasonAwaitingMaintenanceWindow,
			"The maintenance window opens at %s for: %s", pending.WindowOpensAt.UTC().Format(time.RFC3339), strings.Join(pending.Changes, ", "))
	}
	if pinned := conditionOf(after, v1alpha1.ConditionCatalogPinned); after.CatalogUpdate != nil && after.CatalogUpdate.Refusal != "" && wantsCatalog(s.Service) &&
		pinned.Message != conditionOf(before, v1alpha1.ConditionCatalogPinned).Message {
		s.Events.Event(s.Service, corev1.EventTypeWarning, pinned.Reason, pinned.Message)
	}
}

func conditionOf(status v1alpha1.ManagedServiceStatus, name string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(status.Conditions, name), metav1.Condition{})
}

func troubled(phase v1alpha1.ServicePhase) bool {
	return slices.Contains([]v1alpha1.ServicePhase{
		v1alpha1.ServicePending, v1alpha1.ServiceRejected, v1alpha1.ServiceDegraded, v1alpha1.ServiceFailed, v1alpha1.ServiceRetained,
	}, phase)
}

// announceBinding emits an Event when a binding becomes Ready, and when it stops being so.
func (s *scope) announceBinding(b *v1alpha1.ServiceBinding, before v1alpha1.ServiceBindingStatus) {
	ready, wasReady := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionReady), meta.IsStatusConditionTrue(before.Conditions, v1alpha1.ConditionReady)
	if ready != nil && (ready.Status == metav1.ConditionTrue) != wasReady {
		s.Events.Event(b, eventType(wasReady), ready.Reason, ready.Message)
	}
}

// announceOperation emits an Event for each new phase or reason of an operation. Its service gets one when it starts and when it ends.
func (s *scope) announceOperation(o *operation.Operation, before v1alpha1.ServiceOperationStatus) {
	after := o.Status
	if after.Phase == before.Phase && after.Reason == before.Reason {
		return
	}
	kind := eventType(after.Phase == v1alpha1.OperationFailed || after.Phase == v1alpha1.OperationRejected)
	s.Events.Event(o, kind, after.Reason, after.Message)
	if s.Service != nil && after.Phase != before.Phase && (after.Phase == v1alpha1.OperationRunning || after.Phase.Final()) {
		s.Events.Eventf(s.Service, kind, "Operation"+string(after.Phase), "%s %s: %s", o.Spec.Type, o.Name, after.Message)
	}
}
