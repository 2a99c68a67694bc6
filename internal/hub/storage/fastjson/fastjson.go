// Package fastjson decodes the API group's objects with JSON v2, which is
// quicker than the Kubernetes serializer.
//
// It takes only a flawless document. Anything else, such as an unknown or
// repeated key, goes to the Kubernetes serializer, so every error, warning and
// leniency is that serializer's.
package fastjson

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Decoder puts the quick way in front of standard, which must accept JSON.
func Decoder(standard runtime.Decoder, kinds runtime.ObjectCreater) runtime.Decoder {
	return decoder{standard: standard, kinds: kinds}
}

// Serializers returns standard with the quick way in front of its JSON decoders.
func Serializers(standard runtime.NegotiatedSerializer, kinds runtime.ObjectCreater) runtime.NegotiatedSerializer {
	mediaTypes := slices.Clone(standard.SupportedMediaTypes())
	for i := range mediaTypes {
		if info := &mediaTypes[i]; info.MediaType == runtime.ContentTypeJSON {
			info.Serializer = runtime.NewCodec(info.Serializer, Decoder(info.Serializer, kinds))
			info.StrictSerializer = runtime.NewCodec(info.StrictSerializer, Decoder(info.StrictSerializer, kinds))
		}
	}
	return serializers{NegotiatedSerializer: standard, mediaTypes: mediaTypes}
}

type serializers struct {
	runtime.NegotiatedSerializer
	mediaTypes []runtime.SerializerInfo
}

func (s serializers) SupportedMediaTypes() []runtime.SerializerInfo { return s.mediaTypes }

type decoder struct {
	standard runtime.Decoder
	kinds    runtime.ObjectCreater
}

func (d decoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	kind := leadingKind(data)
	// The syntax comes first, as in the standard decoder. A request's values are
	// checked beforehand only if it is well-formed, and some take minutes to parse.
	if kind.GroupVersion() != v1alpha1.SchemeGroupVersion || !jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true)) {
		return d.standard.Decode(data, defaults, into)
	}
	// A new object is filled, so that a failure leaves into as it was.
	obj, err := d.kinds.New(kind)
	if err != nil || !replaceable(into, obj) || json.Unmarshal(data, obj, json.RejectUnknownMembers(true)) != nil {
		return d.standard.Decode(data, defaults, into)
	}
	if into == nil {
		return obj, &kind, nil
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(obj).Elem())
	return into, &kind, nil
}

// replaceable is false for an object with content, into which the standard decoder would merge.
func replaceable(into, by runtime.Object) bool {
	return into == nil || reflect.TypeOf(into) == reflect.TypeOf(by) && reflect.ValueOf(into).Elem().IsZero()
}

// leadingKind reads a document's first two members, which is where Kubernetes
// clients put the kind and the version. What is not there stays empty.
func leadingKind(data []byte) schema.GroupVersionKind {
	// Given a Buffer, the decoder reads in place.
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data))
	next := func(want jsontext.Kind) string {
		if token, err := tokens.ReadToken(); err == nil && token.Kind() == want {
			return token.String()
		}
		return ""
	}
	if next('{') == "" {
		return schema.GroupVersionKind{}
	}
	var apiVersion, kind string
	for range 2 {
		switch next('"') {
		case "apiVersion":
			apiVersion = next('"')
		case "kind":
			kind = next('"')
		default:
			return schema.GroupVersionKind{}
		}
	}
	return schema.FromAPIVersionAndKind(apiVersion, kind)
}
