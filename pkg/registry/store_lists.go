package registry

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// progressRequester shortens the wait of a consistent list, and does not change its result.
//
// Such a list waits until the watch cache has reached etcd's revision. After a
// write to any other kind, only a progress notice from etcd can bring it there,
// and the library asks for one just ten times a second.
type progressRequester struct {
	storage.Interface
}

const (
	firstProgressDelay = time.Millisecond
	lastProgressDelay  = 64 * time.Millisecond
)

func (s progressRequester) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	if options.ResourceVersion == "" && options.Predicate.Continue == "" {
		waiting, done := context.WithCancel(ctx)
		defer done()
		defer time.AfterFunc(firstProgressDelay, func() { s.requestProgress(waiting) }).Stop()
	}
	return s.Interface.GetList(ctx, key, options, list)
}

func (s progressRequester) requestProgress(waiting context.Context) {
	for wait := 2 * firstProgressDelay; wait <= lastProgressDelay; wait *= 2 {
		// After an error, the library's own requests still come.
		_ = s.RequestWatchProgress(waiting)
		select {
		case <-waiting.Done():
			return
		case <-time.After(wait):
		}
	}
}
