package services

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/apiresult"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const prunedSweepInterval = time.Hour

// prune deletes a finished operation when its retention has ended, after it has stored its result in the ledger.
func (s *pass) prune(ctx context.Context, o *operation.Operation) error {
	if wait := operation.PruneAt(o, s.OperationRetention).Sub(s.Now); wait > 0 {
		s.revisitIn(wait)
		return nil
	}
	if o.DeletionTimestamp != nil {
		return nil
	}
	key, err := s.idempotencyKey(ctx, o)
	if err != nil {
		return err
	}
	if err := s.Ledger.RememberOperation(ctx, key, operation.Prune(o)); err != nil {
		return err
	}
	return apiresult.IgnoreNotFound(s.Client.ServicesV1alpha1().ServiceOperations(s.Namespace).Delete(ctx, o.Name, *metav1.NewPreconditionDeleteOptions(string(o.UID))))
}

// prunedBefore returns the pruned operations that had a new operation's key.
func (s *pass) prunedBefore(ctx context.Context, o *operation.Operation) ([]accounting.PrunedOperation, error) {
	if o.Status.ObservedGeneration > 0 {
		return nil, nil
	}
	key, err := s.idempotencyKey(ctx, o)
	if err != nil {
		return nil, err
	}
	return s.Ledger.PrunedOperations(ctx, key)
}

// replay hands the key back to the operation, so that a user who deletes it frees the key, as before it was pruned.
func (s *pass) replay(ctx context.Context, i int, w operation.World) error {
	o, err := s.storeOperation(ctx, i, operation.Next(s.operations[i], w))
	if err != nil {
		return err
	}
	key, err := s.idempotencyKey(ctx, o)
	if err != nil {
		return err
	}
	return s.Ledger.ForgetOperation(ctx, key, o.Name)
}

// idempotencyKey looks the Project up itself, because an operation outlives its service.
func (s *pass) idempotencyKey(ctx context.Context, o *operation.Operation) (ledger.IdempotencyKey, error) {
	project, presence, err := findProject(ctx, s.Management, s.Namespace)
	if err == nil && presence != observed.Present {
		err = fmt.Errorf("the Project %s does not exist", s.Namespace)
	}
	return ledger.IdempotencyKey{Project: v1alpha1.Incarnation{Name: s.Namespace, UID: project.UID}, Service: s.ID.UID, Key: o.Spec.IdempotencyKey}, err
}

// runPrunedSweep forgets the pruned operations of Projects that are gone.
func (p *placer) runPrunedSweep(ctx context.Context) {
	loop := controller.NewLoop("pruned-operations", func(ctx context.Context, _ struct{}) (time.Duration, error) {
		projects, err := p.Ledger.ProjectsWithPrunedOperations(ctx)
		for _, project := range projects {
			err = errors.Join(err, p.sweepProject(ctx, project))
		}
		return prunedSweepInterval, err
	})
	loop.Add(struct{}{})
	loop.Run(ctx, 1)
}

func (p *placer) sweepProject(ctx context.Context, project v1alpha1.Incarnation) error {
	if cached, _ := p.Management.Project(project.Name); cached.UID == project.UID {
		return nil
	}
	if current, _, err := p.Management.ReadProject(ctx, project.Name); err != nil || current.UID == project.UID {
		return err
	}
	return p.Ledger.ForgetOperationsOf(ctx, project)
}
