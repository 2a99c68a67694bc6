// Package management reads the management cluster, and returns the values of
// package kubedc. An object whose CRD is missing, or whose cache is not filled
// yet, is Unreadable and never Absent.
package management

import (
	"context"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/kubedc"
)

// Client is the hub's access to the management cluster. Methods that start with
// Read ask the API server. The other getters answer from caches, and may lag.
type Client struct {
	*Projects
	kube    kubernetes.Interface
	dynamic dynamic.Interface

	clusters            *resourceCache[kubedc.Cluster]
	capiClusters        *resourceCache[kubedc.CAPICluster]
	kamajiControlPlanes *resourceCache[kubedc.KamajiControlPlane]
	tenantControlPlanes *resourceCache[kubedc.TenantControlPlane]
	adminSecrets        *resourceCache[kubedc.AdminSecret]
	bucketClaims        *resourceCache[kubedc.BucketClaim]
	clusterProfiles     *resourceCache[kubedc.ClusterProfile]
	// caches lists the resourceCache fields above.
	caches []anyCache

	policies         policies
	preflightChanges subscribers
}

type anyCache interface {
	run(context.Context)
	hasSynced() bool
}

// New registers the informers that it needs with the factory, which the caller starts.
func New(config *rest.Config, factory informers.SharedInformerFactory) (m *Client, err error) {
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		// The callers' worker pools bound the load. The default of five requests a second would stall them.
		config.QPS = -1
	}
	config.WarningHandler = rest.NoWarnings{}
	m = &Client{}
	if m.kube, err = kubernetes.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("making a client for the management cluster: %w", err)
	}
	if m.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("making a client for the management cluster: %w", err)
	}
	forRequests, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for the management cluster: %w", err)
	}
	if m.Projects, err = NewProjects(factory, m.kube.CoreV1().Namespaces(), forRequests.Namespaces()); err != nil {
		return nil, fmt.Errorf("watching namespaces: %w", err)
	}
	if err := m.policies.watch(factory, &m.preflightChanges); err != nil {
		return nil, fmt.Errorf("watching admission policies: %w", err)
	}
	m.clusters = addCache(m, kubedc.KdcClusters, &m.changes)
	m.capiClusters = addCache(m, kubedc.CAPIClusters, &m.changes)
	m.kamajiControlPlanes = addCache(m, kubedc.KamajiControlPlanes, &m.changes)
	m.tenantControlPlanes = addCache(m, kubedc.TenantControlPlanes, &m.changes)
	m.adminSecrets = addCache(m, kubedc.AdminSecrets, &m.changes)
	m.bucketClaims = addCache(m, kubedc.BucketClaims, &m.changes)
	m.clusterProfiles = addCache(m, kubedc.ClusterProfiles, &m.preflightChanges)
	return m, nil
}

// Run keeps the caches current until ctx ends. Each starts when its CRD appears.
func (m *Client) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, c := range m.caches {
		running.Go(func() { c.run(ctx) })
	}
	running.Wait()
}

// HasSynced reports whether every cache is filled or has found its CRD missing.
func (m *Client) HasSynced() bool {
	for _, c := range m.caches {
		if !c.hasSynced() {
			return false
		}
	}
	return m.informer.HasSynced() && m.policies.hasSynced()
}

// OnChange calls changed once for every cached namespace. Then, until ctx ends,
// it calls changed for each namespace in which a cached value has changed. When a
// whole resource becomes readable or unreadable, every namespace has changed.
// The function must not block.
func (m *Client) OnChange(ctx context.Context, changed func(namespace string)) {
	notify := func(namespace string) {
		if namespace != metav1.NamespaceAll {
			changed(namespace)
			return
		}
		for _, namespace := range m.Namespaces() {
			changed(namespace)
		}
	}
	context.AfterFunc(ctx, m.changes.add(notify))
	notify(metav1.NamespaceAll)
}
