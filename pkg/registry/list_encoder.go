package registry

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	// maxEncodedBytes holds about 13,000 planes. Beyond it, items are encoded for each list.
	maxEncodedBytes = 64 << 20
	// encodedLifetime frees what deleted objects and one-off lists have left.
	encodedLifetime = 5 * time.Minute
	listChunkBytes  = 16 << 10
)

// listEncoder streams a list as JSON, and encodes each version of an item only once.
type listEncoder struct {
	runtime.Serializer

	mu      sync.RWMutex
	encoded map[itemKey]encodedItem
	bytes   int
}

// itemKey has the kind of the list, so that no UID can make a view show its source.
type itemKey struct {
	list string
	uid  types.UID
}

type encodedItem struct {
	resourceVersion string
	json            []byte
}

func (e *listEncoder) Encode(obj runtime.Object, w io.Writer) error {
	kind := obj.GetObjectKind().GroupVersionKind()
	list, isList := obj.(metav1.ListMetaAccessor)
	if !isList || kind.Group != v1alpha1.GroupName || meta.LenList(obj) == 0 {
		return e.Serializer.Encode(obj, w)
	}
	listMeta, err := json.Marshal(list.GetListMeta())
	if err != nil {
		return err
	}
	// Only after a very short first write does the library wait to see whether gzip would pay.
	if _, err := io.WriteString(w, "{"); err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, listChunkBytes)
	fmt.Fprintf(out, `"kind":%q,"apiVersion":%q,"metadata":%s,"items":[`, kind.Kind, kind.GroupVersion(), listMeta)
	separator := ""
	if err := meta.EachListItem(obj, func(item runtime.Object) error {
		data, err := e.encodeItem(kind.Kind, as[object](item))
		if err == nil {
			// The writer keeps its first error, and returns it from every later call.
			_, _ = out.WriteString(separator)
			_, err = out.Write(data)
		}
		separator = ","
		return err
	}); err != nil {
		return err
	}
	fmt.Fprintln(out, "]}")
	return out.Flush()
}

// encodeItem relies on a view being a function of its source alone, whose resource version it has.
func (e *listEncoder) encodeItem(list string, item object) ([]byte, error) {
	key, version := itemKey{list, item.GetUID()}, item.GetResourceVersion()
	e.mu.RLock()
	known, ok := e.encoded[key]
	e.mu.RUnlock()
	if ok && known.resourceVersion == version {
		return known.json, nil
	}
	data, err := json.Marshal(item)
	if err == nil && key.uid != "" && version != "" {
		e.keep(key, encodedItem{version, data})
	}
	return data, err
}

func (e *listEncoder) keep(key itemKey, item encodedItem) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.encoded == nil {
		e.encoded = map[itemKey]encodedItem{}
		time.AfterFunc(encodedLifetime, e.forget)
	}
	if bytes := e.bytes + len(item.json) - len(e.encoded[key].json); bytes <= maxEncodedBytes {
		e.encoded[key], e.bytes = item, bytes
	}
}

func (e *listEncoder) forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.encoded, e.bytes = nil, 0
}
