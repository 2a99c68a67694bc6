package openapi

import (
	"cmp"
	"encoding/json"
	"path"

	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/artifacts"
)

// jsonSchema is the part of a class's parameterSchema that is published. Bounds, choices
// and defaults are left out, because an operator's class or plan may have others.
type jsonSchema struct {
	Ref         string                `json:"$ref"`
	Defs        map[string]jsonSchema `json:"$defs"`
	Description string                `json:"description"`
	Type        spec.StringOrArray    `json:"type"`
	Properties  map[string]jsonSchema `json:"properties"`
	Items       *jsonSchema           `json:"items"`
}

// shippedParameters describes the parameters of the shipped class.
func shippedParameters() (spec.Schema, error) {
	manifest, err := artifacts.Manifests.ReadFile("catalog/class.yaml")
	if err != nil {
		return spec.Schema{}, err
	}
	if manifest, err = yaml.YAMLToJSON(manifest); err != nil {
		return spec.Schema{}, err
	}
	var class struct {
		Spec struct {
			ParameterSchema jsonSchema `json:"parameterSchema"`
		} `json:"spec"`
	}
	err = json.Unmarshal(manifest, &class)
	root := class.Spec.ParameterSchema
	return root.toOpenAPI(root.Defs), err
}

func (s jsonSchema) toOpenAPI(defs map[string]jsonSchema) spec.Schema {
	var converted spec.Schema
	switch {
	case s.Ref != "":
		converted = defs[path.Base(s.Ref)].toOpenAPI(defs)
	case len(s.Type) != 1:
		converted.AllOf = []spec.Schema{*spec.RefSchema("#/components/schemas/" + scalarModel)}
	case s.Type.Contains("object"):
		converted = anyObject("")
		for name, property := range s.Properties {
			converted.SetProperty(name, property.toOpenAPI(defs))
		}
	case s.Items != nil:
		converted = *spec.ArrayProperty(new(s.Items.toOpenAPI(defs)))
	default:
		converted.Type = s.Type
	}
	converted.Description = cmp.Or(s.Description, converted.Description)
	return converted
}

// anyObject allows unknown keys, both in the words of generated clients and in those of Kubernetes.
func anyObject(description string) spec.Schema {
	return spec.Schema{
		SchemaProps:      spec.SchemaProps{Description: description, Type: []string{"object"}, AdditionalProperties: &spec.SchemaOrBool{Allows: true}},
		VendorExtensible: spec.VendorExtensible{Extensions: spec.Extensions{"x-kubernetes-preserve-unknown-fields": true}},
	}
}

func scalar() *spec.Schema {
	return &spec.Schema{SchemaProps: spec.SchemaProps{
		Description: "Scalar is a string, a number or a boolean.",
		OneOf:       common.GenerateOpenAPIV3OneOfSchema([]string{"string", "number", "boolean"}),
	}}
}
