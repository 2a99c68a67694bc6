// Package informing gives types to what an informer stores and announces.
package informing

import "k8s.io/client-go/tools/cache"

// OnUpdate passes every event to changed. before is the zero T for an addition, and after for a deletion.
func OnUpdate[T any](changed func(before, after T)) cache.ResourceEventHandler {
	return handler(func(oldObj, newObj any) {
		before, _ := oldObj.(T)
		after, _ := newObj.(T)
		changed(before, after)
	})
}

// OnChange passes the last known state of each object that is added, updated or deleted.
func OnChange[T any](changed func(T)) cache.ResourceEventHandler {
	return handler(func(oldObj, newObj any) {
		if newObj == nil {
			newObj = oldObj
		}
		changed(newObj.(T))
	})
}

func handler(update func(oldObj, newObj any)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { update(nil, obj) },
		UpdateFunc: update,
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if obj != nil {
				update(obj, nil)
			}
		},
	}
}

// Typed converts the objects of a store that holds only T.
func Typed[T any](objs []any) []T {
	all := make([]T, len(objs))
	for i, obj := range objs {
		all[i] = obj.(T)
	}
	return all
}
