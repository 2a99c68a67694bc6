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

// checkedCodec encodes and transforms the values of one kind in etcd. If one value does not
// decode, the library fails every list and watch of the kind. So checkedCodec refuses to
// write such a value, and reads an existing one as a placeholder.
type checkedCodec struct {
	runtime.Codec
	// Transformer encrypts. Its errors never become placeholders: with a wrong key
	// every value is unreadable, and the hub would look empty.
	value.Transformer
	example runtime.Object
	// root is the start of the kind's keys, which end in the object's namespace and name.
	root    string
	onWrite func(ctx context.Context, bytes int)

	// decodable holds the hashes of values that recently passed checkDecodes, to avoid repeating the check.
	decodable [1 << 14]atomic.Uint64
	seed      maphash.Seed
}

// Encode refuses an object that would not decode again.
func (c *checkedCodec) Encode(obj runtime.Object, w io.Writer) error {
	data, err := runtime.Encode(c.Codec, obj)
	if err != nil {
		return err
	}
	if err := c.checkDecodes(keySuffix(as[object](obj)), data); err != nil {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
			Message: "the object could not be read again after it was stored: " + err.Error(),
		}}
	}
	_, err = w.Write(data)
	return err
}

func (c *checkedCodec) TransformToStorage(ctx context.Context, data []byte, key value.Context) ([]byte, error) {
	c.onWrite(ctx, len(data))
	return c.Transformer.TransformToStorage(ctx, data, key)
}

// TransformFromStorage makes the placeholder. Decode could not name it, because it is not given the key.
func (c *checkedCodec) TransformFromStorage(ctx context.Context, stored []byte, key value.Context) (data []byte, stale bool, err error) {
	if data, stale, err = c.Transformer.TransformFromStorage(ctx, stored, key); err != nil {
		return nil, false, err
	}
	suffix := strings.TrimPrefix(string(key.AuthenticatedData()), c.root)
	if err = c.checkDecodes(suffix, data); err == nil {
		return data, stale, nil
	}
	klog.ErrorS(err, "A record in etcd is unreadable", "key", c.root+suffix)
	namespace, name := path.Split(suffix)
	data, err = json.Marshal(metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kindOf(c.example)},
		ObjectMeta: metav1.ObjectMeta{Namespace: strings.TrimSuffix(namespace, "/"), Name: name, UID: placeholderUID},
	})
	return data, false, err
}

func (c *checkedCodec) checkDecodes(suffix string, data []byte) error {
	hash := maphash.String(c.seed, suffix) ^ maphash.Bytes(c.seed, data)
	slot := &c.decodable[hash%uint64(len(c.decodable))]
	if slot.Load() == hash {
		return nil
	}
	err := checkRecord(c.example, data, suffix)
	if err == nil {
		slot.Store(hash)
	}
	return err
}

// checkRecord fails for a value that does not decode, and for an object that belongs under another key.
func checkRecord(example runtime.Object, data []byte, suffix string) error {
	decoded, err := runtime.Decode(recordDecoder{example}, data)
	if err != nil {
		return err
	}
	if obj, ok := decoded.(object); !ok || keySuffix(obj) != suffix {
		return fmt.Errorf("it is not the object %s", suffix)
	}
	return nil
}

// Readable reports whether an unencrypted value decodes to the object that its key names.
// The key is resource/namespace/name or resource/name.
func Readable(key string, data []byte) bool {
	resource, suffix, _ := strings.Cut(key, "/")
	for kind := range storageScheme.KnownTypes(v1alpha1.SchemeGroupVersion) {
		if plural, _ := meta.UnsafeGuessKindToResource(v1alpha1.SchemeGroupVersion.WithKind(kind)); plural.Resource == resource {
			example, err := storageScheme.New(v1alpha1.SchemeGroupVersion.WithKind(kind))
			return err == nil && checkRecord(example, data, suffix) == nil
		}
	}
	return false
}

func keySuffix(obj metav1.Object) string {
	return path.Join(obj.GetNamespace(), obj.GetName())
}
