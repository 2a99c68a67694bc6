// Package services places services, keeps their instances in step, and records
// what became of each.
//
// One worker at a time holds a placement: its service, disposition, deployment
// and reservation, and with them its bindings, operations and backups. It reads them, observes, asks the pure packages
// below this one, and writes. The writes are ordered so that a crash between
// any two converges.
package services

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

const workers = 8

// Config is what one term of the controller works with.
type Config struct {
	Client     versioned.Interface
	Cache      *controller.Cache
	Management Management
	Connector  Connector
	Ledger     *ledger.Ledger
	Events     record.EventRecorder

	HubNamespace    string
	ReceiptWindow   time.Duration
	RecordRetention time.Duration
	// OperationRetention is how long a finished operation stays.
	OperationRetention time.Duration
}

// Management is the management cluster, as *management.Client shows it.
type Management interface {
	Project(namespace string) (kubedc.Project, observed.Presence)
	ReadProject(ctx context.Context, namespace string) (kubedc.Project, observed.Presence, error)
	Cluster(namespace, name string) (kubedc.Cluster, observed.Presence)
	Bound(namespace string, b v1alpha1.ClusterBinding) observed.Presence
	ReadBound(ctx context.Context, namespace string, b v1alpha1.ClusterBinding) (observed.Presence, error)
	BucketClaim(namespace, claim string) (kubedc.BucketClaim, observed.Presence)
	ReadBucket(ctx context.Context, namespace, claim string) (kubedc.Bucket, observed.Presence, error)
	OnChange(ctx context.Context, changed func(namespace string))
}

// findProject asks the management cluster when the cache lacks the Project, which may only be too new for it.
func findProject(ctx context.Context, m Management, namespace string) (kubedc.Project, observed.Presence, error) {
	if project, presence := m.Project(namespace); presence == observed.Present {
		return project, presence, nil
	}
	return m.ReadProject(ctx, namespace)
}

// Connector is the way into tenant clusters, as *connector.Manager offers it.
type Connector interface {
	Plane(name string) remote.PlaneObservation
	Instance(plane string, uid types.UID) remote.InstanceObservation
	Instructions(plane string) []protocol.Signed
	Messages(plane string) map[types.UID]int
	SetInstance(plane string, uid types.UID, intent remote.Intent)
	ForgetInstance(plane string, uid types.UID)
	Subscribe(func(remote.Change))
}

// key names a placement by its service, which may be gone.
type key struct {
	Namespace string
	ID        v1alpha1.Incarnation
}

func keyOf(s *v1alpha1.ManagedService) key {
	return key{s.Namespace, v1alpha1.Incarnation{Name: s.Name, UID: s.UID}}
}

func (k key) Project() string { return k.Namespace }

type placer struct {
	Config
	loop      *controller.Loop[key]
	readBacks readBacks
	// reconnected is set once the reconnectTime has passed.
	reconnected atomic.Bool
	// connections maps a plane to the watchedUnder that its placements were last woken for.
	connections sync.Map
	// buckets maps the key of each running placement to its *bucketRead.
	buckets      sync.Map
	bucketChecks *controller.Loop[key]
}

// Run returns when ctx has ended and its workers have stopped.
func Run(ctx context.Context, c Config) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { runCatalog(ctx, c.Client, c.Cache) })

	select {
	case <-c.Ledger.Audited():
	case <-ctx.Done():
		return
	}
	p := &placer{Config: c}
	p.loop = controller.NewLoopWithUrgency("services", p.reconcile, p.isUrgent)
	p.bucketChecks = controller.NewLoop("buckets", p.checkBucket)
	p.watchRecords(ctx)
	p.watchCatalog(ctx)
	p.watchPlanes(ctx)
	p.watchWork(ctx)
	running.Go(func() { p.runReadBack(ctx) })
	running.Go(func() { p.runPrunedSweep(ctx) })
	running.Go(func() { p.bucketChecks.Run(ctx, bucketWorkers) })
	p.loop.Run(ctx, workers)
}

