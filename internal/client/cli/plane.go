package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// nonCheckConditions are not shown as checks. They sum up other conditions, or True means a problem.
var nonCheckConditions = []string{v1alpha1.ConditionAcceptingPlacements, v1alpha1.ConditionRemoteReleasePending, v1alpha1.ConditionPlaneDeletion}

func checksOf(plane *v1alpha1.DataPlane) []v1alpha1.DataPlaneCondition {
	return slices.DeleteFunc(slices.Clone(plane.Status.Conditions), func(c v1alpha1.DataPlaneCondition) bool {
		return slices.Contains(nonCheckConditions, c.Type)
	})
}

func conditionOf(plane *v1alpha1.DataPlane, conditionType string) v1alpha1.DataPlaneCondition {
	for _, c := range plane.Status.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return v1alpha1.DataPlaneCondition{Type: conditionType, Status: metav1.ConditionUnknown, Reason: "NotReported"}
}

func verdictOf(status metav1.ConditionStatus) verdict {
	switch status {
	case metav1.ConditionTrue:
		return passed
	case metav1.ConditionFalse:
		return failed
	default:
		return waiting
	}
}

// takesServices means that a service created now would find the plane ready, with a family and an inventory.
func takesServices(plane *v1alpha1.DataPlane) bool {
	holds := func(check string) bool { return conditionOf(plane, check).Status == metav1.ConditionTrue }
	return plane.Status.AcceptingServices && holds(v1alpha1.ConditionAcceptingPlacements) && holds(v1alpha1.ConditionCapacityInventoryReady)
}

// describePlane shows a plane and its held dispositions.
func describePlane(to *screen, plane *v1alpha1.DataPlane, dispositions []v1alpha1.Disposition, now time.Time) {
	describeRegistration(to, plane, now)
	if checks := checksOf(plane); len(checks) > 0 && !ended(plane.Status.Phase) {
		heading(to, "Checks")
		for _, c := range checks {
			to.line("  %s %-24s %s", to.mark(verdictOf(c.Status)), c.Type, to.paint(faint, c.Reason))
		}
	}
	if plane.Status.Capacity != nil {
		heading(to, "Capacity")
		describeCapacity(to, *plane.Status.Capacity)
	}
	if len(plane.Status.Blockers) > 0 {
		heading(to, blockersHeading(plane.Status.Phase))
		for _, blocker := range plane.Status.Blockers {
			to.line("  %s", to.paint(yellow, blocker.Reason))
			to.paragraph("    ", blocker.Hint)
		}
	}
	describeInstances(to, heldOn(plane, dispositions))
}

func heading(to *screen, title string) { to.line("\n%s", to.paint(bold, title)) }

func blockersHeading(phase v1alpha1.RegistrationPhase) string {
	switch phase {
	case v1alpha1.RegistrationRevoking:
		return "Blockers to reinstating it"
	case v1alpha1.RegistrationRetired, v1alpha1.RegistrationPlaneLost:
		return "Blockers to registering it again"
	default:
		return "Blockers"
	}
}

func describeRegistration(to *screen, plane *v1alpha1.DataPlane, now time.Time) {
	field := func(name string, value any) { to.line("%-12s %s", name+":", value) }
	status := plane.Status
	shade, accepting := yellow, "no"
	if takesServices(plane) {
		shade, accepting = green, "yes"
	} else if status.Phase != v1alpha1.RegistrationBootstrapping {
		shade = red
	}
	field("Cluster", to.paint(bold, plane.Namespace+"/"+plane.Spec.Cluster.Name))
	field("Data plane", fmt.Sprintf("%s, generation %d", plane.Name, status.Generation))
	field("Phase", to.paint(shade, fmt.Sprintf("%s (%s)", status.Phase, status.Reason)))
	field("Families", list(plane.Spec.Families))
	field("Accepting", accepting)
	if status.Phase == v1alpha1.RegistrationRevoking && status.Revocation != nil {
		field("Retires", to.paint(red, moment(status.Revocation.Deadline.Time, now)))
		field("To undo", "kubectl dataplane reinstate "+plane.Spec.Cluster.Name+" -n "+plane.Namespace)
	}
	if release := status.RemoteRelease; release != nil && ended(status.Phase) {
		field("Release", release.State)
		if len(release.RemainingObjects) > 0 {
			field("Left behind", list(release.RemainingObjects))
		}
	}
}

func moment(at, now time.Time) string {
	text := at.UTC().Format(time.RFC3339)
	if at.After(now) {
		text += ", in " + duration.HumanDuration(at.Sub(now))
	}
	return text
}

func describeCapacity(to *screen, capacity v1alpha1.Capacity) {
	row := func(name string, reserved, total resource.Quantity, show func(resource.Quantity) string) {
		share := 0.0
		if !reserved.IsZero() {
			share = reserved.AsApproximateFloat64() / total.AsApproximateFloat64()
		}
		to.line("  %-18s %s  %s of %s reserved", name, to.bar(share), show(reserved), show(total))
	}
	row("cpu", capacity.Reserved.CPU, capacity.Total.CPU, cores)
	row("memory", capacity.Reserved.Memory, capacity.Total.Memory, gibibytes)
	var classes []string
	for _, amount := range slices.Concat(capacity.Total.Storage, capacity.Reserved.Storage) {
		classes = append(classes, amount.Class)
	}
	for _, class := range union(classes) {
		row("storage "+class, storageOf(capacity.Reserved, class), storageOf(capacity.Total, class), gibibytes)
	}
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

// gibibytes rounds to two places, so that the two sides of a bar share a unit.
func gibibytes(q resource.Quantity) string {
	hundredths := int64(q.AsApproximateFloat64()/(1<<30)*100 + 0.5)
	return strconv.FormatFloat(float64(hundredths)/100, 'f', -1, 64) + "Gi"
}

func sizeText(size v1alpha1.ServiceSize) string {
	return fmt.Sprintf("%d x (%s cpu, %s, %s disk)", size.Instances, &size.CPU, &size.Memory, &size.Storage)
}

func heldOn(plane *v1alpha1.DataPlane, dispositions []v1alpha1.Disposition) []v1alpha1.Disposition {
	held := slices.DeleteFunc(slices.Clone(dispositions), func(d v1alpha1.Disposition) bool {
		return !d.Status.Held || d.Spec.Cluster.UID != plane.Spec.Cluster.UID
	})
	slices.SortFunc(held, func(a, b v1alpha1.Disposition) int { return strings.Compare(a.Spec.Service.Name, b.Spec.Service.Name) })
	return held
}

func describeInstances(to *screen, held []v1alpha1.Disposition) {
	if len(held) == 0 {
		return
	}
	heading(to, "Held instances")
	rows := [][]string{{"SERVICE", "OUTCOME", "RESERVED", "NAMESPACE"}}
	for _, d := range held {
		rows = append(rows, []string{d.Spec.Service.Name, string(d.Status.Outcome), sizeText(d.Spec.Reserved), d.Spec.InstanceNamespace})
	}
	to.table("  ", rows)
	for _, d := range held {
		if len(d.Status.Blockers) > 0 {
			heading(to, "To free what "+d.Spec.Service.Name+" holds")
		}
		for i, step := range d.Status.Blockers {
			to.paragraph("  ", fmt.Sprintf("%d. %s", i+1, step.Hint))
		}
	}
}
