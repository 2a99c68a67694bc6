package operation

import (
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Obstacles returns every reason for which a new operation would be rejected, or else those for which it would wait
// long. It leaves out the checks of the engine's state, which only the leader sees.
func Obstacles(o *Operation, in Inputs, book accounting.Book) []*refusal.Refusal {
	if Repeats(o, in) {
		return refusal.New(v1alpha1.ReasonOperationConflict,
			"This operation has run before, and has been pruned. It gets its earlier result, and does not run again. To run it, choose another name and key.").Each()
	}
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
	if definitions[o.Spec.Type].changesService() {
		waits = append(waits, in.Unavailable)
	}
	for _, t := range []*transition{in.awake(o), in.approved(o), in.inWindow(o)} {
		if t != nil {
			waits = append(waits, &refusal.Refusal{Reason: t.reason, Message: t.message})
		}
	}
	return refusal.All(append(waits, in.Restore.Waiting, in.noRoom(o, book))...).Each()
}

// noRoom is nil if the book lacks the service.
func (in Inputs) noRoom(o *Operation, book accounting.Book) *refusal.Refusal {
	reservation, charged := book.Reservations[o.Spec.ServiceUID]
	if !charged || !ChangesService(o) {
		return nil
	}
	reservation.Reserved = accounting.Envelope(reservation.Reserved, deployment.Charge(Apply(*in.Deployment, o, in.Now)))
	return book.HasRoom(reservation)
}

// NoService is why an operation without a serviceUID cannot be given one.
func NoService(o *Operation) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonServiceNotFound,
		"The Project has no service %s. The operation is rejected unless one appears within %s of its creation.", o.Spec.ServiceRef.Name, ServicePatience)
}
