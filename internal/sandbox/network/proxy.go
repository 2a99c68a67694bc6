package network

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
)

// Fault is a way in which a path through the proxy fails.
type Fault string

const (
	// Healthy is the absence of a fault.
	Healthy Fault = ""
	// Refuse drops open connections and turns new ones away.
	Refuse Fault = "refuse"
	// Hang keeps connections open, old and new, and never answers on them.
	Hang Fault = "hang"
)

// Everyone stands for all clients in SetFault.
const Everyone = ""

// path is one client's way to a target, which is a host:port.
type path struct{ client, target string }

// routing is what becomes of a connection.
type routing struct {
	address string
	fault   Fault
}

type tunnel struct {
	path     path
	routing  routing
	client   net.Conn
	upstream net.Conn // nil while hanging
	hanging  atomic.Bool
}

// Proxy is an HTTP CONNECT proxy that knows a fixed set of names, all of which
// lead to loopback. It resolves nothing, so no traffic can leave the machine.
// Changes to its tables also apply to the connections that are open.
type Proxy struct {
	server *Server

	mu       sync.Mutex
	routes   map[string]string
	reroutes map[string]string
	faults   map[path]Fault
	tunnels  map[*tunnel]struct{}
}

// NewProxy starts a proxy with no routes.
func NewProxy() (p *Proxy, err error) {
	p = &Proxy{
		routes:   map[string]string{},
		reroutes: map[string]string{},
		faults:   map[path]Fault{},
		tunnels:  map[*tunnel]struct{}{},
	}
	p.server, err = Serve(http.HandlerFunc(p.connect), nil)
	return p, err
}

// URL is the HTTPS_PROXY value for a client. The user name in it only tells
// clients apart, so that a fault can strike one of them.
func (p *Proxy) URL(client string) string {
	return (&url.URL{Scheme: "http", User: url.UserPassword(client, "sandbox"), Host: p.server.Address}).String()
}

// Route sends target to a loopback address. An empty address removes the route.
func (p *Proxy) Route(target, address string) error { return p.setRoute(p.routes, target, address) }

// Reroute overrides Route, until it is called with an empty address.
func (p *Proxy) Reroute(target, address string) error { return p.setRoute(p.reroutes, target, address) }

// SetFault breaks or mends one client's path to target, or Everyone's.
func (p *Proxy) SetFault(client, target string, fault Fault) {
	p.change(func() { setOrDelete(p.faults, path{client, target}, fault) })
}

// Close stops the proxy and drops its connections.
func (p *Proxy) Close() {
	p.server.Close()
	p.change(func() {
		clear(p.routes)
		clear(p.reroutes)
		clear(p.faults)
	})
}

func (p *Proxy) setRoute(table map[string]string, target, address string) error {
	if host, _, _ := net.SplitHostPort(address); address != "" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("route %s: %q is not a loopback address and port", target, address)
	}
	p.change(func() { setOrDelete(table, target, address) })
	return nil
}

func setOrDelete[K comparable, V ~string](table map[K]V, key K, value V) {
	if value == "" {
		delete(table, key)
	} else {
		table[key] = value
	}
}

func (p *Proxy) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	for t := range p.tunnels {
		switch next := p.routingOf(t.path); {
		case next == t.routing:
		case next.fault == Hang:
			t.routing = next
			t.hanging.Store(true)
			_ = t.upstream.Close()
		default:
			_ = t.client.Close()
			delete(p.tunnels, t)
		}
	}
}

func (p *Proxy) routingOf(way path) routing {
	for _, client := range []string{way.client, Everyone} {
		if fault, ok := p.faults[path{client, way.target}]; ok {
			return routing{fault: fault}
		}
	}
	for _, table := range []map[string]string{p.reroutes, p.routes} {
		if address, ok := table[way.target]; ok {
			return routing{address: address}
		}
	}
	return routing{fault: Refuse}
}

func (p *Proxy) connect(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		http.Error(w, "the sandbox proxy serves only CONNECT", http.StatusMethodNotAllowed)
		return
	}
	r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
	name, _, _ := r.BasicAuth()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()

	t := &tunnel{path: path{name, r.Host}, client: client}
	if !p.open(t) {
		fmt.Fprint(client, "HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
		return
	}
	defer p.change(func() { delete(p.tunnels, t) })
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	t.relay(buffered.Reader)
}

// open dials under the lock, so that no change of the tables can miss a tunnel.
// That is safe because a dial on loopback succeeds or fails at once.
func (p *Proxy) open(t *tunnel) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.routing = p.routingOf(t.path)
	switch t.routing.fault {
	case Hang:
	case Healthy:
		upstream, err := net.DialTimeout("tcp", t.routing.address, dialTimeout)
		if err != nil {
			return false
		}
		t.upstream = upstream
	default:
		return false
	}
	p.tunnels[t] = struct{}{}
	return true
}

// relay returns when the client's connection ends. Copy errors mean just that.
func (t *tunnel) relay(fromClient io.Reader) {
	if t.upstream != nil {
		defer t.upstream.Close()
		go func() {
			_, _ = io.Copy(t.client, t.upstream)
			if !t.hanging.Load() {
				_ = t.client.Close()
			}
		}()
		_, _ = io.Copy(t.upstream, fromClient)
	}
	if t.upstream == nil || t.hanging.Load() {
		_, _ = io.Copy(io.Discard, fromClient)
	}
}
