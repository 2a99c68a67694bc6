package runner

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

func TestAURLProbePassesOnAnyAnswerButAServerError(t *testing.T) {
	answering := func(status int) *httptest.Server {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/again")
			w.WriteHeader(status)
		}))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		t.Cleanup(server.Close)
		return server
	}
	for name, c := range map[string]struct {
		status int
		start  func(*httptest.Server)
		want   protocol.Reason
	}{
		"a registry that wants a login": {http.StatusUnauthorized, (*httptest.Server).Start, ""},
		"a redirect loop":               {http.StatusFound, (*httptest.Server).Start, ""},
		"a broken gateway":              {http.StatusBadGateway, (*httptest.Server).Start, protocol.ReasonServerError},
		"a private certificate":         {http.StatusOK, (*httptest.Server).StartTLS, protocol.ReasonCertificateUntrusted},
		"a closed port":                 {http.StatusOK, func(s *httptest.Server) { s.Start(); s.Close() }, protocol.ReasonUnreachable},
	} {
		server := answering(c.status)
		c.start(server)
		var got protocol.Reason
		if err := probeURL(t.Context(), server.URL); err != nil {
			got = family.ProblemOf(err, protocol.ReasonUnrecognized).Reason
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
