package registrar

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/internal/hub/registrar/health"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// catalog is what operators have published. Its objects are shared with the cache.
type catalog struct {
	profiles []*v1alpha1.ProviderProfile
	bundles  []*v1alpha1.ServiceFamilyBundle
	plans    []*v1alpha1.ManagedServicePlan
	classes  []*v1alpha1.ManagedServiceClass
}

func (r *registrar) observeCatalog() catalog {
	return catalog{r.Cache.Profiles.List(), r.Cache.Bundles.List(), r.Cache.Plans.List(), r.Cache.Classes.List()}
}

// chooseProfile returns the profile that the generation is pinned to, or else
// the best one for the cluster's provider. It returns nil if the Project may use none.
func chooseProfile(profiles []*v1alpha1.ProviderProfile, record lifecycle.Record, source kubedc.Source) *v1alpha1.ProviderProfile {
	provider := source.Chain.Provider
	pinned := record.ProviderProfile != "" && !record.Ended()
	profiles = slices.DeleteFunc(slices.Clone(profiles), func(profile *v1alpha1.ProviderProfile) bool {
		if pinned {
			// A Project that cannot be read is no reason to take a profile away.
			return profile.Name != record.ProviderProfile || (source.Project.Presence == observed.Present && !openTo(profile, source.Project.Value))
		}
		return profile.Spec.Provider != provider || source.Project.Presence != observed.Present || !openTo(profile, source.Project.Value)
	})
	if len(profiles) == 0 {
		return nil
	}
	// A profile made for the Project comes first, and then the one named after the provider.
	rank := func(profile *v1alpha1.ProviderProfile) int {
		switch {
		case profile.Spec.ProjectSelector != nil:
			return 0
		case profile.Name == provider:
			return 1
		default:
			return 2
		}
	}
	return slices.MinFunc(profiles, func(a, b *v1alpha1.ProviderProfile) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name))
	})
}

func openTo(profile *v1alpha1.ProviderProfile, project kubedc.Project) bool {
	if profile.Spec.ProjectSelector == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(profile.Spec.ProjectSelector)
	return err == nil && selector.Matches(labels.Set(project.Labels))
}

// asName returns the value if it is a valid object name, and "" otherwise.
func asName(value string) string {
	if len(validation.IsDNS1123Subdomain(value)) > 0 {
		return ""
	}
	return value
}

// offeredFamilies returns the families that have a bundle. A bundle that is being deleted counts only if the plane already serves it.
func offeredFamilies(bundles []*v1alpha1.ServiceFamilyBundle, record lifecycle.Record) []string {
	var families []string
	for _, bundle := range bundles {
		if bundle.DeletionTimestamp == nil || holdsFamily(record, bundle.Name) {
			families = append(families, bundle.Name)
		}
	}
	return families
}

func holdsFamily(record lifecycle.Record, family string) bool {
	return !record.Ended() && slices.Contains(record.Families, family)
}

func (c catalog) needs(record lifecycle.Record, profile *v1alpha1.ProviderProfile) health.Needs {
	needs := health.Needs{
		Bundles:      map[string]v1alpha1.ServiceFamilyBundleSpec{},
		ObjectStores: objectStores(c.plans, c.classes, record.Families),
	}
	if profile != nil {
		needs.Profile = &profile.Spec
	}
	for _, bundle := range c.bundles {
		if slices.Contains(record.Families, bundle.Name) {
			needs.Bundles[bundle.Name] = bundle.Spec
		}
	}
	return needs
}

// objectStores returns the different endpoints of the families' enabled plans, sorted.
func objectStores(plans []*v1alpha1.ManagedServicePlan, classes []*v1alpha1.ManagedServiceClass, families []string) []string {
	var endpoints []string
	for _, plan := range plans {
		ofFamily := slices.ContainsFunc(classes, func(class *v1alpha1.ManagedServiceClass) bool {
			return class.Name == plan.Spec.ClassRef.Name && slices.Contains(families, class.Spec.Family)
		})
		if endpoint := plan.Spec.Backup.Endpoint(); ofFamily && !plan.Spec.Disabled && endpoint != "" {
			endpoints = append(endpoints, endpoint)
		}
	}
	slices.Sort(endpoints)
	return slices.Compact(endpoints)
}
