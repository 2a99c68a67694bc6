package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"path"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// records stands between the store of one kind and etcd. The library fails every
// list and watch of a kind for one value that does not decode. So records lets no
// such value in, and replaces one that is there already with a placeholder.
type records struct {
	runtime.Codec
	// Transformer encrypts. Its errors stay errors: with a wrong key every
	// value is unreadable, and the hub must not then look empty.
	value.Transformer
	example runtime.Object
	// root is the start of the kind's keys, which end in the object's namespace and name.
	root    string
	onWrite func(ctx context.Context, bytes int)

	// decodable holds the hashes of recent values that have decoded, so that reading one does not decode it twice.
	decodable [1 << 14]atomic.Uint64
	seed      maphash.Seed
}

// Encode refuses an object that would not decode again.
func (r *records) Encode(obj runtime.Object, w io.Writer) error {
	data, err := runtime.Encode(r.Codec, obj)
	if err != nil {
		return err
	}
	if err := r.checkDecodes(keySuffix(as[object](obj)), data); err != nil {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
			Message: "the object could not be read again after it was stored: " + err.Error(),
		}}
	}
	_, err = w.Write(data)
	return err
}

func (r *records) TransformToStorage(ctx context.Context, data []byte, key value.Context) ([]byte, error) {
	r.onWrite(ctx, len(data))
	return r.Transformer.TransformToStorage(ctx, data, key)
}

// TransformFromStorage makes the placeholder, because a codec is not told the key and so could not name it.
func (r *records) TransformFromStorage(ctx context.Context, stored []byte, key value.Context) (data []byte, stale bool, err error) {
	if data, stale, err = r.Transformer.TransformFromStorage(ctx, stored, key); err != nil {
		return nil, false, err
	}
	suffix := strings.TrimPrefix(string(key.AuthenticatedData()), r.root)
	if err = r.checkDecodes(suffix, data); err == nil {
		return data, stale, nil
	}
	klog.ErrorS(err, "A record in etcd is unreadable", "key", r.root+suffix)
	namespace, name := path.Split(suffix)
	data, err = json.Marshal(metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kindOf(r.example)},
		ObjectMeta: metav1.ObjectMeta{Namespace: strings.TrimSuffix(namespace, "/"), Name: name, UID: placeholderUID},
	})
	return data, false, err
}

func (r *records) checkDecodes(suffix string, data []byte) error {
	hash := maphash.String(r.seed, suffix) ^ maphash.Bytes(r.seed, data)
	slot := &r.decodable[hash%uint64(len(r.decodable))]
	if slot.Load() == hash {
		return nil
	}
	err := decodeRecord(r.Codec, data, r.example.DeepCopyObject(), suffix)
	if err == nil {
		slot.Store(hash)
	}
	return err
}

// decodeRecord also fails for an object that belongs under another key.
func decodeRecord(decoder runtime.Decoder, data []byte, into runtime.Object, suffix string) error {
	decoded, _, err := decoder.Decode(data, nil, into)
	if err != nil {
		return err
	}
	if obj, ok := decoded.(object); !ok || keySuffix(obj) != suffix {
		return fmt.Errorf("it is not the object %s", suffix)
	}
	return nil
}

// Readable reports whether an unencrypted value is the object whose key ends in resource/namespace/name or resource/name.
func Readable(key string, data []byte) bool {
	resource, suffix, _ := strings.Cut(key, "/")
	scheme := newServingScheme()
	for kind := range scheme.KnownTypes(v1alpha1.SchemeGroupVersion) {
		if plural, _ := meta.UnsafeGuessKindToResource(v1alpha1.SchemeGroupVersion.WithKind(kind)); plural.Resource == resource {
			into, err := scheme.New(v1alpha1.SchemeGroupVersion.WithKind(kind))
			return err == nil && decodeRecord(Codecs.UniversalDecoder(), data, into, suffix) == nil
		}
	}
	return false
}

func keySuffix(obj metav1.Object) string {
	return path.Join(obj.GetNamespace(), obj.GetName())
}
