package services

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/adoption"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// An adoption has two halves. The reconcile of the earlier placement decides it, in one conditional write of its
// outcome, which a resolution or any other outcome may win instead. That reconcile says nothing more to the connector,
// so the instance never has two intents. The reconcile of the new service then finishes it, even if that service is gone.

// adoptionRecheck is how often a waiting adoption is looked at. Nothing signals that a runner has been upgraded.
const adoptionRecheck = 15 * time.Second

func asksToAdopt(service *v1alpha1.ManagedService) bool {
	_, asked := adoption.Asked(service)
	return asked
}

// adoptionInput gathers what the caches know. It leaves the cluster out.
func adoptionInput(cache *controller.Cache, service *v1alpha1.ManagedService, project types.UID, predecessor *v1alpha1.ServiceDisposition) adoption.Input {
	in := adoption.Input{Service: service, ProjectUID: project, Predecessor: predecessor, Now: time.Now()}
	if predecessor != nil {
		in.Plane, in.Catalog = cache.Planes.Get("", predecessor.Spec.DataPlane), catalogOf(cache, predecessor.Spec.Plan)
	}
	for _, d := range cache.Dispositions.By(controller.ByProject, service.Namespace) {
		if d.Spec.Project.UID == project {
			in.Dispositions++
		}
	}
	return in
}

// planAdoption adds what the connector has read, if it watches the very cluster that the instance was placed on.
func (r *reconciler) planAdoption(in adoption.Input) (deployment.Spec, *refusal.Refusal) {
	if in.Plane == nil {
		return adoption.Plan(in)
	}
	spec := in.Predecessor.Spec
	seen, instructions := r.Connector.Plane(spec.DataPlane), r.Connector.Instructions(spec.DataPlane)
	if _, readBack := r.readBacks.of(spec.DataPlane, in.Plane.Status.Registration.Generation); readBack && watchedUnder(seen) == bindingOf(spec) && seen.Report != nil && instructions != nil {
		in.Cluster = &adoption.Cluster{Recovers: seen.Report.Recovers, AcceptedSequence: r.Connector.Instance(spec.DataPlane, spec.InstanceUID()).Status.AcceptedSequence}
		for _, signed := range instructions {
			if signed.Instruction.Instance.UID == spec.InstanceUID() {
				in.Cluster.Instruction = &signed.Instruction
			}
		}
	}
	return adoption.Plan(in)
}

// whyNotAdopted is for the status of the service that waits.
func (r *reconciler) whyNotAdopted(service *v1alpha1.ManagedService, project types.UID) *refusal.Refusal {
	name, _ := adoption.Asked(service)
	predecessor := r.Cache.Dispositions.Get(r.HubNamespace, name)
	if _, refused := r.planAdoption(adoptionInput(r.Cache, service, project, predecessor)); refused != nil {
		return refused
	}
	spec := predecessor.Spec
	return cmp.Or(adoption.Confirm(r.Connector.Instance(spec.DataPlane, spec.InstanceUID()).Actions.Namespace, spec), adoption.Pending("the hub has recorded that"))
}

// adopterOf returns the service that may adopt the placement's instance, by what the caches say, or nil.
func adopterOf(s *scope) *v1alpha1.ManagedService {
	service := s.Cache.Services.Get(s.Namespace, s.ID.Name)
	if s.Disposition == nil || !s.Disposition.Status.Unresolved() || !asksFor(service, s.Disposition) {
		return nil
	}
	s.loop.Add(keyOf(service))
	s.requeueIn(adoptionRecheck)
	project, _ := s.Management.Project(s.Namespace)
	if _, refused := s.planAdoption(adoptionInput(s.Cache, service, project.UID, s.Disposition)); refused != nil {
		return nil
	}
	return service
}

func asksFor(service *v1alpha1.ManagedService, d *v1alpha1.ServiceDisposition) bool {
	if service == nil || service.UID == d.Spec.Service.UID {
		return false
	}
	name, asked := adoption.Asked(service)
	return asked && name == d.Name
}

