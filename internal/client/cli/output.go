package cli

import (
	"encoding/json"
	"errors"
	"reflect"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// format is the -o flag. Empty is text for people.
type format string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if *f = format(value); *f != formatJSON && *f != formatYAML {
		return errors.New("use json or yaml")
	}
	return nil
}

func (f *format) addTo(command *cobra.Command, what string) {
	command.Flags().VarP(f, "output", "o", "Print "+what+" as json or yaml.")
	completeFlag(command, "output", choices(string(formatJSON), string(formatYAML)))
}

// print leaves out managed fields, as kubectl does. YAML takes several objects as a stream.
func (f format) print(s *session, objects ...runtime.Object) error {
	var printer printers.ResourcePrinter = &printers.JSONPrinter{}
	if f == formatYAML {
		printer = &printers.YAMLPrinter{}
	}
	for _, object := range objects {
		if err := printer.PrintObj(complete(object), s.out.to); err != nil {
			return err
		}
	}
	return nil
}

func (f format) printList(s *session, objects []runtime.Object) error {
	list := &metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []runtime.RawExtension{}}
	for _, object := range objects {
		list.Items = append(list.Items, runtime.RawExtension{Object: complete(object)})
	}
	return f.print(s, list)
}

// encode prints a result that is no API object.
func (f format) encode(s *session, result any) error {
	document, err := json.MarshalIndent(result, "", "    ")
	document = append(document, '\n')
	if f == formatYAML {
		document, err = yaml.Marshal(result)
	}
	if err == nil {
		_, err = s.out.to.Write(document)
	}
	return err
}

// complete returns a copy with the kind, which the typed client drops, and without managed fields.
func complete(object runtime.Object) runtime.Object {
	object = object.DeepCopyObject()
	if kind := object.GetObjectKind(); kind.GroupVersionKind().Empty() {
		kind.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(reflect.TypeOf(object).Elem().Name()))
	}
	if named, ok := object.(metav1.Object); ok {
		named.SetManagedFields(nil)
	}
	return object
}

// statusScreen is where to say what was done: standard output, unless -o reserves that for the result.
func (f format) statusScreen(s *session) *screen {
	if f == "" {
		return s.out
	}
	return s.log
}
