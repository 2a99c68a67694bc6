package network

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"
)

const target = "db.example.com:443"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// greeter answers every line with its name.
func greeter(t *testing.T, name string) string {
	listener := must(net.Listen("tcp", Port(0).Address()))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					fmt.Fprintln(conn, name)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

// ask returns the greeter's name, or how the connection failed.
func ask(conn net.Conn, wait time.Duration) string {
	if conn == nil {
		return "refused"
	}
	fmt.Fprintln(conn)
	var name string
	err := conn.SetReadDeadline(time.Now().Add(wait))
	if err == nil {
		_, err = fmt.Fscanln(conn, &name)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "silent"
	case err != nil:
		return "closed"
	}
	return name
}

func expect(t *testing.T, what string, conn net.Conn, want string) {
	t.Helper()
	wait := time.Minute
	if want == "silent" {
		wait = 200 * time.Millisecond
	}
	if got := ask(conn, wait); got != want {
		t.Errorf("%s: got %s, want %s", what, got, want)
	}
}

// dial returns nil if the proxy refuses.
func dial(t *testing.T, proxy *Proxy, client, target string) net.Conn {
	address := must(url.Parse(proxy.URL(client)))
	conn := must(net.Dial("tcp", address.Host))
	t.Cleanup(func() { conn.Close() })
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	request.SetBasicAuth(address.User.Username(), "")
	request.Header.Set("Proxy-Authorization", request.Header.Get("Authorization"))
	if err := request.Write(conn); err != nil {
		t.Fatal(err)
	}
	status := make([]byte, len("HTTP/1.1 200 OK\r\n\r\n"))
	if must(io.ReadFull(conn, status)); string(status) != "HTTP/1.1 200 OK\r\n\r\n" {
		return nil
	}
	return conn
}

func routedProxy(t *testing.T) *Proxy {
	proxy := must(NewProxy())
	t.Cleanup(proxy.Close)
	if err := proxy.Route(target, greeter(t, "real")); err != nil {
		t.Fatal(err)
	}
	return proxy
}

func TestProxyRefusesWhatItHasNoRouteFor(t *testing.T) {
	proxy := routedProxy(t)
	expect(t, "a routed name", dial(t, proxy, "a", target), "real")
	expect(t, "a live address without a route", dial(t, proxy, "a", greeter(t, "other")), "refused")
}

func TestProxyRoutesOnlyToLoopback(t *testing.T) {
	proxy := routedProxy(t)
	for _, address := range []string{"192.0.2.1:443", "example.com:443", "127.0.0.1"} {
		if proxy.Reroute("unused.example.com:443", address) == nil {
			t.Errorf("%s was accepted", address)
		}
	}
}

func TestFaultsStrikeOpenConnectionsOfOneClient(t *testing.T) {
	for fault, want := range map[Fault]struct{ open, fresh string }{
		Refuse: {"closed", "refused"},
		Hang:   {"silent", "silent"},
	} {
		t.Run(string(fault), func(t *testing.T) {
			proxy := routedProxy(t)
			victim, bystander := dial(t, proxy, "a", target), dial(t, proxy, "b", target)
			proxy.SetFault("a", target, fault)
			expect(t, "the open connection", victim, want.open)
			expect(t, "a new connection", dial(t, proxy, "a", target), want.fresh)
			expect(t, "another client", bystander, "real")

			proxy.SetFault("a", target, Healthy)
			expect(t, "the old connection after mending", victim, "closed")
			expect(t, "a new connection after mending", dial(t, proxy, "a", target), "real")
		})
	}
}

func TestRerouteOutranksARouteUntilItIsUndone(t *testing.T) {
	proxy := routedProxy(t)
	before := dial(t, proxy, "a", target)
	if err := errors.Join(proxy.Reroute(target, greeter(t, "mock")), proxy.Route(target, greeter(t, "restarted"))); err != nil {
		t.Fatal(err)
	}
	expect(t, "the open connection", before, "closed")
	expect(t, "rerouted", dial(t, proxy, "a", target), "mock")
	if err := proxy.Reroute(target, ""); err != nil {
		t.Fatal(err)
	}
	expect(t, "undone", dial(t, proxy, "a", target), "restarted")
}

func TestBalancerSkipsADeadBackend(t *testing.T) {
	dir := t.TempDir()
	port, dead := must(ClaimPort(filepath.Join(dir, "a"))), must(ClaimPort(filepath.Join(dir, "b")))
	backends := []string{dead.Address(), greeter(t, "alive")}
	t.Cleanup(must(NewBalancer(port, func() []string { return backends })).Close)
	for range backends {
		conn := must(net.Dial("tcp", port.Address()))
		expect(t, "through the balancer", conn, "alive")
		conn.Close()
	}
}

func TestPortIsKeptAcrossRestartsUnlessItIsTaken(t *testing.T) {
	file := filepath.Join(t.TempDir(), "port")
	first := must(ClaimPort(file))
	first.Release()
	if again := must(ClaimPort(file)); again != first {
		t.Errorf("got port %s after %s", again, first)
	}
	first.Release()
	squatter := must(net.Listen("tcp", first.Address()))
	defer squatter.Close()
	if moved := must(ClaimPort(file)); moved == first {
		t.Errorf("got the busy port %s", moved)
	}
}
