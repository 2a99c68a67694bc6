// Package keeper is the ledger's controller. It records each plane's inventory,
// shows its capacity, and audits the ledger against the dispositions.
package keeper

import (
	"context"
	"sync"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

const workers = 4

// Config is what one term of the keeper works with.
type Config struct {
	Client       versioned.Interface
	Cache        *controller.Cache
	Ledger       *ledger.Ledger
	Connector    Connector
	HubNamespace string
}

// Connector supplies the runners' reports.
type Connector interface {
	Plane(name string) remote.PlaneObservation
	Subscribe(func(remote.Change))
}

type keeper struct {
	Config
	planes *controller.Loop[planeKey]
	books  recentBooks
}

// planeKey has the Project too, because the inventory of a deleted plane must still be found.
type planeKey struct {
	project v1alpha1.Incarnation
	name    string
}

func (k planeKey) Project() string { return k.project.Name }

// Run returns when ctx has ended and its workers have stopped.
func Run(ctx context.Context, c Config) {
	k := &keeper{Config: c, books: recentBooks{read: c.Ledger.Of}}
	k.planes = controller.NewLoop("ledger", k.reconcilePlane)
	audits := controller.NewLoop("ledger-audit", k.audit)
	audits.Add(struct{}{})

	c.Cache.Planes.OnChange(ctx, k.wake)
	c.Connector.Subscribe(func(change remote.Change) {
		if change.Instance == "" {
			k.wake(c.Cache.Planes.Get("", change.Plane))
		}
	})
	c.Ledger.Subscribe(func(project v1alpha1.Incarnation) {
		k.books.forget(project.UID)
		for _, plane := range c.Cache.Planes.By(controller.ByProject, project.Name) {
			k.wake(plane)
		}
	})

	var running sync.WaitGroup
	running.Go(func() { k.planes.Run(ctx, workers) })
	running.Go(func() { audits.Run(ctx, 1) })
	running.Wait()
	// The next leader reports its own audits.
	drift.Reset()
	unreadableKeys.Reset()
}
