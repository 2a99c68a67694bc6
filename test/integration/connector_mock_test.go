package integration

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// mockCluster is a hollow cluster whose API server and runner the test plays.
type mockCluster struct {
	*cluster
	*tenanttest.Tenant
	answer     atomic.Pointer[func(protocol.Trust) string]
	stopRunner context.CancelFunc
}

// newMock returns a healthy mock that is neither opted in nor granted.
func (p *project) newMock(t *testing.T, name string) *mockCluster {
	t.Helper()
	m := &mockCluster{cluster: p.hollowCluster(t, name), Tenant: tenanttest.New()}
	config, err := m.ServerTLS()
	check(t, err)
	server, err := network.Serve(m.Tenant, config)
	check(t, err)
	t.Cleanup(server.Close)
	check(t, p.env.Reroute(m.Target(), server.Address))

	m.editReports(func(*protocol.Report) {})
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		m.PlayRunner(ctx, func(trust protocol.Trust) string { return (*m.answer.Load())(trust) })
	}()
	m.stopRunner = func() {
		cancel()
		<-stopped
	}
	return m
}

func (m *mockCluster) register(t *testing.T) {
	t.Helper()
	m.grant(t, m.Name)
	m.optIn(t)
}

func (p *project) activeMock(t *testing.T, name string) *mockCluster {
	t.Helper()
	m := p.newMock(t, name)
	m.register(t)
	m.awaitCondition(t, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionTrue, "")
	return m
}

func (m *mockCluster) answerWith(answer func(protocol.Trust) string) { m.answer.Store(&answer) }

// editReports makes the runner send a healthy report with an edit.
func (m *mockCluster) editReports(edit func(*protocol.Report)) {
	m.answerWith(func(trust protocol.Trust) string {
		report := tenanttest.HealthyReport(trust)
		edit(&report)
		return protocol.Encode(report)
	})
}

// refuseWrites acts as an admission policy that denies every write whose path holds resource.
func (m *mockCluster) refuseWrites(resource, message string) {
	m.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Method != http.MethodGet && strings.Contains(r.URL.Path, resource)
		if refused {
			tenanttest.Refuse(w, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(message)))
		}
		return refused
	})
}

// dispatch creates a service and waits for its instruction to reach the mock.
func (m *mockCluster) dispatch(t *testing.T, name string) *v1alpha1.ManagedService {
	t.Helper()
	service := m.project.createService(t, m.project.newService(name, m.Name))
	eventually(t, "the instruction for "+name+" arrives", func() error {
		return expectEqual(true, m.Payload(protocol.Ref{Kind: protocol.KindInstruction, Instance: service.UID}) != "")
	})
	return service
}

// instruction verifies and returns what the hub last sent for a dispatched service.
func (m *mockCluster) instruction(t *testing.T, service *v1alpha1.ManagedService) protocol.Instruction {
	t.Helper()
	trust, err := protocol.ParseTrust(m.Payload(protocol.Ref{Kind: protocol.KindTrust}))
	check(t, err)
	signed, err := protocol.Verify(m.Payload(protocol.Ref{Kind: protocol.KindInstruction, Instance: service.UID}), trust.Keys)
	check(t, err)
	return signed.Instruction
}
