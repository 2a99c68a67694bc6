package registrar

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// memo is what one term remembers about a cluster between passes. Losing it
// costs a read or repeats an Event; no decision rests on it.
type memo struct {
	// planeVersion is the newest resourceVersion of the plane that this term has read or written.
	planeVersion string
	kubeconfig   parsedKubeconfig
	// warnings are the Warning Events that have been sent and still apply, by reason.
	warnings   map[string]string
	reportedAt time.Time
}

// unknownVersion is a planeVersion that no cached plane is known to have reached.
const unknownVersion = "unknown"

// memos hands each memo to the one worker that holds its cluster.
type memos struct {
	mu          sync.Mutex
	byNamespace map[string]map[cluster]*memo
}

func (m *memos) of(c cluster) *memo {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byNamespace == nil {
		m.byNamespace = map[string]map[cluster]*memo{}
	}
	if m.byNamespace[c.Namespace] == nil {
		m.byNamespace[c.Namespace] = map[cluster]*memo{}
	}
	if m.byNamespace[c.Namespace][c] == nil {
		m.byNamespace[c.Namespace][c] = &memo{}
	}
	return m.byNamespace[c.Namespace][c]
}

// in lets a cluster that has vanished be visited once more, and so forgotten.
func (m *memos) in(namespace string) []cluster {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.byNamespace[namespace]))
}

func (m *memos) forget(c cluster) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byNamespace[c.Namespace], c)
	if len(m.byNamespace[c.Namespace]) == 0 {
		delete(m.byNamespace, c.Namespace)
	}
}
