package kubedc

import (
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Source is what the management cluster holds for one KdcCluster incarnation.
// An object with the same name and another UID counts as Absent.
type Source struct {
	Project Seen[Project]
	Cluster Seen[Cluster]
	// Chain follows the current owner references.
	Chain Chain
	// Bound describes the objects of the recorded binding, which the Chain may not lead to any more.
	Bound BoundObjects
}

// Chain is the path from a KdcCluster, by its CAPI Cluster and KamajiControlPlane, to a TenantControlPlane.
type Chain struct {
	// Presence is Present when every link holds, and Absent when one is broken.
	Presence observed.Presence
	// Break is the first broken link.
	Break   Break
	Binding v1alpha1.ClusterBinding
	// Provider and Selected are the CAPI Cluster's provider label and family labels.
	Provider string
	Selected []string
	// Labels has every label under v1alpha1.FamilyLabelPrefix, with its value.
	Labels map[string]string
}

// Break says, as a clause, what is wrong with a chain.
type Break string

// The ways in which a chain breaks.
const (
	BreakNoCAPICluster        Break = "there is no CAPI Cluster with the KdcCluster's name"
	BreakCAPIClusterDeleting  Break = "the CAPI Cluster is being deleted"
	BreakCAPIClusterForeign   Break = "the CAPI Cluster belongs to another KdcCluster"
	BreakNotKamaji            Break = "the CAPI Cluster's controlPlaneRef names no KamajiControlPlane in its namespace"
	BreakNoKamajiControlPlane Break = "the KamajiControlPlane does not exist"
	BreakKamajiForeign        Break = "the KamajiControlPlane is not owned by the CAPI Cluster"
	BreakExternalControlPlane Break = "the control plane is hosted outside the management cluster"
	BreakNoTenantControlPlane Break = "the TenantControlPlane does not exist"
	BreakTenantForeign        Break = "the TenantControlPlane is not controlled by the KamajiControlPlane"
)

// BoundObjects are the objects that a binding names, each judged by its UID.
type BoundObjects struct {
	Cluster      observed.Presence
	ControlPlane observed.Presence
	Credential   Credential
}

// Presence is Absent only if both objects are gone: a control plane can outlive its Cluster.
func (b BoundObjects) Presence() observed.Presence {
	switch {
	case b.Cluster == observed.Present || b.ControlPlane == observed.Present:
		return observed.Present
	case b.Cluster == observed.Absent && b.ControlPlane == observed.Absent:
		return observed.Absent
	default:
		return observed.Unreadable
	}
}

// Credential is what the hub needs to connect to a bound control plane.
type Credential struct {
	// Presence is Absent when there is no Secret to use; Fault says why.
	Presence observed.Presence
	Fault    CredentialFault
	// Server comes from the TenantControlPlane, which tenants cannot write.
	Server string
	// Endpoint is the address that the cluster's workers use. It also comes from the TenantControlPlane, and may be empty.
	Endpoint string
	// Kubeconfig is untrusted, because tenants can write its Secret.
	Kubeconfig []byte
}

// CredentialFault is why a control plane has no usable admin Secret.
type CredentialFault int

// The faults of an admin Secret.
const (
	CredentialMissing CredentialFault = iota + 1
	CredentialNotControlled
	CredentialKeyMissing
	CredentialOversized
)
