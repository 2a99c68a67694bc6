package connector

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/connector/signing"
	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
)

const (
	planeName             = "dp-one"
	instanceUID types.UID = "11111111-2222-3333-4444-555555555555"
	testPoll              = 100 * time.Millisecond
)

var (
	healthy        = remote.Health{State: remote.Healthy}
	instructionRef = protocol.Ref{Kind: protocol.KindInstruction, Instance: instanceUID}
	statusRef      = protocol.Ref{Kind: protocol.KindStatus, Instance: instanceUID}
	reportRef      = protocol.Ref{Kind: protocol.KindReport}
)

func failed(reason remote.Reason) remote.Health {
	return remote.Health{State: remote.Failed, Reason: reason}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, ed25519.SeedSize))
}

type testKeyring struct {
	mu      sync.Mutex
	keys    signing.Keys
	changed chan struct{}
}

func (k *testKeyring) Current() (signing.Keys, <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys, k.changed
}

func (k *testKeyring) set(active ed25519.PrivateKey, others ...ed25519.PrivateKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys = signing.Keys{Active: active}
	for _, key := range append(others, active) {
		k.keys.Published = append(k.keys.Published, protocol.PublicKey(key))
	}
	if k.changed != nil {
		close(k.changed)
	}
	k.changed = make(chan struct{})
}

// fixture is a running Manager and one mock cluster that it does not know yet.
type fixture struct {
	*Manager
	t       *testing.T
	keyring *testKeyring
	tenant  *tenanttest.Tenant
	server  *httptest.Server
	spec    Plane
}

func newFixture(t *testing.T, options ...func(*Options)) *fixture {
	o := Options{PollInterval: testPoll, RequestTimeout: 30 * time.Second}
	for _, change := range options {
		change(&o)
	}
	f := &fixture{t: t, keyring: &testKeyring{}, tenant: tenanttest.New()}
	f.keyring.set(newKey(1))
	f.server, f.spec = serve(t, f.tenant)
	f.Manager = NewManager(f.keyring, o)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return f
}

// serve puts a mock behind TLS with an authority of its own.
func serve(t *testing.T, tenant *tenanttest.Tenant) (*httptest.Server, Plane) {
	authority := must(pki.NewAuthority("tenant"))
	server := httptest.NewUnstartedServer(tenant)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = must(authority.ServerConfig("127.0.0.1"))
	server.TLS.ClientAuth, server.TLS.ClientCAs = tls.RequireAndVerifyClientCert, authority.Pool()
	server.StartTLS()
	t.Cleanup(func() {
		// Close alone would wait for a watch, and the connector reopens a dropped one at once.
		_ = server.Config.Close()
		server.Close()
	})
	client := must(authority.Client("kubernetes-admin", "kubeadm:cluster-admins"))
	return server, Plane{
		Mode: remote.Manage, Server: server.URL, Generation: 2,
		Credential: Credential{ca: string(authority.Cert), certificate: string(client.Cert), key: string(client.Key)},
		Binding:    remote.Binding{ClusterUID: "cluster", ControlPlaneUID: "control-plane", KubeSystemUID: tenant.UID()},
		Runner:     protocol.Config{Families: []string{"postgresql"}, EgressURLs: []string{"https://registry.example.com/v2/"}},
	}
}

// enrol sets the plane and waits until it is managed.
func (f *fixture) enrol() *fixture {
	f.t.Helper()
	f.SetPlane(planeName, f.spec)
	await(f.t, "the connection, enrolment and guard", []remote.Health{healthy, healthy, healthy}, func() []remote.Health {
		o := f.Plane(planeName)
		return []remote.Health{o.Connection, o.Enrolment, o.StateGuard}
	})
	return f
}

func (f *fixture) connection() remote.Health            { return f.Plane(planeName).Connection }
func (f *fixture) instance() remote.InstanceObservation { return f.Instance(planeName, instanceUID) }
func (f *fixture) delivered() int64                     { return f.instance().Delivered }

func (f *fixture) trust() protocol.Trust {
	trust, _ := protocol.ParseTrust(f.tenant.Payload(trustRef))
	return trust
}

func (f *fixture) intent(sequence int64) remote.Intent {
	one := resource.MustParse("1")
	return remote.Intent{Generation: f.spec.Generation, Binding: f.spec.Binding, Instruction: &protocol.Instruction{
		Action: protocol.ActionRevision, Sequence: sequence, Revision: sequence, Image: "postgres:17",
		Instance: protocol.Instance{UID: instanceUID, Name: "db", Namespace: "svc-db", Family: "postgresql"},
		Size:     protocol.Size{Instances: 1, CPU: one, Memory: one, Storage: one},
	}}
}

func (f *fixture) writes() []string {
	return slices.DeleteFunc(f.tenant.Requests(), func(r string) bool { return strings.HasPrefix(r, http.MethodGet) })
}

// awaitMorePolls returns after the cluster's identity was checked four more times, which takes at least two polls.
func (f *fixture) awaitMorePolls() {
	f.t.Helper()
	checks := func() int {
		return len(slices.DeleteFunc(f.tenant.Requests(), func(r string) bool { return !strings.HasSuffix(r, "/kube-system") }))
	}
	before := checks()
	await(f.t, "four more checks", true, func() bool { return checks() >= before+4 })
}

func await[T any](t *testing.T, what string, want T, get func() T) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		diff := cmp.Diff(want, get())
		if diff == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s (-want +got):\n%s", what, diff)
		}
	}
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
