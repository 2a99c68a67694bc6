package server

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/servicehub/servicehub/test/apitest"
)

func TestAStoppingReplicaAnswersAndKeepsNoConnection(t *testing.T) {
	shuttingDown := make(chan struct{})
	server := httptest.NewUnstartedServer(withDrain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.RemoteAddr)
	}), shuttingDown))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	connection := func() string {
		response, err := server.Client().Get(server.URL)
		apitest.Check(t, err)
		defer response.Body.Close()
		address, err := io.ReadAll(response.Body)
		apitest.Check(t, err)
		return string(address)
	}

	first := connection()
	if connection() != first {
		t.Fatal("a running replica closed the connection")
	}
	close(shuttingDown)
	apitest.Eventually(t, "the caller has left its connection", func() error {
		if connection() == first {
			return errors.New("it is still in use")
		}
		return nil
	})
}
