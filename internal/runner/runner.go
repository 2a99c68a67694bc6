// Package runner is the hub's agent in a tenant cluster. It reports on the
// cluster and carries out signed instructions.
//
// It holds no credential for the management cluster. All its state is in the
// tenant cluster and is written before the effect that it describes, so the
// process may be killed at any point.
package runner

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/informing"
	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	workersPerFamily = 4
	requestTimeout   = 30 * time.Second
	firstRetry       = 250 * time.Millisecond
	// unsettledInterval is the time between two reconciles of an engine that is unwell or taking a backup.
	unsettledInterval = 5 * time.Second
)

// Runner serves one tenant cluster.
type Runner struct {
	client             kubernetes.Interface
	adapters           map[string]family.Adapter
	finalBackupTimeout time.Duration
	// familyWorkers keeps a family whose adapter hangs from occupying the workers of the others.
	familyWorkers map[string]*semaphore.Weighted
	metrics       *metrics
	prober        *prober

	messages cache.SharedIndexInformer
	cluster  *clusterView
	queue    workqueue.TypedRateLimitingInterface[types.UID]

	trustChanged, reportDue trigger
	// repaired holds each instance's lastApply.
	repaired sync.Map
}

// New prepares a runner for the cluster that config reaches, with an adapter for each registered family.
// A deletion waits finalBackupTimeout for its backup, and then retains the instance.
func New(config *rest.Config, finalBackupTimeout time.Duration) (*Runner, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("make a client: %w", err)
	}
	r := &Runner{
		client:             client,
		adapters:           map[string]family.Adapter{},
		familyWorkers:      map[string]*semaphore.Weighted{},
		finalBackupTimeout: finalBackupTimeout,
		metrics:            newMetrics(),
		trustChanged:       newTrigger(),
		reportDue:          newTrigger(),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](firstRetry, time.Minute)),
		messages: coreinformers.NewFilteredConfigMapInformer(client, protocol.Namespace, 0, nil,
			func(o *metav1.ListOptions) { o.LabelSelector = protocol.KindLabel }),
	}
	for _, f := range family.All() {
		adapter, err := f.NewAdapter(config)
		if err != nil {
			return nil, fmt.Errorf("make the adapter for %s: %w", f.Name, err)
		}
		r.adapters[f.Name], r.familyWorkers[f.Name] = isolated{adapter}, semaphore.NewWeighted(workersPerFamily)
	}
	r.prober = &prober{client: client, config: config, adapters: r.adapters, metrics: r.metrics}
	if r.cluster, err = newClusterView(client, r.reportDue.raise, r.queue.Add); err != nil {
		return nil, err
	}
	if _, err := r.messages.AddEventHandler(informing.OnChange(r.messageChanged)); err != nil {
		return nil, err
	}
	return r, nil
}

// Run works until ctx ends. It outlasts every failure of the cluster.
func (r *Runner) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer r.queue.ShutDown()
	tasks.Go(func() { r.messages.RunWithContext(ctx) })
	tasks.Go(func() { r.cluster.nodes.RunWithContext(ctx) })
	tasks.Go(func() { r.cluster.pods.RunWithContext(ctx) })
	for _, adapter := range r.adapters {
		tasks.Go(func() { adapter.Watch(ctx, r.queue.Add) })
	}
	if !cache.WaitForCacheSync(ctx.Done(), r.messages.HasSynced) {
		return
	}
	for range workersPerFamily * len(r.adapters) {
		tasks.Go(func() {
			for r.reconcileNext(ctx) {
			}
		})
	}
	r.followTrust(ctx)
}

func (r *Runner) messageChanged(o metav1.Object) {
	switch ref, _ := protocol.ParseRef(o.GetName()); ref.Kind {
	case protocol.KindTrust, protocol.KindPin:
		r.trustChanged.raise()
	case protocol.KindReport:
		r.reportDue.raise()
	case protocol.KindInstruction, protocol.KindStatus:
		r.queue.Add(ref.Instance)
	default:
	}
}

// cached returns a message as the watch last showed it.
func (r *Runner) cached(ref protocol.Ref) (payload string, found bool) {
	o, _, _ := r.messages.GetStore().GetByKey(protocol.Namespace + "/" + ref.Name()) // this store cannot fail
	configMap, found := o.(*corev1.ConfigMap)
	if !found {
		return "", false
	}
	return configMap.Data[protocol.PayloadKey], true
}

// publish overwrites one of the runner's per-plane messages.
func (r *Runner) publish(ctx context.Context, kind protocol.Kind, payload string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	configMaps, configMap := r.client.CoreV1().ConfigMaps(protocol.Namespace), protocol.Ref{Kind: kind}.ConfigMap(payload)
	_, err := configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = configMaps.Create(ctx, configMap, metav1.CreateOptions{})
	}
	return err
}

// trigger wakes one loop, however often it was raised.
type trigger chan struct{}

func newTrigger() trigger { return make(trigger, 1) }

func (s trigger) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
