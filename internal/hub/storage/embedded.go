// Package storage starts the hub's embedded etcd, and connects to that or to an external one.
package storage

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
)

// maxSocketPath is the shortest limit on a socket's path among the supported systems.
const maxSocketPath = 103

// DefaultQuota is etcd's own default, in bytes.
const DefaultQuota = 2 << 30

// endpointFile tells the maintenance commands where the socket is.
const endpointFile = "endpoint"

var errInUse = errors.New("another hub is using it; several replicas need --etcd-servers")

// Embedded is a one-member etcd in this process. It syncs every write to disk,
// and listens only on a socket that no other user can reach.
type Embedded struct {
	// Endpoint is the client address.
	Endpoint string

	server  *embed.Etcd
	cleanup []func() error
}

// StartEmbedded opens or creates the data in dir, and returns once it is served.
func StartEmbedded(ctx context.Context, dir string, quotaBytes int64) (*Embedded, error) {
	e := &Embedded{}
	if err := e.start(ctx, dir, quotaBytes); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start the embedded etcd in %s: %w", dir, err), e.Close())
	}
	return e, nil
}

// EmbeddedEndpoint returns the client address of the embedded etcd that runs in dataDir.
func EmbeddedEndpoint(dataDir string) (string, error) {
	endpoint, err := os.ReadFile(filepath.Join(embeddedDir(dataDir), endpointFile))
	if err != nil {
		return "", fmt.Errorf("no hub is running on --data-dir %s; an external etcd needs --etcd-servers: %w", dataDir, err)
	}
	return string(endpoint), nil
}

func embeddedDir(dataDir string) string { return filepath.Join(dataDir, "etcd") }

func (e *Embedded) start(ctx context.Context, dataDir string, quotaBytes int64) error {
	dir, err := filepath.Abs(embeddedDir(dataDir))
	if err != nil {
		return err
	}
	if err := e.claim(dir); err != nil {
		return err
	}
	socket, err := e.socketIn(dir)
	if err != nil {
		return err
	}
	address := url.URL{Scheme: "unix", Path: socket}
	e.Endpoint = "unix://" + socket
	endpointPath := filepath.Join(dir, endpointFile)
	if err := os.WriteFile(endpointPath, []byte(e.Endpoint), 0o600); err != nil {
		return err
	}
	// Remove the file before unlocking, or this could remove the file of the next hub.
	e.cleanup = slices.Insert(e.cleanup, 0, func() error { return os.RemoveAll(endpointPath) })

	config := embed.NewConfig()
	config.Dir = filepath.Join(dir, "data")
	config.ListenClientUrls = []url.URL{address}
	config.AdvertiseClientUrls = []url.URL{address}
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.QuotaBackendBytes = quotaBytes
	config.LogLevel = "error"
	if e.server, err = embed.StartEtcd(config); err != nil {
		return err
	}

	select {
	case <-e.server.Server.ReadyNotify():
		return nil
	case err := <-e.server.Err():
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// claim makes dir private and locks it. A second etcd on it would take over the socket and then wait for ever.
func (e *Embedded) claim(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return errInUse
	} else if err != nil {
		return err
	}
	e.cleanup = append(e.cleanup, lock.Close)
	return nil
}

// socketIn falls back to a private temporary folder when dir's path is too long, or would not survive as a URL.
func (e *Embedded) socketIn(dir string) (string, error) {
	const name = "socket"
	socket := filepath.Join(dir, name)
	if len(socket) <= maxSocketPath && (&url.URL{Path: socket}).EscapedPath() == socket {
		return socket, nil
	}
	short, err := os.MkdirTemp("/tmp", "servicehub")
	if err != nil {
		return "", err
	}
	e.cleanup = append(e.cleanup, func() error { return os.RemoveAll(short) })
	return filepath.Join(short, name), nil
}

// Stopped is closed when the server has stopped, also by a fault of its own.
func (e *Embedded) Stopped() <-chan struct{} {
	return e.server.Server.StopNotify()
}

// Close stops the server and frees its folder for another.
func (e *Embedded) Close() error {
	if e.server != nil {
		e.server.Close()
	}
	var errs []error
	for _, undo := range e.cleanup {
		errs = append(errs, undo())
	}
	return errors.Join(errs...)
}
