package controller

import (
	"context"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Indexes of the Cache.
const (
	// ByNamespace finds grants and services by their namespace.
	ByNamespace = Index(cache.NamespaceIndex)
	// ByProject finds planes and dispositions by the name of their Project's namespace. The result includes
	// those of an earlier Project of the same name.
	ByProject Index = "project"
	// ByPlane finds dispositions and deployments by their plane's name.
	ByPlane Index = "plane"
	// ByCluster finds grants by the UID of the KdcCluster that they name, whatever their namespace.
	ByCluster Index = "cluster"
	// ByServiceName finds bindings and operations by the namespace/name of the service that they name.
	ByServiceName Index = "service name"
	// ByRetargeted finds, by their namespace, the bindings that have been pointed at another service.
	ByRetargeted Index = "retargeted"
	// ByWaiting finds, by their namespace, the services that may be waiting for a plane or for room.
	ByWaiting Index = "waiting"
	// ByInstance finds backups and dispositions by their instance's UID, which an adoption does not change.
	ByInstance Index = "instance"
	// BySuccessor finds an Adopted disposition by the UID of the service that has yet to take it over.
	BySuccessor Index = "successor"
	// ByBudgetOverrides finds, under the key "true", the planes that have storage budgets of their own.
	ByBudgetOverrides Index = "budget overrides"
	// ByAwaitedService finds the requests that wait on a service, by its namespace/name: unfinished
	// operations, and bindings whose latest spec is not yet reconciled.
	ByAwaitedService Index = "awaited service"
)

// Cache holds the hub's own objects, on every replica and across terms of
// leadership. It may lag: confirm an irreversible step with an uncached read.
type Cache struct {
	Bundles             Objects[*v1alpha1.ServiceFamilyBundle]
	Classes             Objects[*v1alpha1.ManagedServiceClass]
	ConnectivityClasses Objects[*v1alpha1.ConnectivityClass]
	Deployments         Objects[*v1alpha1.ServiceDeployment]
	Dispositions        Objects[*v1alpha1.ServiceDisposition]
	Grants              Objects[*v1alpha1.ServiceDataPlaneGrant]
	Planes              Objects[*v1alpha1.ServiceDataPlane]
	Plans               Objects[*v1alpha1.ManagedServicePlan]
	Profiles            Objects[*v1alpha1.ProviderProfile]
	Reports             Objects[*v1alpha1.ServiceDataPlaneReport]
	Services            Objects[*v1alpha1.ManagedService]
	Backups             Objects[*v1alpha1.ServiceBackup]
	Bindings            Objects[*v1alpha1.ServiceBinding]
	Operations          Objects[*v1alpha1.ServiceOperation]

	// Stores can list the unreadable records, which the caches omit.
	Stores Stores

	informers []cache.SharedIndexInformer
	synced    chan struct{}
}

// NewCache returns a cache that is empty until Run has filled it.
func NewCache(stores Stores) *Cache {
	var informers []cache.SharedIndexInformer
	inform := func(resource string) cache.SharedIndexInformer {
		informer := stores.informer(resource)
		informers = append(informers, informer)
		return informer
	}
	c := &Cache{
		Bundles:             NewObjects[*v1alpha1.ServiceFamilyBundle](inform("servicefamilybundles"), nil),
		Classes:             NewObjects[*v1alpha1.ManagedServiceClass](inform("managedserviceclasses"), nil),
		ConnectivityClasses: NewObjects[*v1alpha1.ConnectivityClass](inform("connectivityclasses"), nil),
		Plans:               NewObjects[*v1alpha1.ManagedServicePlan](inform("managedserviceplans"), nil),
		Profiles:            NewObjects[*v1alpha1.ProviderProfile](inform("providerprofiles"), nil),
		Reports:             NewObjects[*v1alpha1.ServiceDataPlaneReport](inform("servicedataplanereports"), nil),
		Grants: NewObjects(inform("servicedataplanegrants"), map[Index]func(*v1alpha1.ServiceDataPlaneGrant) string{
			ByCluster: func(g *v1alpha1.ServiceDataPlaneGrant) string { return string(g.Spec.KdcCluster.UID) },
		}),
		Services: NewObjects(inform("managedservices"), map[Index]func(*v1alpha1.ManagedService) string{
			ByWaiting: func(s *v1alpha1.ManagedService) string {
				reconciled := meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.ConditionReconciled)
				return keyIf(!reconciled || metav1.HasAnnotation(s.ObjectMeta, v1alpha1.AnnotationAdoptCatalog), s.Namespace)
			},
		}),
		Deployments: NewObjects(inform("servicedeployments"), map[Index]func(*v1alpha1.ServiceDeployment) string{
			ByPlane: func(d *v1alpha1.ServiceDeployment) string { return d.Spec.DataPlane },
		}),
		Dispositions: NewObjects(inform("servicedispositions"), map[Index]func(*v1alpha1.ServiceDisposition) string{
			ByPlane:    func(d *v1alpha1.ServiceDisposition) string { return d.Spec.DataPlane },
			ByProject:  func(d *v1alpha1.ServiceDisposition) string { return d.Spec.Project.Name },
			ByInstance: func(d *v1alpha1.ServiceDisposition) string { return string(d.Spec.InstanceUID()) },
			BySuccessor: func(d *v1alpha1.ServiceDisposition) string {
				if d.Status.Successor == nil || d.Status.LastDeployment == nil {
					return ""
				}
				return string(d.Status.Successor.ServiceUID)
			},
		}),
		Planes: NewObjects(inform("servicedataplanes"), map[Index]func(*v1alpha1.ServiceDataPlane) string{
			ByProject: func(p *v1alpha1.ServiceDataPlane) string { return p.Spec.Source.Namespace },
			ByBudgetOverrides: func(p *v1alpha1.ServiceDataPlane) string {
				return strconv.FormatBool(len(p.Spec.StorageBudgetOverrides) > 0)
			},
		}),
		Backups: NewObjects(inform("servicebackups"), map[Index]func(*v1alpha1.ServiceBackup) string{
			ByInstance: func(b *v1alpha1.ServiceBackup) string { return string(b.Spec.InstanceUID()) },
		}),
		Bindings: NewObjects(inform("servicebindings"), map[Index]func(*v1alpha1.ServiceBinding) string{
			ByAwaitedService: func(b *v1alpha1.ServiceBinding) string {
				return keyIf(b.Status.ObservedGeneration < b.Generation, ServiceName(b.Namespace, b.Spec.ServiceRef.Name))
			},
			ByServiceName: func(b *v1alpha1.ServiceBinding) string { return ServiceName(b.Namespace, b.Spec.ServiceRef.Name) },
			ByRetargeted:  func(b *v1alpha1.ServiceBinding) string { return keyIf(b.Status.RetargetedGeneration > 0, b.Namespace) },
		}),
		Operations: NewObjects(inform("serviceoperations"), map[Index]func(*v1alpha1.ServiceOperation) string{
			ByServiceName: func(o *v1alpha1.ServiceOperation) string { return ServiceName(o.Namespace, o.Spec.ServiceRef.Name) },
			ByAwaitedService: func(o *v1alpha1.ServiceOperation) string {
				return keyIf(!o.Status.Phase.Final(), ServiceName(o.Namespace, o.Spec.ServiceRef.Name))
			},
		}),
		Stores: stores,
		synced: make(chan struct{}),
	}
	c.informers = informers
	return c
}

// ServiceName is the key of a service in the indexes ByServiceName and ByAwaitedService.
func ServiceName(namespace, name string) string {
	return cache.NewObjectName(namespace, name).String()
}

// keyIf returns the empty key, which leaves an object out of an index, unless the object belongs there.
func keyIf(belongs bool, key string) string {
	if !belongs {
		return ""
	}
	return key
}

// Run fills the cache and keeps it current until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	var filled []cache.InformerSynced
	for _, informer := range c.informers {
		running.Go(func() { informer.RunWithContext(ctx) })
		filled = append(filled, informer.HasSynced)
	}
	if cache.WaitForCacheSync(ctx.Done(), filled...) {
		close(c.synced)
	}
}

// Synced is closed once the cache has been filled.
func (c *Cache) Synced() <-chan struct{} {
	return c.synced
}

// HasSynced reports whether Synced is closed.
func (c *Cache) HasSynced() bool {
	select {
	case <-c.synced:
		return true
	default:
		return false
	}
}
