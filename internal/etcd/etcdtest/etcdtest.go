// Package etcdtest gives a test a real etcd of its own.
package etcdtest

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/servicehub/servicehub/internal/etcd"
)

// Start returns a client of an empty etcd, which stops when the test ends.
func Start(t testing.TB) *clientv3.Client {
	t.Helper()
	server, err := etcd.StartEmbedded(t.Context(), t.TempDir(), etcd.DefaultQuota)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	client, err := etcd.Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{server.Endpoint}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}
