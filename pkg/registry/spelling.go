package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// The store skips a write only if the object encodes to the stored bytes. These functions
// undo what an update changes in those bytes without changing their meaning.

// keepSpelling replaces each value of a spec that means the same as the stored one with the stored one.
func keepSpelling[Spec any](spec, stored *Spec) {
	respell(reflect.ValueOf(spec).Elem(), reflect.ValueOf(stored).Elem())
}

func respell(value, stored reflect.Value) {
	switch {
	case !value.CanSet():
	case sameMeaning(value, stored):
		value.Set(stored)
	case value.Kind() == reflect.Pointer && !value.IsNil() && !stored.IsNil():
		respell(value.Elem(), stored.Elem())
	case value.Kind() == reflect.Struct:
		for i := range value.NumField() {
			respell(value.Field(i), stored.Field(i))
		}
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
		for i := range min(value.Len(), stored.Len()) {
			respell(value.Index(i), stored.Index(i))
		}
	}
}

func sameMeaning(value, stored reflect.Value) bool {
	switch typed := value.Interface().(type) {
	case resource.Quantity:
		return equality.Semantic.DeepEqual(typed, stored.Interface())
	case *runtime.RawExtension:
		return bytes.Equal(canonicalJSON(typed), canonicalJSON(stored.Interface()))
	default:
		// An empty object means the same as none.
		return value.Kind() == reflect.Pointer && value.IsNil() != stored.IsNil() &&
			bytes.Equal(canonicalJSON(typed), canonicalJSON(stored.Interface()))
	}
}

// canonicalJSON sorts keys, and writes each number in one way.
func canonicalJSON(value any) []byte {
	encoded, _ := json.Marshal(jsonTree(value))
	return encoded
}

// jsonTree returns an empty object for nil. The value was decoded from JSON, so no step fails.
func jsonTree(value any) any {
	encoded, _ := json.Marshal(value)
	var tree any
	if _ = utiljson.Unmarshal(encoded, &tree); tree == nil {
		return map[string]any{}
	}
	return tree
}

// keepLastApplied is for an update that leaves the spec as it is. It keeps kubectl's record of the last
// manifest if the new one differs only in the spelling of its quantities. A record with other fields must be stored,
// because kubectl removes those that a later manifest drops.
func keepLastApplied(obj, old metav1.Object) {
	const key = corev1.LastAppliedConfigAnnotation
	applied, stored := []byte(obj.GetAnnotations()[key]), []byte(old.GetAnnotations()[key])
	if bytes.Equal(applied, stored) {
		return
	}
	var manifest, oldManifest any
	if utiljson.Unmarshal(applied, &manifest) == nil && utiljson.Unmarshal(stored, &oldManifest) == nil && sameButForQuantities(manifest, oldManifest) {
		obj.GetAnnotations()[key] = string(stored)
	}
}

func sameButForQuantities(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameButForQuantities)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameButForQuantities)
	default:
		quantityA, okA := plainQuantity(a)
		quantityB, okB := plainQuantity(b)
		return a == b || (okA && okB && quantityA.Equal(quantityB))
	}
}

// withoutExponent keeps out the quantities that take minutes to parse.
var withoutExponent = regexp.MustCompile(`^[0-9.]{1,32}[A-Za-z]{0,2}$`)

func plainQuantity(value any) (resource.Quantity, bool) {
	text := fmt.Sprint(value)
	if !withoutExponent.MatchString(text) {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}

// keepManagedFields undoes the new time that a respelled apply gives its manager. The library's
// own attempt fails when that time changes the order of the entries.
func keepManagedFields[T object](obj, old T) {
	entries, oldEntries := obj.GetManagedFields(), old.GetManagedFields()
	isNew := func(entry metav1.ManagedFieldsEntry) bool {
		return !slices.ContainsFunc(oldEntries, func(oldEntry metav1.ManagedFieldsEntry) bool {
			entry.Time = oldEntry.Time
			return reflect.DeepEqual(entry, oldEntry)
		})
	}
	if len(entries) == 0 || len(entries) != len(oldEntries) || slices.ContainsFunc(entries, isNew) {
		return
	}
	// An applied object has its kind set and a stored one has not. The encoder sets it in both.
	obj.GetObjectKind().SetGroupVersionKind(old.GetObjectKind().GroupVersionKind())
	obj.SetManagedFields(oldEntries)
	if !equality.Semantic.DeepEqual(obj, old) {
		obj.SetManagedFields(entries)
	}
}
