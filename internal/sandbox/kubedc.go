package sandbox

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
)

const (
	// NetworkAnnotation on a KdcCluster, set to refuse or hang, cuts the hub
	// off from that cluster.
	NetworkAnnotation = "sandbox.kube-dc.com/network"
	// hollowAnnotation on a new KdcCluster, set to true, leaves it without an API server.
	hollowAnnotation = "sandbox.kube-dc.com/hollow"

	clusterWorkers = 16
)

type clusterKey = cache.ObjectName

// startKubeDC starts the controllers for Projects and clusters. After a restart
// it waits for the clusters that exist, so that the hub does not find them down.
func (s *Sandbox) startKubeDC(ctx context.Context) error {
	if s.options.Unattended {
		return nil
	}
	s.cleanups.add(func() {
		for _, cluster := range s.allClusters() {
			cluster.stop()
		}
	})
	s.background.Go(func() { s.management.NewLoop(kube.Core("Namespace"), s.reconcileProject).Run(s.ctx, 4) })
	s.background.Go(func() { s.management.NewLoop(crds.KdcCluster, s.reconcileCluster).Run(s.ctx, clusterWorkers) })
	s.background.Go(func() { s.playSveltos(s.ctx) })
	if s.databases != nil {
		s.background.Go(func() { s.emptyBuckets(s.ctx) })
	}

	existing, err := s.management.In(crds.KdcCluster, "").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, source := range existing.Items {
		if exists(s.dir.state("clusters", string(source.GetUID()), chainMarker)) {
			if _, err := s.Cluster(ctx, source.GetNamespace(), source.GetName()); err != nil {
				return err
			}
		}
	}
	return nil
}

// AddCluster creates a KdcCluster and returns once its API server is ready and
// its owner chain and Secret exist.
func (s *Sandbox) AddCluster(ctx context.Context, project, name string) (*Cluster, error) {
	if err := s.management.Ensure(ctx, NewKdcCluster(project, name)); err != nil {
		return nil, err
	}
	return s.Cluster(ctx, project, name)
}

// AddHollowCluster is AddCluster without an API server or a runner. It costs
// next to nothing, and refuses connections until Reroute gives it a mock.
func (s *Sandbox) AddHollowCluster(ctx context.Context, project, name string) (*Cluster, error) {
	source := NewKdcCluster(project, name)
	source.SetAnnotations(map[string]string{hollowAnnotation: "true"})
	if err := s.management.Ensure(ctx, source); err != nil {
		return nil, err
	}
	return s.Cluster(ctx, project, name)
}

// NewKdcCluster returns the manifest of a cluster that the sandbox will run.
func NewKdcCluster(project, name string) *kube.Object {
	return crds.KdcCluster.New(project, name, kube.Fields{"spec": kube.Fields{"version": tenantVersion, "enableClusterAPI": true}})
}

// Cluster waits for the current incarnation of a KdcCluster to be provisioned.
func (s *Sandbox) Cluster(ctx context.Context, project, name string) (*Cluster, error) {
	source, err := s.management.Get(ctx, crds.KdcCluster, project, name)
	if err != nil {
		return nil, err
	}
	var cluster *Cluster
	err = kube.Until(ctx, func() error {
		cluster = s.lookUpCluster(cache.NewObjectName(project, name))
		if cluster == nil || cluster.UID != source.GetUID() || !cluster.provisioned.Load() {
			return fmt.Errorf("cluster %s/%s is not provisioned (see %s)", project, name, s.Log("sandbox"))
		}
		return nil
	})
	return cluster, err
}

func (s *Sandbox) lookUpCluster(key clusterKey) *Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clusters[key]
}

func (s *Sandbox) allClusters() []*Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.clusters))
}

func (s *Sandbox) reconcileCluster(ctx context.Context, key clusterKey, source *kube.Object) error {
	cluster := s.lookUpCluster(key)
	if cluster != nil && (source == nil || source.GetUID() != cluster.UID) {
		// The garbage collector removes the owner chain.
		if err := cluster.destroy(ctx); err != nil {
			return err
		}
		s.mu.Lock()
		delete(s.clusters, key)
		s.mu.Unlock()
		cluster = nil
	}
	if source == nil || cluster == nil && !kube.Bool(source, "spec", "enableClusterAPI") {
		return nil
	}
	if cluster == nil {
		var err error
		if cluster, err = s.newCluster(source); err != nil {
			return err
		}
		s.mu.Lock()
		s.clusters[key] = cluster
		s.mu.Unlock()
	}

	fault := network.Fault(source.GetAnnotations()[NetworkAnnotation])
	if fault != network.Refuse && fault != network.Hang {
		fault = network.Healthy
	}
	s.proxy.SetFault(network.Everyone, cluster.Target(), fault)
	return cluster.provision(ctx)
}
