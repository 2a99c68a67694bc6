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
	// encodedLifetime frees what deleted objects and one-off lists have left.
	encodedLifetime = 5 * time.Minute
)

// itemCache encodes each version of a list's item only once.
type itemCache struct {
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

// encode returns JSON that is shared. It relies on a view being a function of its source alone, whose resource version it has.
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
