package jobs

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// PhaseOf is empty for a nil plane.
func PhaseOf(plane *v1alpha1.DataPlane) v1alpha1.RegistrationPhase {
	if plane == nil {
		return ""
	}
	return plane.Status.Phase
}

// Live means that the hub knows of no withdrawal.
func Live(phase v1alpha1.RegistrationPhase) bool {
	return phase == v1alpha1.RegistrationBootstrapping || phase == v1alpha1.RegistrationActive || phase == v1alpha1.RegistrationSuspended
}

// Ended is true once there is no way back to the same generation.
func Ended(phase v1alpha1.RegistrationPhase) bool {
	return phase != "" && !Live(phase) && phase != v1alpha1.RegistrationRevoking
}

// nonCheckConditions are not shown as checks. They sum up other conditions, or True means a problem.
var nonCheckConditions = []string{v1alpha1.ConditionAcceptingPlacements, v1alpha1.ConditionRemoteReleasePending, v1alpha1.ConditionPlaneDeletion}

// ChecksOf returns the conditions that a working plane has as True.
func ChecksOf(plane *v1alpha1.DataPlane) []v1alpha1.DataPlaneCondition {
	return slices.DeleteFunc(slices.Clone(plane.Status.Conditions), func(c v1alpha1.DataPlaneCondition) bool {
		return slices.Contains(nonCheckConditions, c.Type)
	})
}

// CheckOf returns a condition of the plane, as Unknown if it has none of that type.
func CheckOf(plane *v1alpha1.DataPlane, conditionType string) v1alpha1.DataPlaneCondition {
	for _, c := range plane.Status.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return v1alpha1.DataPlaneCondition{Type: conditionType, Status: metav1.ConditionUnknown, Reason: "NotReported"}
}

// TakesServices means that a service created now would find the plane ready, with a family and an inventory.
func TakesServices(plane *v1alpha1.DataPlane) bool {
	holds := func(check string) bool { return CheckOf(plane, check).Status == metav1.ConditionTrue }
	return plane.Status.AcceptingServices && holds(v1alpha1.ConditionAcceptingPlacements) && holds(v1alpha1.ConditionCapacityInventoryReady)
}

// BlockersTitle says what the blockers of a plane in that phase stand in the way of.
func BlockersTitle(phase v1alpha1.RegistrationPhase) string {
	switch phase {
	case v1alpha1.RegistrationRevoking:
		return "Blockers to reinstating it"
	case v1alpha1.RegistrationRetired, v1alpha1.RegistrationPlaneLost:
		return "Blockers to registering it again"
	default:
		return "Blockers"
	}
}

// HeldOn returns the plane's held dispositions, by the name of their service.
func HeldOn(plane *v1alpha1.DataPlane, dispositions []v1alpha1.Disposition) []v1alpha1.Disposition {
	held := slices.DeleteFunc(slices.Clone(dispositions), func(d v1alpha1.Disposition) bool {
		return !d.Status.Held || d.Spec.Cluster.UID != plane.Spec.Cluster.UID
	})
	slices.SortFunc(held, func(a, b v1alpha1.Disposition) int { return strings.Compare(a.Spec.Service.Name, b.Spec.Service.Name) })
	return held
}

// A Meter is how much of one resource is reserved.
type Meter struct {
	Name, Reserved, Total string
	// Share is from 0 to 1.
	Share float64
}

// Meters returns those of the CPU, the memory and each class of storage.
func Meters(capacity v1alpha1.Capacity) []Meter {
	meter := func(name string, reserved, total resource.Quantity, show func(resource.Quantity) string) Meter {
		m := Meter{Name: name, Reserved: show(reserved), Total: show(total)}
		if !reserved.IsZero() {
			m.Share = min(reserved.AsApproximateFloat64()/total.AsApproximateFloat64(), 1)
		}
		return m
	}
	meters := []Meter{
		meter("cpu", capacity.Reserved.CPU, capacity.Total.CPU, cores),
		meter("memory", capacity.Reserved.Memory, capacity.Total.Memory, Gibibytes),
	}
	for _, class := range Union(namesOf(slices.Concat(capacity.Total.Storage, capacity.Reserved.Storage), func(a v1alpha1.StorageAmount) string { return a.Class })) {
		meters = append(meters, meter("storage "+class, storageOf(capacity.Reserved, class), storageOf(capacity.Total, class), Gibibytes))
	}
	return meters
}

func storageOf(resources v1alpha1.Resources, class string) resource.Quantity {
	for _, amount := range resources.Storage {
		if amount.Class == class {
			return amount.Size
		}
	}
	return resource.Quantity{}
}

func cores(q resource.Quantity) string {
	return strconv.FormatFloat(float64(q.MilliValue())/1000, 'f', -1, 64)
}

// Gibibytes rounds to two places, so that the two sides of a meter share a unit.
func Gibibytes(q resource.Quantity) string {
	hundredths := int64(q.AsApproximateFloat64()/(1<<30)*100 + 0.5)
	return strconv.FormatFloat(float64(hundredths)/100, 'f', -1, 64) + "Gi"
}
