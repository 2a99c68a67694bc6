package registry_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/artifacts"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// applier writes one object in the ways of kubectl.
type applier struct {
	dynamic.ResourceInterface
	kind, name string
}

func newApplier(t *testing.T, s *servertest.Server, kind, name string) applier {
	t.Helper()
	client, err := dynamic.NewForConfig(s.Config)
	check(t, err)
	resource, _ := meta.UnsafeGuessKindToResource(v1alpha1.SchemeGroupVersion.WithKind(kind))
	namespace := ""
	if scoper, _ := s.Stores[resource.Resource].(rest.Scoper); scoper.NamespaceScoped() {
		namespace = apitest.Project
	}
	return applier{client.Resource(resource).Namespace(namespace), kind, name}
}

// manifest takes the members of the spec as YAML.
func (a applier) manifest(spec string) string {
	if a.kind == "ManagedService" {
		spec = "classRef: {name: postgresql}, planRef: {name: small}, " + spec
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", v1alpha1.SchemeGroupVersion, a.kind, a.name, spec)
}

func (a applier) tryServerSide(t *testing.T, manager, manifest string) (*unstructured.Unstructured, error) {
	return a.Patch(t.Context(), a.name, types.ApplyPatchType, []byte(manifest), metav1.PatchOptions{FieldManager: manager})
}

func (a applier) serverSide(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	applied, err := a.tryServerSide(t, "first", manifest)
	check(t, err)
	return applied
}

func (a applier) tryClientSide(t *testing.T, manifest string) (*unstructured.Unstructured, error) {
	t.Helper()
	record, err := yaml.YAMLToJSON([]byte(manifest))
	check(t, err)
	wanted := &unstructured.Unstructured{}
	check(t, wanted.UnmarshalJSON(record))
	check(t, unstructured.SetNestedField(wanted.Object, string(record), "metadata", "annotations", corev1.LastAppliedConfigAnnotation))
	live, err := a.Get(t.Context(), a.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return a.Create(t.Context(), wanted, metav1.CreateOptions{})
	}
	check(t, err)
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), toJSON(t, wanted), toJSON(t, live))
	check(t, err)
	return a.Patch(t.Context(), a.name, types.MergePatchType, patch, metav1.PatchOptions{})
}

func (a applier) clientSide(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	applied, err := a.tryClientSide(t, manifest)
	check(t, err)
	return applied
}

// backdate stands for the time between two applies, without which a new time in managedFields would not show.
// It adds a later manager, so that a new time would also change the order of the entries.
func (a applier) backdate(t *testing.T) *unstructured.Unstructured {
	t.Helper()
	live, err := a.tryServerSide(t, "other", fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, labels: {team: a}}", v1alpha1.SchemeGroupVersion, a.kind, a.name))
	check(t, err)
	entries := live.GetManagedFields()
	for i := range entries {
		entries[i].Time = new(metav1.Date(2026, time.January, 1+i, 0, 0, 0, 0, time.UTC))
	}
	live.SetManagedFields(entries)
	// New times alone would not be stored.
	live.SetFinalizers([]string{"example.com/backdated"})
	live, err = a.Update(t.Context(), live, metav1.UpdateOptions{FieldManager: "clock"})
	check(t, err)
	return live
}

func toJSON(t *testing.T, value any) []byte {
	t.Helper()
	encoded, err := json.Marshal(value)
	check(t, err)
	return encoded
}

var applyMethods = map[string]func(applier, *testing.T, string) *unstructured.Unstructured{
	"server-side": applier.serverSide, "client-side": applier.clientSide,
}

