package tenanttest

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/servicehub/servicehub/internal/protocol"
)

// Silence accepts every request and never answers.
func Silence(_ http.ResponseWriter, r *http.Request) bool {
	<-r.Context().Done()
	return true
}

// EndlessBody answers every request with a string that never closes.
func EndlessBody(w http.ResponseWriter, _ *http.Request) bool {
	repeat(w, `{"metadata":{"name":"`, strings.Repeat("x", 32<<10))
	return true
}

// EndlessEvent is EndlessBody for watches only.
func EndlessEvent(w http.ResponseWriter, r *http.Request) bool {
	return IsWatch(r) && EndlessBody(w, r)
}

// Flood sends well-formed events down every watch as fast as it can.
func Flood(w http.ResponseWriter, r *http.Request) bool {
	if IsWatch(r) {
		name := protocol.Ref{Kind: protocol.KindHeartbeat}.Name()
		repeat(w, "", fmt.Sprintf(`{"type":"MODIFIED","object":{"metadata":{"name":%q}}}`+"\n", name))
	}
	return IsWatch(r)
}

// RedirectTo answers every request with a redirect.
func RedirectTo(url string) Interceptor {
	return func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, url, http.StatusTemporaryRedirect)
		return true
	}
}

func repeat(w io.Writer, first, rest string) {
	for _, err := io.WriteString(w, first); err == nil; {
		_, err = io.WriteString(w, rest)
	}
}
