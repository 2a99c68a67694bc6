package fastjson

import (
	"errors"
	"fmt"
	"math/rand"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/randfill"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned/scheme"
	"github.com/servicehub/servicehub/test/apitest"
)

var standard, _ = runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeJSON)

type refusing struct{}

func (refusing) Decode([]byte, *schema.GroupVersionKind, runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	return nil, nil, errors.New("the document was left to the standard decoder")
}

func TestEveryKindTakesTheQuickWayToTheSameObject(t *testing.T) {
	freeForm := func(serializer.CodecFactory) []any {
		return []any{func(raw *runtime.RawExtension, _ randfill.Continue) { *raw = *apitest.JSON(`{"key":[1,null]}`) }}
	}
	filler := fuzzer.FuzzerFor(fuzzer.MergeFuzzerFuncs(metafuzzer.Funcs, freeForm), rand.NewSource(1), scheme.Codecs)
	for name, kind := range scheme.Scheme.KnownTypes(v1alpha1.SchemeGroupVersion) {
		if kind.PkgPath() != reflect.TypeFor[v1alpha1.DataPlane]().PkgPath() {
			continue
		}
		for range 20 {
			obj := reflect.New(kind).Interface().(runtime.Object)
			filler.Fill(obj)
			obj.GetObjectKind().SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(name))
			data, err := runtime.Encode(standard.Serializer, obj)
			apitest.Check(t, err)
			want, wantErr := runtime.Decode(standard.Serializer, data)
			got, err := runtime.Decode(Decoder(refusing{}, scheme.Scheme), data)
			apitest.Check(t, errors.Join(wantErr, err))
			if !reflect.DeepEqual(want, got) {
				t.Fatalf("%s (-want +got):\n%s", name, cmp.Diff(want, got))
			}
		}
	}
}

func FuzzNoDocumentIsTreatedDifferently(f *testing.F) {
	const service = `{"apiVersion":"services.kube-dc.com/v1alpha1","kind":"ManagedService",`
	for _, document := range []string{
		service + `"metadata":{"name":"db","creationTimestamp":null,"labels":{"a":null},"finalizers":[]},"spec":{"compute":{"cpu":1e3}}}`,
		service + `"spec":null,"status":{"conditions":[null,{"lastTransitionTime":"2026-01-31T12:00:00+01:00"}]}}`,
		service + `"spec":{"parameters": { "a" : 1.0 }}}`,
		service + `"spec":{"parameters":{"a":1,"a":2}}}`,
		service + `"spec":{"unknown":1}}`,
		service + `"Spec":{"deletionProtection":true}}`,
		service + `"spec":{"deletion_protection":true}}`,
		service + `"spec":{"deletionProtection":true},"spec":{}}`,
		service + `"spec":{"deletionProtection":"true"}}`,
		service + `"spec":{"compute":{"cpu":"much"}}}`,
		service + `"metadata":{"generation":1.0}}`,
		service + `"metadata":{"generation":-0}}`,
		service + `"metadata":{"name":"` + "\xff" + `\ud800"}}`,
		service + `"kind":"ServiceBinding"}`,
		service + `"KIND":"ServiceBinding"}`,
		service + `"spec":{}} trailing`,
		service + `"spec":`,
		`{"apiVersion":"services.kube-dc.com/v1alpha1","kind":"ServiceBinding"}`,
		`{"apiVersion":"services.kube-dc.com/v1alpha1","kind":"Unknown"}`,
		`{"apiVersion":"services.kube-dc.com/v1alpha1","kind":"DeleteOptions","dryRun":["All"]}`,
		`{"apiVersion":"services.kube-dc.com/v1alpha1","apiVersion":"services.kube-dc.com/v1alpha1"}`,
		`{"apiVersion":"services.kube-dc.com/v1","kind":"ManagedService"}`,
		`{"apiVersion":"v1","kind":"Status"}`,
		`{"metadata":{"name":"db"}}`, `[]`, ``,
	} {
		f.Add(document)
	}
	// Either decoder would take minutes over such a quantity in a well-formed document.
	hugeExponent := regexp.MustCompile(`[eE][-+]?[0-9]{3}`)
	quick, _ := runtime.SerializerInfoForMediaType(Serializers(scheme.Codecs, scheme.Scheme).SupportedMediaTypes(), runtime.ContentTypeJSON)

	f.Fuzz(func(t *testing.T, document string) {
		if hugeExponent.MatchString(document) {
			return
		}
		decode := func(decoder runtime.Decoder, into runtime.Object) []any {
			if into != nil {
				into = into.DeepCopyObject()
			}
			obj, kind, err := decoder.Decode([]byte(document), new(v1alpha1.SchemeGroupVersion.WithKind("ManagedService")), into)
			// An error may quote an address.
			message, _, _ := strings.Cut(fmt.Sprint(err), "0x")
			return []any{obj, into, obj == into, kind, message}
		}
		for _, into := range []runtime.Object{
			nil, &v1alpha1.ManagedService{}, &v1alpha1.ManagedService{ObjectMeta: metav1.ObjectMeta{Namespace: "kept"}},
			&unstructured.Unstructured{}, &runtime.Unknown{},
		} {
			want := [][]any{decode(standard.Serializer, into), decode(standard.StrictSerializer, into)}
			got := [][]any{decode(quick.Serializer, into), decode(quick.StrictSerializer, into)}
			if !reflect.DeepEqual(want, got) {
				t.Errorf("into %T (-want +got):\n%s", into, cmp.Diff(want, got))
			}
		}
	})
}