func TestAnApplyThatChangesNothingWritesNothing(t *testing.T) {
	s := servertest.Start(t)
	const target = "serviceRef: {name: db}, serviceUID: u, idempotencyKey: k, type: RestoreToNew, restore: {target: {name: copy, %s}}"
	for i, c := range []struct {
		kind      string
		spellings []string
	}{
		{"ManagedService", []string{`compute: {cpu: 1}`, `compute: {cpu: "1"}`, `compute: {cpu: 1000m}`, `compute: {cpu: 1.0}`}},
		{"ManagedService", []string{`compute: {cpu: 0.5}`, `compute: {cpu: 500m}`, `compute: {cpu: ".5"}`}},
		{"ManagedService", []string{`storage: {size: 1024Mi}`, `storage: {size: 1Gi}`, `storage: {size: 1073741824}`}},
		{"ManagedService", []string{`parameters: {b: 100, a: {d: "<", c: [1]}}`, `parameters: {a: {c: [1.0], d: "<"}, b: 1e2}`}},
		{"ManagedService", []string{`compute: {}, topology: {}, parameters: {}, maintenance: {applyImmediately: false}, deletionProtection: false, engineVersion: ""`}},
		{"ManagedService", []string{`storage: null, parameters: {postgresql: {parameters: {}}, backup: null}`}},
		{"ServiceOperation", []string{fmt.Sprintf(target, `compute: {cpu: 1}, parameters: {b: 1, a: 2}`), fmt.Sprintf(target, `compute: {cpu: 1000m}, parameters: {a: 2, b: 1}`)}},
		{"ManagedServiceClass", []string{`family: f, revision: "1", createOnlyParameters: [], parameterSchema: {type: object, maxProperties: 10}`,
			`family: f, revision: "1", createOnlyParameters: [], parameterSchema: {maxProperties: 1e1, type: object}`}},
	} {
		for method, apply := range applyMethods {
			a := newApplier(t, s, c.kind, fmt.Sprint(method, i))
			apply(a, t, a.manifest(c.spellings[0]))
			before := a.backdate(t)
			for _, spelling := range c.spellings {
				if after := apply(a, t, a.manifest(spelling)); after.GetResourceVersion() != before.GetResourceVersion() {
					t.Errorf("%s, {%s} after {%s} was written (-before +after):\n%s", method, spelling, c.spellings[0], cmp.Diff(before, after))
				}
			}
		}
	}
}

func TestApplyingAShippedManifestAgainWritesNothing(t *testing.T) {
	for _, folder := range []string{"catalog", "examples"} {
		objects, err := kube.Load(artifacts.Manifests, folder+"/*.yaml")
		check(t, err)
		for method, apply := range applyMethods {
			s := servertest.Start(t)
			for _, object := range objects {
				object.SetNamespace("")
				a := newApplier(t, s, object.GetKind(), object.GetName())
				// The manifests spell their quantities as the server does.
				manifest := strings.NewReplacer(`"cpu":"1"`, `"cpu":1`, `"2Gi"`, `"2048Mi"`, `00Gi"`, `00.0Gi"`).Replace(string(toJSON(t, object)))
				apply(a, t, manifest)
				if diff := cmp.Diff(a.backdate(t), apply(a, t, manifest)); diff != "" {
					t.Errorf("%s, %s %s (-before +after):\n%s", method, a.kind, a.name, diff)
				}
			}
		}
	}
}

// Such an edit changes who owns a field, so it is stored.
func TestStatingADefaultKeepsTheGeneration(t *testing.T) {
	s := servertest.Start(t)
	const stated = `compute: {}, storage: {}, parameters: {}, deletionProtection: false, deletionPolicy: Retain, placement: {mode: TenantCluster}`
	for method, apply := range applyMethods {
		for i, specs := range [][]string{{"", stated, "", "parameters: {postgresql: {parameters: {}}}"}, {stated, "", stated}} {
			a := newApplier(t, s, "ManagedService", fmt.Sprint(method, i))
			for _, spec := range specs {
				if generation := apply(a, t, a.manifest(spec)).GetGeneration(); generation != 1 {
					t.Errorf("%s, {%s}: generation %d", method, spec, generation)
				}
			}
		}
	}
}

