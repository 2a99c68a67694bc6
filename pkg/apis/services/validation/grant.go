package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Grant checks a ServiceDataPlaneGrant.
func Grant(g *v1alpha1.ServiceDataPlaneGrant) field.ErrorList {
	return slices.Concat(
		incarnation(specPath.Child("kdcCluster"), g.Spec.KdcCluster),
		nonEmptySet(specPath.Child("families"), g.Spec.Families, v1alpha1.FamilyPostgreSQL, labelName),
		disclosure(specPath.Child("disclosure"), g.Spec.Disclosure),
		ifSet(statusPath.Child("phase"), g.Status.Phase,
			oneOf(v1alpha1.GrantPending, v1alpha1.GrantBound, v1alpha1.GrantConsumed, v1alpha1.GrantRefused)),
		conditions(g.Status.Conditions),
	)
}

func disclosure(path *field.Path, value v1alpha1.Disclosure) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "set it to "+string(v1alpha1.DisclosureProjectCredentials)+
			" to acknowledge that the cluster's administrators can read the Project credentials delivered there")}
	}
	return oneOf(v1alpha1.DisclosureProjectCredentials)(path, value)
}

// GrantUpdate keeps a consent as it was given.
func GrantUpdate(g, old *v1alpha1.ServiceDataPlaneGrant) field.ErrorList {
	const fix = "put it back and create another grant; deleting this one withdraws its cluster"
	return slices.Concat(
		unchanged(specPath.Child("kdcCluster"), g.Spec.KdcCluster, old.Spec.KdcCluster, fix),
		unchanged(specPath.Child("families"), sorted(g.Spec.Families), sorted(old.Spec.Families), fix),
		unchanged(specPath.Child("disclosure"), g.Spec.Disclosure, old.Spec.Disclosure, fix),
		require(old.Status.ServedGeneration == 0 || g.Status.ServedGeneration == old.Status.ServedGeneration,
			field.Forbidden(statusPath.Child("servedGeneration"), "a grant serves at most one generation")),
	)
}

func sorted(items []string) []string {
	return slices.Sorted(slices.Values(items))
}
