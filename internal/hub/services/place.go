package services

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// leftoverRecheck paces the look at a full cluster, whose runner deletes its old records unannounced.
const leftoverRecheck = 10 * time.Minute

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
func (s *pass) reserve(ctx context.Context, book accounting.Book) (accounting.Reservation, error) {
	book, err := s.restoreCharges(ctx, s.project.UID, book)
	if err != nil {
		return accounting.Reservation{}, err
	}
	input := placementInput(s.Cache, s.Management, s.Service, s.project.UID, book)
	wanted, refused := placement.Decide(input)
	if refused != nil {
		return accounting.Reservation{}, refused
	}
	if _, done := s.readBacks.of(wanted.DataPlane, wanted.Generation); !done {
		return accounting.Reservation{}, errNotReadBack
	}

	if refused := placement.RoomForObjects(input.PlaneObjects[wanted.DataPlane]+s.leftoverMessages(wanted.DataPlane), wanted.Cluster.Name); refused != nil {
		s.revisitIn(leftoverRecheck)
		return accounting.Reservation{}, refused
	}
	if !slices.Contains(s.Service.Finalizers, v1alpha1.FinalizerPlacement) {
		s.Service.Finalizers = append(s.Service.Finalizers, v1alpha1.FinalizerPlacement)
		if err := s.updateService(ctx); err != nil {
			return accounting.Reservation{}, err
		}
	}
	return s.Ledger.Reserve(ctx, wanted, input.Catalog.Plan.Spec.MaxInstancesPerProject)
}

// restoreCharges does not wait for the audit to find a charge that has gone missing, as when an
// operator has removed an unreadable one. Until then its name and capacity would be free.
func (s *pass) restoreCharges(ctx context.Context, project types.UID, book accounting.Book) (accounting.Book, error) {
	for _, cached := range s.Cache.Dispositions.By(controller.ByProject, s.Namespace) {
		if _, charged := book.Reservations[cached.Spec.Service.UID]; charged || !cached.Status.Held() || cached.Spec.Project.UID != project || len(book.Unreadable) > 0 {
			continue
		}
		d, err := found(s.dispositions.Get(ctx, cached.Name, metav1.GetOptions{}))
		if err == nil && d != nil && d.Status.Held() {
			if err = s.Ledger.Restore(ctx, d.Spec); err == nil {
				book, err = s.Ledger.Of(ctx, project)
			}
		}
		if err != nil {
			return book, err
		}
	}
	return book, nil
}

// leftoverMessages counts what the cluster still holds of placements that are no longer held.
func (s *pass) leftoverMessages(plane string) (count int) {
	messages := s.Connector.Messages(plane)
	for _, d := range s.Cache.Dispositions.By(controller.ByPlane, plane) {
		if d.Status.Held() {
			delete(messages, d.Spec.Service.UID)
		}
	}
	for _, held := range messages {
		count += held
	}
	return count
}

func (s *pass) createDisposition(ctx context.Context, r accounting.Reservation, outcome v1alpha1.Outcome, cause string) error {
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