func TestARealEditIsNeverTakenForASpelling(t *testing.T) {
	s := servertest.Start(t)
	for method, apply := range applyMethods {
		a := newApplier(t, s, "ManagedService", method)
		for i, spec := range []string{
			`compute: {cpu: 1}`, `compute: {cpu: 1001m}`, `compute: {memory: 1Gi}`, `compute: {memory: 1G}`, ``,
			`parameters: {a: 1.5}`, `parameters: {a: 1}`, `parameters: {a: "1"}`, `parameters: {a: 1000m}`,
			`parameters: {a: [1, 2], refused: {}}`, `parameters: {a: [1, 2]}`, `parameters: {a: [2, 1]}`,
		} {
			if generation := apply(a, t, a.manifest(spec)).GetGeneration(); generation != int64(i+1) {
				t.Fatalf("%s, {%s}: generation %d, want %d", method, spec, generation, i+1)
			}
		}
	}
}

func TestManagersThatSpellAQuantityDifferentlyDoNotConflict(t *testing.T) {
	a := newApplier(t, servertest.Start(t), "ManagedService", "db")
	a.clientSide(t, a.manifest(`compute: {cpu: 0.5, memory: 1024Mi}`))
	for _, manager := range []string{"first", "second"} {
		_, err := a.tryServerSide(t, manager, a.manifest(`compute: {cpu: 0.5, memory: 1024Mi}`))
		check(t, err)
	}
	_, err := a.Patch(t.Context(), a.name, types.ApplyPatchType, []byte(a.manifest(`compute: {cpu: 0.5, cpu: 0.5}`)),
		metav1.PatchOptions{FieldManager: "first", FieldValidation: metav1.FieldValidationStrict, Force: new(true)})
	if !apierrors.IsBadRequest(err) {
		t.Errorf("a repeated key: got %v", err)
	}
}

func TestParametersMergeByKey(t *testing.T) {
	a := newApplier(t, servertest.Start(t), "ManagedService", "db")
	expect := func(want string) {
		t.Helper()
		live, err := a.Get(t.Context(), a.name, metav1.GetOptions{})
		check(t, err)
		got, _, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", "parameters")
		if got := string(toJSON(t, got)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	second := func(spec string) error {
		_, err := a.tryServerSide(t, "second", a.manifest(spec))
		return err
	}

	a.serverSide(t, a.manifest(`parameters: {database: shop, postgresql: {parameters: {work_mem: 8MB}}}`))
	check(t, second(`parameters: {postgresql: {parameters: {jit: false}}, backup: {enabled: false}}`))
	expect(`{"backup":{"enabled":false},"database":"shop","postgresql":{"parameters":{"jit":false,"work_mem":"8MB"}}}`)
	if err := second(`parameters: {database: other}`); !apierrors.IsConflict(err) || !strings.Contains(err.Error(), ".spec.parameters.database") {
		t.Errorf("another manager's key: got %v", err)
	}

	// kubectl patch sends a strategic merge patch unless it is told otherwise.
	for _, value := range []string{`"1s"`, "null"} {
		_, err := a.Patch(t.Context(), a.name, types.StrategicMergePatchType, []byte(`{"spec":{"parameters":{"postgresql":{"parameters":{"lock_timeout":`+value+`}}}}}`), metav1.PatchOptions{})
		check(t, err)
	}
	check(t, second(""))
	expect(`{"database":"shop","postgresql":{"parameters":{"work_mem":"8MB"}}}`)
	a.serverSide(t, a.manifest(`parameters: {database: shop, postgresql: {parameters: {}}}`))
	expect(`{"database":"shop","postgresql":{}}`)

	// Another class may have other keys, and other types under the same keys.
	a.serverSide(t, a.manifest(`parameters: {database: [0, 1], postgresql: true, maxmemory: 1gb}`))
	expect(`{"database":[0,1],"maxmemory":"1gb","postgresql":true}`)
}
