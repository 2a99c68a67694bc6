package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/servicehub/servicehub/internal/hub/server/openapi"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const apiIntroduction = `# API reference

The kinds of ` + "`%s`" + `. ` + "`kubectl explain KIND`" + ` shows the same text, and [clients](../developers/clients.md) use the OpenAPI document that it comes from.

A field marked * is required wherever its parent is present. ` + "`[]`" + ` stands for each item of a list. A ` + "`Quantity`" + ` is a string such as ` + "`500m` or `20Gi`" + `, a ` + "`Time`" + ` is in RFC 3339, and ` + "`Condition` and `LabelSelector`" + ` are Kubernetes' own.

| Kind | Resource | Scope | Writable |
|---|---|---|---|
`

type kind struct {
	name, resource       string
	namespaced, writable bool
}

// schemas are an OpenAPI document's schemas, by name.
type schemas map[string]*spec.Schema

// groupPrefix starts the name of each schema of the API group.
var groupPrefix = strings.TrimSuffix(v1alpha1.DataPlane{}.OpenAPIModelName(), "DataPlane")

func apiReference(document []byte) ([]byte, error) {
	var api spec3.OpenAPI
	if err := json.Unmarshal(document, &api); err != nil {
		return nil, err
	}
	kinds, err := kindsOf(api)
	if err != nil {
		return nil, err
	}
	page := bytes.NewBufferString(generatedNote)
	fmt.Fprintf(page, apiIntroduction, v1alpha1.SchemeGroupVersion)
	for _, k := range kinds {
		fmt.Fprintf(page, "| [%s](#%s) | `%s` | %s | %s |\n", k.name, strings.ToLower(k.name), k.resource,
			either(k.namespaced, "Namespace", "Cluster"), either(k.writable, "By role", "No: a view"))
	}
	all := schemas(api.Components.Schemas)
	for _, k := range kinds {
		root := all[groupPrefix+k.name]
		fmt.Fprintf(page, "\n## %s\n\n%s\n\n| Field | Type | Description |\n|---|---|---|\n", k.name, prose(root.Description))
		all.writeFields(page, "", root)
	}
	return page.Bytes(), nil
}

// kindsOf finds each kind by the path of one of its objects.
func kindsOf(api spec3.OpenAPI) ([]kind, error) {
	var kinds []kind
	for route, item := range api.Paths.Paths {
		if !strings.HasSuffix(route, "/{name}") || strings.Contains(route, "/watch/") {
			continue
		}
		var served struct{ Kind string }
		if err := item.Get.Extensions.GetObject("x-kubernetes-group-version-kind", &served); err != nil {
			return nil, fmt.Errorf("%s: %w", route, err)
		}
		kinds = append(kinds, kind{
			name: served.Kind, resource: path.Base(path.Dir(route)),
			namespaced: strings.Contains(route, "{namespace}"), writable: item.Patch != nil,
		})
	}
	slices.SortFunc(kinds, func(a, b kind) int { return strings.Compare(a.name, b.name) })
	return kinds, nil
}

// writeFields gives every field a row under its full path, so that one search finds it.
func (all schemas) writeFields(page *bytes.Buffer, prefix string, object *spec.Schema) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		if prefix == "" && slices.Contains([]string{"apiVersion", "kind", "metadata"}, name) {
			continue
		}
		field := object.Properties[name]
		typeName, nested := all.typeOf(&field)
		fmt.Fprintf(page, "| `%s%s`%s | %s | %s%s |\n", prefix, name, either(slices.Contains(object.Required, name), " *", ""),
			typeName, prose(field.Description), values(&field))
		if nested != nil {
			all.writeFields(page, prefix+name+either(field.Items != nil, "[].", "."), nested)
		}
	}
}

// typeOf also returns the schema of an object whose fields belong on the page.
func (all schemas) typeOf(field *spec.Schema) (name string, nested *spec.Schema) {
	if len(field.AllOf) == 1 {
		field = &field.AllOf[0]
	}
	switch model := path.Base(field.Ref.String()); {
	case strings.HasSuffix(model, ".RawExtension"), model == openapi.ParametersModel:
		return "JSON", nil
	case strings.HasPrefix(model, groupPrefix):
		return "object", all[model]
	case all[model] != nil:
		return strings.TrimPrefix(path.Ext(model), "."), nil
	case field.Items != nil:
		name, nested = all.typeOf(field.Items.Schema)
		return "list of " + name, nested
	case field.AdditionalProperties != nil:
		name, _ = all.typeOf(field.AdditionalProperties.Schema)
		return "map of " + name, nil
	default:
		return strings.Join(field.Type, " or "), nil
	}
}

func values(field *spec.Schema) string {
	if field.Items != nil {
		field = field.Items.Schema
	}
	var quoted []string
	for _, value := range field.Enum {
		quoted = append(quoted, fmt.Sprintf("`%v`", value))
	}
	return either(len(quoted) > 0, " Values: "+strings.Join(quoted, ", ")+".", "")
}

// prose makes a description safe in a table cell.
func prose(description string) string {
	description, _, _ = strings.Cut(description, "\n\nPossible enum values:")
	return strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`).Replace(strings.Join(strings.Fields(description), " "))
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
