package history

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
)

// View is the resource of a Project view.
type View string

const (
	DataPlanes   View = "dataplanes"
	Dispositions View = "dispositions"
)

// feed is what one Project should see of one view.
type feed struct {
	view    View
	project types.UID
}

// Event is a change as a watch delivers it.
type Event struct {
	Type     watch.EventType
	Name     string
	Revision int64
}

func (h *History) recordEvent(resource string, o *object, change watch.EventType, revision int64) {
	var f feed
	switch resource {
	case planes:
		f = feed{DataPlanes, o.Spec.Source.ProjectUID}
	case dispositions:
		f = feed{Dispositions, o.Spec.Project.UID}
	default:
		return
	}
	h.events[f] = append(h.events[f], Event{change, o.Name, revision})
}

// Watch is a list of a view and the events that followed, over any number of connections.
type Watch struct {
	history *History
	feed    feed
	// at is the revision up to which the events have been judged.
	at        int64
	delivered int
	closed    bool
}

// Listed takes the names in a list of a view, and returns the watch that continues it.
func (h *History) Listed(view View, project types.UID, revision int64, names []string) *Watch {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := &Watch{history: h, feed: feed{view, project}, at: revision}
	h.watches = append(h.watches, w)
	h.atAudit(func() {
		want := sets.New[string]()
		for _, event := range h.events[w.feed] {
			switch {
			case event.Revision > revision:
			case event.Type == watch.Deleted:
				want.Delete(event.Name)
			default:
				want.Insert(event.Name)
			}
		}
		if !slices.ContainsFunc(names, w.foreign) && !want.Equal(sets.New(names...)) {
			h.violate(WatchesAreWhole, "%s listed %v at revision %d, not %v", w, names, revision, sets.List(want))
		}
	})
	return w
}

// Delivered takes the watch's next event.
func (w *Watch) Delivered(event Event) {
	h := w.history
	h.mu.Lock()
	defer h.mu.Unlock()
	w.delivered++
	h.atAudit(func() {
		if w.foreign(event.Name) {
			return
		}
		if want, _ := w.next(); event != want {
			h.violate(WatchesAreWhole, "%s delivered %v after revision %d, not %v", w, event, w.at, want)
		}
		w.at = max(w.at, event.Revision)
	})
}

// Close records that the watch has ended, so that no more events are expected of it.
func (w *Watch) Close() {
	w.history.mu.Lock()
	defer w.history.mu.Unlock()
	w.closed = true
}

func (w *Watch) String() string { return fmt.Sprintf("%s of Project %s", w.feed.view, w.feed.project) }

// foreign reports whether the Project never had an object of that name. If so, it also records a
// violation.
func (w *Watch) foreign(name string) bool {
	if slices.ContainsFunc(w.history.events[w.feed], func(e Event) bool { return e.Name == name }) {
		return false
	}
	w.history.violate(ProjectsAreApart, "%s showed %s", w, name)
	return true
}

func (w *Watch) next() (Event, bool) {
	for _, event := range w.history.events[w.feed] {
		if event.Revision > w.at {
			return event, true
		}
	}
	return Event{}, false
}

func (h *History) undelivered() (owed []Violation) {
	for _, w := range h.watches {
		if event, found := w.next(); found && !w.closed {
			owed = append(owed, Violation{WatchesAreWhole, fmt.Sprintf("%s has not delivered %v", w, event)})
		}
	}
	return owed
}
