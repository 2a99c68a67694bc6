package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// expect takes a want that starts with ! as a part of an error.
func expect(t *testing.T, input string, got any, err error, want string) {
	t.Helper()
	if part, fails := strings.CutPrefix(want, "!"); fails && (err == nil || !strings.Contains(err.Error(), part)) || !fails && (err != nil || fmt.Sprint(got) != want) {
		t.Errorf("%q: got %v and %v, want %s", input, got, err, want)
	}
}

func TestATimeIsNeverGuessed(t *testing.T) {
	now := time.Date(2026, 3, 2, 12, 0, 0, 5e8, time.UTC)
	for text, want := range map[string]string{
		"2026-03-02T09:30:00Z":          "09:30:00",
		" 2026-03-02t10:30:00+01:00 ":   "09:30:00",
		"2026-03-02 09:30:00.912345+00": "09:30:00",
		"2026-03-02 09:30 UTC":          "09:30:00",
		"15m":                           "11:45:00",
		"1h30m ago":                     "10:30:00",
		"2026-03-02T09:30:00":           "!with its zone",
		"2026-03-02 09:30 CET":          "!with its zone",
		"15":                            "!with its zone",
		"0s":                            "!with its zone",
	} {
		var got string
		at, err := ParseTime(text, now)
		if at != nil {
			got = at.Format("15:04:05.999")
		}
		expect(t, text, got, err, want)
	}
}

func TestASizeOfBytesNeedsItsUnit(t *testing.T) {
	for text, want := range map[string]string{
		"4Gi": "4Gi", "4 GiB": "4Gi", "1.5Gi": "1536Mi", "20G": "20G", "": "<nil>",
		"4": "!needs a unit", "512m": "!needs a unit", "4GB": "!such as", "-4Gi": "!such as", "1e999999999": "!such as",
		"1000000P": "!too large", "9000000Pi": "!too large",
	} {
		got, err := parseBytes("memory", text)
		expect(t, text, got, err, want)
	}
}

func TestTypedParametersGetTheSchemasTypes(t *testing.T) {
	offering := &v1alpha1.ServiceOffering{Spec: v1alpha1.ServiceOfferingSpec{ParameterSchema: &runtime.RawExtension{Raw: []byte(`{
		"properties": {
			"name": {"$ref": "#/$defs/name", "description": "Own."}, "removed": false, "loop": {"$ref": "#/$defs/loop"},
			"tags": {"type": "array", "items": {"enum": ["a", "b"]}},
			"backup": {"type": "object", "properties": {"days": {"type": "integer", "minimum": 1}, "on": {"type": "boolean"}}},
			"engine": {"properties": {"auto.cost": {"type": ["string", "number"]}}}
		},
		"$defs": {"name": {"type": "string", "default": "app", "description": "Shared."}, "loop": {"properties": {"again": {"$ref": "#/$defs/loop"}}}}
	}`)}}}
	listed := namesOf(ParametersOf(offering), func(p Parameter) string {
		return strings.Join(strings.Fields(fmt.Sprint(p.Name(), " ", p.Type, " ", p.Default, " ", p.Description, " ", p.Minimum, " ", strings.Join(p.Choices, "|"))), " ")
	})
	expect(t, "the schema", List(listed), nil, "name string app Own., tags array a|b, backup.days integer 1, backup.on boolean, engine.auto.cost string")

	base := &runtime.RawExtension{Raw: []byte(`{"backup":{"days":7},"name":"shop"}`)}
	for setting, want := range map[string]string{
		"name=007":           `{"backup":{"days":7},"name":"007"}`,
		"backup.days= 14":    `{"backup":{"days":14},"name":"shop"}`,
		"backup.days=":       `{"name":"shop"}`,
		"backup.on=No":       `{"backup":{"days":7,"on":false},"name":"shop"}`,
		"tags=a, b,":         `{"backup":{"days":7},"name":"shop","tags":["a","b"]}`,
		"engine.auto.cost=1": `{"backup":{"days":7},"engine":{"auto.cost":"1"},"name":"shop"}`,
		"backup.days=1.5":    "!whole number",
		"backup.on=maybe":    "!true or false",
		"name.first=x":       "!value of its own",
	} {
		name, value, _ := strings.Cut(setting, "=")
		got, err := setParameters(base, offering, map[string]string{name: value})
		expect(t, setting, string(got.Raw), err, want)
	}
}

func TestAnUpgradeGoesBackOnlyWhenToldTo(t *testing.T) {
	offering := &v1alpha1.ServiceOffering{Spec: v1alpha1.ServiceOfferingSpec{Images: []string{"pg:17.9", "pg:17.10", "pg:17.10-other", "pg:18.1", "pg:170.1"}}}
	for request, want := range map[string]string{
		"pg:17.9 to ": "pg:17.10", "pg:17.10-other to ": "pg:17.10-other", "pg:17.11 to 17": "pg:17.11", "pg:17.9 to v18": "pg:18.1",
		"pg:17.10 to 17.9": "pg:17.9", "pg:17.9 to mirror/pg:17.12": "mirror/pg:17.12", "pg:17.9 to 17.1": "!one of 17.10, 17.9",
	} {
		running, to, _ := strings.Cut(request, " to ")
		got, err := chooseRelease(releaseOf(running), offering, to)
		expect(t, request, got.Image, err, want)
	}
}
