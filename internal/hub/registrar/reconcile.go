package registrar

import (
	"context"
	"errors"
	"time"

	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
)

// recheck paces the visits to a plane that waits for something that sends no event.
const recheck = 5 * time.Second

// reconcile decides from the caches, and if that would change a registration,
// decides again from uncached reads. Only the second decision is written.
func (r *registrar) reconcile(ctx context.Context, c cluster) (time.Duration, error) {
	memo := r.memos.of(c)
	s, err := r.observe(ctx, c, memo)
	if err != nil {
		return 0, err
	}
	d := r.decide(s, memo)

	// What the management cluster fails to answer is unreadable, which the
	// decision allows for: a deleted grant or a deadline must not wait for it.
	var unread error
	if d.needsConfirmation(s) {
		if s, err = r.confirmRecords(ctx, s, memo); err != nil {
			return 0, err
		}
		unread = r.confirmSource(ctx, &s)
		d = r.decide(s, memo)
	}

	r.warn(s, d, memo)
	if err := r.write(ctx, s, d, memo); err != nil {
		return 0, err
	}
	if d.plane == nil && len(memo.warnings) == 0 {
		r.memos.forget(c)
	}
	again, err := r.writeReport(ctx, d, memo)
	if err = errors.Join(unread, err); err != nil {
		return 0, err
	}
	if d.world.Link.Taken || (d.plane != nil && !d.world.SourceReadable()) {
		again = soonest(again, recheck)
	}
	return soonest(again, lifecycle.Wait(d.record, d.world)), nil
}

// soonest takes zero to mean never.
func soonest(a, b time.Duration) time.Duration {
	if a <= 0 || b <= 0 {
		return max(a, b)
	}
	return min(a, b)
}
