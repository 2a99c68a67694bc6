package registry

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type plan = v1alpha1.ManagedServicePlan

const publishedField = "published"

func planKind() kind[*plan, v1alpha1.ManagedServicePlanSpec, v1alpha1.ManagedServicePlanStatus] {
	return kind[*plan, v1alpha1.ManagedServicePlanSpec, v1alpha1.ManagedServicePlanStatus]{
		resource: "managedserviceplans",
		parts: func(p *plan) (*v1alpha1.ManagedServicePlanSpec, *v1alpha1.ManagedServicePlanStatus) {
			return &p.Spec, &p.Status
		},
		validate:       validation.Plan,
		validateUpdate: validation.PlanUpdate,
		fields: map[string]func(*plan) string{
			publishedField:       func(p *plan) string { return strconv.FormatBool(published(p)) },
			"spec.classRef.name": func(p *plan) string { return p.Spec.ClassRef.Name },
			"status.family":      func(p *plan) string { return p.Status.Family },
		},
		columns: []column[*plan]{
			textColumn("Class", "The plan's class.", func(p *plan) string { return p.Spec.ClassRef.Name }),
			textColumn("Engine", "The engine's major version.", func(p *plan) string { return p.Spec.EngineVersion }),
			textColumn("Revision", "The operator's name for this version of the plan.", func(p *plan) string { return p.Spec.Revision }),
			boolColumn("Published", "Whether tenants see the plan as an offering.", published),
			readyColumn("Whether the plan accepts new services.", func(p *plan) []metav1.Condition { return p.Status.Conditions }),
			textColumn("Reason", "The reason of the Ready condition.", func(p *plan) string { return readyCondition(p.Status.Conditions).Reason }),
		},
	}
}

// published waits for Ready, with which the status gets the family and the schema, so an offering is never incomplete.
// It does not wait for the status of the newest generation: every edit would take the offering away for a moment.
func published(p *plan) bool {
	return p.Annotations[v1alpha1.AnnotationConsole] == v1alpha1.Enabled && !p.Spec.Disabled &&
		meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionReady)
}
