package validation

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// DataPlane checks a ServiceDataPlane.
func DataPlane(p *v1alpha1.ServiceDataPlane) field.ErrorList {
	spec, source := p.Spec, specPath.Child("source")
	return slices.Concat(
		labelName(metadataPath.Child("name"), p.Name),
		unowned(p.ObjectMeta),
		labelName(source.Child("namespace"), spec.Source.Namespace),
		ifSet(source.Child("projectUID"), spec.Source.ProjectUID, uid),
		incarnation(source, v1alpha1.Incarnation{Name: spec.Source.Name, UID: spec.Source.UID}),
		ifPresent(specPath.Child("providerProfileRef"), spec.ProviderProfileRef, reference),
		oneOf(v1alpha1.IsolationTenantCluster)(specPath.Child("isolation"), spec.Isolation),
		oneOf(v1alpha1.ConnectivityTenantNative)(specPath.Child("connectivity"), spec.Connectivity),
		set(specPath.Child("allowedProjects"), spec.AllowedProjects, oneOf(spec.Source.Namespace)),
		set(specPath.Child("families"), spec.Families, labelName),
		storageBudgets(specPath.Child("storageBudgets"), spec.StorageBudgets),
		storageBudgets(specPath.Child("storageBudgetOverrides"), spec.StorageBudgetOverrides),
		ifSet(specPath.Child("lifecycle"), spec.Lifecycle, oneOf(v1alpha1.LifecycleActive, v1alpha1.LifecyclePaused, v1alpha1.LifecycleDraining)),
		text(specPath.Child("declareLost"), spec.DeclareLost),
		text(specPath.Child("abandonRemoteRelease"), spec.AbandonRemoteRelease),
		registration(statusPath.Child("registration"), p.Status.Registration),
		set(statusPath.Child("readyFamilies"), p.Status.ReadyFamilies, labelName),
		set(statusPath.Child("capabilities"), p.Status.Capabilities, word),
		conditions(p.Status.Conditions),
	)
}

func storageBudgets(path *field.Path, budgets []v1alpha1.StorageAmount) field.ErrorList {
	return keyed(path, budgets, func(b v1alpha1.StorageAmount) string { return b.Class }, storageBudget)
}

func storageBudget(path *field.Path, b v1alpha1.StorageAmount) field.ErrorList {
	return slices.Concat(objectName(path.Child("class"), b.Class), budget(path.Child("size"), b.Size))
}

func registration(path *field.Path, r v1alpha1.Registration) field.ErrorList {
	phase := oneOf(v1alpha1.RegistrationBootstrapping, v1alpha1.RegistrationActive, v1alpha1.RegistrationSuspended,
		v1alpha1.RegistrationRevoking, v1alpha1.RegistrationRetiringHeld, v1alpha1.RegistrationRetired, v1alpha1.RegistrationPlaneLost)
	return slices.Concat(
		ifSet(path.Child("phase"), r.Phase, phase),
		ifSet(path.Child("suspendedFrom"), r.SuspendedFrom, phase),
		ifSet(path.Child("reason"), r.Reason, word),
	)
}

// DataPlaneUpdate keeps a plane with its cluster, and its generation from falling.
func DataPlaneUpdate(p, old *v1alpha1.ServiceDataPlane) field.ErrorList {
	generation, oldGeneration := p.Status.Registration.Generation, old.Status.Registration.Generation
	return slices.Concat(
		unchanged(specPath.Child("source"), p.Spec.Source, old.Spec.Source, "another cluster gets a plane of its own"),
		require(generation >= oldGeneration, field.Invalid(statusPath.Child("registration", "generation"), generation,
			fmt.Sprintf("must not fall below %d: the runner refuses work of an earlier generation", oldGeneration))),
	)
}

// Report checks a ServiceDataPlaneReport.
func Report(r *v1alpha1.ServiceDataPlaneReport) field.ErrorList {
	path := statusPath.Child("entries")
	if len(r.Status.Entries) > v1alpha1.MaxReportEntries {
		return field.ErrorList{field.TooMany(path, len(r.Status.Entries), v1alpha1.MaxReportEntries)}
	}
	errs := unowned(r.ObjectMeta)
	for i, entry := range r.Status.Entries {
		errs = slices.Concat(errs,
			tenantText(path.Index(i).Child("subject"), entry.Subject),
			tenantText(path.Index(i).Child("text"), entry.Text))
	}
	return errs
}

// tenantText never repeats the value, which would carry it into logs.
func tenantText(path *field.Path, value v1alpha1.TenantText) field.ErrorList {
	return slices.Concat(
		require(len(value) <= v1alpha1.MaxTenantTextBytes, field.TooLong(path, "", v1alpha1.MaxTenantTextBytes)),
		require(!strings.ContainsFunc(string(value), unicode.IsControl), field.Forbidden(path, "control characters must be escaped")),
	)
}
