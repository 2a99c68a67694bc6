package parameters

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	kjson "sigs.k8s.io/json"
)

// Values are a service's parameters.
type Values struct {
	tree map[string]any
	// Backup and Expose are the parameters that the hub acts on itself, in every family.
	Backup Backup
	Expose Expose
}

// Backup is parameters.backup. What it leaves out comes from the plan.
type Backup struct {
	Enabled       *bool  `json:"enabled"`
	Schedule      string `json:"schedule"`
	RetentionDays *int32 `json:"retentionDays"`
	// VerifyEveryDays is 0 for never.
	VerifyEveryDays int32 `json:"verifyEveryDays"`
}

// Expose is parameters.expose.
type Expose struct {
	Type string `json:"type"`
}

// IsObject reports whether raw is absent or a JSON object.
func IsObject(raw *runtime.RawExtension) bool {
	var object map[string]json.RawMessage
	return json.Unmarshal(rawOr(raw, "{}"), &object) == nil
}

// Parse reads parameters. Absent ones are an empty object.
func Parse(raw *runtime.RawExtension) (Values, error) {
	var tree map[string]any
	var known struct {
		Backup Backup `json:"backup"`
		Expose Expose `json:"expose"`
	}
	data := rawOr(raw, "{}")
	err := errors.Join(json.Unmarshal(data, &tree), kjson.UnmarshalCaseSensitivePreserveInts(data, &known))
	return Values{tree: tree, Backup: known.Backup, Expose: known.Expose}, err
}

// Has reports whether the dotted path is set.
func (v Values) Has(path string) bool {
	return v.at(path) != nil
}

// IsFalse reports whether the dotted path is set to false.
func (v Values) IsFalse(path string) bool {
	value, ok := v.at(path).(bool)
	return ok && !value
}

// Text returns the string at the dotted path, or the fallback.
func (v Values) Text(path, fallback string) string {
	if value, ok := v.at(path).(string); ok {
		return value
	}
	return fallback
}

// Scalars returns the object at the dotted path, with each value as text. People write numbers and booleans bare.
func (v Values) Scalars(path string) map[string]string {
	object, _ := v.at(path).(map[string]any)
	texts := map[string]string{}
	for key, value := range object {
		texts[key] = text(value)
	}
	return texts
}

func text(value any) string {
	if number, ok := value.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// With returns the parameters with a string set at each of the dotted paths.
func (v Values) With(texts map[string]string) *runtime.RawExtension {
	tree := v.tree
	for path, text := range texts {
		tree = with(tree, path, text)
	}
	// The tree was decoded from JSON, so it encodes.
	raw, _ := json.Marshal(tree)
	return &runtime.RawExtension{Raw: raw}
}

func with(tree map[string]any, path string, value any) map[string]any {
	edited := map[string]any{}
	maps.Copy(edited, tree)
	if key, rest, nested := strings.Cut(path, "."); nested {
		child, _ := tree[key].(map[string]any)
		edited[key] = with(child, rest, value)
	} else {
		edited[key] = value
	}
	return edited
}

// Without returns the parameters with nothing at the dotted path.
func (v Values) Without(path string) Values {
	// over copies every object, so this deletes from a tree of its own.
	v.tree = over(v.tree, nil)
	unstructured.RemoveNestedField(v.tree, strings.Split(path, ".")...)
	return v
}

// Reverted returns the parameters with the earlier ones' value, or none, at each of the dotted paths.
func (v Values) Reverted(paths []string, earlier Values) *runtime.RawExtension {
	for _, path := range paths {
		if v = v.Without(path); earlier.Has(path) {
			v.tree = with(v.tree, path, earlier.at(path))
		}
	}
	return v.Over(Values{})
}

// Over returns these parameters laid over the base: of two objects at one path it keeps both's keys, and of other values its own.
func (v Values) Over(base Values) *runtime.RawExtension {
	// The trees were decoded from JSON, so this encodes.
	raw, _ := json.Marshal(over(v.tree, base.tree))
	return &runtime.RawExtension{Raw: raw}
}

func over(top, base map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, base)
	for key, value := range top {
		if object, nested := value.(map[string]any); nested {
			below, _ := base[key].(map[string]any)
			value = over(object, below)
		}
		merged[key] = value
	}
	return merged
}

// Differences returns, in order, the dotted paths at which the two have different values. 200 and "200" do not differ, nor does an empty object from none.
func (v Values) Differences(other Values) []string {
	own, others := map[string]string{}, map[string]string{}
	flatten("", v.tree, own)
	flatten("", other.tree, others)
	paths := sets.KeySet(own).Union(sets.KeySet(others))
	return slices.DeleteFunc(sets.List(paths), func(path string) bool { return own[path] == others[path] })
}

// Spelled returns the value at one of the paths that Differences returns, as text. It is empty if there is none.
func (v Values) Spelled(path string) string {
	values := map[string]string{}
	flatten("", v.tree, values)
	return values[path]
}

func flatten(prefix string, tree map[string]any, into map[string]string) {
	for key, value := range tree {
		if object, nested := value.(map[string]any); nested {
			flatten(prefix+key+".", object, into)
		} else if value != nil {
			into[prefix+key] = text(value)
		}
	}
}

// SameAt reports whether both have the same value, or none, at the dotted path.
func (v Values) SameAt(path string, other Values) bool {
	return reflect.DeepEqual(v.at(path), other.at(path))
}

func (v Values) at(path string) any {
	var value any = v.tree
	for key := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// Equal reports whether two JSON documents differ at most in spacing and key order.
func Equal(a, b *runtime.RawExtension) bool {
	rawA, rawB := rawOr(a, "{}"), rawOr(b, "{}")
	var left, right any
	return bytes.Equal(rawA, rawB) ||
		json.Unmarshal(rawA, &left) == nil && json.Unmarshal(rawB, &right) == nil && reflect.DeepEqual(left, right)
}
