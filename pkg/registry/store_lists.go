package registry

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// promptLists shortens the wait of a consistent list, and changes nothing about its answer.
//
// Such a list waits until the watch cache has reached etcd's revision. After a
// write to any other kind, only a progress notice from etcd can bring it there,
// and the library asks for one just ten times a second.
type promptLists struct {
	storage.Interface
}

const (
	firstPrompt = time.Millisecond
	lastPrompt  = 64 * time.Millisecond
)

func (s promptLists) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	if options.ResourceVersion == "" && options.Predicate.Continue == "" {
		waiting, done := context.WithCancel(ctx)
		defer done()
		defer time.AfterFunc(firstPrompt, func() { s.prompt(waiting) }).Stop()
	}
	return s.Interface.GetList(ctx, key, options, list)
}

func (s promptLists) prompt(waiting context.Context) {
	for wait := 2 * firstPrompt; wait <= lastPrompt; wait *= 2 {
		// After an error, the library's own requests still come.
		_ = s.RequestWatchProgress(waiting)
		select {
		case <-waiting.Done():
			return
		case <-time.After(wait):
		}
	}
}
