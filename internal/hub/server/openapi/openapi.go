// Package openapi completes the generated OpenAPI definitions where the Go types
// say too little: at a service's parameters, which are free-form JSON.
package openapi

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/servicehub/servicehub/internal/program/version"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	generated "github.com/servicehub/servicehub/pkg/generated/openapi"
)

var (
	modelPrefix = strings.TrimSuffix(v1alpha1.ManagedService{}.OpenAPIModelName(), "ManagedService")
	// ParametersModel names the definition of a service's parameters.
	ParametersModel = modelPrefix + "ServiceParameters"
	scalarModel     = modelPrefix + "Scalar"
)

// freeFormResources are those that people apply, and that have free-form JSON in their spec.
var freeFormResources = []string{"managedservices", "serviceoperations", "managedserviceclasses"}

// Configure sets a server's OpenAPI, in versions 2 and 3.
func Configure(config *genericapiserver.Config) error {
	// The OpenAPI gets a scheme of its own, because the serving scheme would publish its internal version too.
	published := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(published); err != nil {
		return err
	}
	namer := openapi.NewDefinitionNamer(published)

	v2, v3 := genericapiserver.DefaultOpenAPIConfig(definitions, namer), genericapiserver.DefaultOpenAPIV3Config(definitions, namer)
	v2.Info.Title, v2.Info.Version, v2.PostProcessSpec = "servicehub", version.Version, publishV2
	v3.Info.Title, v3.Info.Version, v3.PostProcessSpec = "servicehub", version.Version, publishV3
	config.OpenAPIConfig, config.OpenAPIV3Config = v2, v3
	return nil
}

// definitions are also the schema of server-side apply. There a RawExtension has one owner, while
// an object merges by key. This object has no properties, because a class may have any.
func definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	all := generated.GetOpenAPIDefinitions(ref)
	all[ParametersModel] = common.OpenAPIDefinition{Schema: anyObject(
		"ServiceParameters are the settings of an engine. The fields listed are those of the shipped class postgresql. " +
			"A ServiceOffering's parameterSchema says what its plan allows.")}
	for _, name := range []string{v1alpha1.ManagedServiceSpec{}.OpenAPIModelName(), v1alpha1.RestoreTarget{}.OpenAPIModelName()} {
		holder := all[name]
		field := holder.Schema.Properties["parameters"]
		field.Ref = ref(ParametersModel)
		holder.Schema.Properties["parameters"] = field
		holder.Dependencies = append(holder.Dependencies, ParametersModel)
		all[name] = holder
	}
	return all
}

// publishV2 leaves the parameters without fields. Clients that validate by version 2 would refuse all others.
func publishV2(document *spec.Swagger) (*spec.Swagger, error) {
	for path, item := range document.Paths.Paths {
		if item.Patch != nil && hasFreeForm(path) {
			item.Patch.Consumes = slices.DeleteFunc(slices.Clone(item.Patch.Consumes), isStrategic)
		}
	}
	return document, nil
}

func publishV3(document *spec3.OpenAPI) (*spec3.OpenAPI, error) {
	for path, item := range document.Paths.Paths {
		if item.Patch != nil && hasFreeForm(path) {
			maps.DeleteFunc(item.Patch.RequestBody.Content, func(mediaType string, _ *spec3.MediaType) bool { return isStrategic(mediaType) })
		}
	}
	for _, schema := range document.Components.Schemas {
		dropOptionalDefaults(schema)
	}
	// The server also builds documents for paths outside the API group.
	parameters := document.Components.Schemas[ParametersModel]
	if parameters == nil {
		return document, nil
	}
	shipped, err := shippedParameters()
	parameters.Properties = shipped.Properties
	document.Components.Schemas[scalarModel] = scalar()
	return document, err
}

// dropOptionalDefaults removes the zero values that the generator gives as defaults.
// Generators of clients make a field that has a default one that every request must set.
func dropOptionalDefaults(schema *spec.Schema) {
	schema.Properties = maps.Clone(schema.Properties)
	for name, property := range schema.Properties {
		if !slices.Contains(schema.Required, name) {
			property.Default = nil
			schema.Properties[name] = property
		}
	}
}

// hasFreeForm marks the paths that do not advertise strategic merge patches. kubectl cannot compute one
// inside free-form JSON, and warns. When none is advertised it sends a JSON merge patch, as for a custom resource.
// The status path is marked too, because kubectl decides by whichever path of the kind it meets first.
func hasFreeForm(path string) bool {
	path = strings.TrimSuffix(path, "/status")
	return slices.ContainsFunc(freeFormResources, func(resource string) bool { return strings.HasSuffix(path, "/"+resource+"/{name}") })
}

func isStrategic(mediaType string) bool {
	return types.PatchType(mediaType) == types.StrategicMergePatchType
}
