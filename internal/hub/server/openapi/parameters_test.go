package openapi

import (
	"encoding/json"
	"path"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/servicehub/servicehub/test/apitest"
)

// This fails when the class starts to use a part of JSON Schema that toOpenAPI does not read.
func TestEveryParameterOfTheShippedClassIsPublishedWithItsType(t *testing.T) {
	var class map[string]any
	apitest.Check(t, json.Unmarshal(apitest.Class(t).Spec.ParameterSchema.Raw, &class))
	defs, _ := class["$defs"].(map[string]any)

	var compare func(at string, want map[string]any, got spec.Schema)
	compare = func(at string, want map[string]any, got spec.Schema) {
		if ref, ok := want["$ref"].(string); ok {
			want, _ = defs[path.Base(ref)].(map[string]any)
		}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf", "patternProperties", "$ref"} {
			if want[keyword] != nil {
				t.Errorf("%s: %s is not published", at, keyword)
			}
		}
		if name, single := want["type"].(string); single != got.Type.Contains(name) || single == (len(got.AllOf) > 0) {
			t.Errorf("%s: the class has the type %v, and %v is published", at, want["type"], got.Type)
		}
		if got.Type.Contains("object") && !got.AdditionalProperties.Allows {
			t.Errorf("%s allows no keys of other classes", at)
		}
		if items, isList := want["items"].(map[string]any); isList {
			compare(at+"[]", items, *got.Items.Schema)
		}
		properties, _ := want["properties"].(map[string]any)
		for name, property := range properties {
			compare(at+"."+name, property.(map[string]any), got.Properties[name])
		}
	}
	published, err := shippedParameters()
	apitest.Check(t, err)
	compare("parameters", class, published)
}
