package registry

import (
	"fmt"
	"strings"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type disposition = v1alpha1.Disposition

func dispositionView() view[*serviceDisposition, *disposition] {
	return view[*serviceDisposition, *disposition]{
		resource:   "dispositions",
		shortNames: []string{"disp"},
		project:    projectDisposition,
		labels:     []string{v1alpha1.LabelService, v1alpha1.LabelDataPlane},
		scopeField: dispositionProjectField,
		owner:      func(d *serviceDisposition) v1alpha1.Incarnation { return d.Spec.Project },
		fields: map[string]string{
			nameField:           nameField,
			namespaceField:      "spec.project.name",
			"spec.service.name": "spec.service.name",
			"spec.cluster.name": "spec.cluster.name",
			"status.outcome":    "status.outcome",
		},
		columns: []column[*disposition]{
			textColumn("Service", "The service's name.", func(d *disposition) string { return d.Spec.Service.Name }),
			textColumn("Cluster", "The cluster that it was placed on.", func(d *disposition) string { return d.Spec.Cluster.Name }),
			textColumn("Outcome", "What became of it.", func(d *disposition) v1alpha1.Outcome { return d.Status.Outcome }),
			boolColumn("Held", "Whether its name, plan slot and capacity are held.", func(d *disposition) bool { return d.Status.Held }),
			textColumn("Cause", "What led to the outcome.", func(d *disposition) string { return d.Status.Cause }),
			textColumn("Reserved", "The capacity that it is charged while held.", func(d *disposition) string { return sizeCell(d.Spec.Reserved) }).wide(),
			textColumn("InstanceNamespace", "Its namespace in the cluster.", func(d *disposition) string { return d.Spec.InstanceNamespace }).wide(),
		},
	}
}

func projectDisposition(d *serviceDisposition) *disposition {
	shown := &disposition{
		Spec: v1alpha1.DispositionSpec{
			Service:           d.Spec.Service,
			Cluster:           d.Spec.Cluster,
			Plan:              d.Spec.Plan,
			InstanceNamespace: d.Spec.InstanceNamespace,
			Reserved:          d.Spec.Reserved,
		},
		Status: v1alpha1.DispositionStatus{
			Outcome:   d.Status.Outcome,
			OutcomeAt: d.Status.OutcomeAt,
			Cause:     d.Status.Cause,
			Held:      d.Status.Held(),
			Blockers:  stepsToReleaseReservation(d),

			NamespaceRelease: d.Status.NamespaceRelease,
		},
	}
	if resolution := d.Status.Resolution; resolution != nil {
		shown.Status.Resolution = &v1alpha1.DispositionResolution{Kind: resolution.Kind, At: resolution.At}
	}
	return shown
}

// stepsToReleaseReservation tells the tenant how to free a held disposition. The step that destroys data is last.
func stepsToReleaseReservation(d *serviceDisposition) []v1alpha1.Blocker {
	if !d.Status.Unresolved() {
		return nil
	}
	cluster, namespace := d.Spec.Cluster.Name, d.Spec.InstanceNamespace
	// A disposition does not record its family, so the hint names the tool of each.
	var copyOut []string
	for _, f := range family.All() {
		copyOut = append(copyOut, f.Advice.CopyOut)
	}
	steps := []v1alpha1.Blocker{{
		Reason: "AdoptionPossible",
		Hint: fmt.Sprintf("To keep the instance and manage it again, create the service %s anew on an Active data plane of cluster %s. "+
			"Then a Project admin runs: kubectl annotate managedservice %[1]s -n %[3]s %s=%s. The steps below give the instance up instead.",
			d.Spec.Service.Name, cluster, d.Spec.Project.Name, v1alpha1.AnnotationAdopt, d.Name),
	}, {
		Reason: "DataMayRemain",
		Hint: fmt.Sprintf("The instance may still run in namespace %s of cluster %s. First copy out the data that you need, with %s.",
			namespace, cluster, strings.Join(copyOut, " or ")),
	}}
	if d.Status.Outcome == v1alpha1.OutcomeRemoteOutcomeUnknown {
		steps = append(steps, v1alpha1.Blocker{
			Reason: "ResolutionNeeded",
			Hint: "The hub lost the cluster before it learned what became of the instance. " +
				"Tell a platform operator, who can free the name and capacity by resolving " + d.Name + ".",
		})
	}
	steps = append(steps, backupGuardSteps(d)...)
	return append(steps, v1alpha1.Blocker{
		Reason: "InstanceNamespaceExists",
		Hint: fmt.Sprintf("Last, in cluster %s, run: kubectl delete namespace %s. This destroys the instance and its volumes. "+
			"The name and capacity are freed once the hub itself sees that the namespace is gone. A service that waits for the name then starts empty.", cluster, namespace),
	})
}

// backupGuardSteps says why the cluster still refuses to delete the namespace.
func backupGuardSteps(d *serviceDisposition) []v1alpha1.Blocker {
	switch release := d.Status.NamespaceRelease; {
	case release == nil || release.State == v1alpha1.NamespaceReleased:
		return nil
	case release.State == v1alpha1.NamespaceReleasePending:
		return []v1alpha1.Blocker{{
			Reason: "NamespaceReleasePending",
			Hint:   "The backup guard keeps the namespace until any restore from this instance has ended, and the hub has reached the cluster. Wait, or restore the hub's access.",
		}}
	default:
		return []v1alpha1.Blocker{{
			Reason: v1alpha1.ReasonNamespaceReleaseSkipped,
			Hint:   "The backup guard keeps the namespace (" + release.Reason + "). A platform operator lifts it by resolving " + d.Name + ".",
		}}
	}
}
