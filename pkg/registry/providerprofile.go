package registry

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type profile = v1alpha1.ProviderProfile

func providerProfileKind() kind[*profile, v1alpha1.ProviderProfileSpec, v1alpha1.CatalogStatus] {
	return kind[*profile, v1alpha1.ProviderProfileSpec, v1alpha1.CatalogStatus]{
		resource: "providerprofiles",
		parts:    func(p *profile) (*v1alpha1.ProviderProfileSpec, *v1alpha1.CatalogStatus) { return &p.Spec, &p.Status },
		validate: validation.ProviderProfile,
		columns: []column[*profile]{
			textColumn("Provider", "The infrastructure provider.", func(p *profile) string { return p.Spec.Provider }),
			textColumn("Support", "How far it is supported.", func(p *profile) v1alpha1.SupportState { return p.Spec.SupportState }),
			textColumn("Projects", "The Projects that may use the profile.", func(p *profile) string {
				if selector := metav1.FormatLabelSelector(p.Spec.ProjectSelector); selector != "<none>" {
					return selector
				}
				return "all"
			}),
			listColumn("Qualified", "The families with completed drills.", func(p *profile) []string { return p.Spec.QualifiedFamilies }),
		},
	}
}
