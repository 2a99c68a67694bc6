package admission

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// checkPlan applies the rules that need the plan's class or the other plans.
func (p *Plugin) checkPlan(ctx context.Context, w write) error {
	plan, _ := versions[*v1alpha1.ManagedServicePlan](w)
	if plan == nil || w.isStatus() || plan.DeletionTimestamp != nil {
		return nil
	}
	catalog := p.Client.ServicesV1alpha1()

	// GitOps may apply a plan before its class. The class's name is then the best guess at the
	// family. An invalid plan that gets through this way accepts no service.
	familyName := plan.Spec.ClassRef.Name
	class, err := catalog.ManagedServiceClasses().Get(ctx, plan.Spec.ClassRef.Name, metav1.GetOptions{})
	switch {
	case err == nil:
		familyName = class.Spec.Family
	case apierrors.IsNotFound(err):
		warning.AddWarning(ctx, "", fmt.Sprintf("%s: the class %q does not exist yet", v1alpha1.ReasonClassNotVerified, familyName))
	default:
		return err
	}
	if errs := family.Named(familyName).ValidatePlan(plan); len(errs) > 0 {
		return apierrors.NewInvalid(w.GetKind().GroupKind(), plan.Name, errs)
	}

	for _, unsupported := range withoutEffect(plan.Spec) {
		warning.AddWarning(ctx, "", unsupported+" has no effect: this hub does not support it, and the offering leaves it out")
	}

	plans, err := catalog.ManagedServicePlans().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, other := range plans.Items {
		bothOffered := other.Name != plan.Name && !other.Spec.Disabled && !plan.Spec.Disabled
		if bothOffered && other.Spec.Backup.Endpoint() != plan.Spec.Backup.Endpoint() {
			warning.AddWarning(ctx, "", fmt.Sprintf("%s: plan %q has another backup.objectStoreEndpoint; a data plane that serves both plans withholds %s",
				v1alpha1.ReasonObjectStoreEndpointsConflict, other.Name, v1alpha1.CapabilityProjectObjectStore))
			break
		}
	}
	return nil
}

// withoutEffect lists what a plan that was written for Kube-DC promises, and a service cannot have.
func withoutEffect(plan v1alpha1.ManagedServicePlanSpec) (fields []string) {
	for _, listed := range plan.Operations.Allowed {
		if slices.Contains(v1alpha1.UnimplementedOperationTypes(), listed) {
			fields = append(fields, string(listed)+" in spec.operations.allowed")
		}
	}
	credentials := ptr.Deref(plan.Credentials, v1alpha1.PlanCredentials{})
	if credentials.AllowExistingUsers {
		fields = append(fields, "spec.credentials.allowExistingUsers")
	}
	if credentials.AllowBreakGlass {
		fields = append(fields, "spec.credentials.allowBreakGlass")
	}
	if len(plan.Backup.AllowedCustomEndpoints) > 0 {
		fields = append(fields, "spec.backup.allowedCustomEndpoints")
	}
	return fields
}

// checkProfile warns when tenants could pick between profiles, as they can by labelling their clusters.
func (p *Plugin) checkProfile(ctx context.Context, w write) error {
	profile, _ := versions[*v1alpha1.ProviderProfile](w)
	if profile == nil || w.isStatus() || !unrestricted(profile) {
		return nil
	}
	profiles, err := p.Client.ServicesV1alpha1().ProviderProfiles().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, other := range profiles.Items {
		if other.Name != profile.Name {
			warning.AddWarning(ctx, "", fmt.Sprintf("any Project can choose this profile in place of %q by labelling its cluster; "+
				"set spec.projectSelector, or keep one profile", other.Name))
			break
		}
	}
	return nil
}

func unrestricted(profile *v1alpha1.ProviderProfile) bool {
	selector := profile.Spec.ProjectSelector
	return selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}
