package controller

import (
	"sync"
	"time"
)

// StalledAfter is how long a reconcile must run to count as stuck.
const StalledAfter = 10 * reconcileTimeout

// Progress is how one running loop is doing.
type Progress struct {
	Name  string
	Depth int
	// Busy is how long its oldest unfinished reconcile has run.
	Busy time.Duration
	// Failures counts the failed reconciles of this term, except write conflicts.
	Failures int
}

// meters is the set of the *meter of every running loop in this process.
var meters sync.Map

// Running describes the running loops. Only the leading replica has any.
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

// begin records that a reconcile is running, until end is called.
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
