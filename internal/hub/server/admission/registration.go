package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// protectRegistration is the policy servicedataplane-registration-protection.
func (p *Plugin) protectRegistration(ctx context.Context, w write) (err error) {
	if !w.isTo("servicedataplanes") {
		return nil
	}
	if plane, old := versions[*v1alpha1.ServiceDataPlane](w); !w.byOperator {
		err = p.planeWrite(w)
	} else if plane != nil && old != nil && registered(plane) && registered(old) {
		warnOfUnbudgetedClasses(ctx, plane.Spec, old.Spec)
		err = registrarWouldUndo(plane.Spec, old.Spec)
	}
	if err != nil {
		return fmt.Errorf("servicedataplane-registration-protection: %w", err)
	}
	return nil
}

// planeWrite judges a write by anyone but an operator.
func (p *Plugin) planeWrite(w write) error {
	var spec, oldSpec v1alpha1.ServiceDataPlaneSpec
	plane, old := versions[*v1alpha1.ServiceDataPlane](w)
	if plane != nil {
		spec = plane.Spec
	}
	if old != nil {
		oldSpec = old.Spec
	}

	switch {
	case plane != nil && (spec.DeclareLost != oldSpec.DeclareLost || spec.AbandonRemoteRelease != oldSpec.AbandonRemoteRelease):
		return p.operatorsOnly("change spec.declareLost or spec.abandonRemoteRelease")
	case plane != nil && (spec.Lifecycle != oldSpec.Lifecycle || !equality.Semantic.DeepEqual(spec.StorageBudgetOverrides, oldSpec.StorageBudgetOverrides)):
		return p.operatorsOnly("change spec.lifecycle or spec.storageBudgetOverrides")
	case w.byHub:
		return nil
	case !w.is(admission.Update):
		return p.operatorsOnly("create or delete a data plane")
	case !equality.Semantic.DeepEqual(spec, oldSpec):
		return errors.New("the spec of a data plane belongs to the registrar")
	default:
		return nil
	}
}

// registered is false for a plane that an operator made, which the registrar leaves alone.
func registered(plane *v1alpha1.ServiceDataPlane) bool {
	return slices.Contains(plane.Finalizers, v1alpha1.FinalizerRegistration)
}

// registrarWouldUndo covers the fields that the registrar keeps writing. Validation allows its other fields only one value.
func registrarWouldUndo(spec, old v1alpha1.ServiceDataPlaneSpec) error {
	var errs []error
	for _, field := range []struct {
		name, fix  string
		value, old any
	}{
		{"storageBudgets", "set spec.storageBudgetOverrides for this plane, or planeStorageBudget in the ProviderProfile for all", spec.StorageBudgets, old.StorageBudgets},
		{"families", "they are those that the grant, the family bundles and the KdcCluster's annotation " + v1alpha1.AnnotationFamilies +
			" have in common; to stop new services, set spec.lifecycle to Paused", spec.Families, old.Families},
		{"providerProfileRef", "edit that ProviderProfile; a plane gets another only when its cluster is registered again, " +
			"by the CAPI Cluster's label kube-dc.com/infrastructure-provider", spec.ProviderProfileRef, old.ProviderProfileRef},
	} {
		if !equality.Semantic.DeepEqual(field.value, field.old) {
			errs = append(errs, fmt.Errorf("the registrar writes spec.%s, and would undo this edit: %s", field.name, field.fix))
		}
	}
	return errors.Join(errs...)
}

// warnOfUnbudgetedClasses catches a mistyped class, whose override would raise nothing.
func warnOfUnbudgetedClasses(ctx context.Context, spec, old v1alpha1.ServiceDataPlaneSpec) {
	for _, override := range spec.StorageBudgetOverrides {
		if !slices.ContainsFunc(old.Budgets(), func(budget v1alpha1.StorageAmount) bool { return budget.Class == override.Class }) {
			warning.AddWarning(ctx, "", fmt.Sprintf("spec.storageBudgetOverrides: the provider profile has no budget for the class %q; check its name", override.Class))
		}
	}
}
