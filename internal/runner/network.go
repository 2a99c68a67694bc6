package runner

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// probeURL passes on any answer that is not a server error: registries and
// object stores turn an anonymous request down.
func probeURL(ctx context.Context, url string) error {
	status, err := reach(ctx, url, nil)
	if err == nil && (status >= http.StatusInternalServerError || status == http.StatusProxyAuthRequired) {
		return &family.Problem{Reason: protocol.ReasonServerError, Detail: "HTTP status " + strconv.Itoa(status)}
	}
	return err
}

// probeInClusterAPI tries each address behind the kubernetes Service, as the
// engine's pods will. The runner's own connection may take another way.
func (p *prober) probeInClusterAPI(ctx context.Context) error {
	slice, err := p.client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &family.Problem{Reason: protocol.ReasonEndpointSliceMissing}
	} else if err != nil {
		return err
	}
	anonymous := rest.AnonymousClientConfig(p.config)
	anonymous.ServerName = "kubernetes.default.svc"
	tlsConfig, err := rest.TLSConfigFor(anonymous)
	if err != nil {
		return err
	}
	var addresses []string
	for _, endpoint := range slice.Endpoints {
		for _, host := range endpoint.Addresses {
			for _, port := range slice.Ports {
				if port.Port != nil {
					addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(int(*port.Port))))
				}
			}
		}
	}
	if len(addresses) == 0 {
		return &family.Problem{Reason: protocol.ReasonEndpointSliceMissing, Detail: "it has no address"}
	}
	for _, address := range addresses {
		if _, err := reach(ctx, "https://"+address+"/livez", tlsConfig); err != nil {
			return err
		}
	}
	return nil
}

// reach makes one request on a new connection, and follows no redirect. A nil
// tlsConfig trusts the system's roots, which SSL_CERT_FILE overrides.
func reach(ctx context.Context, url string, tlsConfig *tls.Config) (status int, err error) {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: probeTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: probeTimeout,
		DisableKeepAlives:   true,
	}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, &family.Problem{Reason: protocol.ReasonUnreachable, Detail: err.Error()}
	}
	response, err := transport.RoundTrip(request)
	if err == nil {
		_ = response.Body.Close() // the status is all that counts
		return response.StatusCode, nil
	}
	reason := protocol.ReasonUnreachable
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		reason = protocol.ReasonCertificateUntrusted
	}
	// The outer errors name local ports, which would make each round a change.
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner
	}
	return 0, &family.Problem{Reason: reason, Detail: request.URL.Host + ": " + err.Error()}
}
