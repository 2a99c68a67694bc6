package fieldcheck

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestNoRouteLeadsAHugeExponentToTheDecoder(t *testing.T) {
	const huge, cpu = `"1e-2000000000"`, "spec.compute.cpu"
	service := reflect.TypeFor[v1alpha1.ManagedService]()
	for _, c := range []struct {
		mediaType, body, refused string
	}{
		{"json", `{"spec":{"compute":{"cpu":` + huge + `}}}`, cpu},
		{"json", `{"spec":{"compute":{"cpu":1E-2000000000}}}`, cpu},
		{"json", `{"spec":{"compute":{"cpu":` + huge + `,"cpu":"1"}}}`, cpu},
		{"json", `{"spec":{"compute":{"cpu":` + huge + `}},"spec":{}} trailing`, cpu},
		{"json", `{"status":{"effectiveConfiguration":{"size":{"cpu":` + huge + `}}}}`, "status.effectiveConfiguration.size.cpu"},
		{"yaml", "x: &x " + huge + "\nspec: {compute: {cpu: *x}}", cpu},
		{"patch", `[{"op":"add","path":"/spec/compute","value":{"cpu":` + huge + `}}]`, cpu},
		{"patch", `[{"op":"copy","from":"/metadata/annotations/x","path":"/spec/compute/cpu"}]`, cpu},
		{"patch", `[{"op":"move","from":"/spec/parameters","path":"/spec"}]`, "spec"},

		{"json", `{"metadata":{"annotations":{"commit":` + huge + `}},"spec":{"parameters":{"cpu":` + huge + `},"compute":{"cpu":1e3}}}`, ""},
		{"patch", `[{"op":"move","from":"/metadata/labels/a","path":"/metadata/labels/b"},{"op":"remove","path":"/spec/compute"}]`, ""},
		{"json", `{"spec":`, ""},
	} {
		mediaType := strings.Replace(c.mediaType, "patch", string(types.JSONPatchType), 1)
		body, err := asJSON([]byte(c.body), mediaType, maxNamespacedBodyBytes)
		if err != nil {
			t.Fatal(err)
		}
		_, errs := checkBody(service, body, mediaType)
		if (len(errs) == 0) != (c.refused == "") || (len(errs) > 0 && errs[0].Field != c.refused) {
			t.Errorf("%s: got %v, want %q refused", c.body, errs, c.refused)
		}
	}
}
