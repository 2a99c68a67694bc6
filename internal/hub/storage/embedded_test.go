package storage

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/servicehub/servicehub/test/apitest"
)

func TestEmbeddedEtcdIsPrivateWhateverItsPath(t *testing.T) {
	for _, name := range []string{"d", "100% of it?", strings.Repeat("long", 40)} {
		server, err := StartEmbedded(t.Context(), filepath.Join(t.TempDir(), name), DefaultQuota)
		apitest.Check(t, err)
		client, err := Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{server.Endpoint}})
		apitest.Check(t, err)

		folder, err := os.Stat(filepath.Dir(strings.TrimPrefix(server.Endpoint, "unix://")))
		apitest.Check(t, err)
		if mode := folder.Mode().Perm(); mode != 0o700 || len(server.server.Peers) > 0 {
			t.Errorf("%s: the socket's folder has mode %o, and there are %d peer listeners", name, mode, len(server.server.Peers))
		}
		apitest.Check(t, client.Close())
		apitest.Check(t, server.Close())
	}
}

func TestASecondHubCannotShareTheEmbeddedEtcd(t *testing.T) {
	dir := t.TempDir()
	first, err := StartEmbedded(t.Context(), dir, DefaultQuota)
	apitest.Check(t, err)
	if _, err := StartEmbedded(t.Context(), dir, DefaultQuota); err == nil || !strings.Contains(err.Error(), "--etcd-servers") {
		t.Errorf("got %v, want an error that names the way out", err)
	}
	apitest.Check(t, first.Close())

	again, err := StartEmbedded(t.Context(), dir, DefaultQuota)
	apitest.Check(t, err)
	apitest.Check(t, again.Close())
}
