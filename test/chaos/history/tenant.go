package history

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// NamespaceState is how far an instance's namespace has come.
type NamespaceState int

const (
	Running NamespaceState = iota + 1
	Terminating
	Gone
)

type instance struct {
	cluster types.UID
	state   NamespaceState
}

// Instructed takes an instruction that was stored in a tenant cluster, in order with NamespaceIs.
func (h *History) Instructed(payload string) {
	signed, err := protocol.Verify(payload, h.keys)
	if err != nil || signed.Instruction.Action != protocol.ActionDelete {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	service := signed.Instruction.Instance.UID
	h.granted.Insert(service)
	if !h.consents[Destruction].Has(service) {
		h.violate(DestructionIsSigned, "the hub granted the deletion of service %s, which its owner did not ask for", service)
	}
}

// NamespaceIs takes a change to the namespace of a service's instance.
func (h *History) NamespaceIs(cluster, service types.UID, state NamespaceState) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.instances[service]
	h.instances[service] = &instance{cluster: cluster, state: state}
	switch {
	case state == Running && (before == nil || before.state == Gone):
		// The reservation's release may have been audited before the namespace appeared.
		if d := h.dispositions[service]; d != nil && claimsAbsence(d) {
			h.atAudit(func() { h.requireAbsent(d) })
		}
		h.atAudit(func() { h.requireDispatched(cluster, service) })
	case state != Running && !h.granted.Has(service) &&
		!h.consents[NamespaceDeletion].Has(service) && !h.consents[ClusterDeletion].Has(cluster):
		h.violate(DestructionIsSigned, "the namespace of service %s was deleted", service)
	}
}

func (h *History) requireDispatched(cluster, service types.UID) {
	if d := h.dispositions[service]; d == nil || d.Status.DispatchedAt == nil || d.Spec.Cluster.UID != cluster {
		h.violate(InstancesAreHeld, "service %s runs in cluster %s, and no disposition says that it was sent there", service, cluster)
	}
}

func (h *History) requireAbsent(d *v1alpha1.ServiceDisposition) {
	i := h.instances[d.Spec.Service.UID]
	if i != nil && i.state != Gone && !h.consents[ClusterDeletion].Has(i.cluster) {
		h.violate(InstancesAreHeld, "%s is %s, and its namespace exists", describe(d.Spec), d.Status.Outcome)
	}
}