// handOver ends the placement as Adopted, once the hub has read the instance's namespace. It decides again on uncached reads.
func handOver(ctx context.Context, s *scope, adopter *v1alpha1.ManagedService) error {
	if adopter == nil || s.Instance.Actions.Namespace != observed.Present {
		return nil
	}
	service, serviceErr := apiresult.Found(s.api.ManagedServices(s.Namespace).Get(ctx, adopter.Name, metav1.GetOptions{}))
	project, _, projectErr := s.Management.ReadProject(ctx, s.Namespace)
	cluster, clusterErr := s.Management.ReadBound(ctx, s.Namespace, s.Disposition.Spec.Binding)
	if err := cmp.Or(serviceErr, projectErr, clusterErr); err != nil || !asksFor(service, s.Disposition) || project.DeletedAt != nil || cluster != observed.Present {
		return err
	}
	in := adoptionInput(s.Cache, service, project.UID, s.Disposition)
	in.Plane = s.Plane
	next, refused := s.planAdoption(in)
	if refused != nil {
		return nil //nolint:nilerr // The adopting service shows the refusal.
	}
	successor := v1alpha1.Successor{ServiceUID: service.UID, Generation: s.Plane.Status.Registration.Generation}
	err := s.updateDispositionStatus(ctx, func(status *v1alpha1.ServiceDispositionStatus) {
		*status = disposition.Adopt(*status, successor, next, s.Now)
	})
	if err == nil {
		s.Events.Eventf(s.Disposition, corev1.EventTypeNormal, string(v1alpha1.OutcomeAdopted), "Service %s/%s: continued as %s", s.Namespace, s.ID.Name, disposition.Name(service.UID))
	}
	return err
}

// takeOver finishes the adoption that a predecessor has recorded for this service. The predecessor's lastDeployment goes last, and marks it as unfinished until then.
func takeOver(ctx context.Context, s *scope) error {
	waiting := s.Cache.Dispositions.By(controller.BySuccessor, string(s.ID.UID))
	if len(waiting) == 0 || waiting[0].Spec.Project.Name != s.Namespace || waiting[0].Spec.Service.Name != s.ID.Name {
		return nil
	}
	dispositions := s.api.ServiceDispositions(s.HubNamespace)
	predecessor, err := apiresult.Found(dispositions.Get(ctx, waiting[0].Name, metav1.GetOptions{}))
	if err != nil || predecessor == nil || predecessor.Status.LastDeployment == nil {
		return err
	}
	if s.Disposition == nil {
		if err := continuePlacement(ctx, s, predecessor); err != nil {
			return err
		}
	}
	if s.Held() {
		err = s.Ledger.Restore(ctx, s.Disposition.Spec)
	} else {
		err = s.Ledger.Release(ctx, predecessor.Spec.Project, predecessor.Spec.Service.UID)
	}
	if err != nil {
		return err
	}
	return apiresult.Update(ctx, &predecessor, dispositions.UpdateStatus, func(d *v1alpha1.ServiceDisposition) { d.Status.LastDeployment = nil })
}

// continuePlacement writes the deployment first, because a dispatched disposition without one counts as lost.
func continuePlacement(ctx context.Context, s *scope, predecessor *v1alpha1.ServiceDisposition) (err error) {
	if s.Service != nil && s.Service.DeletionTimestamp == nil {
		if err := s.addFinalizer(ctx); err != nil {
			return err
		}
	}
	next := *predecessor.Status.LastDeployment
	successor := disposition.Successor(predecessor, accounting.Envelope(predecessor.Spec.Reserved, deployment.Charge(next)), s.Now)
	if s.Deployment == nil {
		created := &v1alpha1.ServiceDeployment{ObjectMeta: metav1.ObjectMeta{Name: successor.Name}, Spec: next}
		if s.Deployment, err = s.api.ServiceDeployments(s.HubNamespace).Create(ctx, created, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	if s.Disposition, err = s.api.ServiceDispositions(s.HubNamespace).Create(ctx, successor, metav1.CreateOptions{}); err == nil && s.Service != nil {
		s.Events.Eventf(s.Service, corev1.EventTypeNormal, disposition.CauseAdopted,
			"Adopted the instance in namespace %s of cluster %s", successor.Spec.InstanceNamespace, successor.Spec.Cluster.Name)
	}
	return err
}
