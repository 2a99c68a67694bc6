package registry

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// lenient accepts what the library's decoder does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Unmarshal decodes JSON that the hub has encoded, and returns the kind that it states. It makes one pass over
// the data where the library's decoder makes four, and objects that it decodes share their repeated strings.
func Unmarshal(data []byte, into runtime.Object) (schema.GroupVersionKind, error) {
	err := json.Unmarshal(data, into, lenient)
	return into.GetObjectKind().GroupVersionKind(), err
}

// kindReader finds the kind of a request's body in one pass, where the library's makes two.
type kindReader struct{}

func (kindReader) Interpret(data []byte) (*schema.GroupVersionKind, error) {
	var stated metav1.TypeMeta
	if err := json.Unmarshal(data, &stated, lenient, json.MatchCaseInsensitiveNames(true)); err != nil {
		return nil, fmt.Errorf("cannot read the apiVersion and the kind: %w", err)
	}
	version, err := schema.ParseGroupVersion(stated.APIVersion)
	return new(version.WithKind(stated.Kind)), err
}

// recordDecoder decodes the values of one kind in etcd, and applies the kind's defaults.
type recordDecoder struct {
	example runtime.Object
}

func (d recordDecoder) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj := into
	if obj == nil {
		obj = d.example.DeepCopyObject()
	}
	kind, err := Unmarshal(data, obj)
	if err != nil {
		return nil, nil, err
	}
	if want := v1alpha1.SchemeGroupVersion.WithKind(kindOf(d.example)); kind != want {
		return nil, nil, fmt.Errorf("it is not a %s of %s", want.Kind, want.GroupVersion())
	}
	storageScheme.Default(obj)
	if into == nil {
		// The library converts such an object to the internal version, which has no kind.
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		// Only a watch of etcd keeps an object that was decoded this way, and it feeds the watch cache.
		ShareSchema(obj)
	}
	return obj, &kind, nil
}
