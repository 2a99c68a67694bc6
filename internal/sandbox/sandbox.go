// Package sandbox runs servicehub on one machine: a management cluster, the hub, tenant clusters
// with their runners, and PostgreSQL if it is wanted, all real programs on loopback.
// It plays Kube-DC, Cluster API, Kamaji, Sveltos, CloudNativePG and the network.
//
// A stand-in acts once per object and never repairs drift, so that users and
// tests can break things and see how the hub reacts.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/kubebin"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
	"github.com/servicehub/servicehub/internal/sandbox/process"
)

// Sandbox is a running installation.
type Sandbox struct {
	options     Options
	dir         layout
	programs    kubebin.Programs
	definitions crds.Set
	authorities authorities
	kubeconfig  *kubeconfigFile

	// postgreSQL and databases are nil if the databases are simulated. noPostgreSQL is why a search found none.
	postgreSQL   *postgres.Programs
	noPostgreSQL error
	databases    *postgres.Host

	proxy       *network.Proxy
	etcd        *embed.Etcd
	etcdURL     string
	apiServer   *process.Process
	operator    *rest.Config
	management  *kube.Client
	hubs        []*Hub
	etcdMembers []*process.Process
	hubEtcdURLs []string

	// Stop cancels ctx, waits for background, and then runs cleanups.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	cleanups   cleanups

	// clusterAPI is closed once the Cluster API and Kamaji CRDs are served.
	clusterAPI     chan struct{}
	clusterAPIOnce sync.Once

	mu       sync.Mutex
	clusters map[clusterKey]*Cluster
}

// Start returns once everything is ready. The context bounds start-up only; the
// sandbox then runs until Stop. A failed start leaves nothing running.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	s := &Sandbox{
		options:    options,
		dir:        layout(options.Dir),
		clusterAPI: make(chan struct{}),
		clusters:   map[clusterKey]*Cluster{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if err := s.start(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context) (err error) {
	if s.definitions, err = crds.Load(s.options.CRDDir); err != nil {
		return err
	}
	if s.programs, err = s.options.kubernetes().Fetch(ctx); err != nil {
		return err
	}
	if err := s.findPostgreSQL(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, step := range []func(context.Context) error{
		s.prepareDir,
		s.openDatabases,
		s.prepareHubStore,
		s.startNetwork,
		s.startEtcd,
		s.startManagement,
		s.startKubeDC,
		s.seedProjects,
		s.startHubs,
		s.startControllerManager,
		s.awaitDatabases,
		s.seedCatalog,
		s.seedService,
		s.seedRows,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Stop ends every child and keeps the state for the next Start.
func (s *Sandbox) Stop() {
	s.cancel()
	s.background.Wait()
	s.cleanups.run()
}

// Dir returns the absolute path of the sandbox's folder.
func (s *Sandbox) Dir() string { return string(s.dir) }

// Kubeconfig returns the path of the file that holds every context.
func (s *Sandbox) Kubeconfig() string { return s.dir.path("kubeconfig") }

// Kubectl returns the path of kubectl.
func (s *Sandbox) Kubectl() string { return s.dir.path("bin", "kubectl") }

// Log returns the path of a log: "sandbox", "etcd", "kube-apiserver",
// "kube-controller-manager", "hub-0" and so on.
func (s *Sandbox) Log(name string) string { return s.dir.log(name) }

// Config returns the client configuration of a kubeconfig context.
func (s *Sandbox) Config(contextName string) (*rest.Config, error) {
	return s.kubeconfig.config(contextName)
}

// OperatorConfig returns the client configuration of the operator.
func (s *Sandbox) OperatorConfig() *rest.Config { return kube.Direct(s.operator) }

// UserConfig returns the client configuration of any user of the management cluster.
func (s *Sandbox) UserConfig(user string, groups ...string) (*rest.Config, error) {
	pair, err := s.authorities.users.Client(user, groups...)
	config := s.OperatorConfig()
	config.CertData, config.KeyData = pair.Cert, pair.Key
	return config, err
}

func (s *Sandbox) prepareDir(context.Context) error {
	lock, err := s.dir.create(s.programs.Kubectl)
	if err != nil {
		return err
	}
	s.cleanups.add(func() { _ = lock.Close() })
	if err := errors.Join(s.dir.linkPlugin(s.options.program("kubectl-dataplane")), s.dir.link("sandbox", s.options.program("sandbox"))); err != nil {
		return err
	}

	log, err := os.OpenFile(s.dir.log("sandbox"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	s.cleanups.add(func() { _ = log.Close() })
	s.ctx = klog.NewContext(s.ctx, textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(log))))

	s.kubeconfig = &kubeconfigFile{path: s.Kubeconfig()}
	s.authorities, err = openAuthorities(s.dir)
	return err
}

// claimPort keeps a port under a name until Stop.
func (s *Sandbox) claimPort(name string) (network.Port, error) {
	port, err := network.ClaimPort(s.dir.state(name + ".port"))
	if err == nil {
		s.cleanups.add(port.Release)
	}
	return port, err
}

// run supervises a program until Stop.
func (s *Sandbox) run(spec process.Spec) (*process.Process, error) {
	spec.Log = s.dir.log(spec.Name)
	child := process.New(spec)
	s.cleanups.add(child.Stop)
	return child, child.Start()
}

func (s *Sandbox) say(format string, args ...any) {
	fmt.Fprintf(s.options.Progress, format+"\n", args...)
}

// cleanups is a stack of things to undo.
type cleanups struct {
	mu    sync.Mutex
	stack []func()
}

func (c *cleanups) add(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stack = append(c.stack, cleanup)
}

func (c *cleanups) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cleanup := range slices.Backward(c.stack) {
		cleanup()
	}
	c.stack = nil
}
