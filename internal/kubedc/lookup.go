package kubedc

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Lookup gets the objects of one namespace by name. The caller decides whether they come from a cache.
type Lookup struct {
	Project            func() Seen[Project]
	Cluster            func(name string) Seen[Cluster]
	CAPICluster        func(name string) Seen[CAPICluster]
	KamajiControlPlane func(name string) Seen[KamajiControlPlane]
	TenantControlPlane func(name string) Seen[TenantControlPlane]
	AdminSecret        func(name string) Seen[AdminSecret]
}

// Source gets the Project and the KdcCluster last. A teardown marks those two as
// deleting first, so a caller that sees the control plane gone also sees why.
func (l Lookup) Source(id v1alpha1.DataPlaneSource, bound *v1alpha1.ClusterBinding) Source {
	source := Source{Chain: l.chain(id)}
	if bound != nil {
		source.Bound = l.Bound(*bound)
	}
	cluster := l.Cluster(id.Name)
	source.Cluster = incarnation(cluster, cluster.Value.UID, id.UID)
	project := l.Project()
	source.Project = incarnation(project, project.Value.UID, id.ProjectUID)
	return source
}

// incarnation makes an object Absent if its UID is not the wanted one.
func incarnation[T any](seen Seen[T], has, want types.UID) Seen[T] {
	if seen.Presence == observed.Present && has != want {
		return Seen[T]{Presence: observed.Absent}
	}
	return seen
}

func (l Lookup) chain(id v1alpha1.DataPlaneSource) Chain {
	cluster := l.CAPICluster(id.Name)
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
	kamaji := l.KamajiControlPlane(name)
	switch {
	case kamaji.Presence != observed.Present:
		return missingLink(kamaji.Presence, BreakNoKamajiControlPlane)
	case !slices.Contains(kamaji.Value.clusters, cluster.Value.uid):
		return broken(BreakKamajiForeign)
	case kamaji.Value.external:
		return broken(BreakExternalControlPlane)
	}

	tenant := l.TenantControlPlane(name)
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
		Labels:   cluster.Value.selection,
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

// Bound looks for the objects of a recorded binding.
func (l Lookup) Bound(b v1alpha1.ClusterBinding) BoundObjects {
	cluster := l.CAPICluster(b.Cluster.Name)
	tenant := l.TenantControlPlane(b.ControlPlane.Name)
	tenant = incarnation(tenant, tenant.Value.uid, b.ControlPlane.UID)
	return BoundObjects{
		Cluster:      incarnation(cluster, cluster.Value.uid, b.Cluster.UID).Presence,
		ControlPlane: tenant.Presence,
		Credential:   l.credential(tenant),
	}
}

func (l Lookup) credential(tenant Seen[TenantControlPlane]) Credential {
	secret := Seen[AdminSecret]{Presence: tenant.Presence}
	if tenant.Presence == observed.Present {
		secret = l.AdminSecret(tenant.Value.secretName)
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
