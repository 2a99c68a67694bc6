package console

import (
	"context"
	"encoding/json"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	eventStream = "text/event-stream"
	// refreshInterval catches what no watch reports: ages, rights, and objects that the user may list but not watch.
	refreshInterval = 10 * time.Second
	// shortestPause gathers a burst of changes into one update.
	shortestPause = 200 * time.Millisecond
	// pausePerLoad keeps a large page within the Project's share of the hub. It is a multiple of the time that the page took.
	pausePerLoad = 16
)

// A watch selects objects of one resource.
type watch struct {
	resource          schema.GroupVersionResource
	namespace, fields string
}

func hubWatch(resource, namespace, fields string) watch {
	return watch{v1alpha1.SchemeGroupVersion.WithResource(resource), namespace, fields}
}

// stream sends the page's content, and then sends it again whenever it has changed.
func (s *server) stream(w http.ResponseWriter, v *visit, load loader) {
	for _, streams := range []*semaphore.Weighted{v.Share.streams, s.streams} {
		if !streams.TryAcquire(1) {
			http.Error(w, "Too many pages are open.", http.StatusTooManyRequests)
			return
		}
		defer streams.Release(1)
	}
	ctx, cancel := context.WithCancel(v.request.Context())
	defer cancel()
	w.Header().Set("Content-Type", eventStream)
	w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the events back.
	watches := watches{user: v.User, changed: make(chan struct{}, 1), stops: map[watch]context.CancelFunc{}}

	var shown template.HTML
	for {
		began := time.Now()
		p := v.load(load)
		if p.status == http.StatusUnauthorized && v.SignedOut != nil {
			return // The browser connects again, and the gate then sends it to sign in.
		}
		content, err := s.content(p)
		if err != nil {
			klog.ErrorS(err, "Cannot render a page", "template", p.template)
			return
		}
		if send(w, content, content != shown) != nil {
			return
		}
		shown = content
		// The page of an error names no watch. Opening them again would add to the load that may have caused it.
		if p.watches != nil {
			watches.keep(ctx, p.watches)
		}

		pause := max(shortestPause, min(pausePerLoad*time.Since(began), refreshInterval))
		if p.status == http.StatusTooManyRequests {
			pause = refreshInterval
		}
		if !v.await(ctx, nil, pause) || !v.await(ctx, watches.changed, refreshInterval-pause) {
			return
		}
	}
}

// send also writes when nothing has changed, so that the browser can tell a quiet page from a dead connection.
func send(w http.ResponseWriter, content template.HTML, changed bool) error {
	controller := http.NewResponseController(w)
	if err := controller.SetWriteDeadline(time.Now().Add(readTimeout)); err != nil {
		return err
	}
	if !changed {
		content = ""
	}
	// As JSON the content is one line, so no text in it can end the event.
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	fmt.Fprint(w, "data: ")
	if err := encoder.Encode(content); err != nil {
		return err
	}
	fmt.Fprint(w, "\n")
	return controller.Flush()
}

// await waits for the signal or the time. It returns false if the request or the session ends first.
func (u *User) await(ctx context.Context, signal <-chan struct{}, longest time.Duration) bool {
	select {
	case <-signal:
		return true
	case <-time.After(longest):
		return true
	case <-ctx.Done():
		return false
	case <-u.SignedOut:
		return false
	}
}

// watches are those of one stream.
type watches struct {
	user    *User
	changed chan struct{}
	stops   map[watch]context.CancelFunc
}

// keep starts the wanted watches that do not run yet, and stops all others.
func (ws watches) keep(ctx context.Context, wanted []watch) {
	maps.DeleteFunc(ws.stops, func(w watch, stop context.CancelFunc) bool {
		if !slices.Contains(wanted, w) {
			stop()
			return true
		}
		return false
	})
	for _, w := range wanted {
		if ws.stops[w] == nil {
			ctx, stop := context.WithCancel(ctx)
			ws.stops[w] = stop
			go ws.run(ctx, w)
		}
	}
}

func (ws watches) run(ctx context.Context, w watch) {
	for {
		if err := ws.follow(ctx, w); apierrors.IsForbidden(err) || !ws.user.await(ctx, nil, refreshInterval) {
			return
		}
	}
}

// follow signals once the watch has begun, for what changed before that, and then for each change.
func (ws watches) follow(ctx context.Context, w watch) error {
	objects := ws.user.metadata.Resource(w.resource).Namespace(w.namespace)
	// The list gives a resource version to start from. Without one, the watch would first send every object.
	list, err := objects.List(ctx, metav1.ListOptions{FieldSelector: w.fields, Limit: 1})
	if err != nil {
		return err
	}
	events, err := objects.Watch(ctx, metav1.ListOptions{FieldSelector: w.fields, ResourceVersion: list.ResourceVersion})
	if err != nil {
		return err
	}
	defer events.Stop()
	for open := true; open; _, open = <-events.ResultChan() {
		select {
		case ws.changed <- struct{}{}:
		default:
		}
	}
	return nil
}
