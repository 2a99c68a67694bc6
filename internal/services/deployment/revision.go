// Package deployment decides what instruction a placed service should have: its
// next revision, or its end. It is pure.
package deployment

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/servicehub/servicehub/internal/parameters"
	"github.com/servicehub/servicehub/internal/refusal"
	"github.com/servicehub/servicehub/internal/services/catalog"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Spec is the instruction that the hub has recorded.
type Spec = v1alpha1.ServiceDeploymentSpec

// Unrevised is what comes before a placement's first revision.
func Unrevised(placement v1alpha1.ServiceDispositionSpec) Spec {
	return Spec{
		Project:   placement.Project,
		Service:   placement.Service,
		DataPlane: placement.DataPlane,
	}
}

// Revise returns the deployment that satisfies a service's spec under an edition
// of the catalog. It is current itself, with the same numbers, if that does
// already or the spec is refused. An empty bucket keeps the recorded one.
func Revise(current Spec, service v1alpha1.ManagedServiceSpec, edition v1alpha1.PinnedCatalog, bucket string) (Spec, *refusal.Refusal) {
	config, refused := catalog.Resolve(overridden(service, current.Overrides), edition)
	if current.Revision > 0 {
		config = keepWhatCannotChange(config, current.Configuration, edition.Plan)
		refused = cmp.Or(refused, checkContinuity(current, service, edition))
	}
	if refused = cmp.Or(refused, catalog.Unsupported(service, edition.Class)); refused != nil {
		return current, refused
	}

	next := current
	next.Catalog, next.Configuration, next.Bucket = edition, config, cmp.Or(bucket, current.Bucket)
	if source := service.RestoreFrom; source != nil && current.Revision == 0 {
		next.Restore, next.Configuration.Image = source, source.Image
	}
	if !parameters.Equal(service.Parameters, current.Parameters) {
		next.Parameters = service.Parameters
	}
	if !equality.Semantic.DeepEqual(next, current) {
		next.Sequence++
		next.Revision++
	}
	return next, nil
}

// keepWhatCannotChange protects a running instance from a plan's new defaults: volumes
// neither shrink nor move, and an image stays for as long as the plan allows it.
func keepWhatCannotChange(config, running v1alpha1.EffectiveConfiguration, plan v1alpha1.ManagedServicePlanSpec) v1alpha1.EffectiveConfiguration {
	config.Size.StorageClass = running.Size.StorageClass
	if config.Size.Storage.Cmp(running.Size.Storage) < 0 {
		config.Size.Storage = running.Size.Storage
	}
	if slices.Contains(plan.AllowedImages, running.Image) {
		config.Image = running.Image
	}
	return config
}

func checkContinuity(current Spec, service v1alpha1.ManagedServiceSpec, edition v1alpha1.PinnedCatalog) *refusal.Refusal {
	if edition.Class.Family != current.Catalog.Class.Family || edition.Plan.EngineVersion != current.Configuration.EngineVersion {
		return refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan is now for %s %s, and the instance runs %s %s.",
			edition.Class.Family, edition.Plan.EngineVersion, current.Catalog.Class.Family, current.Configuration.EngineVersion)
	}
	// Resolve has refused parameters that do not parse.
	asked, _ := parameters.Parse(service.Parameters)
	running, _ := parameters.Parse(current.Parameters)
	for _, path := range edition.Class.CreateOnlyParameters {
		if !asked.SameAt(path, running) {
			return refusal.New(v1alpha1.ReasonParameterMutationRejected,
				"spec.parameters.%s is fixed once the service is placed. Put it back; until then no edit reaches the instance.", path)
		}
	}
	return nil
}
