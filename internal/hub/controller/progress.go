package controller

import (
	"sync"
	"time"
)

// StalledAfter is how long a reconcile must outlast its timeout to count as stuck.
const StalledAfter = 10 * reconcileTimeout

// Progress is how one running loop is doing.
type Progress struct {
	Name  string
	Depth int
	// Busy is how long its oldest unfinished reconcile has run.
	Busy time.Duration
	// Failures counts the reconciles of this term that failed, other than by losing a race.
	Failures int
}

// meters holds the *meter of each loop of this process, as a key.
var meters sync.Map

// Running describes the loops, of which there are none unless this replica leads.
func Running(now time.Time) []Progress {
	var all []Progress
	for m := range meters.Range {
		all = append(all, m.(*meter).progress(now))
	}
	return all
}

type meter struct {
	name  string
	depth func() int

	mu       sync.Mutex
	started  map[*time.Time]struct{}
	failures int
}

// begin notes a reconcile, until end is called.
func (m *meter) begin() (end func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	start := new(time.Now())
	m.started[start] = struct{}{}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.started, start)
	}
}

func (m *meter) fail() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failures++
}

func (m *meter) progress(now time.Time) Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := Progress{Name: m.name, Depth: m.depth(), Failures: m.failures}
	for start := range m.started {
		p.Busy = max(p.Busy, now.Sub(*start))
	}
	return p
}
