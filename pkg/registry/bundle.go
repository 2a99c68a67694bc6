package registry

import (
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type bundle = v1alpha1.ServiceFamilyBundle

func bundleKind() kind[*bundle, v1alpha1.ServiceFamilyBundleSpec, v1alpha1.CatalogStatus] {
	return kind[*bundle, v1alpha1.ServiceFamilyBundleSpec, v1alpha1.CatalogStatus]{
		resource: "servicefamilybundles",
		parts: func(b *bundle) (*v1alpha1.ServiceFamilyBundleSpec, *v1alpha1.CatalogStatus) {
			return &b.Spec, &b.Status
		},
		validate: validation.Bundle,
		columns: []column[*bundle]{
			textColumn("MinRunner", "The oldest runner that may serve the family.", func(b *bundle) string { return b.Spec.MinRunnerVersion }),
			numberColumn("MinAdapter", "The oldest adapter that may.", func(b *bundle) int64 { return int64(b.Spec.MinAdapterVersion) }),
		},
	}
}
