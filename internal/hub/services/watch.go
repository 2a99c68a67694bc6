package services

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/services/adoption"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// This file says which change enqueues which placements.

func (r *reconciler) watchPlacements(ctx context.Context) {
	r.Cache.Services.OnChange(ctx, func(s *v1alpha1.ManagedService) {
		r.loop.Add(keyOf(s))
		name := controller.ServiceName(s.Namespace, s.Name)
		for _, o := range r.Cache.Operations.By(controller.ByAwaitedService, name) {
			if o.Spec.ServiceUID == "" {
				r.enqueue(o.Namespace, o.Spec.ServiceRef, "")
			}
		}
		if source := s.Spec.RestoreFrom; source != nil {
			r.loop.Add(key{s.Namespace, source.Service})
		}
		if predecessor, asked := adoption.Asked(s); asked {
			if d := r.Cache.Dispositions.Get(r.HubNamespace, predecessor); d != nil && d.Spec.Project.Name == s.Namespace {
				r.loop.Add(keyOfPlacement(d))
			}
		}
		for _, b := range r.Cache.Bindings.By(controller.ByServiceName, name) {
			r.enqueueBinding(b)
		}
	})
	r.Cache.Dispositions.OnChange(ctx, func(d *v1alpha1.ServiceDisposition) {
		r.loop.Add(keyOfPlacement(d))
		if successor := d.Status.Successor; successor != nil {
			r.enqueue(d.Spec.Project.Name, v1alpha1.NameReference{Name: d.Spec.Service.Name}, successor.ServiceUID)
		}
		if !d.Status.Held() {
			// Collecting it may bring the Project under its limit of dispositions.
			r.enqueueWaiting(d.Spec.Project.Name)
		}
	})
	r.Cache.Deployments.OnChange(ctx, func(d *v1alpha1.ServiceDeployment) { r.loop.Add(key{d.Spec.Project.Name, d.Spec.Service}) })
	r.Ledger.Subscribe(func(change ledger.Change) { r.enqueueWaiting(change.Project.Name) })
	r.Management.OnChange(ctx, func(namespace string) {
		r.enqueueWaiting(namespace)
		for _, d := range r.Cache.Dispositions.By(controller.ByProject, namespace) {
			// The change may have made the backups of a destroyed service unrestorable.
			if d.Status.Held() || len(r.Cache.Backups.By(controller.ByInstance, string(d.Spec.InstanceUID()))) > 0 {
				r.loop.AddPaced(keyOfPlacement(d))
			}
		}
	})
}

func (r *reconciler) watchCatalog(ctx context.Context) {
	enqueue := func(affected func(v1alpha1.ManagedServiceSpec) bool) {
		for _, service := range r.Cache.Services.List() {
			if affected(service.Spec) {
				r.loop.Add(keyOf(service))
			}
		}
	}
	r.Cache.Bundles.OnChange(ctx, func(*v1alpha1.ServiceFamilyBundle) {
		enqueue(func(v1alpha1.ManagedServiceSpec) bool { return true })
	})
	r.Cache.Plans.OnChange(ctx, func(plan *v1alpha1.ManagedServicePlan) {
		enqueue(func(s v1alpha1.ManagedServiceSpec) bool { return s.PlanRef.Name == plan.Name })
	})
	r.Cache.Classes.OnChange(ctx, func(class *v1alpha1.ManagedServiceClass) {
		enqueue(func(s v1alpha1.ManagedServiceSpec) bool { return s.ClassRef.Name == class.Name })
	})
	r.Cache.ConnectivityClasses.OnChange(ctx, func(class *v1alpha1.ConnectivityClass) {
		enqueue(func(s v1alpha1.ManagedServiceSpec) bool { return s.Connectivity.ClassRef.Name == class.Name })
	})
}

func (r *reconciler) watchPlanes(ctx context.Context) {
	// Each reservation changes its plane's capacity. That does not concern the services
	// already there, so they are enqueued only when the rest of the status changes.
	seen := map[string]v1alpha1.ServiceDataPlaneStatus{}
	r.Cache.Planes.OnChange(ctx, func(plane *v1alpha1.ServiceDataPlane) {
		r.enqueueWaiting(plane.Spec.Source.Namespace)
		status := plane.Status
		status.Capacity = nil
		placements := r.Cache.Dispositions.By(controller.ByPlane, plane.Name)
		exists := r.Cache.Planes.Get("", plane.Name) != nil
		if last, known := seen[plane.Name]; !known || !exists || !equality.Semantic.DeepEqual(last, status) {
			r.enqueueHeld(placements...)
		}
		delete(seen, plane.Name)
		if exists && len(placements) > 0 {
			seen[plane.Name] = status
		}
	})
	r.Connector.Subscribe(func(change remote.Change) {
		if change.Instance == "" {
			if r.connectionChanged(change.Plane) {
				r.enqueueHeld(r.Cache.Dispositions.By(controller.ByPlane, change.Plane)...)
			}
			return
		}
		for _, d := range r.Cache.Dispositions.By(controller.ByInstance, string(change.Instance)) {
			if d.Status.Outcome != v1alpha1.OutcomeAdopted {
				r.loop.Add(keyOfPlacement(d))
			}
		}
	})
}

