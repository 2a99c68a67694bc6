package network

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"time"
)

// Server is an HTTP server on a loopback port of the kernel's choosing.
type Server struct {
	Address string
	server  *http.Server
}

// Serve starts a server, which speaks TLS unless config is nil.
func Serve(handler http.Handler, config *tls.Config) (*Server, error) {
	listener, err := net.Listen("tcp", Port(0).Address())
	if err != nil {
		return nil, err
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	// Probes hang up in mid-handshake, which is not worth a line on the terminal.
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }() // It returns only after Close.
	return &Server{Address: listener.Addr().String(), server: server}, nil
}

// Close stops the server and drops its connections.
func (s *Server) Close() { _ = s.server.Close() }
