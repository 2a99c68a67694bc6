package integration

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
	"github.com/servicehub/servicehub/internal/sandbox/process"
	servicesclient "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

// testHubFlags shorten the hub's timings. Flags appended later win.
var testHubFlags = []string{"--heartbeat-timeout=10s", "--revocation-grace=1h", "--receipt-window=10s"}

// clients is one user's access to one cluster.
type clients struct {
	hub     servicesclient.ServicesV1alpha1Interface
	kube    kubernetes.Interface
	objects *kube.Client // any kind, including the foreign ones in package crds
}

func newClients(t *testing.T, config *rest.Config) clients {
	t.Helper()
	var c clients
	var err error
	c.hub, err = servicesclient.NewForConfig(config)
	check(t, err)
	c.kube, err = kubernetes.NewForConfig(config)
	check(t, err)
	c.objects, err = kube.NewClient(config)
	check(t, err)
	return c
}

// env is a sandbox with the catalog, and the operator's clients for it.
type env struct {
	*sandbox.Sandbox
	clients
	private bool
}

// starting limits the start-ups of a sandbox or cluster to two at a time. They are bound by CPU, so more
// at once would only starve the running tests.
var starting = make(chan struct{}, 2)

// acquireStartSlot returns the function that frees the slot.
func acquireStartSlot() (done func()) {
	starting <- struct{}{}
	return func() { <-starting }
}

// sharedSandbox starts on first use.
type sharedSandbox struct {
	once    sync.Once
	sandbox *sandbox.Sandbox
	err     error
}

var withSimulatedDatabases, withRealDatabases sharedSandbox

func (s *sharedSandbox) env(t *testing.T, name string, databases *postgres.Source) *env {
	t.Helper()
	s.once.Do(func() {
		options := testOptions(filepath.Join(sandboxtest.WorkDir, name))
		options.PostgreSQL = databases
		s.sandbox, s.err = sandbox.Start(context.Background(), options)
	})
	check(t, s.err)
	return newEnv(t, s.sandbox)
}

// sharedEnv returns the sandbox that most tests share. Its databases are simulated.
func sharedEnv(t *testing.T) *env {
	t.Helper()
	return withSimulatedDatabases.env(t, "shared", nil)
}

// databaseEnv returns the sandbox of the tests that need rows.
func databaseEnv(t *testing.T) *env {
	t.Helper()
	return withRealDatabases.env(t, "databases", &postgres.Source{Major: postgres.ShippedMajor})
}

func stopShared() {
	for _, shared := range []*sharedSandbox{&withSimulatedDatabases, &withRealDatabases} {
		if shared.sandbox != nil {
			shared.sandbox.Stop()
		}
	}
}

// privateEnv starts a sandbox for this test alone.
func privateEnv(t *testing.T, configure ...func(*sandbox.Options)) *env {
	t.Helper()
	options := testOptions(testDir(t))
	for _, change := range configure {
		change(&options)
	}
	defer acquireStartSlot()()
	private, err := sandbox.Start(t.Context(), options)
	check(t, err)
	t.Cleanup(private.Stop)
	e := newEnv(t, private)
	e.private = true
	return e
}

// withHubFlags is an option of privateEnv.
func withHubFlags(flags ...string) func(*sandbox.Options) {
	return func(options *sandbox.Options) { options.HubFlags = append(options.HubFlags, flags...) }
}

func testOptions(dir string) sandbox.Options {
	options := sandboxtest.Options(dir)
	options.HubFlags = slices.Clone(testHubFlags)
	return options
}

// testDir is like t.TempDir, but is kept if the test fails.
func testDir(t *testing.T) string { return sandboxtest.Dir(t, uniqueName(t)) }

func newEnv(t *testing.T, s *sandbox.Sandbox) *env {
	t.Helper()
	tailOnFailure(t, s.Log("sandbox"))
	for _, hub := range s.Hubs() {
		tailOnFailure(t, hub.Spec().Log)
	}
	return &env{Sandbox: s, clients: newClients(t, s.OperatorConfig())}
}

func tailOnFailure(t *testing.T, log string) {
	t.Cleanup(func() {
		if info, err := os.Stat(log); t.Failed() && err == nil && info.Size() > 0 {
			t.Logf("end of %s:\n%s", log, process.Tail(log, 20))
		}
	})
}
