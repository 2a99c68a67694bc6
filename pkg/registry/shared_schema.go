package registry

import (
	"k8s.io/utils/lru"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// schemas maps the text of a parameter schema to the one copy of it that cached deployments share.
var schemas = lru.New(64)

// ShareSchema makes a deployment share its pinned parameter schema, which is half of its size, with the others
// that pin the same one. Call it only on an object that nobody will change or decode into, as in a cache.
func ShareSchema(obj any) {
	d, isDeployment := obj.(*v1alpha1.ServiceDeployment)
	if !isDeployment || d.Spec.Catalog.Class.ParameterSchema == nil {
		return
	}
	schema := d.Spec.Catalog.Class.ParameterSchema
	text := string(schema.Raw)
	if shared, known := schemas.Get(text); known {
		schema.Raw = shared.([]byte)
	} else {
		schemas.Add(text, schema.Raw)
	}
}
