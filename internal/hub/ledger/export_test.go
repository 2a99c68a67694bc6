package ledger

import (
	"context"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
)

// FreeOrphan is the audit's repair of a reservation that it read a while ago.
func FreeOrphan(ctx context.Context, c Config, suspect accounting.Reservation) (drifted bool, err error) {
	return (&reconciler{Config: c}).freeOrphan(ctx, suspect)
}
