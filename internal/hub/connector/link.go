package connector

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
)

// link holds the observed state for one value of Plane. Its goroutine runs one session after another. A
// changed Plane gets a new link, so nothing seen under one credential or binding is reported under the
// next.
type link struct {
	plane   *plane
	spec    Plane // without Runner, which may change
	options Options
	cancel  context.CancelFunc
	woken   chan struct{}

	// The plane's lock guards the rest.
	connection      remote.Health
	kubeSystemUID   types.UID
	enrolment       remote.Health
	stateGuard      remote.Health
	backupAdmission remote.Health
	remoteRelease   remote.ReleaseProgress
	cache           *messageCache // nil until the first list
	progress        map[types.UID]*progress
	heartbeat       remote.Heartbeat
	heartbeatDue    time.Time
	expiry          *time.Timer
	errors          map[string]protocol.Text // by step
	warnings        map[string]protocol.Text // by request
}

// progress is how far the link has come with one intent.
type progress struct {
	refused  error
	keysSent bool
	// signed is the fingerprint of the intent's instruction, or zero until it is signed.
	signed fingerprint

	namespace observed.Presence
	// invalidations counts the resets of namespace. A read that overlaps a reset is discarded.
	invalidations int

	actionResults remote.ActionResults
}

func startLink(p *plane, spec Plane) *link {
	m := p.manager
	ctx, cancel := context.WithCancel(m.ctx)
	l := &link{
		plane: p, spec: spec, options: m.options, cancel: cancel, woken: make(chan struct{}, 1),
		progress: map[types.UID]*progress{}, errors: map[string]protocol.Text{}, warnings: map[string]protocol.Text{},
	}
	if spec.Mode == remote.Release {
		l.remoteRelease.Remaining = InstalledObjects()
	}
	// Manager.Run cancels the context under this lock, so no link starts once Run waits for them.
	m.mu.RLock()
	defer m.mu.RUnlock()
	if ctx.Err() == nil {
		m.links.Go(func() {
			select {
			case <-m.started:
				l.run(ctx)
			case <-ctx.Done():
			}
		})
	}
	return l
}

func (l *link) stop() { l.cancel() }

func (l *link) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *link) audience() protocol.Audience {
	return protocol.Audience{Plane: l.plane.name, Generation: l.spec.Generation}
}

func (l *link) locked(f func()) {
	l.plane.mu.Lock()
	defer l.plane.mu.Unlock()
	f()
}

// update runs f under the lock, and announces what it changed about the plane
// and about the given instance, if any.
func (l *link) update(uid types.UID, f func()) {
	l.locked(func() {
		f()
		l.plane.refreshPlane()
		l.plane.refreshInstance(uid)
	})
}

func (l *link) run(ctx context.Context) {
	defer l.locked(func() {
		if l.expiry != nil {
			l.expiry.Stop()
		}
	})
	retry := backoff{limit: l.options.PollInterval}
	var interrupted time.Time
	var afterAbuse bool
	for {
		began := time.Now()
		err := runSession(ctx, l, afterAbuse)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errKeysChanged) {
			continue
		}
		// API servers end watches now and then. Only a second end in quick
		// succession, or a failure to reconnect, is worth reporting.
		if ReasonOf(err) == remote.ReasonWatchInterrupted && time.Since(interrupted) > l.options.PollInterval {
			interrupted = time.Now()
			continue
		}
		l.setConnection(err)
		if time.Since(began) > 2*l.options.PollInterval {
			retry.reset()
		}
		delay := retry.next()
		if afterAbuse = ReasonOf(err).Abuse(); afterAbuse && ReasonOf(err) != remote.ReasonWatchInterrupted {
			delay = l.options.PollInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

func (l *link) setConnection(err error) {
	l.locked(func() {
		health := healthOf(err)
		if err == nil && health == l.connection {
			return
		}
		if health != l.connection {
			klog.V(1).InfoS("Connection to a data plane changed", "plane", l.plane.name,
				"healthy", err == nil, "reason", health.Reason, "tenantText", failureOf(err).detail)
		}
		l.connection = health
		l.noteError("connection", err)
		if err != nil {
			for _, p := range l.progress {
				p.invalidateNamespace()
			}
		}
		l.plane.refreshAll()
	})
}

// setHealth records the result of a step. A repeated success, the common case, skips the refresh.
func (l *link) setHealth(health *remote.Health, step string, refused error) {
	l.locked(func() {
		if refused == nil && health.State == remote.Healthy {
			return
		}
		*health = healthOf(refused)
		l.noteError(step, refused)
		l.plane.refreshPlane()
	})
}

func (l *link) isHealthy(health *remote.Health) (healthy bool) {
	l.locked(func() { healthy = health.State == remote.Healthy })
	return healthy
}

func (l *link) noteError(step string, err error) {
	if detail := failureOf(err).detail; detail != "" {
		l.errors[step] = detail
	} else {
		delete(l.errors, step)
	}
}

func (l *link) noteWarning(request, header string) {
	l.locked(func() {
		text := protocol.NewText(header)
		switch old, known := l.warnings[request]; {
		case text == old, !known && len(l.warnings) >= maxWarnings:
			return
		case text == "":
			delete(l.warnings, request)
		default:
			l.warnings[request] = text
		}
		l.plane.refreshPlane()
	})
}

// expectHeartbeat restarts the timeout. The caller holds the lock.
func (l *link) expectHeartbeat() {
	l.heartbeatDue = time.Now().Add(l.options.HeartbeatTimeout)
	if l.expiry != nil {
		l.expiry.Reset(l.options.HeartbeatTimeout)
		return
	}
	l.expiry = time.AfterFunc(l.options.HeartbeatTimeout, func() {
		l.update("", func() {
			if !time.Now().Before(l.heartbeatDue) {
				l.heartbeat = remote.HeartbeatStale
			}
		})
	})
}

func (l *link) progressOf(uid types.UID) *progress {
	if l.progress[uid] == nil {
		l.progress[uid] = &progress{}
	}
	return l.progress[uid]
}

func (l *link) intentChanged(uid types.UID, old, intent remote.Intent) {
	p := l.progressOf(uid)
	p.refused, p.keysSent, p.signed = nil, false, fingerprint{}
	if old.Actions != intent.Actions || old.Binding != intent.Binding {
		p.actionResults = remote.ActionResults{}
	}
	if old.VerifyNamespace != intent.VerifyNamespace || old.Binding != intent.Binding {
		p.invalidateNamespace()
	}
	l.wake()
}

func (p *progress) invalidateNamespace() {
	p.namespace = observed.Unreadable
	p.invalidations++
}

// backoff doubles from firstRetry up to limit, with jitter.
type backoff struct{ last, limit time.Duration }

func (b *backoff) reset() { b.last = 0 }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, firstRetry), b.limit)
	return wait.Jitter(b.last, 0.2)
}