// connectionChanged ignores the rest of a plane's observation, because the tenant can change that as often as it likes.
func (r *reconciler) connectionChanged(plane string) bool {
	binding := watchedUnder(r.Connector.Plane(plane))
	if binding == (remote.Binding{}) {
		_, wasWatched := r.connections.LoadAndDelete(plane)
		return wasWatched
	}
	last, _ := r.connections.Swap(plane, binding)
	return last != binding
}

// watchDependents enqueues the placement of the service that a binding, operation or backup record names.
func (r *reconciler) watchDependents(ctx context.Context) {
	r.Cache.Bindings.OnChange(ctx, r.enqueueBinding)
	r.Cache.Operations.OnChange(ctx, func(o *v1alpha1.ServiceOperation) {
		r.enqueue(o.Namespace, o.Spec.ServiceRef, o.Spec.ServiceUID)
		if o.Spec.Type == v1alpha1.OperationVerifyBackup {
			if scratch := r.Cache.Services.Get(o.Namespace, operation.AskedTarget(o).Name); scratch != nil {
				r.loop.Add(keyOf(scratch))
			}
		}
	})
	r.Cache.Backups.OnChange(ctx, func(b *v1alpha1.ServiceBackup) {
		r.backupShares.Delete(b.Namespace)
		r.enqueueBackup(b)
	})
}

// enqueueBackup enqueues the placement that looks after the record.
func (r *reconciler) enqueueBackup(b *v1alpha1.ServiceBackup) {
	if d := r.placementOf(b.Namespace, b.Spec.InstanceUID()); d != nil {
		r.loop.Add(keyOfPlacement(d))
	} else {
		r.enqueue(b.Namespace, b.Spec.ServiceRef, b.Spec.InstanceUID())
	}
}

func (r *reconciler) enqueue(namespace string, service v1alpha1.NameReference, uid types.UID) {
	r.loop.Add(key{namespace, v1alpha1.Incarnation{Name: service.Name, UID: uid}})
}

// enqueueBinding uses the empty UID for a binding whose service has never existed.
func (r *reconciler) enqueueBinding(b *v1alpha1.ServiceBinding) {
	var current types.UID
	if service := r.Cache.Services.Get(b.Namespace, b.Spec.ServiceRef.Name); service != nil {
		current = service.UID
	}
	r.enqueue(b.Namespace, b.Spec.ServiceRef, r.boundService(b, current))
	if b.Status.RetargetedGeneration == 0 {
		return
	}
	// The service that it was for before keeps the Secret until the new one has filled it.
	for _, d := range r.Cache.Dispositions.By(controller.ByProject, b.Namespace) {
		deployed := r.Cache.Deployments.Get(r.HubNamespace, d.Name)
		if deployed != nil && slices.ContainsFunc(deployed.Spec.Bindings, func(delivered v1alpha1.DeployedBinding) bool { return delivered.UID == b.UID }) {
			r.loop.Add(keyOfPlacement(d))
		}
	}
}

// enqueueWaiting enqueues the Project's services that may be waiting for a plane or for room.
func (r *reconciler) enqueueWaiting(namespace string) {
	for _, service := range r.Cache.Services.By(controller.ByWaiting, namespace) {
		r.loop.AddPaced(keyOf(service))
	}
}

func (r *reconciler) enqueueHeld(dispositions ...*v1alpha1.ServiceDisposition) {
	for _, d := range dispositions {
		if d.Status.Held() {
			r.loop.Add(keyOfPlacement(d))
		}
	}
}

// isUrgent is true while a user waits for the placement. After a failover or a mass
// outage, users' requests are so handled before the resync of all other services.
func (r *reconciler) isUrgent(k key) bool {
	service := r.Cache.Services.Get(k.Namespace, k.ID.Name)
	if service == nil || service.UID != k.ID.UID {
		return false
	}
	name := controller.ServiceName(service.Namespace, service.Name)
	return service.Status.DataPlane == "" || service.Status.ObservedGeneration < service.Generation || service.DeletionTimestamp != nil ||
		len(r.Cache.Operations.By(controller.ByAwaitedService, name)) > 0 || len(r.Cache.Bindings.By(controller.ByAwaitedService, name)) > 0
}
