package server

import "net/http"

// withDrain asks each caller to close its connection once the shutdown has begun.
// Otherwise the aggregator keeps its connections to a replica that has left the
// Service. An availability check sent on one of them as --shutdown-delay-duration
// ends would be refused, and the aggregator would mark the whole API unavailable.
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
