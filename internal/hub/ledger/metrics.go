package ledger

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

var refusals = metrics.NewCounterVec(&metrics.CounterOpts{
	Name: "kdc_services_ledger_refusals_total",
	Help: "Reservations and growths that the ledger refused, by reason. A waiting service counts at each new attempt.",
}, []string{"reason"})

func init() {
	legacyregistry.MustRegister(refusals)
	// A counter that first appears with the value 1 shows no increase.
	for _, reason := range []string{v1alpha1.ReasonPredecessorUnresolved, v1alpha1.ReasonPlanQuotaExceeded, v1alpha1.ReasonReservationRejected} {
		refusals.WithLabelValues(reason)
	}
}
