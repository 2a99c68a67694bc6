package integration

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/process"
	servicesclient "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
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
}

// starting admits two start-ups of a sandbox or cluster at a time. They are
// bound by CPU, so more at once would only starve the tests under way.
var starting = make(chan struct{}, 2)

// takeStartTurn returns the function that ends the turn.
func takeStartTurn() (done func()) {
	starting <- struct{}{}
	return func() { <-starting }
}

var shared struct {
	once    sync.Once
	sandbox *sandbox.Sandbox
	err     error
}

// sharedEnv returns the sandbox that tests share, starting it on first use.
func sharedEnv(t *testing.T) *env {
	t.Helper()
	shared.once.Do(func() {
		shared.sandbox, shared.err = sandbox.Start(context.Background(), testOptions(filepath.Join(workDir, "shared")))
	})
	check(t, shared.err)
	return newEnv(t, shared.sandbox)
}

func stopShared() {
	if shared.sandbox != nil {
		shared.sandbox.Stop()
	}
}

// privateEnv starts a sandbox for this test alone.
func privateEnv(t *testing.T, configure ...func(*sandbox.Options)) *env {
	t.Helper()
	options := testOptions(testDir(t))
	for _, change := range configure {
		change(&options)
	}
	defer takeStartTurn()()
	private, err := sandbox.Start(t.Context(), options)
	check(t, err)
	t.Cleanup(private.Stop)
	return newEnv(t, private)
}

// withHubFlags is an option of privateEnv.
func withHubFlags(flags ...string) func(*sandbox.Options) {
	return func(options *sandbox.Options) { options.HubFlags = append(options.HubFlags, flags...) }
}

func testOptions(dir string) sandbox.Options {
	return sandbox.Options{
		Dir:               dir,
		BinDir:            binDir,
		CRDDir:            os.Getenv("SERVICEHUB_CRD_DIR"),
		KubernetesVersion: os.Getenv("SERVICEHUB_KUBERNETES_VERSION"),
		HubFlags:          append([]string(nil), testHubFlags...),
		Seed:              sandbox.SeedCatalog,
	}
}

// testDir is like t.TempDir, but is kept if the test fails.
func testDir(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(workDir, uniqueName(t))
	check(t, os.Mkdir(dir, 0o700))
	t.Cleanup(func() {
		if !t.Failed() {
			check(t, os.RemoveAll(dir))
		}
	})
	return dir
}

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
