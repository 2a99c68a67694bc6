// Package connector is the hub's only way into a tenant cluster.
//
// Callers declare what they want and read what was observed; no call waits for
// a cluster. Each plane has goroutines, deadlines and back-off of its own, and
// everything read from it is bounded in bytes, items, rate and time. Text from
// the cluster comes out in PlaneObservation.Notes and nowhere else.
//
// Arguments and results share memory with the Manager: do not modify them.
package connector

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/connector/signing"
	"github.com/servicehub/servicehub/internal/protocol"
)

// Plane is the desired state of one connection. A change to any field except Runner closes the connection
// and discards its observations.
type Plane struct {
	Mode remote.Mode
	// Server is https://host:port.
	Server     string
	Credential Credential
	Binding    remote.Binding
	Generation int64
	Runner     protocol.Config
	// ControlPlaneAddresses go into the backup admission. With none, the backup guard is left alone.
	ControlPlaneAddresses []string
	// GrantUnconfirmed forbids writes to a cluster that has no trust bundle. After a restore of its etcd, the
	// hub may have forgotten that it released the cluster.
	GrantUnconfirmed bool
}

// Keyring supplies the signing keys, as *signing.Keyring does.
type Keyring interface {
	Current() (keys signing.Keys, changed <-chan struct{})
}

// Options has a default for each zero field.
type Options struct {
	// HeartbeatTimeout (1m) is how long a runner may be silent.
	HeartbeatTimeout time.Duration
	// PollInterval (15s) is the period of the reads that no watch covers. It also caps back-off.
	PollInterval time.Duration
	// RequestTimeout (10s) bounds each request but the watch.
	RequestTimeout time.Duration
}

// Manager holds the connections of one leadership term.
type Manager struct {
	keyring Keyring
	options Options
	started chan struct{}
	// ctx is the parent of all links. Run ends it.
	ctx   context.Context
	stop  context.CancelFunc
	links sync.WaitGroup

	mu          sync.RWMutex // a plane's lock is taken before this one, never after
	planes      map[string]*plane
	subscribers []func(remote.Change)
}

// NewManager returns a Manager that connects to nothing before Run.
func NewManager(keyring Keyring, o Options) *Manager {
	o.HeartbeatTimeout = cmp.Or(o.HeartbeatTimeout, time.Minute)
	o.PollInterval = cmp.Or(o.PollInterval, 15*time.Second)
	o.RequestTimeout = cmp.Or(o.RequestTimeout, 10*time.Second)
	ctx, stop := context.WithCancel(context.Background())
	return &Manager{keyring: keyring, options: o, started: make(chan struct{}), ctx: ctx, stop: stop, planes: map[string]*plane{}}
}

// Run keeps the connections until ctx ends, and returns once all are closed.
// Call it once.
func (m *Manager) Run(ctx context.Context) {
	close(m.started)
	<-ctx.Done()
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.links.Wait()
}

// Subscribe has f called after each change. f must not block; it may call the
// Manager, and is called from several goroutines.
func (m *Manager) Subscribe(f func(remote.Change)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscribers = append(m.subscribers, f)
}

func (m *Manager) notify(c remote.Change) {
	m.mu.RLock()
	subscribers := m.subscribers
	m.mu.RUnlock()
	for _, f := range subscribers {
		if m.ctx.Err() == nil {
			f(c)
		}
	}
}

// SetPlane declares a plane's connection. It is idempotent.
func (m *Manager) SetPlane(name string, spec Plane) {
	m.edit(name, func(p *plane) { p.connect(spec) })
}

// RemovePlane closes a plane's connection. Its intents stay until ForgetInstance.
func (m *Manager) RemovePlane(name string) {
	m.edit(name, func(p *plane) {
		p.disconnect()
		p.refreshAll()
	})
}

// SetInstance declares an instance's intent. It is idempotent, and may come
// before SetPlane.
func (m *Manager) SetInstance(name string, uid types.UID, intent remote.Intent) {
	m.edit(name, func(p *plane) { p.setIntent(uid, intent) })
}

// ForgetInstance drops an intent. It never harms the instance.
func (m *Manager) ForgetInstance(name string, uid types.UID) {
	m.edit(name, func(p *plane) { p.forget(uid) })
}

// Plane returns the current observation of a plane.
func (m *Manager) Plane(name string) remote.PlaneObservation {
	return read(m, name, func(p *plane) remote.PlaneObservation { return p.observation })
}

// Instance returns the current observation of an instance, with or without an intent.
func (m *Manager) Instance(name string, uid types.UID) remote.InstanceObservation {
	return read(m, name, func(p *plane) remote.InstanceObservation { return p.observeInstance(uid) })
}

// Instructions returns the instructions in the cluster that the hub signed for this plane, in any
// generation, ordered by instance UID. After a restore of the hub's etcd these include instances that the
// hub has forgotten. The result is nil while the cluster is not watched, and empty if there are none.
func (m *Manager) Instructions(name string) []protocol.Signed {
	return read(m, name, (*plane).instructions)
}

// Messages counts, for each instance, the messages that the cluster holds.
func (m *Manager) Messages(name string) map[types.UID]int {
	return read(m, name, (*plane).messages)
}

// edit calls f under the plane's lock. It never waits for that lock while it holds the Manager's, or one
// busy plane would block all the others.
func (m *Manager) edit(name string, f func(*plane)) {
	p := m.planeNamed(name)
	for p.mu.Lock(); p.dropped; p.mu.Lock() {
		p.mu.Unlock()
		p = m.planeNamed(name)
	}
	defer p.mu.Unlock()
	f(p)
	if p.link == nil && len(p.instances) == 0 {
		p.dropped = true
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.planes, name)
	}
}

func (m *Manager) planeNamed(name string) *plane {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.planes[name] == nil {
		m.planes[name] = newPlane(m, name)
	}
	return m.planes[name]
}

func read[T any](m *Manager, name string, f func(*plane) T) (result T) {
	m.mu.RLock()
	p := m.planes[name]
	m.mu.RUnlock()
	if p == nil {
		return result
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return f(p)
}
