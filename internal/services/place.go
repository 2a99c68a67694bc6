package services

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/ledger"
	"github.com/servicehub/servicehub/internal/services/disposition"
	"github.com/servicehub/servicehub/internal/services/placement"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// place takes a service to its disposition: finalizer, reservation, disposition.
func (s *pass) place(ctx context.Context) error {
	if s.Service == nil || s.Disposition != nil {
		return nil
	}
	book, err := s.Ledger.Of(ctx, s.project.UID)
	if err != nil {
		return err
	}

	reservation, reserved := book.Reservations[s.ID.UID]
	placedBefore := s.Service.Status.DataPlane != ""
	switch {
	case reserved && placedBefore:
		// Its disposition was lost, and the instance may run.
		return s.createDisposition(ctx, reservation, v1alpha1.OutcomeRemoteOutcomeUnknown, disposition.CauseRecordLost)
	case reserved:
	case placedBefore || s.Service.DeletionTimestamp != nil || s.project.DeletedAt != nil:
		return nil
	default:
		if reservation, err = s.reserve(ctx, book); errors.As(err, &s.Refused) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return s.createDisposition(ctx, reservation, v1alpha1.OutcomeActive, disposition.CausePlaced)
}

// reserve returns a *refusal.Refusal if the service must wait.
func (s *pass) reserve(ctx context.Context, book ledger.Book) (ledger.Reservation, error) {
	input := placementInput(s.Cache, s.Management, s.Service, s.project.UID, book)
	wanted, refused := placement.Decide(input)
	if refused != nil {
		return ledger.Reservation{}, refused
	}
	if _, done := s.readBacks.of(wanted.DataPlane, wanted.Generation); !done {
		return ledger.Reservation{}, errNotReadBack
	}

	if !slices.Contains(s.Service.Finalizers, v1alpha1.FinalizerPlacement) {
		s.Service.Finalizers = append(s.Service.Finalizers, v1alpha1.FinalizerPlacement)
		if err := s.updateService(ctx); err != nil {
			return ledger.Reservation{}, err
		}
	}
	return s.Ledger.Reserve(ctx, wanted, input.Catalog.Plan.Spec.MaxInstancesPerProject)
}

func (s *pass) createDisposition(ctx context.Context, r ledger.Reservation, outcome v1alpha1.Outcome, cause string) error {
	var err error
	if s.Disposition, err = s.dispositions.Create(ctx, disposition.New(r, outcome, cause, s.Now), metav1.CreateOptions{}); err != nil {
		return err
	}
	if outcome == v1alpha1.OutcomeActive {
		s.Events.Eventf(s.Service, corev1.EventTypeNormal, cause, "Placed on cluster %s, in namespace %s", r.Cluster.Name, r.InstanceNamespace)
	}
	return nil
}

func (s *pass) updateService(ctx context.Context) (err error) {
	s.Service, err = s.services.Update(ctx, s.Service, metav1.UpdateOptions{})
	return err
}
