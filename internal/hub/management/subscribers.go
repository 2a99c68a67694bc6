package management

import (
	"sync"

	"k8s.io/client-go/tools/cache"
)

// subscribers are functions to call with the namespace of a change. They must not block.
type subscribers struct {
	functions sync.Map
}

func (s *subscribers) add(changed func(namespace string)) (cancel func()) {
	s.functions.Store(&changed, changed)
	return func() { s.functions.Delete(&changed) }
}

func (s *subscribers) notify(namespace string) {
	for _, changed := range s.functions.Range {
		changed.(func(string))(namespace)
	}
}

// onChange passes every informer event to changed. before is nil for an addition, and after for a deletion.
func onChange[O any](changed func(before, after O)) cache.ResourceEventHandler {
	update := func(oldObj, newObj any) {
		if tombstone, ok := oldObj.(cache.DeletedFinalStateUnknown); ok {
			oldObj = tombstone.Obj
		}
		before, hasBefore := oldObj.(O)
		after, hasAfter := newObj.(O)
		if hasBefore || hasAfter {
			changed(before, after)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { update(nil, obj) },
		UpdateFunc: update,
		DeleteFunc: func(obj any) { update(obj, nil) },
	}
}
