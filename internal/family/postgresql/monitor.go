package postgresql

import (
	"context"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	monitorInterval = 3 * time.Second
	// monitorLease ends the monitoring of an engine that the runner has stopped observing.
	monitorLease = 2 * time.Minute
)

// monitor asks the instances again between two observations. That needs no request to the API server.
type monitor struct {
	client *http.Client

	mu sync.Mutex
	// last holds the last observation of each engine.
	last map[types.UID]*reading
	// commits are by the UID of the Cluster, because a replaced one's say nothing of its successor's archive.
	commits map[types.UID]*commitLog
}

// reading is the samples of an engine's instances, by the address of their metrics endpoint.
type reading struct {
	samples  map[string]sample
	capacity int64
	at       time.Time
	// commits is set in an observation's reading, and recoverableTo is what it said then.
	commits       *commitLog
	recoverableTo time.Time
}

// read asks the instances side by side. It also returns why those that did not answer did not.
func (m *monitor) read(ctx context.Context, addresses []string, capacity int64) (*reading, map[string]error) {
	r, failures := &reading{samples: map[string]sample{}, capacity: capacity, at: time.Now()}, map[string]error{}
	var mu sync.Mutex
	var scrapes sync.WaitGroup
	for _, address := range addresses {
		scrapes.Go(func() {
			s, err := scrape(ctx, m.client, address)
			mu.Lock()
			defer mu.Unlock()
			r.samples[address], failures[address] = s, err
		})
	}
	scrapes.Wait()
	return r, failures
}

func (m *monitor) commitsOf(cluster types.UID) *commitLog {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.commits[cluster] == nil {
		m.commits[cluster] = &commitLog{}
	}
	return m.commits[cluster]
}

// follow makes r the reading that later ones are compared with.
func (m *monitor) follow(engine types.UID, r *reading) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last[engine] = r
}

// run calls changed for each engine whose instances no longer say what they said at its last observation.
func (m *monitor) run(ctx context.Context, changed func(types.UID)) {
	var checks sync.WaitGroup
	defer checks.Wait()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// Each check takes its engine off the list while it runs, so that a silent instance holds up no other engine.
		m.mu.Lock()
		due := m.last
		m.last = map[types.UID]*reading{}
		maps.DeleteFunc(m.commits, func(_ types.UID, log *commitLog) bool { return log.abandoned() })
		m.mu.Unlock()
		for engine, before := range due {
			if time.Since(before.at) < monitorLease {
				checks.Go(func() { m.check(ctx, engine, before, changed) })
			}
		}
	}, monitorInterval)
}

func (m *monitor) check(ctx context.Context, engine types.UID, before *reading, changed func(types.UID)) {
	now, _ := m.read(ctx, slices.Collect(maps.Keys(before.samples)), before.capacity)
	if recoverableTo := before.commits.add(now); !before.says(now) || !recoverableTo.Equal(before.recoverableTo) {
		changed(engine)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last[engine] == nil {
		m.last[engine] = before
	}
}

// says ignores what changes with every write.
func (r *reading) says(other *reading) bool {
	coarse := func(s sample) sample {
		s.usedBytes, s.oldestUnarchived, s.progress = int64(percent(s.usedBytes, r.capacity)), 0, progress{}
		return s
	}
	return maps.EqualFunc(r.samples, other.samples, func(a, b sample) bool { return coarse(a) == coarse(b) })
}

// percent rounds up, and is 0 for an unknown capacity.
func percent(used, capacity int64) int32 {
	if capacity <= 0 {
		return 0
	}
	return int32(min(100, math.Ceil(100*float64(used)/float64(capacity))))
}
