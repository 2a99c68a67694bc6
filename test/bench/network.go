package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"

	"github.com/servicehub/servicehub/internal/sandbox/network"
)

// tenantNetwork is the hub's HTTPS_PROXY. Each tunnel ends here, in the TLS
// server of the cluster that it names, so a cluster costs one socket. The
// sandbox's own proxy would take seven descriptors for each.
type tenantNetwork struct {
	proxy    *network.Server
	server   *http.Server
	clusters sync.Map // *cluster by host:port
	tunnels  chan net.Conn
	closed   chan struct{}
}

type clusterKey struct{}

func newTenantNetwork() (n *tenantNetwork, err error) {
	n = &tenantNetwork{tunnels: make(chan net.Conn), closed: make(chan struct{})}
	if n.proxy, err = network.Serve(http.HandlerFunc(n.connect), nil); err != nil {
		return nil, err
	}
	n.server = &http.Server{
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, clusterKey{}, conn.(*tls.Conn).NetConn().(*tunnel).to)
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(clusterKey{}).(*cluster).ServeHTTP(w, r)
		}),
		// Handshakes with a hanging cluster fail by design.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = n.server.Serve(n) }() // It returns only after close.
	return n, nil
}

func (n *tenantNetwork) url() string { return "http://" + n.proxy.Address }

func (n *tenantNetwork) close() {
	n.proxy.Close()
	_ = n.server.Close() // The run is over.
}

func (n *tenantNetwork) connect(w http.ResponseWriter, r *http.Request) {
	found, _ := n.clusters.Load(r.Host)
	to, known := found.(*cluster)
	if !known || r.Method != http.MethodConnect {
		http.Error(w, "no such cluster", http.StatusBadGateway)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
	select {
	case n.tunnels <- tls.Server(&tunnel{Conn: conn, to: to}, to.tls):
	case <-n.closed:
		_ = conn.Close() // The run is over.
	}
}

func (n *tenantNetwork) Accept() (net.Conn, error) {
	select {
	case conn := <-n.tunnels:
		return conn, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

func (n *tenantNetwork) Close() error {
	close(n.closed)
	return nil
}

func (*tenantNetwork) Addr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(network.Loopback)} }

// tunnel stays open and loses every byte while its cluster hangs.
type tunnel struct {
	net.Conn
	to *cluster
}

func (t *tunnel) Read(p []byte) (int, error) {
	for {
		if n, err := t.Conn.Read(p); err != nil || !t.to.hanging.Load() {
			return n, err
		}
	}
}

func (t *tunnel) Write(p []byte) (int, error) {
	if t.to.hanging.Load() {
		return len(p), nil
	}
	return t.Conn.Write(p)
}
