package services

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// readRecords reads the service, its Project, its disposition and its deployment.
func (s *scope) readRecords(ctx context.Context) error {
	if s.cached = s.readCachedRunning() || s.readCachedUnplaced(); s.cached {
		return nil
	}
	name := disposition.Name(s.ID.UID)
	service, serviceErr := apiresult.Found(s.api.ManagedServices(s.Namespace).Get(ctx, s.ID.Name, metav1.GetOptions{}))
	disposed, dispositionErr := apiresult.Found(s.api.ServiceDispositions(s.HubNamespace).Get(ctx, name, metav1.GetOptions{}))
	deployed, deploymentErr := apiresult.Found(s.api.ServiceDeployments(s.HubNamespace).Get(ctx, name, metav1.GetOptions{}))
	if err := cmp.Or(serviceErr, dispositionErr, deploymentErr); err != nil {
		return err
	}
	// The key may come from a binding or an operation, which can give the UID of another Project's service.
	if disposed != nil && keyOfPlacement(disposed) == s.key {
		s.Disposition = disposed
	}
	if deployed != nil && (key{deployed.Spec.Project.Name, deployed.Spec.Service}) == s.key {
		s.Deployment = deployed
	}
	if service == nil {
		return nil
	}
	if s.namesake = service.UID; service.UID != s.ID.UID {
		return nil
	}

	// A deleted service may have been deleted by its namespace's termination, which the cache may not show yet.
	project, presence := s.Management.Project(s.Namespace)
	var err error
	if presence != observed.Present || service.DeletionTimestamp != nil {
		project, _, err = s.Management.ReadProject(ctx, s.Namespace)
	}
	s.Service, s.projectUID, s.ProjectDeletedAt = service, project.UID, project.DeletedAt
	return err
}

// readCachedRunning takes the records and the plane from the caches, and reports whether that is safe. It is safe for a
// running placement that no user waits for, if the caches hold at least what this term's last reconcile of it saw
// and wrote. Ending and starting an operation cannot be undone, and always rest on uncached reads.
func (s *scope) readCachedRunning() bool {
	last, known := s.lastSeen.LoadAndDelete(s.key)
	name := disposition.Name(s.ID.UID)
	project, presence := s.Management.Project(s.Namespace)
	cached := placement.State{
		Service:          s.Cache.Services.Get(s.Namespace, s.ID.Name),
		Disposition:      s.Cache.Dispositions.Get(s.HubNamespace, name),
		Deployment:       s.Cache.Deployments.Get(s.HubNamespace, name),
		ProjectDeletedAt: project.DeletedAt,
		Now:              s.Now,
	}
	if !known || presence != observed.Present || !cached.Active() || s.isUrgent(s.key) {
		return false
	}
	cached.Plane = s.Cache.Planes.Get("", cached.Disposition.Spec.DataPlane)
	if !cached.Running() || cached.Service.UID != s.ID.UID || !versionsOf(cached).atLeast(last.(recordVersions)) {
		return false
	}
	s.State, s.projectUID, s.namesake = cached, project.UID, s.ID.UID
	return true
}

// readCachedUnplaced takes a service from the cache if nothing has been done for it, and nothing else depends on it.
// That is safe even if the cache lags: a placement starts by writing the finalizer, which then fails.
func (s *scope) readCachedUnplaced() bool {
	service, name := s.Cache.Services.Get(s.Namespace, s.ID.Name), controller.ServiceName(s.Namespace, s.ID.Name)
	project, presence := s.Management.Project(s.Namespace)
	switch {
	case service == nil || service.UID != s.ID.UID || presence != observed.Present || project.DeletedAt != nil,
		slices.Contains(service.Finalizers, v1alpha1.FinalizerPlacement) || service.Status.DataPlane != "" || service.DeletionTimestamp != nil,
		asksToAdopt(service) || service.Spec.RestoreFrom != nil,
		s.Cache.Dispositions.Get(s.HubNamespace, disposition.Name(s.ID.UID)) != nil,
		len(s.Cache.Operations.By(controller.ByServiceName, name))+len(s.Cache.Bindings.By(controller.ByServiceName, name)) > 0:
		return false
	}
	s.Service, s.projectUID, s.namesake = service, project.UID, s.ID.UID
	return true
}

