package kubedc

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// lookup gets the objects of one namespace by name.
type lookup struct {
	project            func() Seen[Project]
	cluster            func(name string) Seen[Cluster]
	capiCluster        func(name string) Seen[capiCluster]
	kamajiControlPlane func(name string) Seen[kamajiControlPlane]
	tenantControlPlane func(name string) Seen[tenantControlPlane]
	adminSecret        func(name string) Seen[adminSecret]
}

// liveReads is one round of uncached reads, and their failures.
type liveReads struct {
	ctx context.Context
	err error
}

// look answers from the caches when live is nil.
func (m *Management) look(namespace string, live *liveReads) lookup {
	return lookup{
		project: func() Seen[Project] {
			if live == nil {
				project, presence := m.Project(namespace)
				return Seen[Project]{project, presence}
			}
			project, presence, err := m.ReadProject(live.ctx, namespace)
			live.err = errors.Join(live.err, err)
			return Seen[Project]{project, presence}
		},
		cluster:            getter(m.clusters, namespace, live),
		capiCluster:        getter(m.capiClusters, namespace, live),
		kamajiControlPlane: getter(m.kamajiControlPlanes, namespace, live),
		tenantControlPlane: getter(m.tenantControlPlanes, namespace, live),
		adminSecret:        getter(m.adminSecrets, namespace, live),
	}
}

// getter reads each object once, so that one round sees one state of it.
func getter[T any](k *kind[T], namespace string, live *liveReads) func(string) Seen[T] {
	known := map[string]Seen[T]{}
	return func(name string) Seen[T] {
		seen, ok := known[name]
		if ok {
			return seen
		}
		if live == nil {
			seen = k.cached(namespace, name)
		} else {
			var err error
			seen, err = k.read(live.ctx, namespace, name)
			live.err = errors.Join(live.err, err)
		}
		known[name] = seen
		return seen
	}
}

// source reads from the leaves up. Teardown marks the Project and the KdcCluster
// first, so whoever sees a control plane gone also sees the reason.
func (l lookup) source(id v1alpha1.DataPlaneSource, bound *v1alpha1.ClusterBinding) Source {
	source := Source{Chain: l.chain(id)}
	if bound != nil {
		source.Bound = l.bound(*bound)
	}
	cluster := l.cluster(id.Name)
	source.Cluster = incarnation(cluster, cluster.Value.UID, id.UID)
	project := l.project()
	source.Project = incarnation(project, project.Value.UID, id.ProjectUID)
	return source
}

func incarnation[T any](seen Seen[T], has, want types.UID) Seen[T] {
	if seen.Presence == observed.Present && has != want {
		return Seen[T]{Presence: observed.Absent}
	}
	return seen
}

func (l lookup) chain(id v1alpha1.DataPlaneSource) Chain {
	cluster := l.capiCluster(id.Name)
	switch {
	case cluster.Presence != observed.Present:
		return missingLink(cluster.Presence, BreakNoCAPICluster)
	case cluster.Value.deleting:
		return broken(BreakCAPIClusterDeleting)
	case len(cluster.Value.kdcClusters) > 0 && !slices.Contains(cluster.Value.kdcClusters, id.UID):
		return broken(BreakCAPIClusterForeign)
	case cluster.Value.controlPlane == "":
		return broken(BreakNotKamaji)
	}

	name := cluster.Value.controlPlane
	kamaji := l.kamajiControlPlane(name)
	switch {
	case kamaji.Presence != observed.Present:
		return missingLink(kamaji.Presence, BreakNoKamajiControlPlane)
	case !slices.Contains(kamaji.Value.clusters, cluster.Value.uid):
		return broken(BreakKamajiForeign)
	case kamaji.Value.external:
		return broken(BreakExternalControlPlane)
	}

	tenant := l.tenantControlPlane(name)
	switch {
	case tenant.Presence != observed.Present:
		return missingLink(tenant.Presence, BreakNoTenantControlPlane)
	case tenant.Value.controller != kamaji.Value.uid:
		return broken(BreakTenantForeign)
	}
	return Chain{
		Presence: observed.Present,
		Binding: v1alpha1.ClusterBinding{
			Cluster:      v1alpha1.Incarnation{Name: id.Name, UID: cluster.Value.uid},
			ControlPlane: v1alpha1.Incarnation{Name: name, UID: tenant.Value.uid},
		},
		Provider: cluster.Value.provider,
		Selected: cluster.Value.families,
	}
}

func broken(link Break) Chain {
	return Chain{Presence: observed.Absent, Break: link}
}

func missingLink(presence observed.Presence, link Break) Chain {
	if presence == observed.Absent {
		return broken(link)
	}
	return Chain{}
}

func (l lookup) bound(b v1alpha1.ClusterBinding) BoundObjects {
	cluster := l.capiCluster(b.Cluster.Name)
	tenant := l.tenantControlPlane(b.ControlPlane.Name)
	tenant = incarnation(tenant, tenant.Value.uid, b.ControlPlane.UID)
	return BoundObjects{
		Cluster:      incarnation(cluster, cluster.Value.uid, b.Cluster.UID).Presence,
		ControlPlane: tenant.Presence,
		Credential:   l.credential(tenant),
	}
}

func (l lookup) credential(tenant Seen[tenantControlPlane]) Credential {
	secret := Seen[adminSecret]{Presence: tenant.Presence}
	if tenant.Presence == observed.Present {
		secret = l.adminSecret(tenant.Value.secretName)
	}
	refused := func(fault CredentialFault) Credential { return Credential{Presence: observed.Absent, Fault: fault} }
	switch {
	case secret.Presence == observed.Unreadable:
		return Credential{}
	case secret.Presence == observed.Absent:
		return refused(CredentialMissing)
	case secret.Value.controller != tenant.Value.uid:
		return refused(CredentialNotControlled)
	case secret.Value.oversized:
		return refused(CredentialOversized)
	case len(secret.Value.kubeconfig) == 0:
		return refused(CredentialKeyMissing)
	}
	return Credential{Presence: observed.Present, Server: tenant.Value.server, Endpoint: tenant.Value.endpoint, Kubeconfig: secret.Value.kubeconfig}
}
