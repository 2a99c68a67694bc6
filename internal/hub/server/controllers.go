package server

import (
	"context"
	"errors"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/servicehub/servicehub/internal/hub/connector"
	"github.com/servicehub/servicehub/internal/hub/connector/signing"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/management"
	"github.com/servicehub/servicehub/internal/hub/recovery"
	"github.com/servicehub/servicehub/internal/hub/registrar"
	"github.com/servicehub/servicehub/internal/hub/server/monitoring"
	"github.com/servicehub/servicehub/internal/hub/services"
	"github.com/servicehub/servicehub/internal/hub/storage/election"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned/scheme"
)

// controllers are the loops of the post-start hooks, and what they share. The
// caches run on every replica; the loops only while this one leads.
type controllers struct {
	options    *options
	client     versioned.Interface
	cache      *controller.Cache
	core       typedcorev1.CoreV1Interface
	management *management.Client
	books      ledger.Books
	election   election.Election
	etcd       *clientv3.Client
	store      recovery.Store
	// servable is set once a restore has been ruled out or checked. leading is set while the loops run.
	servable, leading atomic.Bool
	// started receives each hook's loop when the server runs that hook.
	started chan loop
}

// term is what the loops share during one term of leadership.
type term struct {
	connector *connector.Manager
	ledger    *ledger.Ledger
	events    record.EventRecorder
}

// loop works until its context ends.
type loop func(context.Context, term)

func newControllers(o *options, config *genericapiserver.RecommendedConfig, store *clientv3.Client,
	client versioned.Interface, cluster kubernetes.Interface) (*controllers, error) {
	managementClient, err := management.New(config.ClientConfig, config.SharedInformerFactory)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	prefix := path.Join("/", o.generic.Etcd.StorageConfig.Prefix)
	c := &controllers{
		options:    o,
		client:     client,
		core:       cluster.CoreV1(),
		management: managementClient,
		etcd:       store,
		store:      recovery.Store{Etcd: store, Prefix: prefix, Client: client, Projects: managementClient},
		books:      ledger.NewBooks(store, path.Join(prefix, "ledger")),
		election:   election.Election{Client: store, Prefix: path.Join(prefix, "election"), Candidate: host + "/" + config.SecureServing.Listener.Addr().String()},
	}
	c.started = make(chan loop, len(c.hooks()))
	return c, nil
}

func (c *controllers) hooks() map[string]loop {
	return map[string]loop{"registrar": c.runRegistrar, "ledger": c.runLedger, "services": c.runServices}
}

// addTo registers the health checks, the metrics and the hooks. A hook must not fail
// or wait, because an error in a hook ends the process.
func (c *controllers) addTo(server *genericapiserver.GenericAPIServer) error {
	errs := []error{
		server.AddReadyzChecks(
			monitoring.Check("hub-cache-sync", c.cache.HasSynced, "the cache of the hub's own objects is still filling"),
			monitoring.Check("restore", c.servable.Load, "etcd may have been restored, and its objects have not been checked against the Projects"),
		),
		server.AddLivezChecks(0, monitoring.LoopCheck(time.Now)),
		legacyregistry.Registerer().Register(monitoring.Collector{Cache: c.cache, Etcd: c.etcd, Prefix: c.store.Prefix, Snapshots: c.options.snapshots, Leading: c.leading.Load}),
	}
	for name, hookLoop := range c.hooks() {
		errs = append(errs, server.AddPostStartHook(name, func(genericapiserver.PostStartHookContext) error {
			c.started <- hookLoop
			return nil
		}))
	}
	return errors.Join(errs...)
}

// run returns when ctx has ended and this replica has resigned.
func (c *controllers) run(ctx context.Context) {
	var loops []loop
	for len(loops) < cap(c.started) {
		select {
		case started := <-c.started:
			loops = append(loops, started)
		case <-ctx.Done():
			return
		}
	}

	var caches sync.WaitGroup
	defer caches.Wait()
	caches.Go(func() { c.cache.Run(ctx) })
	caches.Go(func() { c.management.Run(ctx) })
	caches.Go(func() { registrar.ReportPreflight(ctx, c.management) })
	if c.options.snapshots.Dir != "" {
		caches.Go(func() { c.options.snapshots.Run(ctx, c.etcd) })
	}
	if c.store.AwaitServable(ctx) != nil {
		return
	}
	c.servable.Store(true)
	select {
	case <-c.cache.Synced():
		c.election.Run(ctx, func(ctx context.Context, leadership election.Leadership) { c.lead(ctx, leadership, loops) })
	case <-ctx.Done():
	}
}

func (c *controllers) lead(ctx context.Context, leadership election.Leadership, loops []loop) {
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(eventLimits))
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.core.Events("")})
	defer events.Shutdown()

	keys := signing.NewKeyring(c.core.Secrets(c.options.hubNamespace))
	t := term{
		connector: connector.NewManager(keys, connector.Options{
			HeartbeatTimeout: c.options.heartbeatTimeout,
			PollInterval:     c.options.heartbeatTimeout / 4,
		}),
		ledger: ledger.New(c.books, leadership),
		events: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "servicehub"}),
	}

	restore := c.recovery(leadership, t)
	if restore.Await(ctx) != nil {
		return
	}
	c.leading.Store(true)
	defer c.leading.Store(false)

	var running sync.WaitGroup
	running.Go(func() { restore.RefreshCheckpoint(ctx) })
	running.Go(func() { keys.Run(ctx) })
	running.Go(func() { t.connector.Run(ctx) })
	for _, hookLoop := range loops {
		running.Go(func() { hookLoop(ctx, t) })
	}
	running.Wait()
}

func (c *controllers) recovery(leadership election.Leadership, t term) recovery.Recovery {
	return recovery.Recovery{
		Store:           c.store,
		Leadership:      leadership,
		Books:           c.books,
		Events:          t.events,
		HubNamespace:    c.options.hubNamespace,
		RevocationGrace: c.options.periods.RevocationGrace,
		ReceiptWindow:   c.options.periods.ReceiptWindow,
	}
}

func (c *controllers) runRegistrar(ctx context.Context, t term) {
	registrar.Run(ctx, registrar.Config{
		Client:       c.client,
		Cache:        c.cache,
		Management:   c.management,
		Connector:    t.connector,
		Ledger:       t.ledger,
		Events:       t.events,
		HubNamespace: c.options.hubNamespace,
		Enabled:      c.options.registrar,
		Periods:      c.options.periods,
	})
}

func (c *controllers) runLedger(ctx context.Context, t term) {
	ledger.Run(ctx, ledger.Config{
		Client:       c.client,
		Cache:        c.cache,
		Ledger:       t.ledger,
		HubNamespace: c.options.hubNamespace,
	})
}

func (c *controllers) runServices(ctx context.Context, t term) {
	services.Run(ctx, services.Config{
		Client:          c.client,
		Cache:           c.cache,
		Management:      c.management,
		Connector:       t.connector,
		Ledger:          t.ledger,
		Events:          t.events,
		HubNamespace:    c.options.hubNamespace,
		ReceiptWindow:   c.options.periods.ReceiptWindow,
		RecordRetention: c.options.periods.RecordRetention,

		OperationRetention: c.options.operationRetention,
	})
}

// eventLimits bound the Events of one object. The library's default of 25 would drop some after a handful of operations.
var eventLimits = record.CorrelatorOptions{BurstSize: 100, QPS: 1. / 30}

func (c *controllers) predictor() services.Predictor {
	return services.Predictor{Cache: c.cache, Management: c.management, Books: c.books, HubNamespace: c.options.hubNamespace}
}
