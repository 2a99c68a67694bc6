package main

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/openapi"
)

// installCRD defines ServiceDataPlane in another group, from the hub's own OpenAPI schema.
func (h *harness) installCRD(ctx context.Context, group, scope string) error {
	definitions := openapi.GetOpenAPIDefinitions(spec.MustCreateRef)
	root := definitions[v1alpha1.ServiceDataPlane{}.OpenAPIModelName()].Schema
	root.Properties["metadata"] = spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{"object"}}}
	crd := kube.Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}.New("", "servicedataplanes."+group, kube.Fields{"spec": kube.Fields{
		"group": group,
		"scope": scope,
		"names": kube.Fields{"kind": "ServiceDataPlane", "plural": "servicedataplanes"},
		"versions": []kube.Fields{{
			"name": v1alpha1.SchemeGroupVersion.Version, "served": true, "storage": true,
			"subresources": kube.Fields{"status": kube.Fields{}},
			"schema":       kube.Fields{"openAPIV3Schema": structural(root, definitions)},
		}},
	}})
	if err := h.kube.Ensure(ctx, crd); err != nil {
		return err
	}
	return h.kube.AwaitCondition(ctx, crd, "Established")
}

// structural inlines a schema's references. It leaves out defaults, which would only slow the CRD.
func structural(s spec.Schema, definitions map[string]common.OpenAPIDefinition) kube.Fields {
	switch name := s.Ref.String(); name {
	case "":
	case resource.Quantity{}.OpenAPIModelName():
		return kube.Fields{"x-kubernetes-int-or-string": true}
	default:
		return structural(definitions[name].Schema, definitions)
	}

	out := kube.Fields{"type": s.Type[0]}
	if s.Format != "" {
		out["format"] = s.Format
	}
	if len(s.Required) > 0 {
		out["required"] = s.Required
	}
	if len(s.Enum) > 0 {
		out["enum"] = s.Enum
	}
	if s.Items != nil {
		out["items"] = structural(*s.Items.Schema, definitions)
	}
	if s.AdditionalProperties != nil {
		out["additionalProperties"] = structural(*s.AdditionalProperties.Schema, definitions)
	}
	if len(s.Properties) > 0 {
		properties := kube.Fields{}
		for name, property := range s.Properties {
			properties[name] = structural(property, definitions)
		}
		out["properties"] = properties
	}
	for key, value := range s.Extensions {
		if strings.HasPrefix(key, "x-kubernetes-list-") {
			out[key] = value
		}
	}
	return out
}
