// Package etcdtest gives a test a real etcd of its own.
package etcdtest

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/servicehub/servicehub/internal/hub/storage"
)

// Start returns a client of an empty etcd, which stops when the test ends.
func Start(t testing.TB) *clientv3.Client {
	t.Helper()
	server, err := storage.StartEmbedded(t.Context(), t.TempDir(), storage.DefaultQuota)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	client, err := storage.Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{server.Endpoint}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}
