package recovery

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// repair runs every step, even if one fails. Each reads uncached, and can be repeated.
func (r Recovery) repair(ctx context.Context, now time.Time) error {
	if err := r.evictOrphans(ctx); err != nil {
		return err
	}
	var errs []error
	for _, step := range []func(context.Context, time.Time) error{
		r.restartGrace,
		r.markGrants,
		r.markPlanes,
		r.failOperations,
		r.retainDeleting,
		r.assumeDispatched,
		r.holdBareReservations,
	} {
		errs = append(errs, step(ctx, now))
	}
	return errors.Join(errs...)
}

// rewrite lists objects and calls change on each. If change returns true, it
// stores the object and sends it a Warning Event.
func rewrite[L, P runtime.Object](ctx context.Context, r Recovery, warning string,
	list func(context.Context, metav1.ListOptions) (L, error),
	update func(context.Context, P, metav1.UpdateOptions) (P, error),
	change func(P) bool,
) error {
	objects, err := list(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var errs []error
	err = meta.EachListItem(objects, func(object runtime.Object) error {
		if item := object.(P); change(item) {
			if _, err := update(ctx, item, metav1.UpdateOptions{}); err == nil {
				r.Events.Event(item, corev1.EventTypeWarning, v1alpha1.ReasonHubRestored, warning)
			} else if !apierrors.IsNotFound(err) {
				errs = append(errs, err)
			}
		}
		return nil
	})
	return errors.Join(append(errs, err)...)
}

// restartGrace starts every running deadline again. A Project may have reinstated
// its plane after the snapshot, and needs the time to do so again.
func (r Recovery) restartGrace(ctx context.Context, now time.Time) error {
	planes := r.Client.ServicesV1alpha1().ServiceDataPlanes()
	const warning = "The deadline starts again. A grant that was created after the snapshot must be created again."
	postpone := func(deadline *metav1.Time, period time.Duration) bool {
		if deadline == nil || !deadline.Time.Before(now.Add(period)) {
			return false
		}
		deadline.Time = now.Add(period)
		return true
	}
	return rewrite(ctx, r, warning, planes.List, planes.UpdateStatus, func(plane *v1alpha1.ServiceDataPlane) bool {
		registration := plane.Status.Registration
		if registration.Phase == v1alpha1.RegistrationRevoking && registration.Revocation != nil {
			return postpone(&registration.Revocation.Deadline, r.RevocationGrace)
		}
		return postpone(registration.ReceiptDeadline, r.ReceiptWindow)
	})
}

// markGrants labels each grant for confirmation, because it may have been withdrawn after the snapshot.
func (r Recovery) markGrants(ctx context.Context, _ time.Time) error {
	grants := r.Client.ServicesV1alpha1().ServiceDataPlaneGrants
	const warning = "This grant comes from a snapshot. Delete it if it had been withdrawn, or else remove its label " + v1alpha1.LabelConfirmAfterRestore + "."
	update := func(ctx context.Context, grant *v1alpha1.ServiceDataPlaneGrant, options metav1.UpdateOptions) (*v1alpha1.ServiceDataPlaneGrant, error) {
		klog.InfoS("Grant to confirm after the restore", "grant", klog.KObj(grant))
		return grants(grant.Namespace).Update(ctx, grant, options)
	}
	return rewrite(ctx, r, warning, grants(metav1.NamespaceAll).List, update, func(grant *v1alpha1.ServiceDataPlaneGrant) bool {
		metav1.SetMetaDataLabel(&grant.ObjectMeta, v1alpha1.LabelConfirmAfterRestore, "true")
		return grant.DeletionTimestamp == nil && grant.Status.Phase != v1alpha1.GrantConsumed
	})
}

// markPlanes marks each plane as unconfirmed, because it may have retired after the
// snapshot. The grant's label is not enough: a Revoking plane may have no grant.
func (r Recovery) markPlanes(ctx context.Context, _ time.Time) error {
	planes := r.Client.ServicesV1alpha1().ServiceDataPlanes()
	const warning = "If the hub has left this cluster since the snapshot, it stays out until the grant is confirmed."
	return rewrite(ctx, r, warning, planes.List, planes.UpdateStatus, func(plane *v1alpha1.ServiceDataPlane) bool {
		registration := &plane.Status.Registration
		registration.GrantUnconfirmed = true
		return registration.Grant != nil && !lifecycle.Record{Registration: *registration}.Ended()
	})
}

// failOperations fails every unfinished operation. Even a waiting one may have run, or been cancelled, after the snapshot.
func (r Recovery) failOperations(ctx context.Context, now time.Time) error {
	const message = "The hub was restored from a snapshot, and cannot tell whether this operation took effect. Check the service, and ask again if it did not."
	operations := r.Client.ServicesV1alpha1().ServiceOperations
	update := func(ctx context.Context, operation *v1alpha1.ServiceOperation, options metav1.UpdateOptions) (*v1alpha1.ServiceOperation, error) {
		return operations(operation.Namespace).UpdateStatus(ctx, operation, options)
	}
	return rewrite(ctx, r, message, operations(metav1.NamespaceAll).List, update, func(operation *v1alpha1.ServiceOperation) bool {
		status := &operation.Status
		if status.Phase.Final() {
			return false
		}
		status.Phase, status.Reason, status.Message = v1alpha1.OperationFailed, v1alpha1.ReasonHubRestored, message
		status.ObservedGeneration, status.CompletedAt = operation.Generation, &metav1.Time{Time: now}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: operation.Generation,
			Reason: status.Reason, Message: message,
		})
		return true
	})
}

