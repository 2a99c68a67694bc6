package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/pkg/registry"
)

// Stores is the API server's storage, by resource.
type Stores map[string]rest.Storage

// Unreadable names the records of a resource that do not decode, according to the watch cache. Ordinary
// lists and watches omit them.
func (s Stores) Unreadable(ctx context.Context, resource, namespace string) (names []cache.ObjectName, err error) {
	store, isStored := s[resource].(rest.StandardStorage)
	if !isStored {
		return nil, nil
	}
	list, err := store.List(request.WithNamespace(ctx, namespace), &internalversion.ListOptions{ResourceVersion: "0", FieldSelector: registry.Unreadable})
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		name, err := cache.ObjectToName(item)
		names = append(names, name)
		return err
	})
	return names, err
}

// Versions returns the resource version of each object that etcd holds now, so that a new leader can tell whether a cached
// one is current without reading it. The result is empty if they cannot be listed.
func (s Stores) Versions(ctx context.Context, resource string) map[cache.ObjectName]string {
	store, isStored := s[resource].(rest.StandardStorage)
	if !isStored {
		return nil
	}
	list, err := store.List(ctx, &internalversion.ListOptions{})
	if err != nil {
		klog.V(2).InfoS("Cannot list the current versions", "resource", resource, "err", err)
		return nil
	}
	versions := make(map[cache.ObjectName]string, meta.LenList(list))
	utilruntime.Must(meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(metav1.Object)
		versions[cache.MetaObjectToName(object)] = object.GetResourceVersion()
		return nil
	}))
	return versions
}

// informer reads a resource's watch cache directly. That skips encoding and decoding, and the informer
// shares its strings with the watch cache.
func (s Stores) informer(resource string) cache.SharedIndexInformer {
	store := s[resource].(rest.StandardStorage)
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			shared, err := store.List(ctx, storeOptions(options))
			if err != nil {
				return nil, err
			}
			return shared.DeepCopyObject(), nil
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := store.Watch(ctx, storeOptions(options))
			if err != nil {
				return nil, err
			}
			return unwrap(events), nil
		},
	}, store.New(), 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	utilruntime.Must(informer.SetTransform(shrink))
	return informer
}

// storeOptions has no selectors, as an informer here takes every object.
func storeOptions(o metav1.ListOptions) *internalversion.ListOptions {
	return &internalversion.ListOptions{
		ResourceVersion:      o.ResourceVersion,
		ResourceVersionMatch: o.ResourceVersionMatch,
		AllowWatchBookmarks:  o.AllowWatchBookmarks,
		SendInitialEvents:    o.SendInitialEvents,
		Limit:                o.Limit,
		Continue:             o.Continue,
	}
}

// unwrap replaces the watch cache's shared wrappers with copies of their objects. watch.Filter would leak
// its goroutine if the reader stopped while an event was pending.
func unwrap(wrapped watch.Interface) watch.Interface {
	events := make(chan watch.Event)
	unwrapped := watch.NewProxyWatcher(events)
	go func() {
		<-unwrapped.StopChan()
		wrapped.Stop()
	}()
	go func() {
		defer close(events)
		for event := range wrapped.ResultChan() {
			if shared, ok := event.Object.(runtime.CacheableObject); ok {
				event.Object = shared.GetObject()
			}
			select {
			case events <- event:
			case <-unwrapped.StopChan():
				return
			}
		}
	}()
	return unwrapped
}

// shrink saves memory. Dropping the managed fields loses nothing: an update without them keeps the stored ones.
func shrink(obj any) (any, error) {
	registry.ShareSchema(obj)
	if object, err := meta.Accessor(obj); err == nil {
		object.SetManagedFields(nil)
	}
	return obj, nil
}
