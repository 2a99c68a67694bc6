// Package kubedc reads the objects that Kube-DC, Cluster API, Kamaji and Sveltos
// keep in the management cluster. A kind whose CRD is missing, or whose cache is
// not filled yet, is Unreadable and never Absent.
package kubedc

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
)

// Management is the management cluster. Methods that start with Read ask its
// API server; the others answer from memory and may lag.
type Management struct {
	kube    kubernetes.Interface
	dynamic dynamic.Interface

	projects projects
	policies policies

	clusters            *kind[Cluster]
	capiClusters        *kind[capiCluster]
	kamajiControlPlanes *kind[kamajiControlPlane]
	tenantControlPlanes *kind[tenantControlPlane]
	adminSecrets        *kind[adminSecret]
	bucketClaims        *kind[BucketClaim]
	clusterProfiles     *kind[clusterProfile]

	changes          subscribers
	preflightChanges subscribers
}

// Seen is the result of looking for a T. Value is set only when it is Present.
type Seen[T any] struct {
	Value    T
	Presence observed.Presence
}

// New registers the informers that it needs with the factory, which the caller starts.
func New(config *rest.Config, factory informers.SharedInformerFactory) (*Management, error) {
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		// The callers' worker pools bound the load. The default of five requests a second would stall them.
		config.QPS = -1
	}
	config.WarningHandler = rest.NoWarnings{}
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for the management cluster: %w", err)
	}
	foreign, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for the management cluster: %w", err)
	}

	m := &Management{kube: kube, dynamic: foreign}
	m.clusters = newKind(m, kdcClusters, ParseCluster, &m.changes)
	m.capiClusters = newKind(m, capiClusters, parseCAPICluster, &m.changes)
	m.kamajiControlPlanes = newKind(m, kamajiControlPlanes, parseKamajiControlPlane, &m.changes)
	m.tenantControlPlanes = newKind(m, tenantControlPlanes, parseTenantControlPlane, &m.changes)
	m.adminSecrets = newKind(m, adminSecrets, parseAdminSecret, &m.changes)
	m.bucketClaims = newKind(m, bucketClaims, parseBucketClaim, &m.changes)
	m.clusterProfiles = newKind(m, clusterProfiles, parseClusterProfile, &m.preflightChanges)
	if err := m.projects.watch(factory, &m.changes); err != nil {
		return nil, fmt.Errorf("watching namespaces: %w", err)
	}
	if err := m.policies.watch(factory, &m.preflightChanges); err != nil {
		return nil, fmt.Errorf("watching admission policies: %w", err)
	}
	return m, nil
}

// Run keeps the caches current until ctx ends. Each starts when its CRD appears.
func (m *Management) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, kind := range m.kinds() {
		running.Go(func() { kind.run(ctx) })
	}
	running.Wait()
}

// Settled reports whether every cache is filled or has found its CRD missing.
func (m *Management) Settled() bool {
	for _, kind := range m.kinds() {
		if !kind.settled() {
			return false
		}
	}
	return m.projects.informer.HasSynced() && m.policies.synced()
}

type anyKind interface {
	run(context.Context)
	settled() bool
}

func (m *Management) kinds() []anyKind {
	return []anyKind{m.clusters, m.capiClusters, m.kamajiControlPlanes, m.tenantControlPlanes, m.adminSecrets, m.bucketClaims, m.clusterProfiles}
}

// OnChange calls changed with every known namespace and then, until ctx ends,
// with each one in which something that this package records has changed. When
// a whole kind becomes readable or unreadable, every namespace has changed.
// The function must not block.
func (m *Management) OnChange(ctx context.Context, changed func(namespace string)) {
	everywhere := func() {
		for _, namespace := range m.Namespaces() {
			changed(namespace)
		}
	}
	m.changes.add(ctx, func(namespace string) {
		if namespace == allNamespaces {
			everywhere()
			return
		}
		changed(namespace)
	})
	everywhere()
}

const allNamespaces = ""

// subscribers are functions to call with the namespace of a change.
type subscribers struct {
	functions sync.Map
}

func (s *subscribers) add(ctx context.Context, changed func(namespace string)) {
	s.functions.Store(&changed, nil)
	context.AfterFunc(ctx, func() { s.functions.Delete(&changed) })
}

func (s *subscribers) notify(namespace string) {
	for key := range s.functions.Range {
		if changed, ok := key.(*func(string)); ok {
			(*changed)(namespace)
		}
	}
}
