package fieldcheck

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/internal/program/printable"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// FuzzFilter requires that a service which passes the filter decodes quickly, and can be stored and served again.
func FuzzFilter(f *testing.F) {
	contentTypes := []string{"application/json", "application/yaml",
		string(types.ApplyYAMLPatchType), string(types.MergePatchType), string(types.StrategicMergePatchType), string(types.JSONPatchType)}
	for i := range contentTypes {
		for _, body := range []string{
			`{"metadata":{"name":"a","labels":{"b":"c"},"creationTimestamp":"2026-01-02T03:04:05Z"},"spec":{"compute":{"cpu":"1e3","memory":2},"parameters":{"a":[1.5,null]}}}`,
			"metadata: &m {name: a}\nspec:\n  storage: {size: 1.5Gi}\n  topology: {instances: 0x2}\n  parameters: {<<: *m, b: !!binary aGk=}\n",
			`[{"op":"replace","path":"/spec/compute/cpu","value":"500m"},{"op":"copy","from":"/spec/parameters","path":"/spec/parameters/a~1b"}]`,
		} {
			f.Add(uint8(i), []byte(body))
		}
	}
	filter := Filter{GroupVersion: v1alpha1.SchemeGroupVersion, MaxBodyBytes: 3 << 20, TypeOf: func(string) reflect.Type { return reflect.TypeFor[v1alpha1.ManagedService]() }}
	f.Fuzz(func(t *testing.T, choice uint8, body []byte) {
		contentType := contentTypes[int(choice)%len(contentTypes)]
		r := httptest.NewRequest(http.MethodPatch, "/", bytes.NewReader(body))
		r.Header.Set("Content-Type", contentType)
		r = r.WithContext(request.WithRequestInfo(r.Context(), &request.RequestInfo{APIGroup: v1alpha1.GroupName, Namespace: "acme", Name: "db"}))
		defer time.AfterFunc(time.Minute, func() { panic("a small document has kept the decoders busy") }).Stop()
		if err := filter.check(r); err != nil {
			if message := strings.ReplaceAll(err.Error(), "\n", " "); message != printable.String(message) {
				t.Errorf("the refusal %q is not printable", message)
			}
			return
		}
		passed, _ := io.ReadAll(r.Body)
		if strings.HasSuffix(contentType, "yaml") {
			passed, _ = yaml.YAMLToJSON(passed)
		}
		var service, again v1alpha1.ManagedService
		if utiljson.Unmarshal(passed, &service) != nil {
			return
		}
		stored, err := json.Marshal(service)
		if err != nil || len(Object(&service, stored)) > 0 {
			return
		}
		if err := utiljson.Unmarshal(stored, &again); err != nil {
			t.Errorf("%s does not decode: %v", stored, err)
		}
		if _, err := yaml.JSONToYAML(stored); err != nil {
			t.Errorf("%s cannot be served as YAML: %v", stored, err)
		}
	})
}