func (p *placer) watchRecords(ctx context.Context) {
	p.Cache.Services.OnChange(ctx, p.wakeService)
	p.Cache.Dispositions.OnChange(ctx, func(d *v1alpha1.ServiceDisposition) {
		p.loop.Add(key{d.Spec.Project.Name, d.Spec.Service})
		if !d.Status.Held() {
			// Its collection may bring the Project under its limit.
			p.wakeWaiting(d.Spec.Project.Name)
		}
	})
	p.Cache.Deployments.OnChange(ctx, func(d *v1alpha1.ServiceDeployment) { p.loop.Add(key{d.Spec.Project.Name, d.Spec.Service}) })
	p.Ledger.Subscribe(func(project v1alpha1.Incarnation) { p.wakeWaiting(project.Name) })
	p.Management.OnChange(ctx, func(namespace string) {
		p.wakeWaiting(namespace)
		p.wakeHeld(p.Cache.Dispositions.By(controller.ByProject, namespace)...)
	})
}

func (p *placer) watchCatalog(ctx context.Context) {
	wake := func(affected func(v1alpha1.ManagedServiceSpec) bool) {
		for _, service := range p.Cache.Services.List() {
			if affected(service.Spec) {
				p.wakeService(service)
			}
		}
	}
	// A bundle that comes or goes changes the status of its classes, and is seen there.
	p.Cache.Plans.OnChange(ctx, func(plan *v1alpha1.ManagedServicePlan) {
		wake(func(s v1alpha1.ManagedServiceSpec) bool { return s.PlanRef.Name == plan.Name })
	})
	p.Cache.Classes.OnChange(ctx, func(class *v1alpha1.ManagedServiceClass) {
		wake(func(s v1alpha1.ManagedServiceSpec) bool { return s.ClassRef.Name == class.Name })
	})
	p.Cache.ConnectivityClasses.OnChange(ctx, func(class *v1alpha1.ConnectivityClass) {
		wake(func(s v1alpha1.ManagedServiceSpec) bool { return s.Connectivity.ClassRef.Name == class.Name })
	})
}

func (p *placer) watchPlanes(ctx context.Context) {
	// Each reservation changes its plane's capacity, which is no news to the services already there.
	seen := map[string]v1alpha1.ServiceDataPlaneStatus{}
	p.Cache.Planes.OnChange(ctx, func(plane *v1alpha1.ServiceDataPlane) {
		p.wakeWaiting(plane.Spec.Source.Namespace)
		status := plane.Status
		status.Capacity = nil
		placements := p.Cache.Dispositions.By(controller.ByPlane, plane.Name)
		exists := p.Cache.Planes.Get("", plane.Name) != nil
		if last, known := seen[plane.Name]; !known || !exists || !equality.Semantic.DeepEqual(last, status) {
			p.wakeHeld(placements...)
		}
		delete(seen, plane.Name)
		if exists && len(placements) > 0 {
			seen[plane.Name] = status
		}
	})
	p.Connector.Subscribe(func(change remote.Change) {
		if change.Instance == "" {
			if p.connectionChanged(change.Plane) {
				p.wakeHeld(p.Cache.Dispositions.By(controller.ByPlane, change.Plane)...)
			}
		} else if d := p.Cache.Dispositions.Get(p.HubNamespace, disposition.Name(change.Instance)); d != nil {
			p.wakeHeld(d)
		}
	})
}

// connectionChanged passes over the rest of a plane's observation, which its tenant can change at will.
func (p *placer) connectionChanged(plane string) bool {
	binding := watchedUnder(p.Connector.Plane(plane))
	if binding == (remote.Binding{}) {
		_, wasWatched := p.connections.LoadAndDelete(plane)
		return wasWatched
	}
	last, _ := p.connections.Swap(plane, binding)
	return last != binding
}

func (p *placer) wakeService(s *v1alpha1.ManagedService) {
	p.loop.Add(keyOf(s))
}

// wakeWaiting wakes the Project's services that may be waiting for a plane or for room.
func (p *placer) wakeWaiting(namespace string) {
	for _, service := range p.Cache.Services.By(controller.ByNamespace, namespace) {
		conditions := service.Status.Conditions
		if !meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReconciled) || wantsAdoption(service) {
			p.wakeService(service)
		}
	}
}

func (p *placer) wakeHeld(dispositions ...*v1alpha1.ServiceDisposition) {
	for _, d := range dispositions {
		if d.Status.Held() {
			p.loop.Add(key{d.Spec.Project.Name, d.Spec.Service})
		}
	}
}
