package registrar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// write stores a decision, in the order that reconcile explains. Every update of a
// plane or a grant is conditional on the resourceVersion that was observed.
func (r *registrar) write(ctx context.Context, s observedState, d decision, local *localState) error {
	stored := boundUIDs(recordOf(s.plane))
	added := slices.DeleteFunc(boundUIDs(d.record), func(uid types.UID) bool { return slices.Contains(stored, uid) })
	if !r.claims.take(s.planeName(), added...) {
		return apierrors.NewConflict(v1alpha1.Resource("servicedataplanes"), s.planeName(), errors.New("another plane has just claimed the cluster"))
	}

	grants := slices.Clone(s.grants)
	for i, grant := range grants {
		if d.record.BoundTo(grant.UID) {
			updated, err := r.setGrantFinalizer(ctx, grant, true)
			if err != nil {
				return err
			}
			grants[i] = updated
		}
	}

	switch {
	case d.remove:
		if err := r.writeGrants(ctx, grants, d); err != nil {
			return err
		}
		return r.removePlane(ctx, s.plane)
	case d.plane != nil:
		if err := r.writePlane(ctx, s.plane, d, local); err != nil {
			return err
		}
		r.claims.sync(d.plane.Name, d.record)
		r.recordPhaseChange(s, d)
	case s.ownsPlaneName():
		r.claims.sync(s.planeName(), lifecycle.Record{})
	}

	err := r.writeGrants(ctx, grants, d)
	labels := map[string]string{}
	maps.Copy(labels, d.deliveries)
	for _, family := range d.labels {
		labels[v1alpha1.FamilyLabelPrefix+family] = v1alpha1.Enabled
	}
	if len(labels) > 0 {
		err = errors.Join(err, r.Management.Relabel(ctx, s.Namespace, d.record.Binding.Cluster, labels))
	}
	return err
}

func (r *registrar) writeGrants(ctx context.Context, grants []*v1alpha1.ServiceDataPlaneGrant, d decision) error {
	var errs []error
	for i, grant := range grants {
		errs = append(errs, r.writeGrant(ctx, grant, d.grants[i], d.record.BoundTo(grant.UID)))
	}
	return errors.Join(errs...)
}

func (r *registrar) writePlane(ctx context.Context, stored *v1alpha1.ServiceDataPlane, d decision, local *localState) error {
	planes, want := r.Client.ServicesV1alpha1().ServiceDataPlanes(), d.plane
	var err error
	switch {
	case stored == nil:
		stored, err = planes.Create(ctx, want, metav1.CreateOptions{})
	case !equality.Semantic.DeepEqual(stored.Spec, want.Spec):
		stored, err = planes.Update(ctx, want, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the plane: %w", err)
	}
	local.planeVersion = stored.ResourceVersion
	if equality.Semantic.DeepEqual(stored.Status, want.Status) && stored.Generation == want.Generation {
		return nil
	}

	next := stored.DeepCopy()
	next.Status = *want.Status.DeepCopy()
	// The status already takes account of the spec that has just been written.
	next.Status.ObservedGeneration = next.Generation
	for i := range next.Status.Conditions {
		if condition := &next.Status.Conditions[i]; slices.Contains(d.conditions, condition.Type) {
			condition.ObservedGeneration = next.Generation
		}
	}
	// The write may succeed even if it returns an error, so an error must leave the cache distrusted.
	local.planeVersion = unknownVersion
	if stored, err = planes.UpdateStatus(ctx, next, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("writing the plane's status: %w", err)
	}
	local.planeVersion = stored.ResourceVersion
	return nil
}

// removePlane needs two reconciles. The first deletes the plane. The second deletes its report and its inventory, and removes the finalizer.
func (r *registrar) removePlane(ctx context.Context, plane *v1alpha1.ServiceDataPlane) error {
	services := r.Client.ServicesV1alpha1()
	if plane.DeletionTimestamp == nil {
		return apiresult.IgnoreNotFound(services.ServiceDataPlanes().Delete(ctx, plane.Name, *metav1.NewRVDeletionPrecondition(plane.ResourceVersion)))
	}
	if err := apiresult.IgnoreNotFound(services.ServiceDataPlaneReports().Delete(ctx, plane.Name, metav1.DeleteOptions{})); err != nil {
		return fmt.Errorf("deleting the plane's report: %w", err)
	}
	source := plane.Spec.Source
	if err := r.Ledger.SetInventory(ctx, v1alpha1.Incarnation{Name: source.Namespace, UID: source.ProjectUID}, plane.Name, nil); err != nil {
		return fmt.Errorf("deleting the plane's inventory: %w", err)
	}
	plane = plane.DeepCopy()
	setFinalizer(plane, false)
	_, err := services.ServiceDataPlanes().Update(ctx, plane, metav1.UpdateOptions{})
	return apiresult.IgnoreNotFound(err)
}

func (r *registrar) writeGrant(ctx context.Context, grant *v1alpha1.ServiceDataPlaneGrant, status v1alpha1.ServiceDataPlaneGrantStatus, bound bool) error {
	if !equality.Semantic.DeepEqual(grant.Status, status) {
		next := grant.DeepCopy()
		next.Status = status
		written, err := r.Client.ServicesV1alpha1().ServiceDataPlaneGrants(grant.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{})
		if err != nil {
			return apiresult.IgnoreNotFound(err)
		}
		r.recordRefusal(grant.Status, written)
		grant = written
	}
	_, err := r.setGrantFinalizer(ctx, grant, bound)
	return apiresult.IgnoreNotFound(err)
}

func (r *registrar) setGrantFinalizer(ctx context.Context, grant *v1alpha1.ServiceDataPlaneGrant, present bool) (*v1alpha1.ServiceDataPlaneGrant, error) {
	next := grant.DeepCopy()
	if !setFinalizer(next, present) {
		return grant, nil
	}
	return r.Client.ServicesV1alpha1().ServiceDataPlaneGrants(grant.Namespace).Update(ctx, next, metav1.UpdateOptions{})
}

// setFinalizer reports whether it changed the object.
func setFinalizer(object metav1.Object, present bool) bool {
	finalizers := object.GetFinalizers()
	i := slices.Index(finalizers, v1alpha1.FinalizerRegistration)
	switch {
	case present && i < 0:
		object.SetFinalizers(append(finalizers, v1alpha1.FinalizerRegistration))
	case !present && i >= 0:
		object.SetFinalizers(slices.Delete(finalizers, i, i+1))
	default:
		return false
	}
	return true
}
