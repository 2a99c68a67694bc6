package registry

import (
	"context"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	nameField      = "metadata.name"
	namespaceField = "metadata.namespace"
)

// object is a pointer to one of the API's kinds.
type object interface {
	runtime.Object
	metav1.Object
}

// kind is all that differs between stored kinds. Fields marked optional may be left out.
type kind[T object, Spec, Status any] struct {
	resource   string
	shortNames []string
	namespaced bool
	// inHubNamespace marks a namespaced kind that no Project has.
	inHubNamespace bool
	// parts returns the object's spec and status. Each is written through its own endpoint.
	parts   func(T) (*Spec, *Status)
	columns []column[T]

	validate func(T) field.ErrorList
	// validateUpdate runs after validate, also for the status. Optional.
	validateUpdate func(obj, old T) field.ErrorList

	// irreplaceable is for kinds whose delete cannot be undone by a create. No refused update then makes a tool delete one.
	irreplaceable bool
	// createsStatus keeps the status of a create request. It is for kinds that only the hub creates.
	createsStatus bool
	// hubWritten omits managedFields until the object's first server-side apply.
	hubWritten bool
	// initialize sets the fields that the server owns on a valid new object. Optional.
	initialize func(ctx context.Context, obj T, dryRun bool) error
	// prepareUpdate sets the fields that the server owns, also in a status update. Optional.
	prepareUpdate func(ctx context.Context, obj, old T)
	// labels derives labels from the spec; a writer cannot change them. Optional.
	labels func(T) map[string]string

	// fields are what field selectors can name, beside the name and namespace. Optional.
	fields map[string]func(T) string
	// indexed names the entry of fields by which the watch cache indexes lists and watches. Optional.
	indexed string
}

// newObject returns an empty T.
func newObject[T object]() T {
	obj, _ := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	return obj
}

// as asserts the type of an object that the library has decoded for this very kind.
func as[T object](obj runtime.Object) T {
	typed, ok := obj.(T)
	if !ok {
		panic(fmt.Sprintf("got %T in place of %T", obj, typed))
	}
	return typed
}
