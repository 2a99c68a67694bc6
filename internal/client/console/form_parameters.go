package console

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// parameterFields are those that an offering's schema gives.
type parameterFields []*field

// addParameters adds a field for each parameter, in a group for each object of the schema. An empty field leaves its parameter to the default.
func addParameters(f *form, offering *v1alpha1.ServiceOffering, current *runtime.RawExtension) (fields parameterFields) {
	groups := map[string]*group{}
	for _, p := range jobs.ParametersOf(offering) {
		if len(p.Choices) == 1 && p.Type != jobs.ListParameter {
			continue // There is nothing to choose.
		}
		title := "Database"
		if len(p.Path) > 1 {
			title = capitalized(strings.Join(p.Path[:len(p.Path)-1], " "))
			title = strings.Replace(title, "Postgresql", "PostgreSQL", 1)
		}
		if groups[title] == nil {
			groups[title] = f.group(title)
			groups[title].Folded = true
		}
		fields = append(fields, groups[title].add(parameterField(p, p.ValueIn(current))))
	}
	return fields
}

func parameterField(p jobs.Parameter, value string) field {
	f := field{Kind: textField, Name: jobs.ParameterInput + p.Name(), Label: p.Path[len(p.Path)-1], Help: p.Description, Initial: value, Placeholder: p.Default}
	// A name with underscores is the engine's own, and people look for it as it is.
	if !strings.Contains(f.Label, "_") && len(p.Path) < 3 {
		f.Label = words(f.Label)
	}
	if p.Restarts {
		f.Help += " A change restarts the database."
	}
	byDefault := option{Label: "Default"}
	if p.Default != "" {
		byDefault.Label += " (" + strings.NewReplacer("true", "yes", "false", "no").Replace(p.Default) + ")"
	}
	switch {
	case p.Type == jobs.ListParameter && len(p.Choices) > 0:
		// A value that the plan no longer offers must not be dropped by a form that cannot show it.
		f.Kind, f.Options = tagsField, optionsOf(jobs.Union(p.Choices, strings.FieldsFunc(value, func(r rune) bool { return r == ',' })))
	case p.Type == jobs.BooleanParameter:
		f.Kind, f.Options = selectField, []option{byDefault, {Value: "true", Label: "Yes"}, {Value: "false", Label: "No"}}
	case len(p.Choices) > 0 && (value == "" || slices.Contains(p.Choices, value)):
		f.Kind, f.Options = selectField, append([]option{byDefault}, optionsOf(p.Choices)...)
	case p.Type == jobs.IntegerParameter:
		if f.Kind = numberField; p.Minimum != "" && p.Maximum != "" {
			f.Help += " From " + p.Minimum.String() + " to " + p.Maximum.String() + "."
		}
	}
	return f
}

// changed returns the values that the user has changed, by their parameter's name.
func (fields parameterFields) changed() map[string]string {
	values := map[string]string{}
	for _, f := range fields {
		if f.changed() {
			values[strings.TrimPrefix(f.Name, jobs.ParameterInput)] = f.Value
		}
	}
	return values
}
