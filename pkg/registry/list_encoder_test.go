package registry

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func encodeJSON(t *testing.T, s runtime.NegotiatedSerializer, obj runtime.Object) string {
	t.Helper()
	info, _ := runtime.SerializerInfoForMediaType(s.SupportedMediaTypes(), runtime.ContentTypeJSON)
	data, err := runtime.Encode(s.EncoderForVersion(info.Serializer, v1alpha1.SchemeGroupVersion), obj)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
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
		{"a status", &metav1.Status{Message: "no"}},
	} {
		if got, want := encodeJSON(t, ours, step.obj), encodeJSON(t, Codecs, step.obj); got != want {
			t.Errorf("%s:\n got %s\nwant %s", step.name, got, want)
		}
	}
}

func TestEncodedItemsAreReusedWithinABound(t *testing.T) {
	e := &listEncoder{}
	item := &plane{ObjectMeta: metav1.ObjectMeta{Name: "first", UID: "1", ResourceVersion: "5"}}
	_, _ = e.encodeItem("planes", item)
	item.Name = "second"
	if data, _ := e.encodeItem("planes", item); !strings.Contains(string(data), "first") {
		t.Errorf("one version was encoded twice: %s", data)
	}

	e.keep(itemKey{uid: "2"}, encodedItem{json: make([]byte, maxEncodedBytes)})
	if len(e.encoded) != 1 {
		t.Errorf("%d bytes are kept", e.bytes)
	}
}
