package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// generator makes JSON for any field of the API. It finds the fields by reflection, so a new one is covered at once.
type generator struct{ *rand.Rand }

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func quoted(text string) string {
	encoded, _ := json.Marshal(text) // A string always encodes.
	return string(encoded)
}

// field descends to a random field, and returns its path and type.
func (g generator) field(t reflect.Type) (path []string, _ reflect.Type) {
	for {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
			return path, t
		}
		member := t.Field(g.IntN(t.NumField()))
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		// The server ignores most of these, so they would leave few draws for the spec.
		if (name == "" || name == "status") && g.IntN(10) > 0 {
			continue
		}
		if t = member.Type; name != "" {
			path = append(path, name)
		}
	}
}

// value is usually of the right type, and at its edges.
func (g generator) value(t reflect.Type) string {
	switch {
	case g.IntN(12) == 0, t == reflect.TypeFor[runtime.RawExtension]():
		return g.freeForm()
	case t.Kind() == reflect.Pointer:
		return g.value(t.Elem())
	case t == reflect.TypeFor[metav1.Time]():
		return quoted(oneOf(g, "9999-12-31T23:59:59-05:00", "9999-12-31T23:59:59Z", "0000-01-01T00:00:00+05:00", "0001-01-01T00:00:00Z", "2026-01-01T00:00:00.5+14:00"))
	case t == reflect.TypeFor[resource.Quantity]():
		return quoted(oneOf(g, "1", "1n", "0", "-1", "2Gi", "1.5Gi", "8Ei", "1e99", "1e-99", "1e999999999", " 1 ", strings.Repeat("9", 90)))
	case t == reflect.TypeFor[metav1.FieldsV1]():
		return oneOf(g, `{"f:spec":{"f:none":{}}}`, `{"f:spec":{"f:parameters":`+g.freeForm()+`}}`, `{"k:{\"a\":1e400}":{}}`, `{"v:[[":{}}`, `{"i:-1":{}}`)
	}
	switch t.Kind() {
	case reflect.String:
		return g.text()
	case reflect.Bool:
		return oneOf(g, "true", "false")
	case reflect.Slice:
		return "[" + g.repeat(func(int) string { return g.value(t.Elem()) }) + "]"
	case reflect.Map:
		return "{" + g.repeat(func(i int) string { return oneOf(g, quoted(fmt.Sprint("key-", i)), g.text()) + ":" + g.value(t.Elem()) }) + "}"
	case reflect.Struct:
		return g.entry(t)
	default:
		return g.number()
	}
}

// entry is an item of a list. Those of the metadata are valid but for one field, or none would be stored.
func (g generator) entry(t reflect.Type) string {
	valid := map[reflect.Type]string{
		reflect.TypeFor[metav1.ManagedFieldsEntry](): `"manager":"m","operation":"Update","apiVersion":"services.kube-dc.com/v1alpha1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:other":{}}},`,
		// No such kind is served, so the garbage collector leaves the object alone.
		reflect.TypeFor[metav1.OwnerReference](): `"apiVersion":"example.com/v1","kind":"Owner","name":"o","uid":"u",`,
	}[t]
	path, leaf := g.field(t)
	return "{" + valid + strings.TrimPrefix(nest(path, g.value(leaf)), "{")
}

func (g generator) repeat(item func(i int) string) string {
	items := make([]string, oneOf(g, 0, 1, 1, 1, 1, 2, 300))
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ",")
}

func (g generator) text() string {
	long := strings.Repeat(oneOf(g, "a", "<", "é", "%s", "1,", "\n"), oneOf(g, 63, 253, 1100, 17_000))
	return oneOf(g, quoted(long), quoted(oneOf(g, "", "db", "1", "true", "0o7", "~", "<<", "a: b", " a ", "\x00", "\x1b[2J", "\x7f", "\u0085", "\u2028", "\ufeff", "\uffff", "../x")),
		`"db"`, `"owner"`, `"Delete"`, `"\ud800"`, `"\ud83d\ude00"`, `"\/"`, "\"\xff\"")
}

func (g generator) number() string {
	return oneOf(g, "0", "1", "2", "-1", "1.5", "1e2", "2147483648", "9223372036854775808", "1e308", "1e400", "1e-400", "-0")
}

func (g generator) freeForm() string {
	depth := oneOf(g, 1, 14, 15, 30, 9990)
	leaf := oneOf(g, g.text(), g.number(), "null", "[]", "{"+g.text()+":1}", `{"a":1,"a":[]}`)
	return oneOf(g, leaf,
		`{"a":`+strings.Repeat("[", depth)+leaf+strings.Repeat("]", depth)+"}",
		strings.Repeat(`{"a":`, depth)+leaf+strings.Repeat("}", depth),
		`{"a":[`+strings.Repeat("0,", oneOf(g, 990, 20_000))+"0]}",
		`{"database":`+leaf+"}",
		`{"backup":{"retentionDays":`+g.number()+"}}",
		`{"backup":{"schedule":`+quoted(strings.Repeat(oneOf(g, "x", "\x01", "1,"), oneOf(g, 100, 17_000))+"0 2 * * *")+"}}",
		`{"postgresql":{"parameters":{`+oneOf(g, `"timezone"`, g.text())+":"+leaf+"}}}",
	)
}

// nest puts a value at a path, as in a merge patch.
func nest(path []string, value string) string {
	if len(path) == 0 {
		return value
	}
	return "{" + quoted(path[0]) + ":" + nest(path[1:], value) + "}"
}
