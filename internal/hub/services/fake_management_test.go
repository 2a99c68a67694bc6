package services_test

import (
	"context"
	"time"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// management is a management cluster, and the hub's cache of it. The zero value has a live Project and cluster.
type management struct {
	// projectDeletedAt is seen only by uncached reads, unless cacheIsCurrent is set.
	projectDeletedAt *time.Time
	cacheIsCurrent   bool
	projectGone      bool
	// clusterGoneInCache alone is a cache that is wrong.
	clusterGoneInCache, clusterGone bool
}

func presenceUnless(gone bool) observed.Presence {
	if gone {
		return observed.Absent
	}
	return observed.Present
}

func (m management) Project(name string) (kubedc.Project, observed.Presence) {
	if !m.cacheIsCurrent {
		m = management{}
	}
	project, presence, _ := m.ReadProject(context.Background(), name)
	return project, presence
}

func (m management) ReadProject(_ context.Context, name string) (kubedc.Project, observed.Presence, error) {
	if m.projectGone {
		return kubedc.Project{}, observed.Absent, nil
	}
	return kubedc.Project{Name: name, UID: apitest.ProjectUID, DeletedAt: m.projectDeletedAt}, observed.Present, nil
}

func (management) Cluster(string, string) (kubedc.Cluster, observed.Presence) {
	return kubedc.Cluster{UID: apitest.ClusterUID}, observed.Present
}

func (m management) Bound(string, v1alpha1.ClusterBinding) observed.Presence {
	return presenceUnless(m.clusterGoneInCache)
}

func (m management) ReadBound(context.Context, string, v1alpha1.ClusterBinding) (observed.Presence, error) {
	return presenceUnless(m.clusterGone), nil
}

func (management) BucketClaim(string, string) (kubedc.BucketClaim, observed.Presence) {
	return kubedc.BucketClaim{Bound: true}, observed.Present
}

func (management) ReadBucket(context.Context, string, string) (kubedc.Bucket, observed.Presence, error) {
	return kubedc.Bucket{Name: "bucket"}, observed.Present, nil
}

func (management) OnChange(context.Context, func(string)) {}
