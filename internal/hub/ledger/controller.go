package ledger

import (
	"context"
	"sync"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

const workers = 4

// Config is what the ledger's controller works with during one term of leadership.
type Config struct {
	Client       versioned.Interface
	Cache        *controller.Cache
	Ledger       *Ledger
	Connector    Connector
	HubNamespace string
}

// Connector supplies the runners' reports.
type Connector interface {
	Plane(name string) remote.PlaneObservation
	Subscribe(func(remote.Change))
}

type reconciler struct {
	Config
	planes *controller.Loop[planeKey]
}

// planeKey has the Project too, because the inventory of a deleted plane must still be found.
type planeKey struct {
	project v1alpha1.Incarnation
	name    string
}

func (k planeKey) Project() string { return k.project.Name }

// Run records each plane's inventory, shows its capacity, and audits the ledger against
// the dispositions. It returns when ctx has ended and its workers have stopped.
func Run(ctx context.Context, c Config) {
	r := &reconciler{Config: c}
	r.planes = controller.NewLoop("ledger", r.reconcilePlane)
	audits := controller.NewLoop("ledger-audit", r.audit)
	audits.Add(struct{}{})

	c.Cache.Planes.OnChange(ctx, r.enqueue)
	c.Connector.Subscribe(func(change remote.Change) {
		if change.Instance == "" {
			r.enqueue(c.Cache.Planes.Get("", change.Plane))
		}
	})
	c.Ledger.Subscribe(func(project v1alpha1.Incarnation) {
		for _, plane := range c.Cache.Planes.By(controller.ByProject, project.Name) {
			r.enqueue(plane)
		}
	})

	var running sync.WaitGroup
	running.Go(func() { r.planes.Run(ctx, workers) })
	running.Go(func() { audits.Run(ctx, 1) })
	running.Wait()
	// The next leader reports its own audits.
	drift.Reset()
	unreadableKeys.Reset()
}
