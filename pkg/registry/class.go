package registry

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type class = v1alpha1.ManagedServiceClass

func classKind() kind[*class, v1alpha1.ManagedServiceClassSpec, v1alpha1.CatalogStatus] {
	return kind[*class, v1alpha1.ManagedServiceClassSpec, v1alpha1.CatalogStatus]{
		resource:       "managedserviceclasses",
		parts:          func(c *class) (*v1alpha1.ManagedServiceClassSpec, *v1alpha1.CatalogStatus) { return &c.Spec, &c.Status },
		validate:       validation.Class,
		validateUpdate: validation.ClassUpdate,
		columns: []column[*class]{
			textColumn("Family", "The service family.", func(c *class) string { return c.Spec.Family }),
			textColumn("Revision", "The operator's name for this version of the class.", func(c *class) string { return c.Spec.Revision }),
			readyColumn("Whether the family has a bundle.", func(c *class) []metav1.Condition { return c.Status.Conditions }),
		},
	}
}
