package controller

import (
	"context"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/program/informing"
	"github.com/servicehub/servicehub/internal/program/panics"
)

// Index names a way to look up cached objects.
type Index string

// Objects is the cache of one kind. What it returns is shared: copy before changing it.
type Objects[T any] struct {
	informer cache.SharedIndexInformer
}

// NewObjects wraps an informer of T and gives it the indexes. An object whose key is empty is left out of that index.
func NewObjects[T any](informer cache.SharedIndexInformer, indexes map[Index]func(T) string) Objects[T] {
	indexers := cache.Indexers{}
	for name, keyOf := range indexes {
		indexers[string(name)] = func(obj any) ([]string, error) {
			if key := keyOf(obj.(T)); key != "" {
				return []string{key}, nil
			}
			return nil, nil
		}
	}
	utilruntime.Must(informer.AddIndexers(indexers))
	return Objects[T]{informer: informer}
}

// Get returns the object, or the zero T. The namespace of a cluster-scoped object is empty.
func (o Objects[T]) Get(namespace, name string) T {
	obj, _, _ := o.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	typed, _ := obj.(T)
	return typed
}

// List returns every object, in no order.
func (o Objects[T]) List() []T {
	return informing.Typed[T](o.informer.GetStore().List())
}

// By returns the objects with the key, in no order. It panics if the kind has no such index.
func (o Objects[T]) By(index Index, key string) []T {
	objs, err := o.informer.GetIndexer().ByIndex(string(index), key)
	utilruntime.Must(err)
	return informing.Typed[T](objs)
}

// OnChange calls changed with every cached object, and then, until ctx ends,
// with each one that is added, updated or deleted. It must not block.
func (o Objects[T]) OnChange(ctx context.Context, changed func(T)) {
	handle, err := o.informer.AddEventHandler(informing.OnChange(func(obj T) {
		defer panics.Recover(new(error))
		changed(obj)
	}))
	if err != nil {
		klog.V(2).InfoS("The informer has stopped: the hub is shutting down", "err", err)
		return
	}
	context.AfterFunc(ctx, func() { utilruntime.HandleError(o.informer.RemoveEventHandler(handle)) })
}
