package registry

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	metainternalversionscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

var storageScheme = newServingScheme()

// Codecs encode and decode the API group, for etcd and for clients.
var Codecs = serializer.NewCodecFactory(storageScheme)

// newServingScheme registers the same types as the served and the internal version.
func newServingScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	utilruntime.Must(scheme.SetVersionPriority(v1alpha1.SchemeGroupVersion))

	internal := schema.GroupVersion{Group: v1alpha1.GroupName, Version: runtime.APIVersionInternal}
	ours := reflect.TypeFor[v1alpha1.DataPlane]().PkgPath()
	for _, known := range scheme.KnownTypes(v1alpha1.SchemeGroupVersion) {
		if obj, ok := reflect.New(known).Interface().(runtime.Object); ok && known.PkgPath() == ours {
			scheme.AddKnownTypes(internal, obj)
		}
	}

	core := schema.GroupVersion{Version: "v1"}
	metav1.AddToGroupVersion(scheme, core)
	scheme.AddUnversionedTypes(core,
		&metav1.Status{}, &metav1.APIVersions{}, &metav1.APIGroupList{}, &metav1.APIGroup{}, &metav1.APIResourceList{})
	return scheme
}

// textSerializer leaves protobuf out. The types cannot be encoded in it, and a
// client that is offered it does not fall back to JSON.
type textSerializer struct {
	runtime.NegotiatedSerializer
	mediaTypes []runtime.SerializerInfo
}

func newTextSerializer(scheme *runtime.Scheme) textSerializer {
	s, items := textSerializer{NegotiatedSerializer: Codecs}, &itemCache{}
	for _, info := range Codecs.SupportedMediaTypes() {
		if !info.EncodesAsText {
			continue
		}
		isYAML := info.MediaType == runtime.ContentTypeYAML
		info.Serializer = runtime.NewCodec(info.Serializer, requestDecoder(scheme, json.SerializerOptions{Yaml: isYAML}))
		info.StrictSerializer = runtime.NewCodec(info.StrictSerializer, requestDecoder(scheme, json.SerializerOptions{Yaml: isYAML, Strict: true}))
		s.mediaTypes = append(s.mediaTypes, withResponseEncoders(info, items))
	}
	encodeTablesByItem()
	return s
}

// encodeTablesByItem changes a global variable of the library. The library encodes tables
// and metadata lists with that variable's serializers, and has no option for others.
var encodeTablesByItem = sync.OnceFunc(func() {
	mediaTypes := metainternalversionscheme.Codecs.SupportedMediaTypes()
	for i, info := range mediaTypes {
		mediaTypes[i] = withResponseEncoders(info, &itemCache{})
	}
})

func withResponseEncoders(info runtime.SerializerInfo, items *itemCache) runtime.SerializerInfo {
	switch info.MediaType {
	case runtime.ContentTypeYAML:
		info.Serializer = responseEncoder{info.Serializer, blockYAML{}, items}
	case runtime.ContentTypeJSON:
		info.Serializer = responseEncoder{info.Serializer, compactJSON{}, items}
		info.PrettySerializer = responseEncoder{info.PrettySerializer, indentedJSON{}, items}
	}
	return info
}

func requestDecoder(scheme *runtime.Scheme, options json.SerializerOptions) runtime.Decoder {
	return json.NewSerializerWithOptions(kindReader{}, noOtherKind{}, scheme, options)
}

// noOtherKind refuses a body whose kind differs from its resource's. Package fieldcheck
// checked the body against the resource's kind, so it is unsafe to decode as another.
type noOtherKind struct{}

func (noOtherKind) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	return nil, fmt.Errorf("kind %q of apiVersion %q does not belong to this resource", kind.Kind, kind.GroupVersion())
}

func (s textSerializer) SupportedMediaTypes() []runtime.SerializerInfo { return s.mediaTypes }

// allowFieldSelectors makes a selector on any other field a bad request.
func (b *builder) allowFieldSelectors(obj runtime.Object, fields []string) {
	fields = slices.Sorted(slices.Values(append(fields, nameField, namespaceField)))
	kind := v1alpha1.SchemeGroupVersion.WithKind(kindOf(obj))
	b.errs = append(b.errs, b.scheme.AddFieldLabelConversionFunc(kind, func(field, value string) (string, string, error) {
		if !slices.Contains(fields, field) {
			return "", "", fmt.Errorf("%q is not a known field selector: use one of %s", field, strings.Join(fields, ", "))
		}
		return field, value, nil
	}))
}

// emptyList panics if the list of obj's kind is missing from v1alpha1.AddToScheme.
func (b *builder) emptyList(obj runtime.Object) runtime.Object {
	list, err := b.scheme.New(v1alpha1.SchemeGroupVersion.WithKind(kindOf(obj) + "List"))
	utilruntime.Must(err)
	return list
}

func kindOf(obj runtime.Object) string {
	return reflect.TypeOf(obj).Elem().Name()
}
