package history

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func (h *History) storeReservation(service types.UID, value []byte) error {
	if value == nil {
		if d := h.dispositions[service]; d == nil || holds(d) {
			h.violate(LedgerMatches, "%s was released before an outcome said so", describe(h.reservations[service]))
		}
		delete(h.reservations, service)
		return nil
	}
	var record struct {
		Reservation v1alpha1.ServiceDispositionSpec
	}
	if err := json.Unmarshal(value, &record); err != nil {
		return err
	}
	h.reservations[service] = record.Reservation
	h.checkLimits(record.Reservation)
	return nil
}

func (h *History) checkLimits(r v1alpha1.ServiceDispositionSpec) {
	var sameName, samePlan int
	var cpu, storage int64
	for _, other := range h.reservations {
		if other.Project.UID != r.Project.UID {
			continue
		}
		if other.Service.Name == r.Service.Name {
			sameName++
		}
		if other.Plan == r.Plan {
			samePlan++
		}
		if size := other.Reserved; other.DataPlane == r.DataPlane {
			cpu += int64(size.Instances) * size.CPU.MilliValue()
			storage += int64(size.Instances) * size.Storage.Value()
		}
	}
	if sameName > 1 {
		h.violate(LimitsHold, "%s took a name that is held", describe(r))
	}
	if limit, limited := h.limits.ServicesPerPlan[r.Plan]; limited && samePlan > limit {
		h.violate(LimitsHold, "%s is number %d of %d on plan %s", describe(r), samePlan, limit, r.Plan)
	}
	if cpu > h.limits.CPUMillis || storage > h.limits.StorageBytes {
		h.violate(LimitsHold, "%s brings its plane to %dm CPU and %d GiB", describe(r), cpu, storage>>30)
	}
}

func (h *History) storeDisposition(value []byte) error {
	after := &v1alpha1.ServiceDisposition{}
	if err := json.Unmarshal(value, after); err != nil {
		return err
	}
	service := after.Spec.Service.UID
	before := h.dispositions[service]
	h.dispositions[service] = after

	if before != nil && !holds(before) &&
		(after.Status.Outcome != before.Status.Outcome || !equality.Semantic.DeepEqual(after.Status.Resolution, before.Status.Resolution)) {
		h.violate(WritesLast, "the final outcome %s of %s was changed", before.Status.Outcome, describe(after.Spec))
	}
	switch {
	case holds(after):
		if r, charged := h.reservations[service]; !charged || !covers(r.Reserved, after.Spec.Reserved) {
			h.violate(LedgerMatches, "%s holds more than it is charged", describe(after.Spec))
		}
	case before == nil || holds(before):
		h.checkRelease(after)
	}
	return nil
}

// checkRelease requires that a released reservation has the evidence that its outcome claims.
func (h *History) checkRelease(d *v1alpha1.ServiceDisposition) {
	switch {
	case d.Status.Resolution != nil:
		if !h.consents[Resolution].Has(d.Spec.Service.UID) {
			h.violate(InstancesAreHeld, "%s has a resolution that no operator wrote", describe(d.Spec))
		}
	case d.Status.Outcome == v1alpha1.OutcomeSourceDestroyed:
		if !h.consents[ClusterDeletion].Has(d.Spec.Cluster.UID) {
			h.violate(InstancesAreHeld, "%s is SourceDestroyed, and its cluster exists", describe(d.Spec))
		}
	default:
		h.atAudit(func() { h.requireAbsent(d) })
	}
}

func holds(d *v1alpha1.ServiceDisposition) bool {
	return d.Status.Resolution == nil && !claimsAbsence(d) && d.Status.Outcome != v1alpha1.OutcomeSourceDestroyed
}

func claimsAbsence(d *v1alpha1.ServiceDisposition) bool {
	return d.Status.Outcome == v1alpha1.OutcomeWithdrawn || d.Status.Outcome == v1alpha1.OutcomeDestroyed
}

func covers(a, b v1alpha1.ServiceSize) bool {
	return a.Instances >= b.Instances && a.CPU.Cmp(b.CPU) >= 0 && a.Memory.Cmp(b.Memory) >= 0 && a.Storage.Cmp(b.Storage) >= 0
}

func describe(r v1alpha1.ServiceDispositionSpec) string {
	return fmt.Sprintf("service %s/%s (%s)", r.Project.Name, r.Service.Name, r.Service.UID)
}
