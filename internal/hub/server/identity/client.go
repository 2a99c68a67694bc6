package identity

import (
	"context"
	"io"
	"net/http"

	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

// NewClient returns the controllers' client, which uses the server's loopback connection.
func NewClient(loopback *rest.Config) (versioned.Interface, error) {
	config := rest.CopyConfig(loopback)
	config.BearerToken, config.UserAgent, config.WarningHandler = token, "servicehub", rest.NoWarnings{}
	// HTTPS_PROXY is meant for tenant clusters, but would also apply to a --bind-address other than loopback.
	config.Proxy, config.DisableCompression = http.ProxyURL(nil), true
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return chargingTransport{next} })
	return versioned.NewForConfig(config)
}

// chargingTransport charges each write to the Project that pays for the request's context.
// It counts the response, which is the object as it was stored.
type chargingTransport struct {
	next http.RoundTripper
}

func (t chargingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	if err == nil && r.Method != http.MethodGet {
		response.Body = chargingBody{response.Body, r.Context()}
	}
	return response, err
}

type chargingBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b chargingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	fairshare.ChargeWrite(b.ctx, n)
	return n, err
}
