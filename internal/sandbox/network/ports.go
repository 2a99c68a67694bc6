// Package network plays the network between the sandbox's parts, on loopback.
package network

import (
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
)

// Loopback is the only address that the sandbox listens on.
const Loopback = "127.0.0.1"

// These ports lie below the kernel's ephemeral range, so no outgoing connection takes one while its
// program restarts.
const firstPort, lastPort = 12000, 32000

// claimed holds the ports handed out in this process, bound yet or not.
var claimed sync.Map

// Port is a loopback port that is kept for one program.
type Port int

// ClaimPort returns a free port and notes it in file. It prefers the port that
// is already noted there, so that addresses survive a restart.
func ClaimPort(file string) (Port, error) {
	noted, _ := os.ReadFile(file) // With no usable note, any port will do.
	candidate, _ := strconv.Atoi(string(noted))
	for range 1000 {
		if port := Port(candidate); port.claim() {
			return port, os.WriteFile(file, []byte(port.String()), 0o600)
		}
		candidate = firstPort + rand.IntN(lastPort-firstPort)
	}
	return 0, errors.New("found no free port on " + Loopback)
}

func (p Port) claim() bool {
	if p < firstPort {
		return false
	}
	if _, taken := claimed.LoadOrStore(p, true); taken {
		return false
	}
	listener, err := net.Listen("tcp", p.Address())
	if err != nil {
		p.Release()
		return false
	}
	return listener.Close() == nil
}

// Release lets the port be claimed again.
func (p Port) Release() { claimed.Delete(p) }

func (p Port) String() string { return strconv.Itoa(int(p)) }

// Address returns host:port.
func (p Port) Address() string { return net.JoinHostPort(Loopback, p.String()) }

// URL returns the HTTPS URL of the port.
func (p Port) URL() string { return "https://" + p.Address() }
