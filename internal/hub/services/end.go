package services

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// endingJob records the detach or the deletion grant of a placement that must end.
// Such a placement's service, Project and plane are always read uncached.
type endingJob struct {
	*scope
	bucket bucket
}

// run returns what a requested destruction waits for, if anything.
func (j *endingJob) run(ctx context.Context) (*refusal.Refusal, error) {
	if !j.Dispatched() {
		return nil, nil
	}
	if blocked := j.awaitUpgrade(); blocked != nil {
		return blocked, nil
	}
	inputs := j.EndInputs()
	var err error
	if inputs.NoFinalBackup, err = j.prepareFinalBackup(ctx); err != nil {
		return nil, err
	}
	next, blocked := deployment.End(j.Deployment.Spec, inputs, j.Now)
	if next.Sequence != j.Deployment.Spec.Sequence {
		if err := j.writeDeployment(ctx, next); err != nil {
			return nil, err
		}
		j.warnOfEnd(*next.Deletion)
	}
	unconfirmed, err := j.confirmFinalBackup(ctx)
	return cmp.Or(unconfirmed, blocked), err
}

func (j *endingJob) warnOfEnd(deletion v1alpha1.DeploymentDeletion) {
	// A terminating namespace takes no Events, so these go on the disposition too.
	warn := func(reason, message string) {
		j.Events.Event(j.Disposition, corev1.EventTypeWarning, reason, message)
		if j.Service != nil && j.ProjectDeletedAt == nil {
			j.Events.Event(j.Service, corev1.EventTypeWarning, reason, message)
		}
	}
	if deletion.Cause == disposition.CauseProjectDeleted {
		warn(v1alpha1.ReasonProjectDeleted, "The Project is being deleted; the instance is detached and keeps its data")
	}
	if deletion.RemovesArchive {
		warn(v1alpha1.ReasonArchiveExpires, "Once the instance is destroyed and its last backup has expired, "+deployment.ArchivePath(j.Deployment.Spec)+" is removed")
	}
	if j.Service != nil && deletion.Policy != j.Service.Spec.DeletionPolicy {
		warn(v1alpha1.ReasonDeletionPolicyDowngraded, string(j.Service.Spec.DeletionPolicy)+" became Retain: "+deletion.Cause)
	}
}

// removeEnded lets a deleted service go, and deletes a disposition whose retention has ended.
// It runs last, when a released disposition has neither a deployment nor a charge.
func removeEnded(ctx context.Context, s *scope) error {
	if err := removeFinalizer(ctx, s); err != nil || s.Disposition == nil {
		return err
	}
	retention := s.RecordRetention
	if s.Disposition.Spec.Scratch {
		retention = min(retention, scratchRetention)
	}
	at, collectable := disposition.CollectableAt(s.Disposition.Status, retention)
	if !collectable {
		return nil
	}
	if wait := at.Sub(s.Now); wait > 0 {
		s.requeueIn(wait)
		return nil
	}
	if s.Dispatched() && s.Disposition.Status.Outcome != v1alpha1.OutcomeSourceDestroyed {
		if err := s.Ledger.MarkCollected(ctx, s.ID.UID); err != nil {
			return err
		}
	}
	return s.api.ServiceDispositions(s.HubNamespace).Delete(ctx, s.Disposition.Name, *metav1.NewRVDeletionPrecondition(s.Disposition.ResourceVersion))
}

// removeFinalizer waits for a deleted service's outcome. In a terminating Project it waits
// only for the receipt window; the disposition outlives the service and gets its outcome later.
func removeFinalizer(ctx context.Context, s *scope) error {
	if s.Service == nil || s.Service.DeletionTimestamp == nil {
		return nil
	}
	if s.Active() {
		if s.ProjectDeletedAt == nil {
			return nil
		}
		if wait := s.ProjectDeletedAt.Add(s.ReceiptWindow).Sub(s.Now); wait > 0 {
			s.requeueIn(wait)
			return nil
		}
	}
	return s.dropFinalizer(ctx)
}
