package integration

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/servicehub/servicehub/internal/protocol"
)

// killAfterEachWrite puts a proxy between the runner and its API server. After
// each distinct write for an instance, it kills the runner before that hears
// the answer.
func killAfterEachWrite(t *testing.T, rig *cluster) (kills *atomic.Int32) {
	upstream := rig.RunnerConfig()
	target, err := url.Parse(upstream.Host)
	check(t, err)
	transport, err := rest.TransportFor(upstream)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.FlushInterval = transport, -1
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }

	kills = &atomic.Int32{}
	var mu sync.Mutex
	seen := sets.New[string]()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a killed runner's request just fails upstream
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		write := r.Method + r.URL.String() + string(body)
		perPlane := strings.Contains(write, "runner-heartbeat") || strings.Contains(write, "runner-report") || r.URL.Query().Has("dryRun")
		mu.Lock()
		fatal := r.Method != http.MethodGet && !perPlane && !seen.Has(write)
		seen.Insert(write)
		mu.Unlock()
		if !fatal {
			proxy.ServeHTTP(w, r)
			return
		}
		proxy.ServeHTTP(httptest.NewRecorder(), r)
		if rig.Runner.Kill() == nil {
			kills.Add(1)
		}
	}))
	// The runner checks the in-cluster address against the authority in its kubeconfig.
	server.TLS, err = rig.ServerTLS()
	check(t, err)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(func() {
		rig.Runner.Stop()
		server.Close()
	})

	config, err := clientcmd.LoadFromFile(strings.TrimPrefix(rig.Runner.Spec().Args[0], "--kubeconfig="))
	check(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = server.URL
	}
	clear(config.AuthInfos) // The proxy logs in.
	config.Contexts[config.CurrentContext].AuthInfo = ""
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, clientcmd.WriteToFile(*config, kubeconfig))
	rig.Runner.Stop()
	rig.Runner.SetArgs(append(rig.Runner.Spec().Args, "--kubeconfig="+kubeconfig))
	check(t, rig.Runner.Start())
	return kills
}

func TestTheRunnerResumesWhenKilledAfterAnyWrite(t *testing.T) {
	t.Parallel()
	rig := newRunnerRig(t)
	kills := killAfterEachWrite(t, rig.cluster)

	i := rig.runningInstance(t)
	created := i.engine().GetUID()
	i.send(i.revision(3))
	i.await("has the next revision", func(s protocol.InstanceStatus) bool { return s.AppliedRevision == 3 })
	check(t, expectEqual(created, i.engine().GetUID()))

	i.send(i.snapshotAndDelete(4))
	if i.awaitReceipt(4, protocol.OutcomeDestroyed, protocol.ReasonDeleted).FinalBackupID == "" {
		t.Error("the receipt names no backup")
	}
	i.send(i.revision(5))
	i.awaitRefusal(protocol.ReasonFenced)
	i.expectNamespace("")
	if kills.Load() < 12 {
		t.Errorf("the runner was killed only %d times", kills.Load())
	}
}

var runnerAddress = regexp.MustCompile(`address="([^"]+)"`)

func (r *runnerRig) log(t *testing.T) string {
	log, err := os.ReadFile(r.Runner.Spec().Log)
	check(t, err)
	return string(log)
}

// awaitEndpoint waits until the runner serves a path with a text in it.
func (r *runnerRig) awaitEndpoint(t *testing.T, path, want string) {
	t.Helper()
	eventually(t, path+" shows "+want, func() error {
		starts := runnerAddress.FindAllStringSubmatch(r.log(t), -1)
		if len(starts) == 0 {
			return fmt.Errorf("the runner has logged no address")
		}
		response, err := http.Get("http://" + starts[len(starts)-1][1] + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK || !slices.Contains(strings.Split(string(body), "\n"), want) {
			return fmt.Errorf("status %d, error %w", response.StatusCode, err)
		}
		return nil
	})
}

func TestTheRunnerPinsItsGenerationAndKeepsItsFences(t *testing.T) {
	t.Parallel()
	rig := newRunnerRig(t)
	serving := func(generation int) {
		t.Helper()
		rig.awaitEndpoint(t, "/metrics", fmt.Sprint("kdc_services_runner_generation ", generation))
	}
	offer := func(plane string, generation int64) {
		rig.trust.Audience = protocol.Audience{Plane: plane, Generation: generation}
		rig.put(t, protocol.Ref{Kind: protocol.KindTrust}, protocol.Encode(rig.trust))
	}
	serving(2)
	detached, waiting := rig.runningInstance(t), rig.newInstance(t)
	detached.send(detached.ending(protocol.ActionDetach, 3))
	detached.awaitReceipt(3, protocol.OutcomeRetained, protocol.ReasonDetached)
	rig.awaitEndpoint(t, "/metrics", `kdc_services_runner_receipts_total{outcome="Retained"} 1`)

	for _, refused := range []protocol.Audience{{Plane: "dp-rig", Generation: 1}, {Plane: "dp-other", Generation: 9}} {
		rig.Runner.Stop() // the pin must come from the cluster
		offer(refused.Plane, refused.Generation)
		waiting.send(waiting.revision(1))
		check(t, rig.Runner.Start())
		eventually(t, "the runner refuses "+refused.String(), func() error {
			return expectEqual(true, strings.Contains(rig.log(t), fmt.Sprintf(`"Refusing the trust bundle" offered=%q`, refused)))
		})
		serving(0)
		for _, path := range []string{"/livez", "/healthz", "/readyz"} {
			rig.awaitEndpoint(t, path, "ok")
		}
		waiting.expectNamespace("")
	}

	offer("dp-rig", 3)
	serving(3)
	waiting.awaitRefusal(protocol.ReasonWrongAudience)
	detached.send(detached.revision(4))
	detached.awaitRefusal(protocol.ReasonFenced)

	tenant := rig.project.env.kubectl().as(rig.Context())
	tenant.run(t, "delete", "configmap", "runner-trust", "--namespace", protocol.Namespace)
	serving(0)

	for _, denied := range []string{"list secrets", "delete persistentvolumes", "create pods", "patch nodes"} {
		args := append([]string{"auth", "can-i", "--as", protocol.RunnerUser, "--namespace", detached.Namespace}, strings.Fields(denied)...)
		if answer, _, _ := tenant.try(t, args...); strings.TrimSpace(answer) != "no" {
			t.Errorf("may the runner %s? %s", denied, answer)
		}
	}
}
