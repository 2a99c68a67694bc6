package network

import (
	"io"
	"net"
	"sync/atomic"
	"time"
)

const dialTimeout = time.Second

// Balancer spreads TCP connections over backends, as a Service would.
type Balancer struct {
	listener net.Listener
	backends func() []string
	turn     atomic.Uint32
}

// NewBalancer listens on port, and asks for the backends at each connection.
func NewBalancer(port Port, backends func() []string) (*Balancer, error) {
	listener, err := net.Listen("tcp", port.Address())
	if err != nil {
		return nil, err
	}
	b := &Balancer{listener: listener, backends: backends}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go b.forward(client)
		}
	}()
	return b, nil
}

// Close stops accepting. Open connections end with their backends.
func (b *Balancer) Close() { _ = b.listener.Close() }

func (b *Balancer) forward(client net.Conn) {
	defer client.Close()
	backends := b.backends()
	first := int(b.turn.Add(1) % 1024)
	for i := range backends {
		backend, err := net.DialTimeout("tcp", backends[(first+i)%len(backends)], dialTimeout)
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(backend, client) // However it ends, the connection is over.
			_ = backend.Close()
		}()
		_, _ = io.Copy(client, backend)
		return
	}
}
