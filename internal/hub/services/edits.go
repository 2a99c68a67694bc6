package services

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// syncEdits creates the operations for an edit of the service's size, and then records that it has.
func (j *operationsJob) syncEdits(ctx context.Context) error {
	// An Accepted operation is about to change the size that the edit is compared with.
	accepted := slices.ContainsFunc(j.all, func(o *operation.Operation) bool { return o.Status.Phase == v1alpha1.OperationAccepted })
	if !j.Running() {
		return nil
	}
	if !j.TakesChanges() || accepted {
		return j.recordObservedSize(ctx, operation.ObservedSize(j.Service, j.Deployment))
	}
	for _, missing := range operation.ForEdits(j.Service, j.Deployment, j.all, j.Instance.Status) {
		created, err := j.api.ServiceOperations(j.Namespace).Create(ctx, missing, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		j.all = append(j.all, created)
	}
	return j.recordObservedSize(ctx, deployment.Requested(j.Service.Spec))
}

func (j *operationsJob) recordObservedSize(ctx context.Context, size v1alpha1.RequestedSize) error {
	return j.updateDeploymentStatus(ctx, func(status *v1alpha1.ServiceDeploymentStatus) { status.ObservedSize = size.DeepCopy() })
}

// reserveForEdit charges the ledger before an edit's operation is accepted, and keeps it waiting if there is no room.
// Any other operation is rejected for that, but an edit stands in the spec, and should follow once there is.
func (j *operationsJob) reserveForEdit(ctx context.Context, o *operation.Operation, next v1alpha1.ServiceOperationStatus) (v1alpha1.ServiceOperationStatus, error) {
	if !operation.IsEdit(o) || next.Phase != v1alpha1.OperationAccepted || o.Status.Phase == next.Phase {
		return next, nil
	}
	err := growReservation(ctx, j.scope, deployment.Charge(operation.Apply(j.Deployment.Spec, o, j.Now)))
	if refused, ok := errors.AsType[*refusal.Refusal](err); ok {
		return operation.Defer(o, refused, j.Now), nil
	}
	return next, err
}
