package registry

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apiserver/pkg/warning"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type plane = v1alpha1.ServiceDataPlane

const planeProjectField = "spec.source.projectUID"

func serviceDataPlaneKind(projects Projects) kind[*plane, v1alpha1.ServiceDataPlaneSpec, v1alpha1.ServiceDataPlaneStatus] {
	return kind[*plane, v1alpha1.ServiceDataPlaneSpec, v1alpha1.ServiceDataPlaneStatus]{
		resource:   "servicedataplanes",
		shortNames: []string{"sdp"},
		parts: func(p *plane) (*v1alpha1.ServiceDataPlaneSpec, *v1alpha1.ServiceDataPlaneStatus) {
			return &p.Spec, &p.Status
		},
		hubWritten:     true,
		validate:       validation.DataPlane,
		validateUpdate: validation.DataPlaneUpdate,
		initialize: func(ctx context.Context, p *plane, _ bool) error {
			return defaultProjectUID(ctx, projects, &p.Spec.Source)
		},
		prepareUpdate: func(_ context.Context, p, old *plane) {
			p.Spec.Source.ProjectUID = cmp.Or(p.Spec.Source.ProjectUID, old.Spec.Source.ProjectUID)
		},
		labels: func(p *plane) map[string]string {
			return map[string]string{
				v1alpha1.LabelSourceNamespace: p.Spec.Source.Namespace,
				v1alpha1.LabelSourceName:      p.Spec.Source.Name,
			}
		},
		indexed: planeProjectField,
		fields: map[string]func(*plane) string{
			planeProjectField:           func(p *plane) string { return string(p.Spec.Source.ProjectUID) },
			"spec.source.namespace":     func(p *plane) string { return p.Spec.Source.Namespace },
			"spec.source.name":          func(p *plane) string { return p.Spec.Source.Name },
			"status.registration.phase": func(p *plane) string { return string(p.Status.Registration.Phase) },
		},
		columns: []column[*plane]{
			textColumn("Project", "The source Project.", func(p *plane) string { return p.Spec.Source.Namespace }),
			textColumn("Cluster", "The source KdcCluster.", func(p *plane) string { return p.Spec.Source.Name }),
			textColumn("Phase", "The registration phase.", func(p *plane) v1alpha1.RegistrationPhase { return p.Status.Registration.Phase }),
			boolColumn("Ready", "Whether the plane is Active and passes its checks.", func(p *plane) bool { return p.Status.Ready }),
			textColumn("Reason", "The reason for the phase.", func(p *plane) string { return p.Status.Registration.Reason }),
			numberColumn("Gen", "The registration generation.", func(p *plane) int64 { return p.Status.Registration.Generation }),
			textColumn("Lifecycle", "Whether an operator lets the plane take new services.", func(p *plane) v1alpha1.PlaneLifecycle {
				return cmp.Or(p.Spec.Lifecycle, v1alpha1.LifecycleActive)
			}),
			listColumn("Families", "The families that the plane serves.", func(p *plane) []string { return p.Spec.Families }).wide(),
			listColumn("Operators", "The release of each family's engine operator.", engineOperatorCells).wide(),
			textColumn("Free", "The capacity that is not reserved.", func(p *plane) string { return freeCell(p.Status.Capacity) }).wide(),
			textColumn("Deadline", "The end of the revocation grace.", func(p *plane) string { return deadlineCell(p.Status.Registration.Revocation) }).wide(),
		},
	}
}

func engineOperatorCells(p *plane) (cells []string) {
	for _, operator := range p.Status.EngineOperators {
		cells = append(cells, operator.Family+"="+operator.Version)
	}
	return cells
}

func defaultProjectUID(ctx context.Context, projects Projects, source *v1alpha1.DataPlaneSource) error {
	if source.ProjectUID != "" {
		return nil
	}
	uid, err := projects.UID(ctx, source.Namespace)
	if err != nil {
		return err
	}
	if uid == "" {
		warning.AddWarning(ctx, "", fmt.Sprintf("spec.source.namespace: %q does not exist, so no Project will ever see this plane", source.Namespace))
	}
	source.ProjectUID = uid
	return nil
}
