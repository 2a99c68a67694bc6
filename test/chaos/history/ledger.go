package history

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func (h *History) storeReservation(revision int64, service types.UID, value []byte) error {
	if value == nil {
		switch d := h.dispositions[service]; {
		case d == nil || holds(d):
			h.violate(LedgerMatches, "%s was released before an outcome said so", describe(h.reservations[service]))
		case service == h.moving:
			h.moving = ""
		case adopted(d):
			if successor := h.dispositions[d.Status.Successor.ServiceUID]; successor == nil || holds(successor) {
				h.violate(AdoptionIsSingle, "%s was released, and not moved to its successor", describe(d.Spec))
			}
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
	if predecessor := record.Reservation.Predecessor; predecessor != nil {
		if _, charged := h.reservations[predecessor.ServiceUID]; charged {
			h.moving, h.movingAt = predecessor.ServiceUID, revision
		}
	}
	h.checkLimits(record.Reservation)
	return nil
}

func (h *History) checkLimits(r v1alpha1.ServiceDispositionSpec) {
	var sameName, samePlan int
	var cpu, storage int64
	for _, other := range h.reservations {
		if other.Project.UID != r.Project.UID || other.Service.UID == h.moving {
			continue
		}
		if other.Service.Name == r.Service.Name {
			sameName++
		}
		if other.Plan == r.Plan && !other.Scratch {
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
		r, charged := h.reservations[service]
		if predecessor := after.Spec.Predecessor; !charged && predecessor != nil {
			r, charged = h.reservations[predecessor.ServiceUID]
		}
		if !charged || !covers(r.Reserved, after.Spec.Reserved) {
			h.violate(LedgerMatches, "%s holds more than it is charged", describe(after.Spec))
		}
		if before == nil {
			h.checkSuccession(after)
		}
	case before == nil || holds(before):
		h.checkRelease(after)
	}
	return nil
}

// checkSuccession requires that a new disposition is the only one that holds its instance, and that any predecessor has named it.
func (h *History) checkSuccession(d *v1alpha1.ServiceDisposition) {
	if d.Spec.Predecessor != nil {
		before := h.dispositions[d.Spec.Predecessor.ServiceUID]
		if before == nil || !adopted(before) || before.Status.Successor.ServiceUID != d.Spec.Service.UID ||
			before.Spec.Project != d.Spec.Project || before.Spec.Binding != d.Spec.Binding || instanceOf(before) != instanceOf(d) {
			h.violate(AdoptionIsSingle, "%s took an instance that was not handed to it", describe(d.Spec))
		}
	}
	for _, other := range h.dispositions {
		if other != d && instanceOf(other) == instanceOf(d) && holds(other) {
			h.violate(AdoptionIsSingle, "%s and %s hold the same instance", describe(d.Spec), describe(other.Spec))
		}
	}
}

// checkRelease requires that a released reservation has the evidence that its outcome claims.
func (h *History) checkRelease(d *v1alpha1.ServiceDisposition) {
	switch {
	case d.Status.Resolution != nil:
		if !h.consents[Resolution].Has(d.Spec.Service.UID) {
			h.violate(InstancesAreHeld, "%s has a resolution that no operator wrote", describe(d.Spec))
		}
	case adopted(d):
		if !h.consents[Adoption].Has(d.Spec.Service.UID) {
			h.violate(AdoptionIsSingle, "%s was adopted unasked", describe(d.Spec))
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
	return d.Status.Resolution == nil && !claimsAbsence(d) && !adopted(d) && d.Status.Outcome != v1alpha1.OutcomeSourceDestroyed
}

func adopted(d *v1alpha1.ServiceDisposition) bool { return d.Status.Outcome == v1alpha1.OutcomeAdopted }

func instanceOf(d *v1alpha1.ServiceDisposition) types.UID {
	if d.Spec.Predecessor != nil {
		return d.Spec.Predecessor.InstanceUID
	}
	return d.Spec.Service.UID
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
