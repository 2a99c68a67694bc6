package operation

import (
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Obstacles returns every reason for which a new operation would be rejected, or else those for which it would wait
// long. It leaves out the checks of the engine's state, which only the leader sees.
func Obstacles(o *Operation, in Inputs) []*refusal.Refusal {
	if gone := in.gone(o); gone != nil {
		return gone.Each()
	}
	if definitions[o.Spec.Type].changesService() && in.Deployment == nil {
		return refusal.All(in.notEntitled(o), misnamed(o), in.Unavailable).Each()
	}
	if refused := refusal.All(in.notEntitled(o), in.keyTaken(o), in.invalid(o)); refused != nil {
		return refused.Each()
	}
	var waits []*refusal.Refusal
	for _, t := range []*transition{in.awake(o), in.approved(o), in.inWindow(o)} {
		if t != nil {
			waits = append(waits, &refusal.Refusal{Reason: t.reason, Message: t.message})
		}
	}
	return refusal.All(append(waits, in.Restore.Waiting)...).Each()
}

// NoService is why an operation without a serviceUID cannot be given one.
func NoService(o *Operation) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonServiceNotFound,
		"The Project has no service %s. The operation is rejected unless one appears within %s of its creation.", o.Spec.ServiceRef.Name, ServicePatience)
}
