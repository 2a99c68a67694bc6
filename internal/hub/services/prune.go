package services

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const prunedSweepInterval = time.Hour

// prune deletes a finished operation whose retention has ended. It first stores the result in the ledger, unless no manifest could bring the operation back.
func (j *operationsJob) prune(ctx context.Context, o *operation.Operation) error {
	if wait := operation.PruneAt(o, j.OperationRetention).Sub(j.Now); wait > 0 && !operation.Surplus(o, j.all) {
		j.requeueIn(wait)
		return nil
	}
	if o.DeletionTimestamp != nil || j.Running() && operation.ExplainsSpec(o, j.all) {
		return nil
	}
	if !operation.IsEdit(o) {
		key, err := j.idempotencyKey(ctx, o)
		if err != nil {
			return err
		}
		if err := j.Ledger.RememberOperation(ctx, key, operation.Prune(o)); err != nil {
			return err
		}
	}
	return apiresult.IgnoreNotFound(j.api.ServiceOperations(j.Namespace).Delete(ctx, o.Name, *metav1.NewPreconditionDeleteOptions(string(o.UID))))
}

// prunedWithKey returns the pruned operations that had a new operation's key.
func (j *operationsJob) prunedWithKey(ctx context.Context, o *operation.Operation) ([]accounting.PrunedOperation, error) {
	if o.Status.ObservedGeneration > 0 {
		return nil, nil
	}
	key, err := j.idempotencyKey(ctx, o)
	if err != nil {
		return nil, err
	}
	return j.Ledger.PrunedOperations(ctx, key)
}

// replay gives an operation that was created again its pruned result, and removes that from the ledger.
// The operation then holds its idempotency key itself, so deleting it frees the key.
func (j *operationsJob) replay(ctx context.Context, i int, in operation.Inputs) error {
	o := j.all[i]
	if err := j.store(ctx, i, operation.Next(o, in)); err != nil {
		return err
	}
	key, err := j.idempotencyKey(ctx, o)
	if err != nil {
		return err
	}
	return j.Ledger.ForgetOperation(ctx, key, o.Name)
}

// idempotencyKey looks the Project up itself, because an operation outlives its service.
func (j *operationsJob) idempotencyKey(ctx context.Context, o *operation.Operation) (ledger.IdempotencyKey, error) {
	project, presence, err := findProject(ctx, j.Management, j.Namespace)
	if err == nil && presence != observed.Present {
		err = fmt.Errorf("the Project %s does not exist", j.Namespace)
	}
	return ledger.IdempotencyKey{Project: v1alpha1.Incarnation{Name: j.Namespace, UID: project.UID}, Service: j.ID.UID, Key: o.Spec.IdempotencyKey}, err
}

// runPrunedSweep forgets the pruned operations of Projects that are gone.
func (r *reconciler) runPrunedSweep(ctx context.Context) {
	loop := controller.NewLoop("pruned-operations", func(ctx context.Context, _ struct{}) (time.Duration, error) {
		projects, err := r.Ledger.ProjectsWithPrunedOperations(ctx)
		for _, project := range projects {
			err = errors.Join(err, r.sweepProject(ctx, project))
		}
		return prunedSweepInterval, err
	})
	loop.Add(struct{}{})
	loop.Run(ctx, 1)
}

func (r *reconciler) sweepProject(ctx context.Context, project v1alpha1.Incarnation) error {
	if cached, _ := r.Management.Project(project.Name); cached.UID == project.UID {
		return nil
	}
	if current, _, err := r.Management.ReadProject(ctx, project.Name); err != nil || current.UID == project.UID {
		return err
	}
	return r.Ledger.ForgetOperationsOf(ctx, project)
}
