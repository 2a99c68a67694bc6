package management

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Cluster returns the KdcCluster of that name.
func (m *Client) Cluster(namespace, name string) (kubedc.Cluster, observed.Presence) {
	seen := m.clusters.cached(namespace, name)
	return seen.Value, seen.Presence
}

// ReadCluster is Cluster without the cache.
func (m *Client) ReadCluster(ctx context.Context, namespace, name string) (kubedc.Cluster, observed.Presence, error) {
	seen, err := m.clusters.read(ctx, namespace, name)
	return seen.Value, seen.Presence, err
}

// Clusters returns the KdcClusters that are known in a namespace, in no order.
func (m *Client) Clusters(namespace string) []kubedc.Cluster {
	clusters, _ := m.clusters.in(namespace)
	return clusters
}

// Source returns a KdcCluster incarnation and, if bound is not nil, the objects of that binding.
func (m *Client) Source(id v1alpha1.DataPlaneSource, bound *v1alpha1.ClusterBinding) kubedc.Source {
	return m.lookup(id.Namespace, nil).Source(id, bound)
}

// ReadSource is Source without the cache. What it could not read is Unreadable, and named in the error.
func (m *Client) ReadSource(ctx context.Context, id v1alpha1.DataPlaneSource, bound *v1alpha1.ClusterBinding) (kubedc.Source, error) {
	live := &liveReads{ctx: ctx}
	source := m.lookup(id.Namespace, live).Source(id, bound)
	return source, live.err
}

// Bound says whether a bound cluster still exists. It is Absent only if both bound UIDs are gone.
func (m *Client) Bound(namespace string, b v1alpha1.ClusterBinding) observed.Presence {
	return m.lookup(namespace, nil).Bound(b).Presence()
}

// ReadBound is Bound without the cache.
func (m *Client) ReadBound(ctx context.Context, namespace string, b v1alpha1.ClusterBinding) (observed.Presence, error) {
	live := &liveReads{ctx: ctx}
	if presence := m.lookup(namespace, live).Bound(b).Presence(); presence != observed.Unreadable {
		return presence, nil
	}
	return observed.Unreadable, live.err
}

// liveReads collects the errors of the uncached reads of one Lookup.
type liveReads struct {
	ctx context.Context
	err error
}

// lookup answers from the caches when live is nil.
func (m *Client) lookup(namespace string, live *liveReads) kubedc.Lookup {
	return kubedc.Lookup{
		Project: func() (seen kubedc.Seen[kubedc.Project]) {
			if live == nil {
				seen.Value, seen.Presence = m.Project(namespace)
				return seen
			}
			var err error
			seen.Value, seen.Presence, err = m.ReadProject(live.ctx, namespace)
			live.err = errors.Join(live.err, err)
			return seen
		},
		Cluster:            getter(m.clusters, namespace, live),
		CAPICluster:        getter(m.capiClusters, namespace, live),
		KamajiControlPlane: getter(m.kamajiControlPlanes, namespace, live),
		TenantControlPlane: getter(m.tenantControlPlanes, namespace, live),
		AdminSecret:        getter(m.adminSecrets, namespace, live),
	}
}

// getter gets each object only once, so that one Lookup never sees two versions of it.
func getter[T any](c *resourceCache[T], namespace string, live *liveReads) func(string) kubedc.Seen[T] {
	known := map[string]kubedc.Seen[T]{}
	return func(name string) kubedc.Seen[T] {
		seen, ok := known[name]
		if ok {
			return seen
		}
		if live == nil {
			seen = c.cached(namespace, name)
		} else {
			var err error
			seen, err = c.read(live.ctx, namespace, name)
			live.err = errors.Join(live.err, err)
		}
		known[name] = seen
		return seen
	}
}

// Relabel changes labels of that incarnation of a CAPI Cluster. An empty value removes the label.
func (m *Client) Relabel(ctx context.Context, namespace string, cluster v1alpha1.Incarnation, changes map[string]string) error {
	client, err := m.capiClusters.client(namespace)
	if err != nil {
		return err
	}
	labels := map[string]*string{}
	for key, value := range changes {
		if labels[key] = &value; value == "" {
			labels[key] = nil
		}
	}
	// A UID cannot be changed, so the patch fails on a recreated cluster of the same name.
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": cluster.UID, "labels": labels}})
	if err != nil {
		return err
	}
	if _, err := client.Patch(ctx, cluster.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "servicehub"}); err != nil {
		return fmt.Errorf("labelling CAPI Cluster %s/%s: %w", namespace, cluster.Name, err)
	}
	return nil
}
