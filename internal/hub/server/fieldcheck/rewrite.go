package fieldcheck

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// rewritePatch turns a checked patch that the library would misread into one with the same meaning.
func rewritePatch(r *http.Request, patchType types.PatchType, kind reflect.Type, body []byte, document any) {
	switch {
	case patchType == types.ApplyYAMLPatchType:
		// The library compares quantities as text, so cpu: 1 would conflict with another manager's "1".
		if _, changed := withCanonicalQuantities(kind, document); !changed {
			return
		}
		// The server's decoder must still get to refuse a repeated key.
		if _, err := yaml.YAMLToJSONStrict(body); err == nil {
			body = encode(document)
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
	case patchType == types.StrategicMergePatchType && onlyMerges(kind, document):
		// The library cannot merge strategically inside a free-form field.
		r.Header.Set("Content-Type", string(types.MergePatchType))
	}
}

// withCanonicalQuantities writes each quantity as the server stores it. It changes objects and lists in place.
func withCanonicalQuantities(want reflect.Type, value any) (canonical any, changed bool) {
	if want == nil || value == nil {
		return value, false
	}
	visit := func(key string, child *any) {
		var childChanged bool
		*child, childChanged = withCanonicalQuantities(childType(want, key), *child)
		changed = changed || childChanged
	}
	switch value := value.(type) {
	case object:
		for i := range value {
			visit(value[i].key, &value[i].value)
		}
	case []any:
		for i := range value {
			visit("", &value[i])
		}
	default:
		if dereference(want) == quantityType {
			text, _ := value.(string)
			number, _ := value.(json.Number)
			if quantity, err := resource.ParseQuantity(strings.TrimSpace(text + string(number))); err == nil {
				return quantity.String(), quantity.String() != text
			}
		}
	}
	return value, changed
}

// onlyMerges reports whether a strategic merge patch means the same as a JSON merge patch.
// They differ in directives, and in the lists that have a type of ours.
func onlyMerges(want reflect.Type, value any) bool {
	switch value := value.(type) {
	case object:
		return !slices.ContainsFunc(value, func(m member) bool {
			var child reflect.Type
			if want != nil {
				child = childType(want, m.key)
			}
			return strings.HasPrefix(m.key, "$") || !onlyMerges(child, m.value)
		})
	case []any:
		return want == nil
	default:
		return true
	}
}

// MarshalJSON keeps the order of the keys.
func (o object) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(o))
	for i, m := range o {
		members[i] = slices.Concat(encode(m.key), []byte(":"), encode(m.value))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}
