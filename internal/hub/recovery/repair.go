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

// repair reads uncached, and each of its steps can be repeated.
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

// rewrite stores each item that change reports as changed, and warns on it.
func rewrite[T any, P interface {
	*T
	runtime.Object
}](r Recovery, items []T, warning string, change func(P) bool, store func(P) (P, error)) error {
	var errs []error
	for i := range items {
		if item := P(&items[i]); change(item) {
			if _, err := store(item); err == nil {
				r.Events.Event(item, corev1.EventTypeWarning, v1alpha1.ReasonHubRestored, warning)
			} else if !apierrors.IsNotFound(err) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}

// restartGrace gives a Project that reinstated its plane after the snapshot the time to do so again.
func (r Recovery) restartGrace(ctx context.Context, now time.Time) error {
	planes := r.Client.ServicesV1alpha1().ServiceDataPlanes()
	list, err := planes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	postpone := func(deadline *metav1.Time, period time.Duration) bool {
		if deadline == nil || !deadline.Time.Before(now.Add(period)) {
			return false
		}
		deadline.Time = now.Add(period)
		return true
	}
	return rewrite(r, list.Items, "The deadline starts again. A grant that was created after the snapshot must be created again.",
		func(plane *v1alpha1.ServiceDataPlane) bool {
			registration := plane.Status.Registration
			if registration.Phase == v1alpha1.RegistrationRevoking && registration.Revocation != nil {
				return postpone(&registration.Revocation.Deadline, r.RevocationGrace)
			}
			return postpone(registration.ReceiptDeadline, r.ReceiptWindow)
		},
		func(plane *v1alpha1.ServiceDataPlane) (*v1alpha1.ServiceDataPlane, error) {
			return planes.UpdateStatus(ctx, plane, metav1.UpdateOptions{})
		})
}

// markGrants lists the consents that may have been withdrawn after the snapshot.
func (r Recovery) markGrants(ctx context.Context, _ time.Time) error {
	grants := r.Client.ServicesV1alpha1().ServiceDataPlaneGrants
	list, err := grants(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return rewrite(r, list.Items, "This grant comes from a snapshot. Delete it if it had been withdrawn, or else remove its label "+v1alpha1.LabelConfirmAfterRestore+".",
		func(grant *v1alpha1.ServiceDataPlaneGrant) bool {
			metav1.SetMetaDataLabel(&grant.ObjectMeta, v1alpha1.LabelConfirmAfterRestore, "true")
			return grant.DeletionTimestamp == nil && grant.Status.Phase != v1alpha1.GrantConsumed
		},
		func(grant *v1alpha1.ServiceDataPlaneGrant) (*v1alpha1.ServiceDataPlaneGrant, error) {
			klog.InfoS("Grant to confirm after the restore", "grant", klog.KObj(grant))
			return grants(grant.Namespace).Update(ctx, grant, metav1.UpdateOptions{})
		})
}

// markPlanes also covers a plane whose grant is gone already. It may have retired after the snapshot.
func (r Recovery) markPlanes(ctx context.Context, _ time.Time) error {
	planes := r.Client.ServicesV1alpha1().ServiceDataPlanes()
	list, err := planes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return rewrite(r, list.Items, "If the hub has left this cluster since the snapshot, it stays out until the grant is confirmed.",
		func(plane *v1alpha1.ServiceDataPlane) bool {
			registration := &plane.Status.Registration
			registration.GrantUnconfirmed = true
			return registration.Grant != nil && !lifecycle.Record{Registration: *registration}.Ended()
		},
		func(plane *v1alpha1.ServiceDataPlane) (*v1alpha1.ServiceDataPlane, error) {
			return planes.UpdateStatus(ctx, plane, metav1.UpdateOptions{})
		})
}

// failOperations includes those that were waiting: they may since have run, or been cancelled.
func (r Recovery) failOperations(ctx context.Context, now time.Time) error {
	const message = "The hub was restored from a snapshot, and cannot tell whether this operation took effect. Check the service, and ask again if it did not."
	operations := r.Client.ServicesV1alpha1().ServiceOperations
	list, err := operations(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return rewrite(r, list.Items, message,
		func(operation *v1alpha1.ServiceOperation) bool {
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
		},
		func(operation *v1alpha1.ServiceOperation) (*v1alpha1.ServiceOperation, error) {
			return operations(operation.Namespace).UpdateStatus(ctx, operation, metav1.UpdateOptions{})
		})
}

// retainDeleting calls off each destruction under way, since its Project may have done so after the snapshot.
func (r Recovery) retainDeleting(ctx context.Context, _ time.Time) error {
	services := r.Client.ServicesV1alpha1().ManagedServices
	list, err := services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return rewrite(r, list.Items, "The deletion comes from a snapshot, so its policy became Retain.",
		func(service *v1alpha1.ManagedService) bool {
			destroying := service.DeletionTimestamp != nil && service.Spec.DeletionPolicy != v1alpha1.DeletionRetain
			service.Spec.DeletionPolicy = v1alpha1.DeletionRetain
			return destroying
		},
		func(service *v1alpha1.ManagedService) (*v1alpha1.ManagedService, error) {
			return services(service.Namespace).Update(ctx, service, metav1.UpdateOptions{})
		})
}

// assumeDispatched keeps a placement from being Withdrawn for want of a mark that came after the snapshot.
func (r Recovery) assumeDispatched(ctx context.Context, now time.Time) error {
	dispositions := r.Client.ServicesV1alpha1().ServiceDispositions(r.HubNamespace)
	list, err := dispositions.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return rewrite(r, list.Items, "The placement may have been dispatched after the snapshot, and is released only on evidence.",
		func(d *v1alpha1.ServiceDisposition) bool {
			unmarked := d.Status.Outcome == v1alpha1.OutcomeActive && d.Status.DispatchedAt == nil
			d.Status.DispatchedAt = &metav1.Time{Time: now}
			return unmarked
		},
		func(d *v1alpha1.ServiceDisposition) (*v1alpha1.ServiceDisposition, error) {
			return dispositions.UpdateStatus(ctx, d, metav1.UpdateOptions{})
		})
}

// holdBareReservations comes before the audit, which takes a reservation
// without a disposition for one that was never dispatched, and frees it.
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
