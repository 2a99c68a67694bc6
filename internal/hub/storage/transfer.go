package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

// ServeSnapshots serves the files in dir over HTTPS until ctx ends, so that a restore on another node need not
// mount their volume. It admits only the clients of etcd's authority, which may read all of etcd anyway.
func ServeSnapshots(ctx context.Context, listener net.Listener, dir string, etcd storagebackend.TransportConfig) error {
	defer listener.Close()
	if etcd.TrustedCAFile == "" {
		return errors.New("serving snapshots needs --etcd-cafile, to verify the clients")
	}
	info := tlsInfo(etcd)
	info.ClientCertAuth = true
	config, err := info.ServerConfig()
	if err != nil {
		return fmt.Errorf("cannot load --etcd-cafile, --etcd-certfile and --etcd-keyfile: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	server := &http.Server{Handler: http.FileServerFS(root.FS()), TLSConfig: config, ReadHeaderTimeout: connectTimeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// FetchSnapshot copies a file from ServeSnapshots.
func FetchSnapshot(ctx context.Context, url string, etcd storagebackend.TransportConfig, to io.Writer) error {
	connections, err := transport.NewTransport(tlsInfo(etcd), connectTimeout)
	if err != nil {
		return fmt.Errorf("cannot load --etcd-cafile, --etcd-certfile and --etcd-keyfile: %w", err)
	}
	defer connections.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := connections.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the snapshotter replies %s", response.Status)
	}
	_, err = io.Copy(to, response.Body)
	return err
}
