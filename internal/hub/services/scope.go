package services

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
)

// scope is one reconcile's view of a placement: its records, and what has been observed. The records always equal what is
// stored: each write replaces the record with the server's answer. They may be shared
// with the cache, so change them only through the methods in this file.
type scope struct {
	*reconciler
	key
	placement.State
	api typed.ServicesV1alpha1Interface

	// cached means that the records came from the caches.
	cached bool
	// projectUID is empty if the service is gone.
	projectUID types.UID
	// namesake is the UID of the service that has the name now, if one has.
	namesake types.UID

	// requeueAfter asks for another reconcile although no change will signal one.
	requeueAfter time.Duration
	// postponed fails the reconcile, but only after every job has run.
	postponed error
}

func (r *reconciler) newScope(k key) *scope {
	return &scope{reconciler: r, key: k, api: r.Client.ServicesV1alpha1(), State: placement.State{Now: time.Now()}}
}

func (s *scope) requeueIn(wait time.Duration) {
	if s.requeueAfter == 0 || wait < s.requeueAfter {
		s.requeueAfter = wait
	}
}

// postpone is for a failed write of a binding, an operation or a backup record. A policy
// or quota of the Project may refuse those, and that must not hold up the placement.
func (s *scope) postpone(err error) {
	s.postponed = cmp.Or(s.postponed, err)
}

// plan is the one that the service is pinned to, or else the current one. It is nil if there is none.
func (s *scope) plan() *v1alpha1.ManagedServicePlanSpec {
	var name string
	switch {
	case s.Deployment != nil:
		return &s.Deployment.Spec.Catalog.Plan
	case s.Service != nil:
		name = s.Service.Spec.PlanRef.Name
	case s.Disposition != nil:
		name = s.Disposition.Spec.Plan
	}
	return planNamed(s.Cache, name)
}

func planNamed(cache *controller.Cache, name string) *v1alpha1.ManagedServicePlanSpec {
	if plan := cache.Plans.Get("", name); plan != nil {
		return &plan.Spec
	}
	return nil
}

// instanceUID is what the connector and the backup records know the placement's instance by.
func (s *scope) instanceUID() types.UID {
	if s.Disposition != nil {
		return s.Disposition.Spec.InstanceUID()
	}
	return s.ID.UID
}

// placementOf returns the cached disposition that has a Project's instance now, or had it last. It is nil during an adoption.
func (r *reconciler) placementOf(namespace string, instance types.UID) *v1alpha1.ServiceDisposition {
	for _, d := range r.Cache.Dispositions.By(controller.ByInstance, string(instance)) {
		if d.Status.Outcome != v1alpha1.OutcomeAdopted && d.Spec.Project.Name == namespace {
			return d
		}
	}
	return nil
}

func (s *scope) updateService(ctx context.Context, edit func(*v1alpha1.ManagedService)) error {
	return apiresult.Update(ctx, &s.Service, s.api.ManagedServices(s.Namespace).Update, edit)
}

func (s *scope) updateDispositionStatus(ctx context.Context, edit func(*v1alpha1.ServiceDispositionStatus)) error {
	return apiresult.Update(ctx, &s.Disposition, s.api.ServiceDispositions(s.HubNamespace).UpdateStatus, func(d *v1alpha1.ServiceDisposition) { edit(&d.Status) })
}

func (s *scope) writeReserved(ctx context.Context, size v1alpha1.ServiceSize) error {
	return apiresult.Update(ctx, &s.Disposition, s.api.ServiceDispositions(s.HubNamespace).Update, func(d *v1alpha1.ServiceDisposition) { d.Spec.Reserved = size })
}

func (s *scope) updateDeploymentStatus(ctx context.Context, edit func(*v1alpha1.ServiceDeploymentStatus)) error {
	// The spec holds the pinned catalog, which is too large to copy and compare at every reconcile.
	next := s.Deployment.Status.DeepCopy()
	if edit(next); equality.Semantic.DeepEqual(*next, s.Deployment.Status) {
		return nil
	}
	return apiresult.Update(ctx, &s.Deployment, s.api.ServiceDeployments(s.HubNamespace).UpdateStatus, func(d *v1alpha1.ServiceDeployment) { d.Status = *next })
}

func (s *scope) writeDeployment(ctx context.Context, spec deployment.Spec) (err error) {
	client := s.api.ServiceDeployments(s.HubNamespace)
	if s.Deployment == nil {
		first := &v1alpha1.ServiceDeployment{ObjectMeta: metav1.ObjectMeta{Name: s.Disposition.Name}, Spec: spec}
		first.Status.ObservedSize = new(deployment.Requested(s.Service.Spec))
		s.Deployment, err = client.Create(ctx, first, metav1.CreateOptions{})
		return err
	}
	spec.LastReadyImage = deployment.WayBack(s.Deployment.Spec, spec, s.Instance.Status)
	return apiresult.Update(ctx, &s.Deployment, client.Update, func(d *v1alpha1.ServiceDeployment) { d.Spec = spec })
}

// amendDeployment stores an edited deployment under its next sequence, if it differs.
func (s *scope) amendDeployment(ctx context.Context, edited deployment.Spec) error {
	if next := deployment.Numbered(s.Deployment.Spec, edited); next.Sequence != s.Deployment.Spec.Sequence {
		return s.writeDeployment(ctx, next)
	}
	return nil
}
