package runner

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/protocol"
)

var errNoTrust = errors.New("there is no trust bundle")

// offeredTrust reads the trust bundle, and the pin if there is a valid one.
func (r *Runner) offeredTrust() (protocol.Trust, *protocol.Pin, error) {
	payload, found := r.cached(protocol.Ref{Kind: protocol.KindTrust})
	if !found {
		return protocol.Trust{}, nil, errNoTrust
	}
	trust, err := protocol.ParseTrust(payload)
	if err != nil {
		return protocol.Trust{}, nil, fmt.Errorf("read the trust bundle: %w", err)
	}
	payload, _ = r.cached(protocol.Ref{Kind: protocol.KindPin})
	if pin, err := protocol.ParsePin(payload); err == nil {
		return trust, &pin, nil
	}
	return trust, nil, nil
}

// pinnedTrust returns the trust bundle once its audience is pinned in the
// cluster. It reads the same cache as the instructions do, so a new key is
// always known before the first instruction that it signed.
func (r *Runner) pinnedTrust() (protocol.Trust, bool) {
	trust, pin, err := r.offeredTrust()
	return trust, err == nil && pin != nil && *pin == protocol.Pin{Audience: trust.Audience}
}

// followTrust pins each acceptable trust bundle, and reports for as long as
// that bundle stays. Without one the runner is idle.
func (r *Runner) followTrust(ctx context.Context) {
	var current *protocol.Trust
	stop := func() {}
	defer func() { stop() }()
	for {
		var retry <-chan time.Time
		if err := r.pinOfferedTrust(ctx); err != nil {
			klog.ErrorS(err, "Cannot pin the trust bundle")
			retry = time.After(time.Second)
		}
		switch trust, pinned := r.pinnedTrust(); {
		case pinned && !reflect.DeepEqual(current, &trust):
			stop()
			current, stop = &trust, r.serve(ctx, trust)
		case !pinned && current != nil:
			stop()
			current, stop = nil, func() {}
		}
		select {
		case <-ctx.Done():
			return
		case <-r.trustChanged:
		case <-retry:
		}
	}
}

func (r *Runner) pinOfferedTrust(ctx context.Context) error {
	trust, pin, err := r.offeredTrust()
	want := protocol.Pin{Audience: trust.Audience}
	switch {
	case err != nil:
		klog.InfoS("Idle", "cause", err)
	case pin != nil && !pin.Admits(trust.Audience):
		klog.InfoS("Refusing the trust bundle", "offered", trust.Audience, "pinned", pin.Audience)
	case pin == nil || *pin != want:
		return r.publish(ctx, protocol.KindPin, protocol.Encode(want))
	}
	return nil
}

// serve starts heartbeats and reports under one trust bundle.
func (r *Runner) serve(ctx context.Context, trust protocol.Trust) (stop func()) {
	klog.InfoS("Enrolled", "audience", trust.Audience, "keys", len(trust.Keys))
	r.metrics.generation.Set(float64(trust.Audience.Generation))
	for _, key := range r.messages.GetStore().ListKeys() {
		name, _ := cache.ParseObjectName(key) // the store made the key
		if ref, _ := protocol.ParseRef(name.Name); ref.Instance != "" {
			r.queue.Add(ref.Instance)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() { r.report(ctx, trust) })
	tasks.Go(func() {
		wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) { r.beat(ctx, trust) }, trust.HeartbeatInterval())
	})
	return func() {
		cancel()
		tasks.Wait()
		r.metrics.generation.Set(0)
	}
}

func (r *Runner) beat(ctx context.Context, trust protocol.Trust) {
	attempt, cancel := context.WithTimeout(ctx, trust.HeartbeatTimeout/2)
	defer cancel()
	beat := protocol.Heartbeat{Generation: trust.Audience.Generation, At: time.Now().UTC()}
	if err := r.publish(attempt, protocol.KindHeartbeat, protocol.Encode(beat)); err == nil {
		r.metrics.lastHeartbeat.SetToCurrentTime()
	} else if ctx.Err() == nil {
		klog.ErrorS(err, "Cannot write the heartbeat")
	}
}