// retainDeleting turns each pending deletion into a Retain, because the Project may have done so after the snapshot.
func (r Recovery) retainDeleting(ctx context.Context, _ time.Time) error {
	services := r.Client.ServicesV1alpha1().ManagedServices
	const warning = "The deletion comes from a snapshot, so its policy became Retain."
	update := func(ctx context.Context, service *v1alpha1.ManagedService, options metav1.UpdateOptions) (*v1alpha1.ManagedService, error) {
		return services(service.Namespace).Update(ctx, service, options)
	}
	return rewrite(ctx, r, warning, services(metav1.NamespaceAll).List, update, func(service *v1alpha1.ManagedService) bool {
		destroying := service.DeletionTimestamp != nil && service.Spec.DeletionPolicy != v1alpha1.DeletionRetain && !service.Spec.Scratch()
		service.Spec.DeletionPolicy = v1alpha1.DeletionRetain
		return destroying
	})
}

// assumeDispatched marks every Active placement as dispatched. It may have been
// dispatched after the snapshot, and without the mark it could become Withdrawn.
func (r Recovery) assumeDispatched(ctx context.Context, now time.Time) error {
	dispositions := r.Client.ServicesV1alpha1().ServiceDispositions(r.HubNamespace)
	const warning = "The placement may have been dispatched after the snapshot, and is released only on evidence."
	return rewrite(ctx, r, warning, dispositions.List, dispositions.UpdateStatus, func(d *v1alpha1.ServiceDisposition) bool {
		unmarked := d.Status.Outcome == v1alpha1.OutcomeActive && d.Status.DispatchedAt == nil
		d.Status.DispatchedAt = &metav1.Time{Time: now}
		return unmarked
	})
}

// holdBareReservations gives a held disposition to each reservation that has none.
// Otherwise the ledger's audit would take it for never dispatched, and free it.
func (r Recovery) holdBareReservations(ctx context.Context, now time.Time) error {
	books, err := r.Books.All(ctx)
	if err != nil {
		return err
	}
	dispositions := r.Client.ServicesV1alpha1().ServiceDispositions(r.HubNamespace)
	for _, book := range books {
		for service, reservation := range book.Reservations {
			_, err := dispositions.Get(ctx, disposition.Name(service), metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				_, err = dispositions.Create(ctx, disposition.Forgotten(reservation, now), metav1.CreateOptions{})
			}
			if err != nil && !apierrors.IsStoreReadError(err) {
				return err
			}
		}
	}
	return nil
}
