package server

import "net/http"

// withDrain sends each caller elsewhere once the shutdown has begun. The
// aggregator keeps its connections when a replica leaves the Service. A check
// that it sent on one as --shutdown-delay-duration ended would be refused, and
// make the API unavailable on every replica.
func withDrain(next http.Handler, shuttingDown <-chan struct{}) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-shuttingDown:
			// On HTTP/2 this is a GOAWAY, which lets open streams finish.
			w.Header().Set("Connection", "close")
		default:
		}
		next.ServeHTTP(w, r)
	})
}
