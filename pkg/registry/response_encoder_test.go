package registry

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// encodings returns an object as compact JSON, indented JSON and YAML.
func encodings(t *testing.T, s runtime.NegotiatedSerializer, obj runtime.Object) (all [3]string) {
	t.Helper()
	asJSON, _ := runtime.SerializerInfoForMediaType(s.SupportedMediaTypes(), runtime.ContentTypeJSON)
	asYAML, _ := runtime.SerializerInfoForMediaType(s.SupportedMediaTypes(), runtime.ContentTypeYAML)
	for i, encoder := range []runtime.Encoder{asJSON.Serializer, asJSON.PrettySerializer, asYAML.Serializer} {
		if _, isTable := obj.(*metav1.Table); !isTable {
			encoder = s.EncoderForVersion(encoder, v1alpha1.SchemeGroupVersion)
		}
		data, err := runtime.Encode(encoder, obj)
		if err != nil {
			t.Fatal(err)
		}
		all[i] = string(data)
	}
	return all
}

// inKeyOrder sorts the YAML's keys, because responseEncoder puts a list's items last and the library does not.
func inKeyOrder(t *testing.T, all [3]string) [3]string {
	t.Helper()
	sorted, err := yaml.YAMLToJSONStrict([]byte(all[2]))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, all[2])
	}
	all[2] = string(sorted)
	return all
}

func TestListsAreEncodedAsTheLibraryWould(t *testing.T) {
	at := func(name string, uid types.UID, version string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, UID: uid, ResourceVersion: version, Annotations: map[string]string{"text": "<\"\u2028>"}}
	}
	planes := func(metas ...metav1.ObjectMeta) *v1alpha1.ServiceDataPlaneList {
		list := &v1alpha1.ServiceDataPlaneList{ListMeta: metav1.ListMeta{ResourceVersion: "9", Continue: "next"}}
		for _, m := range metas {
			list.Items = append(list.Items, plane{ObjectMeta: m})
		}
		return list
	}
	ours := newTextSerializer(newServingScheme())
	for _, step := range []struct {
		name string
		obj  runtime.Object
	}{
		{"no items", planes()},
		{"new items", planes(at("a", "1", "5"), at("b", "2", "5"))},
		{"the same again", planes(at("a", "1", "5"), at("b", "2", "5"))},
		{"a later version", planes(at("a", "1", "6"))},
		{"an earlier version", planes(at("a", "1", "5"))},
		{"a view with its source's UID", &v1alpha1.DataPlaneList{Items: []dataPlane{{ObjectMeta: at("a", "1", "5")}}}},
		{"items that were never stored", planes(at("a", "", ""), at("b", "", ""))},
		{"one object", &plane{ObjectMeta: at("a", "1", "5")}},
		{"a table", &metav1.Table{Rows: []metav1.TableRow{{Cells: []any{"a", 1}}, {Cells: []any{"true", 1.5}, Object: runtime.RawExtension{Object: &plane{}}}}}},
		{"a status", &metav1.Status{Message: "no"}},
	} {
		if got, want := inKeyOrder(t, encodings(t, ours, step.obj)), inKeyOrder(t, encodings(t, Codecs, step.obj)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", step.name, got, want)
		}
	}
}

func TestEncodedItemsAreReusedWithinABound(t *testing.T) {
	e, planes := &itemCache{}, v1alpha1.SchemeGroupVersion.WithKind("ServiceDataPlaneList")
	item := &plane{ObjectMeta: metav1.ObjectMeta{Name: "first", UID: "1", ResourceVersion: "5"}}
	_, _ = e.encode(planes, item)
	item.Name = "second"
	if data, _ := e.encode(planes, item); !strings.Contains(string(data), "first") {
		t.Errorf("one version was encoded twice: %s", data)
	}

	e.keep(itemKey{uid: "2"}, encodedItem{json: make([]byte, maxEncodedBytes)})
	if len(e.encoded) != 1 {
		t.Errorf("%d bytes are kept", e.bytes)
	}
}

func TestADeeplyNestedObjectIsServedWholeWithoutIndentation(t *testing.T) {
	const depth = 9000
	nested := strings.Repeat(`{"a":`, depth) + `"innermost"` + strings.Repeat("}", depth)
	old := service{Spec: v1alpha1.ManagedServiceSpec{Parameters: &runtime.RawExtension{Raw: []byte(nested)}}}
	for _, obj := range []runtime.Object{&old, &v1alpha1.ManagedServiceList{Items: []service{{}, old}}} {
		for i, text := range inKeyOrder(t, encodings(t, newTextSerializer(newServingScheme()), obj)) {
			if !strings.Contains(text, nested) || len(text) > 2*len(nested) {
				t.Errorf("encoding %d of a %T has %d bytes", i, obj, len(text))
			}
		}
	}
}

func TestAnErrorRepeatsLittleOfWhatItRefuses(t *testing.T) {
	long := "spec.name: " + strings.Repeat("x", 100_000) + ": must be short"
	status := &metav1.Status{Message: long, Details: &metav1.StatusDetails{Name: long, Causes: make([]metav1.StatusCause, 1000)}}
	status.Details.Causes[0].Message = long
	for i, text := range inKeyOrder(t, encodings(t, newTextSerializer(newServingScheme()), status)) {
		if len(text) > 8<<10 || strings.Count(text, "spec.name: ") != 3 || strings.Count(text, ": must be short") != 3 {
			t.Errorf("encoding %d has %d bytes, or has lost a message's start or end", i, len(text))
		}
	}
}
