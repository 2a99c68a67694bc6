package services

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// growReservation charges the ledger for a new size, and then writes it into the disposition.
// The old size stays charged too, until the runner has applied the new one.
func growReservation(ctx context.Context, s *scope, size v1alpha1.ServiceSize) error {
	spec := s.Disposition.Spec
	if accounting.Covers(spec.Reserved, size) {
		return nil
	}
	book, err := s.Ledger.Of(ctx, spec.Project.UID)
	if err != nil {
		return err
	}
	if len(book.Unreadable) > 0 {
		return accounting.Unreadable()
	}
	if _, err := restoreCharges(ctx, s, spec.Project.UID, book); err != nil {
		return err
	}
	charge := accounting.Envelope(spec.Reserved, size)
	if err := s.Ledger.Resize(ctx, spec.Project, s.ID.UID, charge); err != nil {
		return err
	}
	return s.writeReserved(ctx, charge)
}

// restoreCharges charges each held disposition of the Project that the book lacks, as after an operator has removed
// an unreadable record. The audit would do that too, but until it runs the name and capacity would look free.
func restoreCharges(ctx context.Context, s *scope, project types.UID, book accounting.Book) (accounting.Book, error) {
	for _, cached := range s.Cache.Dispositions.By(controller.ByProject, s.Namespace) {
		if _, charged := book.Reservations[cached.Spec.Service.UID]; charged || !cached.Status.Held() || cached.Spec.Project.UID != project || len(book.Unreadable) > 0 {
			continue
		}
		d, err := apiresult.Found(s.api.ServiceDispositions(s.HubNamespace).Get(ctx, cached.Name, metav1.GetOptions{}))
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

// releaseUnused gives back what the placement no longer needs: part of its reservation
// after a smaller revision, its deployment after any outcome, and all of it after a final one.
func releaseUnused(ctx context.Context, s *scope) error {
	if s.Active() {
		return shrinkReservation(ctx, s)
	}
	if s.Deployment != nil {
		if err := rememberArchives(ctx, s); err != nil {
			return err
		}
		err := s.api.ServiceDeployments(s.HubNamespace).Delete(ctx, s.Deployment.Name, *metav1.NewRVDeletionPrecondition(s.Deployment.ResourceVersion))
		if err != nil {
			return err
		}
		s.Deployment = nil
	}
	// The charge of an Adopted disposition moves to its successor's.
	if s.Disposition == nil || s.Held() || s.Disposition.Status.Outcome == v1alpha1.OutcomeAdopted {
		return nil
	}
	return s.Ledger.Release(ctx, s.Disposition.Spec.Project, s.ID.UID)
}

// shrinkReservation brings the charge down to the deployment's, once the engine is ready or has stopped under the newest instruction.
func shrinkReservation(ctx context.Context, s *scope) error {
	if s.Deployment == nil || !deployment.WithinCharge(s.Deployment.Spec, s.Instance.Status) {
		return nil
	}
	spec, size := s.Deployment.Spec, deployment.Charge(s.Deployment.Spec)
	if err := s.writeReserved(ctx, size); err != nil {
		return err
	}
	book, err := s.Ledger.Cached(ctx, spec.Project.UID)
	// A missing charge is left to the audit.
	if charge, charged := book.Reservations[s.ID.UID]; err != nil || !charged || equality.Semantic.DeepEqual(charge.Reserved, size) {
		return err
	}
	return s.Ledger.Resize(ctx, spec.Project, s.ID.UID, size)
}
