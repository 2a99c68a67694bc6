package cli

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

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

// describePlane shows a plane and its held dispositions.
func describePlane(to *screen, plane *v1alpha1.DataPlane, dispositions []v1alpha1.Disposition, now time.Time) {
	describeRegistration(to, plane, now)
	if checks := jobs.ChecksOf(plane); len(checks) > 0 && !jobs.Ended(plane.Status.Phase) {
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
		heading(to, jobs.BlockersTitle(plane.Status.Phase))
		for _, blocker := range plane.Status.Blockers {
			to.line("  %s", to.paint(yellow, blocker.Reason))
			to.paragraph("    ", blocker.Hint)
		}
	}
	describeInstances(to, jobs.HeldOn(plane, dispositions))
}

func heading(to *screen, title string) { to.line("\n%s", to.paint(bold, title)) }

func describeRegistration(to *screen, plane *v1alpha1.DataPlane, now time.Time) {
	field := func(name string, value any) { to.line("%-12s %s", name+":", value) }
	status := plane.Status
	shade, accepting := yellow, "no"
	if jobs.TakesServices(plane) {
		shade, accepting = green, "yes"
	} else if status.Phase != v1alpha1.RegistrationBootstrapping {
		shade = red
	}
	field("Cluster", to.paint(bold, plane.Namespace+"/"+plane.Spec.Cluster.Name))
	field("Data plane", fmt.Sprintf("%s, generation %d", plane.Name, status.Generation))
	field("Phase", to.paint(shade, fmt.Sprintf("%s (%s)", status.Phase, status.Reason)))
	field("Families", jobs.List(plane.Spec.Families))
	field("Accepting", accepting)
	if status.Phase == v1alpha1.RegistrationRevoking && status.Revocation != nil {
		field("Retires", to.paint(red, moment(status.Revocation.Deadline.Time, now)))
		field("To undo", "kubectl dataplane reinstate "+plane.Spec.Cluster.Name+" -n "+plane.Namespace)
	}
	if release := status.RemoteRelease; release != nil && jobs.Ended(status.Phase) {
		field("Release", release.State)
		if len(release.RemainingObjects) > 0 {
			field("Left behind", jobs.List(release.RemainingObjects))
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
	for _, m := range jobs.Meters(capacity) {
		to.line("  %-18s %s  %s of %s reserved", m.Name, to.bar(m.Share), m.Reserved, m.Total)
	}
}

func describeInstances(to *screen, held []v1alpha1.Disposition) {
	if len(held) == 0 {
		return
	}
	heading(to, "Held instances")
	rows := [][]string{{"SERVICE", "OUTCOME", "RESERVED", "NAMESPACE"}}
	for _, d := range held {
		rows = append(rows, []string{d.Spec.Service.Name, string(d.Status.Outcome), jobs.SizeText(d.Spec.Reserved), d.Spec.InstanceNamespace})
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
