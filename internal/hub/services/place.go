package services

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// leftoverRecheck is how often a service that waits for a full cluster is checked. Nothing signals that the runner has deleted old records.
const leftoverRecheck = 10 * time.Minute

// place gives a new service its finalizer, its reservation and its disposition, or says why it must wait.
func place(ctx context.Context, s *scope) (refused *refusal.Refusal, err error) {
	if s.Service == nil || s.Disposition != nil {
		return nil, nil
	}
	// The cached Book will do to refuse a service, since Reserve reads it again. Only an operator's repair changes it unnoticed.
	book, err := s.Ledger.Cached(ctx, s.projectUID)
	if err == nil && (!s.cached || len(book.Unreadable) > 0) {
		book, err = s.Ledger.Of(ctx, s.projectUID)
	}
	if err != nil {
		return nil, err
	}

	reservation, reserved := book.Reservations[s.ID.UID]
	placedBefore := s.Service.Status.DataPlane != ""
	outcome, cause := v1alpha1.OutcomeActive, disposition.CausePlaced
	switch {
	case reserved && placedBefore:
		// The disposition was lost, and the instance may be running.
		outcome, cause = v1alpha1.OutcomeRemoteOutcomeUnknown, disposition.CauseRecordLost
	case reserved:
		// The hub crashed after it had made the reservation.
	case placedBefore || s.Service.DeletionTimestamp != nil || s.ProjectDeletedAt != nil:
		return nil, nil
	case asksToAdopt(s.Service):
		// It never starts empty. The reconcile of its predecessor decides on the adoption.
		return s.whyNotAdopted(s.Service, s.projectUID), nil
	default:
		if reservation, err = reserve(ctx, s, book); errors.As(err, &refused) {
			// Nothing is reserved, and without the finalizer the spec can be edited freely again.
			return refused, s.dropFinalizer(ctx)
		} else if err != nil {
			return nil, err
		}
	}

	s.Disposition, err = s.api.ServiceDispositions(s.HubNamespace).Create(ctx, disposition.New(reservation, outcome, cause, s.Now), metav1.CreateOptions{})
	if err == nil && s.Active() {
		s.Events.Eventf(s.Service, corev1.EventTypeNormal, cause, "Placed on cluster %s, in namespace %s", reservation.Cluster.Name, reservation.InstanceNamespace)
	}
	return nil, err
}

// reserve returns a *refusal.Refusal if the service must wait.
func reserve(ctx context.Context, s *scope, book accounting.Book) (none accounting.Reservation, err error) {
	if book, err = restoreCharges(ctx, s, s.projectUID, book); err != nil {
		return none, err
	}
	input := placementInput(s.Cache, s.Management, s.Service, s.projectUID, book)
	wanted, refused := placement.Decide(input)
	if refused != nil {
		return none, refused
	}
	if _, done := s.readBacks.of(wanted.DataPlane, wanted.Generation); !done {
		return none, errNotReadBack
	}
	if refused := placement.RoomForObjects(input.PlaneObjects[wanted.DataPlane]+s.leftoverMessages(wanted.DataPlane), wanted.Cluster.Name); refused != nil {
		s.requeueIn(leftoverRecheck)
		return none, refused
	}

	if err := s.addFinalizer(ctx); err != nil {
		return none, err
	}
	return s.Ledger.Reserve(ctx, wanted, input.Catalog.Plan.Spec.MaxInstancesPerProject)
}

func (s *scope) addFinalizer(ctx context.Context) error {
	return s.updateService(ctx, func(service *v1alpha1.ManagedService) {
		if !slices.Contains(service.Finalizers, v1alpha1.FinalizerPlacement) {
			service.Finalizers = append(service.Finalizers, v1alpha1.FinalizerPlacement)
		}
	})
}

func (s *scope) dropFinalizer(ctx context.Context) error {
	return s.updateService(ctx, func(service *v1alpha1.ManagedService) {
		service.Finalizers = slices.DeleteFunc(service.Finalizers, func(f string) bool { return f == v1alpha1.FinalizerPlacement })
	})
}

// leftoverMessages counts the messages that a cluster still has of placements that are no longer held.
func (r *reconciler) leftoverMessages(plane string) (count int) {
	messages := r.Connector.Messages(plane)
	for _, d := range r.Cache.Dispositions.By(controller.ByPlane, plane) {
		if d.Status.Held() {
			delete(messages, d.Spec.InstanceUID())
		}
	}
	for _, held := range messages {
		count += held
	}
	return count
}
