package registrar

import (
	"context"
	"errors"
	"time"

	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
)

// recheckInterval is how often to reconcile a plane that waits for something that sends no event.
const recheckInterval = 5 * time.Second

// reconcile observes, decides and writes. The hub may crash between any two
// effects, and stays safe because they have this order:
//
//  1. The connection is made to match the stored plane, never a decided one. So
//     the hub acts in a cluster only on a registration that survives a crash.
//  2. A decision that changes a registration is made again from uncached reads.
//     Only the second decision is written.
//  3. A cluster is claimed before a plane records it, so no two planes bind it.
//  4. A grant gets its finalizer before the plane binds it, and loses it after
//     the plane has recorded the withdrawal. So no withdrawal is missed.
//  5. The labels are written after the plane that calls for them.
//  6. A plane is deleted after its grants have the result of its remote release.
//
// Steps 3 to 6 are in write.
func (r *registrar) reconcile(ctx context.Context, c cluster) (time.Duration, error) {
	local := r.locals.of(c)
	s, err := r.observe(ctx, c, local)
	if err != nil {
		return 0, err
	}
	s.connection = r.syncConnection(s, local)

	// A failure of the ledger or of the management cluster does not stop the reconcile, because
	// a deleted grant or a deadline must still take effect. decide sees it as Unreadable.
	var ledgerErr, sourceErr error
	s.inventory, ledgerErr = r.syncInventory(ctx, s)
	d := decide(s, r.Periods, time.Now())
	if d.needsConfirmation(s) {
		if s, err = r.confirmRecords(ctx, s, local); err != nil {
			return 0, err
		}
		sourceErr = r.confirmSource(ctx, &s, d.deliveries.Removes())
		s.catalog = r.observeCatalog()
		s.connection = r.syncConnection(s, local)
		s.inventory, ledgerErr = r.syncInventory(ctx, s)
		d = decide(s, r.Periods, time.Now())
	}

	r.recordWarnings(s, d, local)
	if err := r.write(ctx, s, d, local); err != nil {
		return 0, err
	}
	if d.plane == nil && len(local.warnings) == 0 {
		r.locals.forget(c)
	}
	again, err := r.writeReport(ctx, d, local)
	if err = errors.Join(ledgerErr, sourceErr, err); err != nil {
		return 0, err
	}
	if d.inputs.Connection.ClaimedByOther || (d.plane != nil && !d.inputs.SourceReadable()) {
		again = soonest(again, recheckInterval)
	}
	return soonest(soonest(again, d.nextDelivery), lifecycle.UntilNextDeadline(d.record, d.inputs)), nil
}

// soonest takes zero to mean never.
func soonest(a, b time.Duration) time.Duration {
	if a <= 0 || b <= 0 {
		return max(a, b)
	}
	return min(a, b)
}
