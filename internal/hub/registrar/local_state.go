package registrar

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// localState is what the registrar keeps in memory about a cluster between reconciles.
// Losing it costs a read or repeats an Event. No decision depends on it.
type localState struct {
	// planeVersion is the newest resourceVersion of the plane that this leader has read or written.
	planeVersion string
	kubeconfig   parsedKubeconfig
	// warnings are the Warning Events that have been sent and still apply, by reason.
	warnings   map[string]string
	reportedAt time.Time
}

// unknownVersion, as a planeVersion, makes the next reconcile read the plane uncached.
const unknownVersion = "unknown"

// localStates locks only its map. The queue gives a cluster, and so its localState, to one worker at a time.
type localStates struct {
	mu          sync.Mutex
	byNamespace map[string]map[cluster]*localState
}

func (l *localStates) of(c cluster) *localState {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byNamespace == nil {
		l.byNamespace = map[string]map[cluster]*localState{}
	}
	if l.byNamespace[c.Namespace] == nil {
		l.byNamespace[c.Namespace] = map[cluster]*localState{}
	}
	if l.byNamespace[c.Namespace][c] == nil {
		l.byNamespace[c.Namespace][c] = &localState{}
	}
	return l.byNamespace[c.Namespace][c]
}

// in returns the namespace's clusters that have a localState. A deleted cluster needs one more reconcile to drop it.
func (l *localStates) in(namespace string) []cluster {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.byNamespace[namespace]))
}

func (l *localStates) forget(c cluster) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byNamespace[c.Namespace], c)
	if len(l.byNamespace[c.Namespace]) == 0 {
		delete(l.byNamespace, c.Namespace)
	}
}
