package admission

import (
	"context"
	"maps"
	"path"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/utils/lru"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	// meteredProjects is how many Projects' last readings are kept.
	meteredProjects = 256
	// readsPerTransaction is etcd's default limit.
	readsPerTransaction = 128
)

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

	var lists []clientv3.Op
	for _, resource := range resources {
		lists = append(lists, clientv3.OpGet(path.Join("/", m.prefix, v1alpha1.GroupName, resource, namespace)+"/", clientv3.WithPrefix(), clientv3.WithKeysOnly()))
	}
	listed, err := m.etcd.Txn(ctx).Then(lists...).Commit()
	if err != nil {
		return nil, err
	}
	// The changed values are read by key. To filter a range by revision, etcd would load every value in it.
	sizes, revision := map[ObjectKey]int{}, listed.Header.Revision
	var changed []ObjectKey
	var reads []clientv3.Op
	for i, resource := range resources {
		for _, existing := range listed.Responses[i].GetResponseRange().GetKvs() {
			key := ObjectKey{Resource: resource, Name: path.Base(string(existing.Key))}
			if sizes[key] = last.sizes[key]; existing.ModRevision > last.revision {
				changed, reads = append(changed, key), append(reads, clientv3.OpGet(string(existing.Key), clientv3.WithRev(revision)))
			}
		}
	}
	for start := 0; start < len(reads); start += readsPerTransaction {
		read, err := m.etcd.Txn(ctx).Then(reads[start:min(start+readsPerTransaction, len(reads))]...).Commit()
		if err != nil {
			return nil, err
		}
		for i, response := range read.Responses {
			for _, stored := range response.GetResponseRange().GetKvs() {
				sizes[changed[start+i]] = len(stored.Value)
			}
		}
	}
	m.readings.Add(namespace, reading{revision: revision, sizes: maps.Clone(sizes)})
	return sizes, nil
}
