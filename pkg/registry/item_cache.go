package registry

import (
	"encoding/json"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	// maxEncodedBytes holds about 13,000 planes. Beyond it, items are encoded for each list.
	maxEncodedBytes = 64 << 20
	// encodedLifetime is how often the cache is emptied, which frees the entries of deleted objects.
	encodedLifetime = 5 * time.Minute
)

// itemCache encodes each version of a list item only once.
//
// With it, a repeated list of 5,000 planes takes 0.16 s, against 0.30 s with the
// library's streaming encoder. docs/operators/performance.md has the method.
type itemCache struct {
	mu      sync.RWMutex
	encoded map[itemKey]encodedItem
	bytes   int
}

// itemKey includes the list's kind, so a view never gets its source's encoding, even with an equal UID.
type itemKey struct {
	list string
	uid  types.UID
}

type encodedItem struct {
	resourceVersion string
	json            []byte
}

// encode returns JSON that the caller must not change. A view has its source's resource
// version, so a cached view is correct only if it depends on nothing but its source.
func (c *itemCache) encode(list schema.GroupVersionKind, item any) ([]byte, error) {
	obj, isObject := item.(metav1.Object)
	if !isObject || list.Group != v1alpha1.GroupName {
		return json.Marshal(item)
	}
	key, version := itemKey{list.Kind, obj.GetUID()}, obj.GetResourceVersion()
	c.mu.RLock()
	known, ok := c.encoded[key]
	c.mu.RUnlock()
	if ok && known.resourceVersion == version {
		return known.json, nil
	}
	data, err := json.Marshal(item)
	if err == nil && key.uid != "" && version != "" {
		c.keep(key, encodedItem{version, data})
	}
	return data, err
}

func (c *itemCache) keep(key itemKey, item encodedItem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.encoded == nil {
		c.encoded = map[itemKey]encodedItem{}
		time.AfterFunc(encodedLifetime, c.forget)
	}
	if bytes := c.bytes + len(item.json) - len(c.encoded[key].json); bytes <= maxEncodedBytes {
		c.encoded[key], c.bytes = item, bytes
	}
}

func (c *itemCache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.encoded, c.bytes = nil, 0
}
