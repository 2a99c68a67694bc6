package registry

import (
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type connectivity = v1alpha1.ConnectivityClass

func connectivityClassKind() kind[*connectivity, v1alpha1.ConnectivityClassSpec, v1alpha1.CatalogStatus] {
	return kind[*connectivity, v1alpha1.ConnectivityClassSpec, v1alpha1.CatalogStatus]{
		resource: "connectivityclasses",
		parts: func(c *connectivity) (*v1alpha1.ConnectivityClassSpec, *v1alpha1.CatalogStatus) {
			return &c.Spec, &c.Status
		},
		validate: validation.ConnectivityClass,
		columns: []column[*connectivity]{
			textColumn("Description", "Who can reach a service of this class.", func(c *connectivity) string { return c.Spec.Description }),
		},
	}
}
