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
	if err != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	instance, liftsFence := signed.Instruction.Instance.UID, signed.Instruction.AdoptedAt > 0
	// The instruction comes from the service that the instance was made for, or else from one that has adopted it.
	fromService := func(has func(types.UID) bool) bool {
		for service, d := range h.dispositions {
			if liftsFence && d.Spec.Predecessor != nil && instanceOf(d) == instance && has(service) {
				return true
			}
		}
		return !liftsFence && has(instance)
	}
	destroys := signed.Instruction.Action == protocol.ActionDelete
	if destroys {
		h.granted.Insert(instance)
	}
	if grant := signed.Instruction.Replace; grant != nil && !grant.Withdrawn {
		h.databaseOf(instance).replaceable.Insert(grant.EngineUID)
		if !h.consents[Replacement].Has(grant.EngineUID) {
			h.violate(DestructionIsSigned, "the hub granted the replacement of instance %s, which its owner did not ask for", instance)
		}
	}
	h.atAudit(func() {
		if !fromService(func(types.UID) bool { return true }) {
			h.violate(AdoptionIsSingle, "the hub lifted the fence of instance %s, which no service has adopted", instance)
		} else if destroys && !fromService(h.consents[Destruction].Has) {
			h.violate(DestructionIsSigned, "the hub granted the deletion of instance %s, which its owner did not ask for", instance)
		}
	})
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
	i := h.instances[instanceOf(d)]
	if i != nil && i.state != Gone && !h.consents[ClusterDeletion].Has(i.cluster) {
		h.violate(InstancesAreHeld, "%s is %s, and its namespace exists", describe(d.Spec), d.Status.Outcome)
	}
}
