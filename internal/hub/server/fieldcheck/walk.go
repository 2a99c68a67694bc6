package fieldcheck

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxErrors     = 20
	maxShownBytes = 100
)

var (
	quantityType    = reflect.TypeFor[resource.Quantity]()
	timeType        = reflect.TypeFor[metav1.Time]()
	freeFormType    = reflect.TypeFor[runtime.RawExtension]()
	unmarshalerType = reflect.TypeFor[json.Unmarshaler]()

	// Parsing a quantity takes time in proportion to its exponent.
	hugeExponent = regexp.MustCompile(`[eE][-+]?[0-9]{3}`)
)

// checkValue compares a JSON value with the Go type that it must decode into. It leaves unknown keys to the decoder.
func checkValue(path *field.Path, want reflect.Type, value any) field.ErrorList {
	if value == nil {
		return nil
	}
	want = dereference(want)
	if fix := mismatch(want, value); fix != "" {
		return field.ErrorList{field.Invalid(path, shown(value), fix)}
	}

	var errs field.ErrorList
	switch value := value.(type) {
	case object:
		for _, m := range value {
			if child := childType(want, m.key); child != nil && len(errs) < maxErrors {
				errs = append(errs, checkMember(path.Child(m.key), child, m)...)
			}
		}
	case []any:
		if child := childType(want, ""); child != nil {
			for i := 0; i < len(value) && len(errs) < maxErrors; i++ {
				errs = append(errs, checkValue(path.Index(i), child, value[i])...)
			}
		}
	}
	return errs
}

func checkMember(path *field.Path, want reflect.Type, m member) field.ErrorList {
	if dereference(want) != freeFormType {
		return checkValue(path, want, m.value)
	}
	if _, isObject := m.value.(object); m.key == "parameters" && !isObject && m.value != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must be an object, such as {database: orders}")}
	}
	if problem := cmp.Or(freeFormBounds[m.key], documentBounds).exceededBy(measure(m.value)); problem != "" {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, problem)}
	}
	return nil
}

// mismatch says what the value must be. It returns "" if the value has the right form.
func mismatch(want reflect.Type, value any) string {
	text, isText := value.(string)
	number, isNumber := value.(json.Number)
	_, isBool := value.(bool)
	members, isObject := value.(object)
	items, isList := value.([]any)

	switch {
	case want == quantityType:
		return quantityMismatch(text + string(number))
	case want == timeType:
		// A time is stored in UTC, where it must still have a year of four digits.
		at, err := time.Parse(time.RFC3339, text)
		return unless(err == nil && at.UTC().Year() >= 1 && at.UTC().Year() <= 9999,
			"must be an RFC 3339 time, such as 2026-01-31T12:00:00Z, within the years 1 to 9999 in UTC")
	case decodesItself(want):
		return ""
	case len(members)+len(items) > maxEntries:
		return fmt.Sprintf("may have at most %d entries", maxEntries)
	}
	switch want.Kind() {
	case reflect.String:
		return unless(isText, "must be a string"+unless(!isNumber && !isBool, fmt.Sprintf(`: write it in quotes, as "%v"`, shown(value))))
	case reflect.Bool:
		return unless(isBool, "must be true or false, without quotes")
	case reflect.Int32, reflect.Int64:
		_, err := strconv.ParseInt(string(number), 10, want.Bits())
		return unless(err == nil, fmt.Sprintf("must be a whole number of %d bits, without quotes", want.Bits()))
	case reflect.Slice:
		return unless(isList, "must be a list")
	case reflect.Struct, reflect.Map:
		return unless(isObject, "must be an object")
	default:
		return ""
	}
}

func quantityMismatch(text string) string {
	const malformed = "must be a quantity, such as 2, 500m or 20Gi"
	if len(text) > maxShownBytes || hugeExponent.MatchString(text) {
		return malformed
	}
	quantity, err := resource.ParseQuantity(strings.TrimSpace(text))
	if err != nil {
		return malformed
	}
	// The library has no unit above E, and then writes none: 2000E would be stored as 2.
	stored, err := resource.ParseQuantity(quantity.String())
	return unless(err == nil && stored.Equal(quantity), "is too large")
}

// childType is the type under a key of a struct or map, or of a list's items; nil if there is none.
func childType(parent reflect.Type, key string) reflect.Type {
	parent = dereference(parent)
	switch {
	case decodesItself(parent):
		return nil
	case parent.Kind() == reflect.Map, parent.Kind() == reflect.Slice:
		return parent.Elem()
	case parent.Kind() != reflect.Struct:
		return nil
	}
	return shapeOf(parent).members[key]
}

// shape caches what reflection says about a type. Reflecting for each value would cost more than decoding it.
type shape struct {
	decodesItself bool
	// members are a struct's, by JSON key.
	members map[string]reflect.Type
}

var shapes sync.Map

func shapeOf(t reflect.Type) shape {
	if known, ok := shapes.Load(t); ok {
		return known.(shape)
	}
	s := shape{decodesItself: reflect.PointerTo(t).Implements(unmarshalerType), members: map[string]reflect.Type{}}
	if t.Kind() == reflect.Struct && !s.decodesItself {
		for member := range t.Fields() {
			if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name == "" && member.Anonymous {
				maps.Copy(s.members, shapeOf(dereference(member.Type)).members)
			} else {
				s.members[name] = member.Type
			}
		}
	}
	shapes.Store(t, s)
	return s
}

// checkJSONPatch checks each operation's value against the type at its path.
func checkJSONPatch(kind reflect.Type, document any) field.ErrorList {
	operations, _ := document.([]any)
	if len(operations) > maxEntries {
		return field.ErrorList{field.TooMany(field.NewPath("patch"), len(operations), maxEntries)}
	}
	var errs field.ErrorList
	moves := 0
	for _, operation := range operations {
		pointer, _ := last(operation, "path").(string)
		verb := last(operation, "op")
		if verb == "copy" || verb == "move" {
			moves++
		}
		// These bound the depth that a patch can build before the object is checked.
		if moves > maxMoves || strings.Count(pointer, "/") > documentBounds.depth {
			return field.ErrorList{field.Forbidden(field.NewPath("patch"),
				fmt.Sprintf("may copy or move at most %d times, and name paths of at most %d levels", maxMoves, documentBounds.depth))}
		}
		var path *field.Path
		want := kind
		for _, key := range strings.Split(pointer, "/")[1:] {
			if want != nil {
				path, want = path.Child(key), childType(want, key)
			}
		}
		switch {
		case want == nil:
		case (verb == "copy" || verb == "move") && holdsQuantity(want):
			errs = append(errs, field.Forbidden(path, "a quantity cannot be copied or moved here; give its value with add or replace"))
		default:
			errs = append(errs, checkValue(path, want, last(operation, "value"))...)
		}
	}
	return errs
}

func holdsQuantity(t reflect.Type) bool {
	switch t = dereference(t); {
	case decodesItself(t):
		return t == quantityType
	case t.Kind() == reflect.Map, t.Kind() == reflect.Slice:
		return holdsQuantity(t.Elem())
	case t.Kind() == reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return holdsQuantity(f.Type) })
	default:
		return false
	}
}

func decodesItself(t reflect.Type) bool {
	return shapeOf(t).decodesItself
}

func dereference(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// shown returns the value to quote in an error. Only a short scalar is quoted.
func shown(value any) any {
	switch value.(type) {
	case object, []any:
		return field.OmitValueType{}
	}
	if len(fmt.Sprint(value)) > maxShownBytes {
		return field.OmitValueType{}
	}
	return value
}

func unless(ok bool, text string) string {
	if ok {
		return ""
	}
	return text
}
