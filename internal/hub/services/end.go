package services

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// recordOutcome writes what the evidence shows. Nothing is released before that is stored.
func (s *pass) recordOutcome(ctx context.Context) error {
	if s.Disposition == nil || !s.Disposition.Status.Held() {
		return nil
	}
	evidence, err := s.evidence(ctx)
	if err != nil {
		return err
	}
	next := disposition.Advance(s.Disposition.Status, evidence, s.Now)
	if next.Outcome == s.Disposition.Status.Outcome {
		return nil
	}

	if next.Outcome == v1alpha1.OutcomeRetained {
		next.NamespaceRelease = s.decideRelease()
	}
	s.Disposition.Status = next
	if s.Disposition, err = s.dispositions.UpdateStatus(ctx, s.Disposition, metav1.UpdateOptions{}); err != nil {
		return err
	}
	s.Events.Eventf(s.Disposition, corev1.EventTypeNormal, string(next.Outcome), "Service %s/%s: %s", s.Namespace, s.ID.Name, next.Cause)
	s.announceSkippedRelease()
	return nil
}

func (s *pass) evidence(ctx context.Context) (disposition.Evidence, error) {
	evidence := disposition.Evidence{Cancelled: s.circumstances().Cause(), Receipt: s.Instance.Status.Receipt}
	if s.fenced() {
		evidence.Namespace = s.Instance.Namespace
	}
	if s.Deployment != nil {
		evidence.Asked = s.Deployment.Spec.Deletion
	}
	switch {
	case s.registrationOver():
		evidence.Lost = disposition.CausePlaneLost
	case s.dispatched() && s.Deployment == nil:
		evidence.Lost = disposition.CauseRecordLost
	}

	var err error
	if binding := s.Disposition.Spec.Binding; s.Management.Bound(s.Namespace, binding) == observed.Absent {
		evidence.Source, err = s.Management.ReadBound(ctx, s.Namespace, binding)
	}
	return evidence, err
}

// end records a detach or a deletion grant. The service, its Project and the
// plane were read uncached in this pass, and the write is conditional.
func (s *pass) end(ctx context.Context) error {
	if !s.live() || !s.dispatched() {
		return nil
	}
	circumstances := s.circumstances()
	var err error
	if circumstances.NoFinalBackup, err = s.prepareFinalBackup(ctx); err != nil {
		return err
	}
	var next deployment.Spec
	if next, s.DeletionHeld = deployment.End(s.Deployment.Spec, circumstances, s.Now); next.Sequence == s.Deployment.Spec.Sequence {
		return nil
	}
	if err := s.writeDeployment(ctx, next); err != nil {
		return err
	}

	// A terminating namespace takes no Events, so these go on the disposition too.
	warn := func(reason, message string) {
		s.Events.Event(s.Disposition, corev1.EventTypeWarning, reason, message)
		if s.Service != nil && s.project.DeletedAt == nil {
			s.Events.Event(s.Service, corev1.EventTypeWarning, reason, message)
		}
	}
	if next.Deletion.Cause == disposition.CauseProjectDeleted {
		warn(v1alpha1.ReasonProjectDeleted, "The Project is being deleted; the instance is detached and keeps its data")
	}
	if s.Service != nil && next.Deletion.Policy != s.Service.Spec.DeletionPolicy {
		warn(v1alpha1.ReasonDeletionPolicyDowngraded, string(s.Service.Spec.DeletionPolicy)+" became Retain: "+next.Deletion.Cause)
	}
	return nil
}

// release removes what a recorded outcome no longer needs.
func (s *pass) release(ctx context.Context) error {
	if s.live() {
		return nil
	}
	if s.Deployment != nil {
		if err := s.deployments.Delete(ctx, s.Deployment.Name, *metav1.NewRVDeletionPrecondition(s.Deployment.ResourceVersion)); err != nil {
			return err
		}
		s.Deployment = nil
	}
	if s.Disposition == nil || s.Disposition.Status.Held() {
		return nil
	}
	return s.Ledger.Release(ctx, s.Disposition.Spec.Project, s.ID.UID)
}

// finalize lets a deleted service go once its outcome is recorded. A terminating
// Project waits for that no longer than the receipt window; the disposition stays.
func (s *pass) finalize(ctx context.Context) error {
	if s.Service == nil || s.Service.DeletionTimestamp == nil || !slices.Contains(s.Service.Finalizers, v1alpha1.FinalizerPlacement) {
		return nil
	}
	if s.live() {
		if s.project.DeletedAt == nil {
			return nil
		}
		if wait := s.project.DeletedAt.Add(s.ReceiptWindow).Sub(s.Now); wait > 0 {
			s.revisitIn(wait)
			return nil
		}
	}
	s.Service.Finalizers = slices.DeleteFunc(s.Service.Finalizers, func(f string) bool { return f == v1alpha1.FinalizerPlacement })
	return s.updateService(ctx)
}

// collect runs last: by now a released disposition has no deployment and no charge.
func (s *pass) collect(ctx context.Context) error {
	if s.Disposition == nil {
		return nil
	}
	at, collectable := disposition.CollectableAt(s.Disposition.Status, s.RecordRetention)
	if !collectable {
		return nil
	}
	if wait := at.Sub(s.Now); wait > 0 {
		s.revisitIn(wait)
		return nil
	}
	if s.dispatched() && s.Disposition.Status.Outcome != v1alpha1.OutcomeSourceDestroyed {
		if err := s.Ledger.MarkCollected(ctx, s.ID.UID); err != nil {
			return err
		}
	}
	return s.dispositions.Delete(ctx, s.Disposition.Name, *metav1.NewRVDeletionPrecondition(s.Disposition.ResourceVersion))
}
