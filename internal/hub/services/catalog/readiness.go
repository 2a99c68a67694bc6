package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Surroundings is the rest of the catalog, as far as a plan depends on it.
type Surroundings struct {
	// ConnectivityClasses are the names of those that exist.
	ConnectivityClasses []string
	// FamilyPlans are the plans of the same family.
	FamilyPlans []*v1alpha1.ManagedServicePlan
}

// Unready says why the plan's condition Ready is False. Beyond Usable, it has the causes that
// placement reports to a service with a reason of their own. The plan must exist.
func (e Entries) Unready(around Surroundings) *refusal.Refusal {
	plan := e.Plan.Spec
	if refused := e.Verified(plan.ClassRef.Name); refused != nil {
		return refused
	}
	class := e.Class.Spec
	return cmp.Or(
		e.flawOrShortage(),
		refusal.Unless(!plan.Disabled, v1alpha1.ReasonPlanNotEntitled, "The plan is disabled, and accepts no new services."),
		refusal.Unless(family.Known(class.Family), v1alpha1.ReasonFamilyNotQualified, "This hub does not know the family %s. Upgrade it.", class.Family),
		refusal.Unless(class.ExecutionProfile == "", v1alpha1.ReasonSelfDataPlaneRequired,
			"The class %s needs a runner execution profile, which tenant clusters do not support.", e.Class.Name),
		refusal.Unless(slices.ContainsFunc(plan.AllowedConnectivityClasses, func(name string) bool { return slices.Contains(around.ConnectivityClasses, name) }),
			v1alpha1.ReasonConnectivityClassAbsent, "The ConnectivityClass %s does not exist. Publish it.", strings.Join(plan.AllowedConnectivityClasses, ", ")),
		e.endpointConflict(around.FamilyPlans),
	)
}

// Stalled returns what an operator must correct, unless the plan has been retired or the catalog may be only partly applied. The plan must exist.
func (e Entries) Stalled() *refusal.Refusal {
	if e.Plan.Spec.Disabled || e.Class == nil || e.Bundle == nil || len(e.Storage.Profiles) == 0 {
		return nil
	}
	return e.flawOrShortage()
}

// endpointConflict follows the registrar, which withholds the object store from every plane of the family.
func (e Entries) endpointConflict(plans []*v1alpha1.ManagedServicePlan) *refusal.Refusal {
	var others []string
	for _, other := range plans {
		if !other.Spec.Disabled && other.Spec.Backup.Endpoint() != e.Plan.Spec.Backup.Endpoint() {
			others = append(others, other.Name)
		}
	}
	if len(others) == 0 {
		return nil
	}
	return refusal.New(v1alpha1.ReasonObjectStoreEndpointsConflict,
		"The plan %s has another backup.objectStoreEndpoint, so no plane takes a service of the family. Give all its plans the same one.", slices.Min(others))
}
