package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// ParameterInput starts the name of the input for a parameter. The parameter's own name follows.
const ParameterInput = "set:"

// ParameterType says how a parameter's value is typed.
type ParameterType string

// The types of parameters. A list is typed with commas.
const (
	TextParameter    ParameterType = "string"
	IntegerParameter ParameterType = "integer"
	NumberParameter  ParameterType = "number"
	BooleanParameter ParameterType = "boolean"
	ListParameter    ParameterType = "array"
)

// A Parameter is one value that an offering's schema allows in spec.parameters.
type Parameter struct {
	// Path is its keys below spec.parameters.
	Path        []string
	Type        ParameterType
	Description string
	// Default and Choices are as a user would type them.
	Default          string
	Choices          []string
	Minimum, Maximum json.Number
	// Restarts means that a change restarts the service.
	Restarts bool
}

// Name is the path with dots.
func (p Parameter) Name() string { return strings.Join(p.Path, ".") }

// schema is the part of JSON Schema that a form needs. The hub checks the rest.
type schema struct {
	Ref         string `json:"$ref"`
	Description string
	// Type is one name or a list of them.
	Type             any
	Default          any
	Enum             []any
	Minimum, Maximum json.Number
	Restarts         bool `json:"x-restarts"`
	// A schema can also be true or false, so the nested ones are decoded one by one.
	Items      json.RawMessage
	Properties map[string]json.RawMessage
}

// maxSchemaDepth ends a schema that refers to itself.
const maxSchemaDepth = 6

// ParametersOf lists the parameters of an offering: those at the top first, and then by their path. The offering may be nil.
func ParametersOf(offering *v1alpha1.ServiceOffering) []Parameter {
	if offering == nil || offering.Spec.ParameterSchema == nil {
		return nil
	}
	root := offering.Spec.ParameterSchema.Raw
	all := parametersBelow(root, root, nil)
	slices.SortStableFunc(all, func(a, b Parameter) int { return cmp.Compare(min(len(a.Path), 2), min(len(b.Path), 2)) })
	return all
}

func parametersBelow(root, raw json.RawMessage, path []string) (all []Parameter) {
	node, ok := readSchema(root, raw)
	if !ok || len(path) > maxSchemaDepth {
		return nil
	}
	if len(path) == 0 || node.Type == "object" || len(node.Properties) > 0 {
		for _, key := range slices.Sorted(maps.Keys(node.Properties)) {
			all = append(all, parametersBelow(root, node.Properties[key], append(slices.Clip(path), key))...)
		}
		return all
	}
	p := Parameter{Path: path, Type: TextParameter, Description: node.Description, Default: valueText(node.Default),
		Minimum: node.Minimum, Maximum: node.Maximum, Restarts: node.Restarts}
	if name, single := node.Type.(string); single {
		p.Type = ParameterType(name)
	}
	if items, ok := readSchema(root, node.Items); ok && p.Type == ListParameter {
		node.Enum = items.Enum
	}
	p.Choices = namesOf(node.Enum, valueText)
	return []Parameter{p}
}

// readSchema lays a schema over the one that it refers to.
func readSchema(root, raw json.RawMessage) (node schema, ok bool) {
	if json.Unmarshal(raw, &node) != nil {
		return node, false
	}
	pointer, local := strings.CutPrefix(node.Ref, "#/")
	if !local {
		return node, true
	}
	target := root
	for key := range strings.SplitSeq(pointer, "/") {
		var children map[string]json.RawMessage
		if json.Unmarshal(target, &children) != nil {
			return node, false
		}
		target = children[key]
	}
	return node, errors.Join(json.Unmarshal(target, &node), json.Unmarshal(raw, &node)) == nil
}

func valueText(value any) string {
	switch typed := value.(type) {
	case nil:
		return ""
	case []any:
		return strings.Join(namesOf(typed, valueText), ",")
	case float64:
		return strconv.FormatFloat(typed, 'f', -1, 64)
	default:
		return fmt.Sprint(value)
	}
}

// ValueIn returns the parameter's value as a user would type it. It is empty if there is none.
func (p Parameter) ValueIn(parameters *runtime.RawExtension) string {
	tree, _ := parameterTree(parameters) // The hub stores only objects.
	value, _, _ := unstructured.NestedFieldNoCopy(tree, p.Path...)
	return valueText(value)
}

func (p Parameter) parse(text string) (any, error) {
	switch p.Type {
	case IntegerParameter:
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			return number, nil
		}
		return nil, BadInput(ParameterInput+p.Name(), "must be a whole number, not %q", text)
	case NumberParameter:
		var number float64
		if json.Unmarshal([]byte(text), &number) == nil {
			return number, nil
		}
		return nil, BadInput(ParameterInput+p.Name(), "must be a number, not %q", text)
	case BooleanParameter:
		if value, known := map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}[strings.ToLower(text)]; known {
			return value, nil
		}
		return nil, BadInput(ParameterInput+p.Name(), "must be true or false, not %q", text)
	case ListParameter:
		items := []any{}
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
		return items, nil
	default:
		return text, nil
	}
}

func parameterTree(parameters *runtime.RawExtension) (tree map[string]any, err error) {
	if parameters != nil && len(parameters.Raw) > 0 {
		err = kjson.UnmarshalCaseSensitivePreserveInts(parameters.Raw, &tree)
	}
	if tree == nil {
		tree = map[string]any{}
	}
	return tree, err
}

// setParameters returns the base with the typed values, by their names. An empty value removes its parameter.
// A name that the offering does not list is sent as text, and the hub says whether it is allowed.
func setParameters(base *runtime.RawExtension, offering *v1alpha1.ServiceOffering, values map[string]string) (*runtime.RawExtension, error) {
	if len(values) == 0 {
		return base, nil
	}
	tree, err := parameterTree(base)
	known, errs := ParametersOf(offering), []error{err}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		p := Parameter{Path: strings.Split(name, ".")}
		if i := slices.IndexFunc(known, func(p Parameter) bool { return p.Name() == name }); i >= 0 {
			p = known[i]
		}
		if text := strings.TrimSpace(values[name]); text == "" {
			unstructured.RemoveNestedField(tree, p.Path...)
		} else if value, err := p.parse(text); err != nil {
			errs = append(errs, err)
		} else if unstructured.SetNestedField(tree, value, p.Path...) != nil {
			errs = append(errs, BadInput(ParameterInput+name, "is below a parameter that has a value of its own"))
		}
	}
	if dropEmptyObjects(tree); len(tree) == 0 {
		return nil, errors.Join(errs...)
	}
	raw, err := json.Marshal(tree)
	return &runtime.RawExtension{Raw: raw}, errors.Join(append(errs, err)...)
}
