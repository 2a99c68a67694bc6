package registry

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/servicehub/servicehub/internal/hub/storage/compact"
	"github.com/servicehub/servicehub/internal/hub/storage/fastjson"
)

// storedDecoder decodes stored objects sooner, and makes what the watch caches
// hold smaller. What etcd holds stays as it is.
func storedDecoder(kinds runtime.ObjectCreater) runtime.Decoder {
	return compactDecoder{Codecs.DecoderToVersion(fastjson.Decoder(Codecs.UniversalDeserializer(), kinds), runtime.InternalGroupVersioner)}
}

type compactDecoder struct {
	runtime.Decoder
}

func (c compactDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj, kind, err := c.Decoder.Decode(data, defaults, into)
	if err == nil {
		compact.Object(obj)
	}
	return obj, kind, err
}
