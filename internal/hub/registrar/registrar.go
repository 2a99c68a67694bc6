// Package registrar turns a Project's consent into a data plane, and takes the
// plane through its phases. It observes and writes; the packages lifecycle and
// health decide.
package registrar

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/connector"
	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/management"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

const (
	// workers never wait for a tenant cluster, only for the hub and the management cluster.
	workers = 8
	// cacheSyncTimeout bounds the wait for the management cluster's caches. Without
	// that wait, a starting hub would report everything as unreadable.
	cacheSyncTimeout = 15 * time.Second
)

// Config is what one term of the registrar works with.
type Config struct {
	// Client has the hub's own identity.
	Client versioned.Interface
	// Cache must have synced.
	Cache      *controller.Cache
	Management *management.Client
	Connector  *connector.Manager
	Ledger     *ledger.Ledger
	Events     record.EventRecorder

	HubNamespace string
	// Enabled allows new planes, family labels, reinstatement and new generations.
	Enabled bool
	Periods lifecycle.Periods
}

// cluster is the unit of work: a KdcCluster incarnation, its plane and the grants that name it.
type cluster struct {
	Namespace string
	Name      string
	UID       types.UID
}

func clusterOfPlane(plane *v1alpha1.ServiceDataPlane) cluster {
	return cluster{plane.Spec.Source.Namespace, plane.Spec.Source.Name, plane.Spec.Source.UID}
}

func clusterOfGrant(grant *v1alpha1.ServiceDataPlaneGrant) cluster {
	return cluster{grant.Namespace, grant.Spec.KdcCluster.Name, grant.Spec.KdcCluster.UID}
}

func (c cluster) Project() string { return c.Namespace }

func (c cluster) planeName() string {
	return v1alpha1.DataPlaneName(c.UID)
}

type registrar struct {
	Config
	clusters *controller.Loop[cluster]
	bundles  *controller.Loop[string]
	claims   claims
	locals   localStates
}

// Run works for one term of leadership. It returns when ctx has ended and the workers have stopped.
func Run(ctx context.Context, c Config) {
	awaitCacheSync(ctx, c.Management)
	r := &registrar{Config: c}
	r.clusters = controller.NewLoopWithUrgency("registrar", r.reconcile, r.isUrgent)
	r.bundles = controller.NewLoop("registrar-bundles", r.reconcileBundle)
	versions := c.Cache.Stores.Versions(ctx, "servicedataplanes")
	for _, plane := range c.Cache.Planes.List() {
		if managed(plane) {
			r.claims.sync(plane.Name, recordOf(plane))
			r.locals.of(clusterOfPlane(plane)).planeVersion = versions[cache.NewObjectName("", plane.Name)]
		}
	}
	r.subscribe(ctx)

	var running sync.WaitGroup
	running.Go(func() { r.bundles.Run(ctx, 1) })
	r.clusters.Run(ctx, workers)
	running.Wait()
}

// isUrgent puts a cluster that is being registered ahead of the resync of all the others.
func (r *registrar) isUrgent(c cluster) bool {
	phase := recordOf(r.Cache.Planes.Get("", c.planeName())).Phase
	return phase == "" || phase == v1alpha1.RegistrationBootstrapping
}

func awaitCacheSync(ctx context.Context, m *management.Client) {
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, cacheSyncTimeout, true, func(context.Context) (bool, error) {
		return m.HasSynced(), nil
	})
	if err != nil && ctx.Err() == nil {
		klog.InfoS("Going on while some of the management cluster cannot be read", "waited", cacheSyncTimeout)
	}
}

func (r *registrar) subscribe(ctx context.Context) {
	r.Cache.Planes.OnChange(ctx, func(p *v1alpha1.ServiceDataPlane) {
		r.clusters.Add(clusterOfPlane(p))
		r.enqueueDeletedBundles()
	})
	r.Cache.Grants.OnChange(ctx, func(g *v1alpha1.ServiceDataPlaneGrant) { r.clusters.Add(clusterOfGrant(g)) })
	r.Cache.Dispositions.OnChange(ctx, func(d *v1alpha1.ServiceDisposition) { r.enqueueUnlessActive(d.Spec.DataPlane) })
	r.Cache.Deployments.OnChange(ctx, func(d *v1alpha1.ServiceDeployment) {
		r.enqueueUnlessActive(d.Spec.DataPlane)
		r.enqueueDeletedBundles()
	})
	r.Cache.Bundles.OnChange(ctx, func(b *v1alpha1.ServiceFamilyBundle) {
		r.bundles.Add(b.Name)
		r.enqueuePlanes()
	})
	r.Cache.Profiles.OnChange(ctx, func(*v1alpha1.ProviderProfile) { r.enqueuePlanes() })
	r.Cache.Plans.OnChange(ctx, func(*v1alpha1.ManagedServicePlan) { r.enqueuePlanes() })
	r.Cache.Classes.OnChange(ctx, func(*v1alpha1.ManagedServiceClass) { r.enqueuePlanes() })
	r.Connector.Subscribe(func(change remote.Change) {
		if change.Instance == "" {
			r.enqueuePlane(change.Plane)
		}
	})
	r.Ledger.Subscribe(func(change ledger.Change) { r.enqueuePlane(change.Plane) })
	r.Management.OnChange(ctx, r.enqueueNamespace)
	onPreflight(ctx, r.Management, func(kubedc.Preflight) {
		for _, namespace := range r.Management.Namespaces() {
			r.enqueueNamespace(namespace)
		}
	})
}

func (r *registrar) enqueuePlane(name string) {
	if plane := r.Cache.Planes.Get("", name); plane != nil {
		r.clusters.Add(clusterOfPlane(plane))
	}
}

// enqueueUnlessActive is for a change to a plane's placements. They matter only once its registration or the plane itself is ending.
func (r *registrar) enqueueUnlessActive(name string) {
	if plane := r.Cache.Planes.Get("", name); plane != nil && (recordOf(plane).Phase != v1alpha1.RegistrationActive || plane.DeletionTimestamp != nil) {
		r.clusters.Add(clusterOfPlane(plane))
	}
}

func (r *registrar) enqueuePlanes() {
	for _, plane := range r.Cache.Planes.List() {
		if managed(plane) {
			r.clusters.Add(clusterOfPlane(plane))
		}
	}
}

func (r *registrar) enqueueNamespace(namespace string) {
	for _, found := range r.Management.Clusters(namespace) {
		if found.OptIn != kubedc.OptInAbsent {
			r.clusters.Add(cluster{namespace, found.Name, found.UID})
		}
	}
	for _, plane := range r.Cache.Planes.By(controller.ByProject, namespace) {
		r.clusters.Add(clusterOfPlane(plane))
	}
	for _, grant := range r.Cache.Grants.By(controller.ByNamespace, namespace) {
		r.clusters.Add(clusterOfGrant(grant))
	}
	for _, known := range r.locals.in(namespace) {
		r.clusters.Add(known)
	}
}
