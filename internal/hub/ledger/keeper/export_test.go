package keeper

import (
	"context"

	"github.com/servicehub/servicehub/internal/hub/ledger"
)

// FreeOrphan is the audit's repair of a reservation that it read a while ago.
func FreeOrphan(ctx context.Context, c Config, suspect ledger.Reservation) (drifted bool, err error) {
	return (&keeper{Config: c}).freeOrphan(ctx, suspect)
}
