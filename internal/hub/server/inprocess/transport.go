// Package inprocess connects the hub's controllers to its API server without a socket.
//
// A request passes the server's whole handler chain, so authentication,
// auditing, admission and validation apply to it as to any other. Only TLS,
// HTTP/2 and the kernel are spared.
package inprocess

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
)

// Transport answers each request in one piece, and so serves no watch.
type Transport struct {
	// Handler must be set before the first request.
	Handler http.Handler
}

type marker struct{}

// Sent reports whether a request came through a Transport.
func Sent(r *http.Request) bool {
	return r.Context().Value(marker{}) != nil
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(sent *http.Request) (response *http.Response, err error) {
	if sent.Body != nil {
		defer sent.Body.Close()
	}
	caller := sent.Context()
	if err := caller.Err(); err != nil {
		return nil, err
	}
	// The caller may itself be serving a request, whose user, warnings and audit
	// record are in its context. Only its end crosses over, as on a connection.
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), marker{}, true))
	defer cancel()
	defer context.AfterFunc(caller, cancel)()

	received := sent.Clone(ctx)
	received.RequestURI, received.RemoteAddr = sent.URL.RequestURI(), "127.0.0.1:0"
	if received.Body == nil {
		received.Body = http.NoBody
	}

	// A handler panics to abort its response, and leaves the recovery to net/http.
	defer func() {
		if aborted := recover(); aborted != nil {
			response, err = nil, fmt.Errorf("the server aborted its response: %v", aborted)
		}
		if caller.Err() != nil {
			response, err = nil, caller.Err()
		}
	}()
	answer := &answer{header: http.Header{}}
	t.Handler.ServeHTTP(answer, received)
	answer.WriteHeader(http.StatusOK)
	if sent.Method != http.MethodGet {
		// The answer to a write is the object as it was stored.
		fairshare.ChargeWrite(caller, answer.body.Len())
	}
	return &http.Response{
		StatusCode:    answer.status,
		Header:        answer.header,
		Body:          io.NopCloser(&answer.body),
		ContentLength: int64(answer.body.Len()),
		Request:       sent,
	}, nil
}

// answer is an http.ResponseWriter that keeps what it is given.
type answer struct {
	status int
	header http.Header
	body   bytes.Buffer
}

func (a *answer) Header() http.Header { return a.header }

func (a *answer) WriteHeader(status int) {
	if a.status == 0 {
		a.status = status
	}
}

func (a *answer) Write(data []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	return a.body.Write(data)
}
