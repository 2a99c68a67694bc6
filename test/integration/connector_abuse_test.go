package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestAClusterCannotHurtTheHubOrOtherPlanes(t *testing.T) {
	t.Parallel()
	e := privateEnv(t) // other tests would blur the hub's memory
	p := e.newProject(t)
	healthy := p.activeMock(t, "healthy")
	timeDispatch := func(t *testing.T, name string) time.Duration {
		began := time.Now()
		healthy.dispatch(t, name)
		return time.Since(began)
	}
	usual := timeDispatch(t, "first")

	t.Run("by what it sends", func(t *testing.T) {
		before := e.hubMemoryMiB(t)
		elsewhere := p.newMock(t, "elsewhere")
		mocks := map[*mockCluster]string{}
		for name, c := range map[string]struct {
			intercept tenanttest.Interceptor
			reason    string
		}{
			"endless-body":  {tenanttest.EndlessBody, "ResponseTooLarge"},
			"endless-event": {tenanttest.EndlessEvent, "ResponseTooLarge"},
			"flood":         {tenanttest.Flood, "EventFlood"},
			"redirect":      {tenanttest.RedirectTo("https://" + elsewhere.Target()), "Redirected"},
		} {
			m := p.newMock(t, name)
			m.Intercept(c.intercept)
			m.register(t)
			mocks[m] = c.reason
		}
		huge := p.newMock(t, "huge-report")
		huge.answerWith(func(protocol.Trust) string { return strings.Repeat("x", 1<<20) })
		huge.register(t)

		for m, reason := range mocks {
			m.awaitConnectorFailure(t, reason)
		}
		huge.awaitCondition(t, v1alpha1.ConditionCapabilitiesDiscovered, metav1.ConditionFalse, "ReportTooLarge")
		healthy.dispatch(t, "second")
		check(t, expectEqual(0, len(elsewhere.Requests())))
		if grown := e.hubMemoryMiB(t) - before; grown > 100 {
			t.Errorf("the hub grew by %.0f MiB", grown)
		}
	})

	t.Run("by saying nothing", func(t *testing.T) {
		var silent []*mockCluster
		for i := range 20 { // more than any controller has workers
			m := p.newMock(t, fmt.Sprint("silent-", i))
			m.register(t)
			silent = append(silent, m)
		}
		for _, m := range silent {
			m.awaitAccepting(t)
		}
		for _, m := range silent {
			m.Intercept(tenanttest.Silence)
			m.Remove(tenanttest.ConfigMaps + "/runner-trust") // gives the hub a reason to call at once
		}
		// The allowance is for a busy machine. A held worker would cost the ten
		// seconds that a request may take.
		if took := timeDispatch(t, "third"); took > 2*usual+5*time.Second {
			t.Errorf("the dispatch took %s, and usually takes %s", took, usual)
		}
		for _, m := range silent {
			m.awaitConnectorFailure(t, "TimedOut")
			m.awaitPhase(t, v1alpha1.RegistrationSuspended)
		}
	})
}
