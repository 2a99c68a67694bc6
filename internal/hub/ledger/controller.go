package ledger

import (
	"context"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

// Config is what the ledger's controller works with during one term of leadership.
type Config struct {
	Client       versioned.Interface
	Cache        *controller.Cache
	Ledger       *Ledger
	HubNamespace string
}

type reconciler struct {
	Config
}

// Run audits the ledger against the dispositions and the planes, until ctx ends.
func Run(ctx context.Context, c Config) {
	audits := controller.NewLoop("ledger-audit", (&reconciler{Config: c}).audit)
	audits.Add(struct{}{})
	audits.Run(ctx, 1)
	// The next leader reports its own audits.
	drift.Reset()
	unreadableKeys.Reset()
}
