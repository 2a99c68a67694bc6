package registry

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// laggingCache answers a list only once etcd has been asked for progress.
type laggingCache struct {
	storage.Interface
	progress chan struct{}
}

func (c laggingCache) RequestWatchProgress(ctx context.Context) error {
	select {
	case c.progress <- struct{}{}:
	case <-ctx.Done():
	}
	return nil
}

func (c laggingCache) GetList(ctx context.Context, _ string, _ storage.ListOptions, _ runtime.Object) error {
	select {
	case <-c.progress:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func newLaggingCache(*storagebackend.ConfigForResource, string, func(runtime.Object) (string, error),
	func() runtime.Object, func() runtime.Object, storage.AttrFunc, storage.IndexerFuncs, *cache.Indexers,
) (storage.Interface, factory.DestroyFunc, error) {
	return laggingCache{progress: make(chan struct{})}, func() {}, nil
}

func TestAWaitingListAsksForProgress(t *testing.T) {
	stock := generic.RESTOptions{StorageConfig: &storagebackend.ConfigForResource{}, Decorator: newLaggingCache}
	options, err := storageOptions{RESTOptionsGetter: stock}.GetRESTOptions(schema.GroupResource{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	lists, _, err := options.Decorator(nil, "", nil, nil, nil, nil, nil, nil)
	if err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), apitest.Patience)
	defer cancel()
	if err := lists.GetList(ctx, "", storage.ListOptions{Predicate: storage.Everything}, &v1alpha1.ServiceDataPlaneList{}); err != nil {
		t.Errorf("the list kept waiting: %v", err)
	}
}
