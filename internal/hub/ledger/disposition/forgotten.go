package disposition

import (
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Forgotten returns the disposition of an instance that may run, and whose records a restore has lost.
func Forgotten(placement v1alpha1.ServiceDispositionSpec, now time.Time) *v1alpha1.ServiceDisposition {
	d := New(placement, v1alpha1.OutcomeRemoteOutcomeUnknown, v1alpha1.ReasonHubRestored, now)
	d.Status.DispatchedAt = d.Status.OutcomeAt
	return d
}
