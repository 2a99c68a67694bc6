// Package fairshare keeps one Project from using up what all Projects share:
// room in etcd, memory, processor time and connections. docs/projects/limits.md states its limits.
//
// The library's priority and fairness cannot do this. It lets one flow take every
// seat that is free, counts neither bytes nor open watches, and takes its
// configuration from objects that belong to the management cluster's API server.
package fairshare

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const sweepInterval = time.Minute

// Budgets holds a token bucket for each Project. Work is charged once its cost is
// known, so a bucket can go into debt. New work waits until the debt is paid.
type Budgets struct {
	burst, perSecond int

	mu      sync.Mutex
	buckets map[string]*rate.Limiter
	swept   time.Time
}

// NewBudgets lets each Project spend burst at once, and refills its bucket at perSecond.
func NewBudgets(burst, perSecond int) *Budgets {
	return &Budgets{burst: burst, perSecond: perSecond, buckets: map[string]*rate.Limiter{}}
}

// Wait returns how long the Project stays in debt, or zero if it has none.
func (b *Budgets) Wait(project string) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	bucket := b.buckets[project]
	if bucket == nil {
		return 0
	}
	return time.Duration(max(-bucket.Tokens(), 0) / float64(b.perSecond) * float64(time.Second))
}

// Charge takes the cost from the Project's bucket.
func (b *Budgets) Charge(project string, cost int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Sub(b.swept) > sweepInterval {
		// A full bucket can be dropped, since a new one starts full.
		maps.DeleteFunc(b.buckets, func(_ string, bucket *rate.Limiter) bool { return bucket.TokensAt(now) >= float64(b.burst) })
		b.swept = now
	}
	if b.buckets[project] == nil {
		b.buckets[project] = rate.NewLimiter(rate.Limit(b.perSecond), b.burst)
	}
	b.buckets[project].ReserveN(now, min(cost, b.burst))
}

type chargeKey struct{}

// Paying returns a context whose writes are charged to the Project.
func (b *Budgets) Paying(ctx context.Context, project string) context.Context {
	return context.WithValue(ctx, chargeKey{}, func(bytes int) { b.Charge(project, bytes) })
}

// ChargeWrite charges a write to the Project that Paying put into ctx, if there is one.
func ChargeWrite(ctx context.Context, bytes int) {
	if charge, pays := ctx.Value(chargeKey{}).(func(int)); pays {
		charge(bytes)
	}
}
