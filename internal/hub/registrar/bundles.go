package registrar

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func (r *registrar) enqueueDeletedBundles() {
	for _, bundle := range r.Cache.Bundles.List() {
		if bundle.DeletionTimestamp != nil {
			r.bundles.Add(bundle.Name)
		}
	}
}

// reconcileBundle keeps a finalizer on a bundle until no registration and no placement needs it.
func (r *registrar) reconcileBundle(ctx context.Context, name string) (time.Duration, error) {
	bundle := r.Cache.Bundles.Get("", name)
	if bundle == nil {
		return 0, nil
	}
	bundle = bundle.DeepCopy()
	deleting := bundle.DeletionTimestamp != nil
	if !setFinalizer(bundle, !deleting) {
		return 0, nil
	}
	if deleting {
		if familyInUse(name, r.Cache.Planes.List(), r.Cache.Deployments.List()) {
			return 0, nil
		}
		if inUse, err := r.readFamilyInUse(ctx, name); inUse || err != nil {
			return 0, err
		}
	}
	_, err := r.Client.ServicesV1alpha1().ServiceFamilyBundles().Update(ctx, bundle, metav1.UpdateOptions{})
	return 0, apiresult.IgnoreNotFound(err)
}

func (r *registrar) readFamilyInUse(ctx context.Context, family string) (bool, error) {
	planes, err := r.Client.ServicesV1alpha1().ServiceDataPlanes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, fmt.Errorf("reading the planes: %w", err)
	}
	deployments, err := r.Client.ServicesV1alpha1().ServiceDeployments(r.HubNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, fmt.Errorf("reading the deployments: %w", err)
	}
	return familyInUse(family, apiresult.Pointers(planes.Items), apiresult.Pointers(deployments.Items)), nil
}

func familyInUse(family string, planes []*v1alpha1.ServiceDataPlane, deployments []*v1alpha1.ServiceDeployment) bool {
	return slices.ContainsFunc(planes, func(p *v1alpha1.ServiceDataPlane) bool { return managed(p) && holdsFamily(recordOf(p), family) }) ||
		slices.ContainsFunc(deployments, func(d *v1alpha1.ServiceDeployment) bool { return d.Spec.Catalog.Class.Family == family })
}
