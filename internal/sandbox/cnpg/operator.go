// Package cnpg plays the CloudNativePG operator in one tenant cluster. It writes what the operator would
// write, and runs real PostgreSQL if it is given one. It never fails over by itself, and takes no backup on a schedule.
package cnpg

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
)

// Version is the release of CloudNativePG that the stand-in plays.
const Version = "1.30.2"

const operatorNamespace = "cnpg-system"

// Operator is the stand-in for one cluster.
type Operator struct {
	client        *kube.Client
	clusters      *kube.Loop
	backups       *kube.Loop
	claims        *kube.Loop
	loops         []*kube.Loop
	webhook       *network.Server
	webhookBroken atomic.Bool
	// archives holds, by path, the first writer.
	archives sync.Map
	// reconciled has the UID of each Cluster whose reconcile has succeeded.
	reconciled sync.Map

	endpointsMu sync.Mutex
	// endpoints serve each instance's metrics.
	endpoints map[cache.ObjectName]*network.Server

	// databases is nil if no database runs.
	databases *Databases
	serversMu sync.Mutex
	// servers are by the UID of their volume claim.
	servers map[types.UID]*database

	// working is held for reading by each reconcile, so that none is in flight
	// when SetPaused returns.
	working sync.RWMutex
	paused  bool
}

// New returns an operator that does nothing until Install and Run. With nil for databases, it only simulates them.
func New(client *kube.Client, databases *Databases) *Operator {
	o := &Operator{client: client, endpoints: map[cache.ObjectName]*network.Server{}, databases: databases, servers: map[types.UID]*database{}}
	o.clusters = client.NewLoop(crds.PostgresCluster, o.unlessPaused(func(ctx context.Context, cluster *kube.Object) error {
		err := o.reconcileCluster(ctx, cluster)
		if err == nil {
			o.reconciled.Store(cluster.GetUID(), true)
		}
		return err
	}))
	o.backups = client.NewLoop(crds.Backup, o.unlessPaused(o.reconcileBackup))
	o.claims = client.NewLoop(claimKind, o.claimChanged)
	o.loops = []*kube.Loop{
		o.clusters,
		o.backups,
		o.claims,
		client.NewLoop(crds.Database, o.unlessPaused(o.reconcileDatabase)),
		client.NewLoop(podKind, o.instanceChanged),
		client.NewLoop(kube.Core("Secret"), o.unlessPaused(o.reloadSecret)),
	}
	return o
}

// Install defines the operator's kinds and registers its webhook.
func (o *Operator) Install(ctx context.Context, definitions crds.Set) error {
	if err := o.client.Ensure(ctx, kube.Core("Namespace").New("", operatorNamespace, nil), operatorPod()); err != nil {
		return err
	}
	if err := o.registerWebhook(ctx); err != nil {
		return err
	}
	return definitions.Install(ctx, o.client, crds.PostgresCluster, crds.Backup, crds.ScheduledBackup, crds.Database, crds.ObjectStore)
}

// operatorPod never runs. Its image tells a runner which release the stand-in plays.
func operatorPod() *kube.Object {
	pod := podKind.New(operatorNamespace, "cnpg-controller-manager", kube.Fields{"spec": kube.Fields{
		"containers": []kube.Fields{{"name": "manager", "image": "ghcr.io/cloudnative-pg/cloudnative-pg:" + Version}},
	}})
	pod.SetLabels(map[string]string{"app.kubernetes.io/name": "cloudnative-pg"})
	pod.SetAnnotations(map[string]string{protocol.DeliveryAnnotation: "sandbox"})
	return pod
}

// Run reconciles until ctx ends.
func (o *Operator) Run(ctx context.Context) {
	workers := 1
	if o.databases != nil {
		// One service's restore or backup must not hold up the others.
		workers = 4
	}
	o.claims.Enqueue(anyClaim)
	var running sync.WaitGroup
	for _, loop := range o.loops {
		running.Go(func() { loop.Run(ctx, workers) })
	}
	running.Wait()
	o.closeDatabases(func(types.UID) bool { return true })
}

// instanceChanged takes the name of a pod or a claim, which is its Cluster's with a number.
func (o *Operator) instanceChanged(_ context.Context, name cache.ObjectName, _ *kube.Object) error {
	if end := strings.LastIndex(name.Name, "-"); end > 0 {
		o.clusters.Enqueue(cache.NewObjectName(name.Namespace, name.Name[:end]))
	}
	return nil
}

// anyClaim is a name that no claim has. It makes the claims' loop look for the data of deleted ones.
var anyClaim = cache.ObjectName{Name: "*"}

func (o *Operator) claimChanged(ctx context.Context, name cache.ObjectName, claim *kube.Object) error {
	if name == anyClaim {
		return o.removeUnclaimed(ctx)
	}
	// With real databases, a claim that was deleted and made again leaves a folder, and need not have been seen as missing.
	if claim == nil || o.databases != nil {
		o.claims.Enqueue(anyClaim)
	}
	if claim == nil {
		o.closeEndpoints(func(instance cache.ObjectName) bool { return instance == name })
	}
	return o.instanceChanged(ctx, name, claim)
}

// Close stops the webhook and the instances' endpoints.
func (o *Operator) Close() {
	o.closeEndpoints(func(cache.ObjectName) bool { return true })
	if o.webhook != nil {
		o.webhook.Close()
	}
}

// SetPaused stops or resumes all writing, so that a test can play the engine.
func (o *Operator) SetPaused(paused bool) {
	o.working.Lock()
	o.paused = paused
	o.working.Unlock()
	for _, loop := range o.loops {
		loop.Resync()
	}
}

// SetWebhookBroken makes the webhook fail, and with it every write of a
// Cluster's spec, or mends it.
func (o *Operator) SetWebhookBroken(broken bool) { o.webhookBroken.Store(broken) }

func (o *Operator) unlessPaused(reconcile func(context.Context, *kube.Object) error) kube.Reconcile {
	return func(ctx context.Context, _ cache.ObjectName, object *kube.Object) error {
		o.working.RLock()
		defer o.working.RUnlock()
		if o.paused || object == nil || object.GetDeletionTimestamp() != nil ||
			object.GetAnnotations()["cnpg.io/reconciliationLoop"] == "disabled" {
			return nil
		}
		return reconcile(ctx, object)
	}
}
