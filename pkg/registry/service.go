package registry

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/warning"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type service = v1alpha1.ManagedService

func serviceKind(predict func(context.Context, *service) []metav1.Condition) kind[*service, v1alpha1.ManagedServiceSpec, v1alpha1.ManagedServiceStatus] {
	return kind[*service, v1alpha1.ManagedServiceSpec, v1alpha1.ManagedServiceStatus]{
		resource:   "managedservices",
		shortNames: []string{"msvc"},
		namespaced: true,
		parts: func(s *service) (*v1alpha1.ManagedServiceSpec, *v1alpha1.ManagedServiceStatus) {
			return &s.Spec, &s.Status
		},
		validate:       validation.Service,
		validateUpdate: validation.ServiceUpdate,
		irreplaceable:  true,
		initialize: func(ctx context.Context, s *service, dryRun bool) error {
			s.Spec.Parameters = newParameters(s.Spec.Parameters)
			s.Status.Phase = v1alpha1.ServicePending
			s.Status.Conditions = []metav1.Condition{pendingCondition(s, "The hub has not placed this service yet.")}
			showPrediction(ctx, s, predict(ctx, s), dryRun)
			return nil
		},
		prepareUpdate: func(ctx context.Context, s, old *service) {
			s.Spec.Parameters = editedParameters(s.Spec.Parameters, old.Spec.Parameters)
			edited := !equality.Semantic.DeepEqual(s.Spec, old.Spec) || s.Annotations[v1alpha1.AnnotationAdopt] != old.Annotations[v1alpha1.AnnotationAdopt]
			if edited && len(validation.Service(s))+len(validation.ServiceUpdate(s, old)) == 0 {
				showPrediction(ctx, s, predict(ctx, s), false)
			}
		},
		fields: map[string]func(*service) string{
			"spec.planRef.name": func(s *service) string { return s.Spec.PlanRef.Name },
			"status.dataPlane":  func(s *service) string { return s.Status.DataPlane },
			"status.phase":      func(s *service) string { return string(s.Status.Phase) },
		},
		columns: []column[*service]{
			textColumn("Plan", "The service's plan.", func(s *service) string { return s.Spec.PlanRef.Name }),
			textColumn("Cluster", "The cluster that the service was placed on.", func(s *service) string { return s.Status.Cluster }),
			textColumn("Phase", "The phase of the service.", func(s *service) v1alpha1.ServicePhase { return s.Status.Phase }),
			readyColumn("Whether the service passes every check.", func(s *service) []metav1.Condition { return s.Status.Conditions }),
			textColumn("Reason", "The reason of the Ready condition.", func(s *service) string { return readyCondition(s.Status.Conditions).Reason }),
			textColumn("Version", "The engine's version.", versionCell).wide(),
			textColumn("Size", "The number of instances and the size of each.", func(s *service) string {
				if effective := s.Status.EffectiveConfiguration; effective != nil {
					return sizeCell(effective.Size)
				}
				return ""
			}).wide(),
			textColumn("InstanceNamespace", "The service's namespace in that cluster.", func(s *service) string { return s.Status.InstanceNamespace }).wide(),
			textColumn("DeletionPolicy", "What deleting does to the data.", func(s *service) v1alpha1.DeletionPolicy { return s.Spec.DeletionPolicy }).wide(),
			textColumn("Attention", "Why the service waits for somebody to act, even if it is Ready.", func(s *service) string { return s.Status.AttentionReason() }).wide(),
		},
	}
}

// versionCell shows the running release once the runner has reported it, and until then the major version.
func versionCell(s *service) string {
	if effective := s.Status.EffectiveConfiguration; effective != nil {
		return cmp.Or(s.Status.EngineDetails["version"], effective.EngineVersion)
	}
	return ""
}

// showPrediction adds a warning for each predicted refusal. Only a dry run also gets
// the first predicted condition of each type, so a prediction is never stored.
func showPrediction(ctx context.Context, s *service, predicted []metav1.Condition, dryRun bool) {
	for i, condition := range predicted {
		if condition.Status == metav1.ConditionFalse {
			warning.AddWarning(ctx, "", condition.Reason+": "+condition.Message)
		}
		if dryRun && meta.FindStatusCondition(predicted[:i], condition.Type) == nil {
			condition.ObservedGeneration = s.Generation
			meta.SetStatusCondition(&s.Status.Conditions, condition)
		}
	}
}
