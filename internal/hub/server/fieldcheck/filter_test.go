package fieldcheck

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func nested(depth int) string {
	return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
}

func labels(count int) string {
	var members []string
	for i := range count {
		members = append(members, fmt.Sprintf(`"l%d":""`, i))
	}
	return `{"metadata":{"labels":{` + strings.Join(members, ",") + "}}}"
}

func parameters(value string) string { return `{"spec":{"parameters":` + value + "}}" }

func TestARequestIsHeldToEachLimitAndNoTighter(t *testing.T) {
	aliases := "a: &a " + strings.Repeat("x", 10_000) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]"
	managedAt := func(at string) string { return `{"metadata":{"managedFields":[{"time":"` + at + `"}]}}` }
	for name, c := range map[string]struct{ method, contentType, body, want string }{
		"the last second":            {body: managedAt("9999-12-31T23:59:59Z")},
		"a time past it":             {body: managedAt("9999-12-31T23:59:59-05:00"), want: "metadata.managedFields[0].time"},
		"a time before the first":    {body: managedAt("0000-01-01T00:00:00+05:00"), want: "years 1 to 9999"},
		"the largest unit":           {body: `{"spec":{"compute":{"cpu":"999E"}}}`},
		"a quantity past it":         {body: `{"spec":{"compute":{"cpu":"1000000P"}}}`, want: `spec.compute.cpu: Invalid value: "1000000P": is too large`},
		"the same as a number":       {body: `{"spec":{"compute":{"cpu":1000000000000000000000}}}`, want: "is too large"},
		"the deepest parameters":     {body: parameters(nested(16))},
		"one level more":             {body: parameters(nested(17)), want: "spec.parameters: Invalid value: may be nested at most 16 levels"},
		"thousands of levels":        {body: parameters(nested(9990)), want: "spec.parameters.a.0.0: Invalid value: the document may be nested at most 32"},
		"depth in an unknown field":  {body: `{"x":` + nested(40) + "}", want: "at most 32 levels"},
		"the most parameters":        {body: parameters(`{"a":[0` + strings.Repeat(",0", 997) + "]}")},
		"one value more":             {body: parameters(`{"a":[0` + strings.Repeat(",0", 998) + "]}"), want: "at most 1000 values"},
		"a document of many values":  {body: `{"x":[0` + strings.Repeat(",0", 10_000) + "]}", want: "at most 10000 values"},
		"extreme numbers that fit":   {body: parameters(`{"a":[1.7976931348623157e308,5e-324,0e999,-0.0,12345678901234567890]}`)},
		"a number that overflows":    {body: parameters(`{"a":1e400}`), want: "spec.parameters.a: Invalid value: a number must fit"},
		"a number that underflows":   {body: parameters(`{"a":1e-999999999}`), want: "a number must fit"},
		"a very long number":         {body: parameters(`{"a":0.` + strings.Repeat("1", 100) + "}"), want: "a number must fit"},
		"the most labels":            {body: labels(256)},
		"one label more":             {body: labels(257), want: "metadata.labels: Invalid value: may have at most 256 entries"},
		"a body over the limit":      {body: labels(150_000), want: "more than 256 KiB"},
		"text that YAML holds":       {body: parameters(`{"\u00e9\t":"\u0000\n\u2028\ud83d\ude00\ufeff"}`)},
		"text that it does not":      {body: parameters(`{"a":"\u007f"}`), want: "U+007F"},
		"a key that grows in JSON":   {body: parameters(`{"` + strings.Repeat("<", 200) + `":1}`), want: "a key may have at most 1000 bytes"},
		"a modest alias":             {contentType: "application/yaml", body: "a: &a x\nb: *a\nc: '0 2 * * *'"},
		"aliases of a long text":     {contentType: "application/yaml", body: aliases, want: "aliases expanded"},
		"an alias of itself":         {contentType: "application/yaml", body: "a: &a [*a]", want: "aliases expanded"},
		"aliases in a delete":        {method: http.MethodDelete, contentType: "application/yaml", body: aliases, want: "aliases expanded"},
		"aliases under a bad header": {method: http.MethodPatch, contentType: "application/apply-patch+yaml; a=1; a=2", body: aliases, want: "aliases expanded"},
		"a delete with no body":      {method: http.MethodDelete},
		"a patch that builds depth":  {method: http.MethodPatch, contentType: "application/json-patch+json", body: "[" + strings.Repeat(`{"op":"move","from":"/a","path":"/b/a"},`, 17) + "{}]", want: "at most 16 times"},
		"a long JSON patch":          {method: http.MethodPatch, contentType: "application/json-patch+json", body: "[{}" + strings.Repeat(",{}", 256) + "]", want: "at most 256"},
	} {
		r := httptest.NewRequest(cmp.Or(c.method, http.MethodPost), "/", strings.NewReader(c.body))
		r.Header.Set("Content-Type", c.contentType)
		err := Filter{
			GroupVersion: v1alpha1.SchemeGroupVersion, MaxBodyBytes: 3 << 20,
			TypeOf: func(string) reflect.Type { return reflect.TypeFor[v1alpha1.ManagedService]() },
		}.check(r.WithContext(request.WithRequestInfo(r.Context(), &request.RequestInfo{APIGroup: v1alpha1.GroupName, Namespace: "acme"})))
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestAnObjectIsHeldToTheSameLimits(t *testing.T) {
	for value, want := range map[string]string{
		nested(16): "", nested(17): "16 levels", `{"a":"\ud800"}`: "spec.parameters.a: Invalid value: must be valid UTF-8", "{\"a\":\"\xff\"}": "valid UTF-8",
	} {
		service := apitest.Service("db")
		service.Spec.Parameters = apitest.JSON(value)
		encoded, err := json.Marshal(service)
		apitest.Check(t, err)
		if errs := Object(service, encoded); (len(errs) == 0) != (want == "") || !strings.Contains(fmt.Sprint(errs), want) {
			t.Errorf("%q: got %v, want %q", value, errs, want)
		}
	}
}
