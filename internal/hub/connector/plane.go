package connector

import (
	"reflect"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
)

// semantic also compares the protocol's plain times, on which equality.Semantic panics.
var semantic = func() conversion.Equalities {
	equalities := equality.Semantic.Copy()
	utilruntime.Must(equalities.AddFunc(time.Time.Equal))
	return equalities
}()

// plane holds the desired state of one cluster and its instances, and notifies subscribers of changes.
type plane struct {
	manager *Manager
	name    string

	// mu guards the fields below and those of the link. It is never held during I/O.
	mu        sync.Mutex
	link      *link // nil unless the plane is set
	dropped   bool  // removed from the Manager's map
	config    protocol.Config
	instances map[types.UID]*instance

	observation remote.PlaneObservation
	// pending holds the changes not yet announced; "" is the plane's own.
	pending sets.Set[types.UID]
	pace    *rate.Limiter
}

type instance struct {
	intent remote.Intent
	// announced is the observation that subscribers last heard of.
	announced remote.InstanceObservation
}

func newPlane(m *Manager, name string) *plane {
	return &plane{
		manager:   m,
		name:      name,
		instances: map[types.UID]*instance{},
		pace:      rate.NewLimiter(notificationsPerSecond, notificationBurst),
	}
}

func (p *plane) connect(spec Plane) {
	config := spec.Runner
	spec.Runner = protocol.Config{}
	if p.link == nil || !reflect.DeepEqual(p.link.spec, spec) {
		p.disconnect()
		p.link = startLink(p, spec)
	} else if semantic.DeepEqual(p.config, config) {
		return
	}
	p.config = config
	p.link.wake()
	p.refreshAll()
}

func (p *plane) disconnect() {
	if p.link != nil {
		p.link.stop()
		p.link = nil
	}
}

func (p *plane) setIntent(uid types.UID, intent remote.Intent) {
	i := p.instances[uid]
	if i == nil {
		i = &instance{}
		p.instances[uid] = i
	} else if semantic.DeepEqual(i.intent, intent) {
		return
	}
	if p.link != nil {
		p.link.intentChanged(uid, i.intent, intent)
	}
	i.intent = intent
	p.refreshInstance(uid)
}

func (p *plane) forget(uid types.UID) {
	if p.instances[uid] == nil {
		return
	}
	delete(p.instances, uid)
	if p.link != nil {
		delete(p.link.progress, uid)
		p.link.wake()
		p.refreshPlane()
	}
}

func (p *plane) refreshAll() {
	p.refreshPlane()
	for uid := range p.instances {
		p.refreshInstance(uid)
	}
}

func (p *plane) refreshPlane() {
	if now := p.observePlane(); !reflect.DeepEqual(now, p.observation) {
		p.observation = now
		p.announce("")
	}
}

func (p *plane) refreshInstance(uid types.UID) {
	i := p.instances[uid]
	if i == nil {
		return
	}
	if now := p.observeInstance(uid); !reflect.DeepEqual(now, i.announced) {
		i.announced = now
		p.announce(uid)
	}
}

// announce batches changes, and calls the subscribers with no lock held.
func (p *plane) announce(uid types.UID) {
	if p.pending != nil {
		p.pending.Insert(uid)
		return
	}
	p.pending = sets.New(uid)
	time.AfterFunc(p.pace.Reserve().Delay(), func() {
		p.mu.Lock()
		batch := p.pending
		p.pending = nil
		p.mu.Unlock()
		for uid := range batch {
			p.manager.notify(remote.Change{Plane: p.name, Instance: uid})
		}
	})
}
