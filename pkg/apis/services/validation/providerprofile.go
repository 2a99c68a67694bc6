package validation

import (
	"slices"

	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// maxEgressProbes bounds the work of each runner.
const maxEgressProbes = 16

// ProviderProfile checks a ProviderProfile.
func ProviderProfile(p *v1alpha1.ProviderProfile) field.ErrorList {
	spec, probes := p.Spec, specPath.Child("defaultEgressProbeURLs")
	return slices.Concat(
		named(specPath.Child("provider"), spec.Provider, utilvalidation.IsValidLabelValue),
		ifPresent(specPath.Child("projectSelector"), spec.ProjectSelector, selector),
		oneOf(v1alpha1.SupportPreview, v1alpha1.SupportCurrent, v1alpha1.SupportDeprecated)(specPath.Child("supportState"), spec.SupportState),
		oneOf(v1alpha1.AccessKamajiAdminSvc)(specPath.Child("kubernetesAccess", "type"), spec.KubernetesAccess.Type),
		keyed(specPath.Child("storageClasses"), spec.StorageClasses,
			func(c v1alpha1.ProviderStorageClass) string { return c.Name }, providerStorageClass),
		require(len(spec.DefaultEgressProbeURLs) <= maxEgressProbes, field.TooMany(probes, len(spec.DefaultEgressProbeURLs), maxEgressProbes)),
		set(probes, spec.DefaultEgressProbeURLs, httpsURL),
		oneOf(v1alpha1.ControlPlaneHosted)(specPath.Child("controlPlane"), spec.ControlPlane),
		set(specPath.Child("qualifiedFamilies"), spec.QualifiedFamilies, labelName),
		ifPresent(specPath.Child("minWorkerCPU"), spec.MinWorkerCPU, cores),
		ifPresent(specPath.Child("minWorkerMemory"), spec.MinWorkerMemory, bytes),
		conditions(p.Status.Conditions),
	)
}

func providerStorageClass(path *field.Path, c v1alpha1.ProviderStorageClass) field.ErrorList {
	return slices.Concat(
		objectName(path.Child("name"), c.Name),
		ifPresent(path.Child("planeStorageBudget"), c.PlaneStorageBudget, budget),
	)
}
