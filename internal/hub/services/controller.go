// Package services places services, keeps their instances in step with their
// specs, and records what became of each.
//
// The unit of work is a placement: one service with its disposition, deployment,
// reservation, operations, bindings and backup records. Start at reconcile.go.
// The packages below this one hold the rules, and do no I/O.
package services

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

const workers = 8

// Config is what one term of the controller works with.
type Config struct {
	Client     versioned.Interface
	Cache      *controller.Cache
	Management Management
	Connector  Connector
	Ledger     *ledger.Ledger
	Events     record.EventRecorder

	HubNamespace    string
	ReceiptWindow   time.Duration
	RecordRetention time.Duration
	// OperationRetention is how long a finished operation stays.
	OperationRetention time.Duration
}

// Management is the management cluster, as *management.Client shows it.
type Management interface {
	Project(namespace string) (kubedc.Project, observed.Presence)
	ReadProject(ctx context.Context, namespace string) (kubedc.Project, observed.Presence, error)
	Cluster(namespace, name string) (kubedc.Cluster, observed.Presence)
	Bound(namespace string, b v1alpha1.ClusterBinding) observed.Presence
	ReadBound(ctx context.Context, namespace string, b v1alpha1.ClusterBinding) (observed.Presence, error)
	BucketClaim(namespace, claim string) (kubedc.BucketClaim, observed.Presence)
	ReadBucket(ctx context.Context, namespace, claim string) (kubedc.Bucket, observed.Presence, error)
	OnChange(ctx context.Context, changed func(namespace string))
}

// findProject asks the management cluster when the cache lacks the Project, which may only be too new for it.
func findProject(ctx context.Context, m Management, namespace string) (kubedc.Project, observed.Presence, error) {
	if project, presence := m.Project(namespace); presence == observed.Present {
		return project, presence, nil
	}
	return m.ReadProject(ctx, namespace)
}

// Connector is the way into tenant clusters, as *connector.Manager offers it.
type Connector interface {
	Plane(name string) remote.PlaneObservation
	Instance(plane string, uid types.UID) remote.InstanceObservation
	Instructions(plane string) []protocol.Signed
	Messages(plane string) map[types.UID]int
	SetInstance(plane string, uid types.UID, intent remote.Intent)
	ForgetInstance(plane string, uid types.UID)
	Subscribe(func(remote.Change))
}

// key names a placement by its service, which may be gone.
type key struct {
	Namespace string
	ID        v1alpha1.Incarnation
}

func keyOf(s *v1alpha1.ManagedService) key {
	return key{s.Namespace, v1alpha1.Incarnation{Name: s.Name, UID: s.UID}}
}

func keyOfPlacement(d *v1alpha1.ServiceDisposition) key {
	return key{d.Spec.Project.Name, d.Spec.Service}
}

func (k key) Project() string { return k.Namespace }

// reconciler is the controller during one term of leadership.
type reconciler struct {
	Config
	loop      *controller.Loop[key]
	readBacks readBacks
	// reconnected is set once reconnectTime has passed.
	reconnected atomic.Bool
	// connections maps a plane's name to the remote.Binding under which it was last seen to be watched.
	connections sync.Map
	// lastSeen maps the key of each running placement to its recordVersions.
	lastSeen sync.Map
	// buckets maps the key of each running placement to its *bucketRead.
	buckets      sync.Map
	bucketChecks *controller.Loop[cache.ObjectName]
	expiry       *archiveExpiry
	// backupShares maps a Project's name to a function that returns its backup.Share. A change to a record drops the entry.
	backupShares sync.Map
}

// Run returns when ctx has ended and its workers have stopped.
func Run(ctx context.Context, c Config) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { runCatalog(ctx, c.Client, c.Cache) })

	select {
	case <-c.Ledger.Audited():
	case <-ctx.Done():
		return
	}
	r := &reconciler{Config: c}
	r.loop = controller.NewLoopWithUrgency("services", r.reconcile, r.isUrgent)
	r.bucketChecks = controller.NewLoop("buckets", r.checkBucket)
	r.expiry = newArchiveExpiry(r)
	r.seeCurrentVersions(ctx)
	r.watchPlacements(ctx)
	r.watchCatalog(ctx)
	r.watchPlanes(ctx)
	r.watchDependents(ctx)
	running.Go(func() { r.runReadBack(ctx) })
	running.Go(func() { r.runPrunedSweep(ctx) })
	running.Go(func() { r.expiry.run(ctx) })
	running.Go(func() { r.bucketChecks.Run(ctx, bucketWorkers) })
	r.loop.Run(ctx, workers)
}
