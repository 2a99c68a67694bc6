package kubedc

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The admission policies that must be bound with Deny before a cluster is registered.
const (
	PolicyReserveLabels   = "reserve-service-selection-labels"
	PolicyProtectProfiles = "family-clusterprofile-deletion-protection"
)

const leavePolicies = "LeavePolicies"

// ClusterProfiles are Sveltos's, and install a family on the clusters that they select.
var ClusterProfiles = Resource[ClusterProfile]{
	GroupResource: schema.GroupResource{Group: "config.projectsveltos.io", Resource: "clusterprofiles"},
	Versions:      []string{"v1beta1"},
	Parse:         parseClusterProfile,
}

// Preflight says whether it is safe to select a cluster for a family.
type Preflight struct {
	// Failures are sorted. Each is a clause that names a fault and its fix.
	Failures []string
	// Unreadable is set when a part could not be checked.
	Unreadable bool
}

// Holds reports whether every part was checked and passed.
func (p Preflight) Holds() bool {
	return !p.Unreadable && len(p.Failures) == 0
}

func (p Preflight) String() string {
	clauses := p.Failures
	if p.Unreadable {
		clauses = append(slices.Clip(clauses), "the ClusterProfiles or the admission policies cannot be read: check that Sveltos is installed")
	}
	return strings.Join(clauses, "; ")
}

// ClusterProfile is what the preflight needs to know of one.
type ClusterProfile struct {
	name string
	// uninstallsFamily is true if the profile would uninstall a family from a cluster that stops matching.
	uninstallsFamily bool
}

// parseClusterProfile looks only at the selector's keys. Evaluating the selector against
// sample labels would also flag unrelated profiles that match nearly every cluster.
func parseClusterProfile(object *unstructured.Unstructured) ClusterProfile {
	matchLabels, _, _ := unstructured.NestedStringMap(object.Object, "spec", "clusterSelector", "matchLabels")
	keys := slices.Collect(maps.Keys(matchLabels))
	expressions, _, _ := unstructured.NestedSlice(object.Object, "spec", "clusterSelector", "matchExpressions")
	for _, expression := range expressions {
		if fields, ok := expression.(map[string]any); ok {
			key, _, _ := unstructured.NestedString(fields, "key")
			keys = append(keys, key)
		}
	}
	selectsFamily := slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, v1alpha1.FamilyLabelPrefix) })
	return ClusterProfile{
		name:             object.GetName(),
		uninstallsFamily: selectsFamily && stringAt(object, "spec", "stopMatchingBehavior") != leavePolicies,
	}
}

// CheckPreflight checks the family ClusterProfiles and the two admission policies.
func CheckPreflight(profiles []ClusterProfile, definitions []*admissionv1.ValidatingAdmissionPolicy, bindings []*admissionv1.ValidatingAdmissionPolicyBinding) Preflight {
	var failures []string
	for _, profile := range profiles {
		if profile.uninstallsFamily {
			failures = append(failures, fmt.Sprintf("ClusterProfile %s selects a family: set its stopMatchingBehavior to %s", profile.name, leavePolicies))
		}
	}
	for _, name := range []string{PolicyReserveLabels, PolicyProtectProfiles} {
		defined := slices.ContainsFunc(definitions, func(p *admissionv1.ValidatingAdmissionPolicy) bool { return p.Name == name })
		denies := slices.ContainsFunc(bindings, func(b *admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return b.Spec.PolicyName == name && slices.Contains(b.Spec.ValidationActions, admissionv1.Deny)
		})
		switch {
		case !defined:
			failures = append(failures, fmt.Sprintf("ValidatingAdmissionPolicy %s is missing: install it", name))
		case !denies:
			failures = append(failures, fmt.Sprintf("ValidatingAdmissionPolicy %s is not enforced: bind it with Deny", name))
		}
	}
	slices.Sort(failures)
	return Preflight{Failures: failures}
}