// finish ends a reconcile that has succeeded. After any other, the next one reads uncached.
func (s *scope) finish() {
	if s.Running() {
		s.lastSeen.Store(s.key, versionsOf(s.State))
	}
	if !s.Active() || s.Service == nil {
		s.buckets.Delete(s.key)
	}
}

// seeCurrentVersions lets a new leader's first reconcile of each running placement use the caches.
func (r *reconciler) seeCurrentVersions(ctx context.Context) {
	stores := r.Cache.Stores
	services, planes := stores.Versions(ctx, "managedservices"), stores.Versions(ctx, "servicedataplanes")
	dispositions, deployments := stores.Versions(ctx, "servicedispositions"), stores.Versions(ctx, "servicedeployments")
	for _, d := range r.Cache.Dispositions.List() {
		if k, name := keyOfPlacement(d), cache.MetaObjectToName(d); d.Status.Outcome == v1alpha1.OutcomeActive {
			r.lastSeen.Store(k, recordVersions{
				services[cache.NewObjectName(k.Namespace, k.ID.Name)], dispositions[name], deployments[name], planes[cache.NewObjectName("", d.Spec.DataPlane)],
			})
		}
	}
}

// recordVersions are the resource versions of a running placement's records.
type recordVersions [4]string

func versionsOf(s placement.State) recordVersions {
	return recordVersions{s.Service.ResourceVersion, s.Disposition.ResourceVersion, s.Deployment.ResourceVersion, s.Plane.ResourceVersion}
}

func (v recordVersions) atLeast(other recordVersions) bool {
	return slices.EqualFunc(v[:], other[:], func(a, b string) bool {
		order, err := resourceversion.CompareResourceVersion(a, b)
		return err == nil && order >= 0
	})
}

// observe adds the plane, and what the connector has seen of the cluster.
//
// For a new placement the plane is read after the disposition has been created. The registrar
// takes a plane out of Active before it counts dispositions, so at least one of the two sees the other's write.
func (s *scope) observe(ctx context.Context) (err error) {
	if s.Disposition == nil {
		return nil
	}
	spec := s.Disposition.Spec
	if s.Held() && s.Plane == nil {
		if s.Plane, err = apiresult.Found(s.api.ServiceDataPlanes().Get(ctx, spec.DataPlane, metav1.GetOptions{})); err != nil {
			return err
		}
	}
	if s.Plane != nil {
		s.Profile = s.Cache.Profiles.Get("", s.Plane.Status.Registration.ProviderProfile)
	}
	cluster := s.Connector.Plane(spec.DataPlane)
	if cluster.Report != nil {
		s.Discovery, s.OldRunner = cluster.Report.Discovery, !cluster.Report.Recovers
	}
	_, readBack := s.readBacks.of(spec.DataPlane, spec.Generation)
	s.Watched = readBack && watchedUnder(cluster) == bindingOf(spec)

	// Without a deployment the family is unknown, and no role or backup ID gets through.
	var f family.Descriptor
	if s.Deployment != nil {
		f = deployment.Family(s.Deployment.Spec)
	}
	s.Instance = s.Connector.Instance(spec.DataPlane, spec.InstanceUID())
	s.Instance.Status = f.Sanitize(s.Instance.Status)
	if s.Deployment != nil {
		s.Instance.Status = deployment.SinceAdoption(s.Deployment.Spec, s.Instance.Status)
	}
	return nil
}

// watchedUnder is the zero Binding unless the runner's records have been read on a working connection.
func watchedUnder(seen remote.PlaneObservation) remote.Binding {
	if seen.Mode != remote.Manage || seen.Connection.State != remote.Healthy || seen.ReportHealth.State == remote.Unknown {
		return remote.Binding{}
	}
	return seen.Binding
}

func bindingOf(spec v1alpha1.ServiceDispositionSpec) remote.Binding {
	bound := spec.Binding
	return remote.Binding{ClusterUID: bound.Cluster.UID, ControlPlaneUID: bound.ControlPlane.UID, KubeSystemUID: bound.KubeSystemUID}
}
