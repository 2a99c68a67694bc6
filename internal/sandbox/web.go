package sandbox

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	"github.com/servicehub/servicehub/internal/sandbox/network"
)

// The hosts of the shipped catalog's egress URL and object store.
const (
	EgressHost      = "registry.example.com"
	ObjectStoreHost = "s3.example.com"
)

func (s *Sandbox) startNetwork(context.Context) (err error) {
	if s.proxy, err = network.NewProxy(); err != nil {
		return err
	}
	s.cleanups.add(s.proxy.Close)

	config, err := s.WebServerTLS(EgressHost, ObjectStoreHost)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "played by the sandbox") })
	mux.HandleFunc("GET "+ObjectStoreHost+"/{bucket}/{$}", s.withBucket(s.listObjects))
	mux.HandleFunc("POST "+ObjectStoreHost+"/{bucket}/{$}", s.withBucket(s.deleteObjects))
	web, err := network.Serve(mux, config)
	if err != nil {
		return err
	}
	s.cleanups.add(web.Close)
	return errors.Join(s.proxy.Route(EgressHost+":443", web.Address), s.proxy.Route(ObjectStoreHost+":443", web.Address))
}

// networkEnv sends a child's outbound traffic through the proxy, which knows it by the name client.
func (s *Sandbox) networkEnv(client string) []string {
	return []string{"HTTPS_PROXY=" + s.proxy.URL(client), "SSL_CERT_FILE=" + s.dir.pki("web-ca.crt")}
}

// Reroute sends a host:port, as the hub and runners name it, to a loopback
// address, and drops the connections to it. An empty address undoes that.
func (s *Sandbox) Reroute(target, address string) error { return s.proxy.Reroute(target, address) }

// WebServerTLS returns a certificate for hosts that the hub and the runners trust as they would a public
// one.
func (s *Sandbox) WebServerTLS(hosts ...string) (*tls.Config, error) {
	return s.authorities.web.ServerConfig(hosts...)
}
