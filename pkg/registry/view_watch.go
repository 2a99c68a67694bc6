package registry

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// errProjectChanged makes a client list again, because objects may have left the view without an event.
var errProjectChanged = apierrors.NewResourceExpired("a Project that this watch covers was deleted or created; list again")

func (r *viewREST[S, V]) Watch(ctx context.Context, options *metainternalversion.ListOptions) (watch.Interface, error) {
	// Subscribe before reading the Project's UID, so that no change is missed in between.
	var projectChanged <-chan struct{}
	unsubscribe := func() {}
	if r.view.owner != nil {
		projectChanged, unsubscribe = r.projects.Subscribe(request.NamespaceValue(ctx))
	}
	scope, err := r.scopeOf(ctx)
	if err != nil {
		unsubscribe()
		return nil, err
	}
	source, err := r.source.Watch(r.sourceContext(ctx), r.sourceOptions(scope, options))
	if err != nil {
		unsubscribe()
		return nil, err
	}

	ctx, stop := context.WithCancel(ctx)
	w := &viewWatch{events: make(chan watch.Event), stop: stop}
	go func() {
		defer utilruntime.HandleCrashWithContext(ctx)
		defer close(w.events)
		defer source.Stop()
		defer unsubscribe()
		if err := r.relay(ctx, scope, source, projectChanged, w); err != nil {
			w.send(ctx, watch.Event{Type: watch.Error, Object: statusOf(err)})
		}
	}()
	return w, nil
}

func (r *viewREST[S, V]) relay(ctx context.Context, s scope, source watch.Interface, projectChanged <-chan struct{}, w *viewWatch) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-projectChanged:
			if now, err := r.scopeOf(ctx); err != nil || now != s || s.namespace == "" {
				return errProjectChanged
			}
		case event, open := <-source.ResultChan():
			if !open {
				return nil
			}
			shown, err := r.eventObject(ctx, s, event)
			if err != nil {
				return err
			}
			if shown != nil {
				w.send(ctx, watch.Event{Type: event.Type, Object: shown})
			}
		}
	}
}

// eventObject returns nil for an event that the watcher must not see. It fails
// on a type that it does not know, and never passes one through.
func (r *viewREST[S, V]) eventObject(ctx context.Context, s scope, event watch.Event) (runtime.Object, error) {
	obj := event.Object
	if cached, ok := obj.(runtime.CacheableObject); ok {
		obj = cached.GetObject()
	}
	if status, ok := obj.(*metav1.Status); ok && event.Type == watch.Error {
		return status, nil
	}
	source, ok := obj.(S)
	if !ok {
		return nil, fmt.Errorf("cannot show %T as %s", obj, r.view.resource)
	}

	if event.Type == watch.Bookmark {
		bookmark := newObject[V]()
		bookmark.SetResourceVersion(source.GetResourceVersion())
		// A bookmark's annotations are safe to show: the server sets them, for example to end the initial events.
		bookmark.SetAnnotations(source.GetAnnotations())
		return bookmark, nil
	}
	if visible, err := r.visibility(ctx, s)(source); err != nil || !visible {
		return nil, err
	}
	return r.show(source), nil
}

func statusOf(err error) *metav1.Status {
	var known *apierrors.StatusError
	if !errors.As(err, &known) {
		known = apierrors.NewInternalError(err)
	}
	return known.ErrStatus.DeepCopy()
}

type viewWatch struct {
	events chan watch.Event
	stop   context.CancelFunc
}

func (w *viewWatch) ResultChan() <-chan watch.Event { return w.events }
func (w *viewWatch) Stop()                          { w.stop() }

func (w *viewWatch) send(ctx context.Context, event watch.Event) {
	select {
	case w.events <- event:
	case <-ctx.Done():
	}
}
