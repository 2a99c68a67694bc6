// Package parameters reads a service's free-form parameters and checks them
// against the JSON Schema of its class.
package parameters

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/lru"

	"github.com/servicehub/servicehub/internal/program/printable"
)

const (
	schemaURL = "urn:servicehub:parameters"
	// noParameters is the schema of a class that has none.
	noParameters = `{"type":"object","additionalProperties":false}`
	// A message that repeats a user's input stays short, whatever the input.
	maxProblems     = 5
	maxProblemBytes = 300
)

// Schema is a compiled parameter schema.
type Schema struct {
	root *jsonschema.Schema
}

// compiled maps a schema's text to its *Schema. Thousands of services share a handful.
var compiled = lru.New(64)

// Compile reads a schema. It never loads another document, from disk or network.
func Compile(raw *runtime.RawExtension) (*Schema, error) {
	text := string(rawOr(raw, noParameters))
	cached, _ := compiled.Get(text)
	if schema, ok := cached.(*Schema); ok {
		return schema, nil
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.AssertFormat()
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	schema := &Schema{}
	if schema.root, err = compiler.Compile(schemaURL); err != nil {
		return nil, err
	}
	compiled.Add(text, schema)
	return schema, nil
}

// Check returns an error that names each field of spec.parameters that the
// schema refuses. The same input always gives the same text.
func (s *Schema) Check(parameters *runtime.RawExtension) error {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(rawOr(parameters, "{}")))
	if err != nil {
		return fmt.Errorf("spec.parameters: %w", err)
	}
	var refused *jsonschema.ValidationError
	if err := s.root.Validate(document); !errors.As(err, &refused) {
		return err
	}
	problems := describe(refused, message.NewPrinter(language.English))
	slices.Sort(problems)
	return errors.New(strings.Join(problems[:min(len(problems), maxProblems)], "; "))
}

func describe(refused *jsonschema.ValidationError, printer *message.Printer) []string {
	if len(refused.Causes) == 0 {
		sortUnknownKeys(refused)
		path := strings.Join(append([]string{"spec.parameters"}, refused.InstanceLocation...), ".")
		if _, excluded := refused.ErrorKind.(*kind.Not); excluded {
			return []string{showable(path + ": this value is reserved, so choose another")}
		}
		return []string{showable(path + ": " + refused.ErrorKind.LocalizedString(printer))}
	}
	var problems []string
	for _, cause := range refused.Causes {
		problems = append(problems, describe(cause, printer)...)
	}
	return problems
}

// sortUnknownKeys undoes the map order in which the validator finds them.
func sortUnknownKeys(refused *jsonschema.ValidationError) {
	if unknown, ok := refused.ErrorKind.(*kind.AdditionalProperties); ok {
		slices.Sort(unknown.Properties)
	}
}

func showable(text string) string {
	if len(text) > maxProblemBytes {
		text = text[:maxProblemBytes] + "..."
	}
	return printable.String(text)
}

func rawOr(raw *runtime.RawExtension, fallback string) []byte {
	if raw == nil || len(raw.Raw) == 0 {
		return []byte(fallback)
	}
	return raw.Raw
}
