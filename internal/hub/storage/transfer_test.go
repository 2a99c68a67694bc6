package storage

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/servicehub/servicehub/internal/hub/certificates"
	"github.com/servicehub/servicehub/test/apitest"
)

// newCredentials returns the files of a certificate for localhost, from a new authority.
func newCredentials(t *testing.T) storagebackend.TransportConfig {
	issuer, dir := certificates.Issuer{Secrets: fake.NewClientset().CoreV1().Secrets("hub")}, t.TempDir()
	apitest.Check(t, issuer.Ensure(t.Context(), certificates.Authorities{"ca": {"tls": {"localhost"}}}, time.Now()))
	secret, err := issuer.Secrets.Get(t.Context(), "tls", metav1.GetOptions{})
	apitest.Check(t, err)
	file := func(key string) string {
		apitest.Check(t, os.WriteFile(filepath.Join(dir, key), secret.Data[key], 0o600))
		return filepath.Join(dir, key)
	}
	return storagebackend.TransportConfig{TrustedCAFile: file("ca.crt"), CertFile: file("tls.crt"), KeyFile: file("tls.key")}
}

func TestOnlyEtcdsClientsCanFetchASnapshot(t *testing.T) {
	t.Parallel()
	dir, client, stranger := t.TempDir(), newCredentials(t), newCredentials(t)
	stranger.TrustedCAFile = client.TrustedCAFile
	apitest.Check(t, errors.Join(os.WriteFile(filepath.Join(dir, "a.db"), []byte("records"), 0o600), os.Symlink(client.KeyFile, filepath.Join(dir, "link"))))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	apitest.Check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- ServeSnapshots(ctx, listener, dir, client) }()

	base := "https://" + strings.Replace(listener.Addr().String(), "127.0.0.1", "localhost", 1) + "/"
	for name, c := range map[string]struct {
		as         storagebackend.TransportConfig
		file, want string
	}{
		"a client":                   {client, "a.db", "records"},
		"a missing file":             {client, "b.db", ""},
		"a link out of the folder":   {client, "link", ""},
		"another authority's client": {stranger, "a.db", ""},
		"no certificate":             {storagebackend.TransportConfig{TrustedCAFile: client.TrustedCAFile}, "a.db", ""},
	} {
		var got strings.Builder
		if err := FetchSnapshot(t.Context(), base+c.file, c.as, &got); got.String() != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s: got %q and %v, want %q", name, &got, err, c.want)
		}
	}
	stop()
	apitest.Check(t, <-served)
}
