package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"

	"github.com/servicehub/servicehub/internal/hub/server/identity"
	"github.com/servicehub/servicehub/pkg/registry"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestTheControllersAreServedWhileClientsExhaustTheInFlightLimit(t *testing.T) {
	config, err := NewAPIConfig()
	apitest.Check(t, err)
	config.MaxRequestsInFlight, config.ExternalAddress = 1, "127.0.0.1:443"
	config.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	config.EffectiveVersion, config.FeatureGate = compatibility.DefaultBuildEffectiveVersion(), utilfeature.DefaultFeatureGate
	config.Complete()

	seated := make(chan struct{})
	loopback := &identity.Loopback{}
	handler := handlerChain(&genericapiserver.APIGroupInfo{NegotiatedSerializer: registry.Codecs}, nil, loopback)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(seated)
			<-r.Context().Done()
			return
		}
		w.WriteHeader(http.StatusOK)
	}), &config.Config)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	go handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/slow", nil))
	<-seated

	client := httptest.NewRecorder()
	handler.ServeHTTP(client, httptest.NewRequest(http.MethodGet, "/quick", nil))
	controller, err := loopback.Client()
	apitest.Check(t, err)
	var controllerCode int
	controller.Discovery().RESTClient().Get().AbsPath("/quick").MaxRetries(0).Do(ctx).StatusCode(&controllerCode)
	if client.Code != http.StatusTooManyRequests || controllerCode != http.StatusOK {
		t.Errorf("a client got %d and a controller %d", client.Code, controllerCode)
	}
}
