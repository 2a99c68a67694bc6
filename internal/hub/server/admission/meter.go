package admission

import (
	"context"
	"maps"
	"path"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/utils/lru"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// meteredProjects is how many Projects' last readings are kept.
const meteredProjects = 256

// Meter measures a Project by reading the generic store's keys in etcd. That needs
// no decoding, and no cache can lag. It fetches only the values that have changed
// since its last reading.
type Meter struct {
	etcd     clientv3.KV
	prefix   string
	readings *lru.Cache
}

// reading is immutable once it is in the cache.
type reading struct {
	revision int64
	sizes    map[ObjectKey]int
}

// NewMeter reads under the server's etcd prefix.
func NewMeter(etcd clientv3.KV, prefix string) *Meter {
	return &Meter{etcd: etcd, prefix: prefix, readings: lru.New(meteredProjects)}
}

// Sizes implements StoredSizes. The resources must be the same in every call.
func (m *Meter) Sizes(ctx context.Context, namespace string, resources []string) (map[ObjectKey]int, error) {
	kept, _ := m.readings.Get(namespace)
	last, _ := kept.(reading)

	var reads []clientv3.Op
	for _, resource := range resources {
		root := path.Join("/", m.prefix, v1alpha1.GroupName, resource, namespace) + "/"
		reads = append(reads,
			clientv3.OpGet(root, clientv3.WithPrefix(), clientv3.WithKeysOnly()),
			clientv3.OpGet(root, clientv3.WithPrefix(), clientv3.WithMinModRev(last.revision+1)))
	}
	reply, err := m.etcd.Txn(ctx).Then(reads...).Commit()
	if err != nil {
		return nil, err
	}

	sizes := map[ObjectKey]int{}
	for i, resource := range resources {
		for _, existing := range reply.Responses[2*i].GetResponseRange().GetKvs() {
			key := ObjectKey{Resource: resource, Name: path.Base(string(existing.Key))}
			sizes[key] = last.sizes[key]
		}
		for _, changed := range reply.Responses[2*i+1].GetResponseRange().GetKvs() {
			sizes[ObjectKey{Resource: resource, Name: path.Base(string(changed.Key))}] = len(changed.Value)
		}
	}
	m.readings.Add(namespace, reading{revision: reply.Header.Revision, sizes: maps.Clone(sizes)})
	return sizes, nil
}
