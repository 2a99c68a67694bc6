package connector

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/transport"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/program/version"
	"github.com/servicehub/servicehub/internal/protocol"
)

// client speaks to one API server for as long as its context lives. It stands
// in for client-go's REST client, which reads bodies of any size, follows
// redirects, obeys Retry-After and logs what the server says.
type client struct {
	server  string
	reader  http.RoundTripper
	writer  http.RoundTripper
	timeout time.Duration
	// warned receives the warning headers of each response, joined.
	warned func(request, text string)
}

func newClient(ctx context.Context, p Plane, timeout time.Duration, warned func(request, text string)) (*client, error) {
	if server, err := url.Parse(p.Server); err != nil || server.Scheme != "https" {
		return nil, fail(remote.ReasonUnreachable)
	}
	tlsConfig, err := p.Credential.tlsConfig()
	if err != nil {
		return nil, err
	}
	base := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            dialWithin(ctx, timeout),
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    timeout,
		ResponseHeaderTimeout:  timeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
		ForceAttemptHTTP2:      true,
		// Tables of repeated headers would take 10 kB for each cluster. A size of zero means the default.
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerStream: 256 << 10, MaxEncoderHeaderTableSize: 1, MaxDecoderHeaderTableSize: 1},
	}
	// The tenant's administrators log in as the same user as the hub. The hub writes with one extra attribute,
	// so that the admission policies can tell it from them.
	subject := tlsConfig.Certificates[0].Leaf.Subject
	writer := transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{
		UserName: subject.CommonName,
		Groups:   subject.Organization,
		Extra:    map[string][]string{actorExtra: {actorHub}},
	}, base)
	return &client{server: strings.TrimSuffix(p.Server, "/"), reader: base, writer: writer, timeout: timeout, warned: warned}, nil
}

// dialWithin closes every connection when ctx ends. The transport alone would keep idle connections, and
// finish handshakes that nobody waits for.
func dialWithin(ctx context.Context, timeout time.Duration) func(context.Context, string, string) (net.Conn, error) {
	return func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &scopedConn{Conn: conn, untie: context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
	}
}

type scopedConn struct {
	net.Conn
	untie func() bool
}

func (c *scopedConn) Close() error {
	c.untie()
	return c.Conn.Close()
}

// open returns the body of a successful response, which the caller must bound.
func (c *client) open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, &body)
	if err != nil {
		cancel()
		return nil, transportFailure(err)
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "servicehub/"+version.Version)
	via := c.reader
	if method != http.MethodGet {
		request.Header.Set("Content-Type", "application/json")
		via = c.writer
	}
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := via.RoundTrip(request) //nolint:bodyclose // closed through cancellingBody
	if err != nil {
		cancel()
		return nil, transportFailure(err)
	}
	c.warned(method+" "+request.URL.Path, strings.Join(response.Header.Values("Warning"), "; "))
	stream := &cancellingBody{ReadCloser: response.Body, cancel: cancel}
	if response.StatusCode/100 == 2 {
		return stream, nil
	}
	defer func() { _ = stream.Close() }()
	// A watch request has no deadline, so a slow error body needs a timeout here.
	defer time.AfterFunc(c.timeout, cancel).Stop()
	return nil, statusFailure(response)
}

type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b *cancellingBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

// call makes one request and decodes a response of at most limit bytes into out,
// unless that is nil. It returns the size of the response.
func (c *client) call(ctx context.Context, method, path string, in, out any, limit int64) (int, error) {
	data, err := c.fetch(ctx, method, path, in, limit)
	if err == nil && out != nil && json.Unmarshal(data, out) != nil {
		return 0, fail(remote.ReasonMalformedResponse)
	}
	return len(data), err
}

// fetch is call without the decoding.
func (c *client) fetch(ctx context.Context, method, path string, in any, limit int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	body, err := c.open(ctx, method, path, in)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	switch {
	case err != nil:
		return nil, transportFailure(err)
	case int64(len(data)) > limit:
		return nil, fail(remote.ReasonResponseTooLarge)
	}
	return data, nil
}

func (c *client) get(ctx context.Context, path string) (object, error) {
	var o object
	_, err := c.call(ctx, http.MethodGet, path, nil, &o, maxObjectBytes)
	return o, err
}

func (c *client) send(ctx context.Context, method, path string, in any) error {
	_, err := c.call(ctx, method, path, in, nil, maxObjectBytes)
	return err
}

// object is the part of any Kubernetes object that the connector reads. It has
// no map or slice, so decoding cannot take much more memory than the input.
type object struct {
	Metadata struct {
		Name              string `json:"name"`
		UID               string `json:"uid"`
		ResourceVersion   string `json:"resourceVersion"`
		DeletionTimestamp string `json:"deletionTimestamp"`
		Labels            struct {
			Kind protocol.Kind `json:"services.kube-dc.com/runner-state"`
		} `json:"labels"`
	} `json:"metadata"`
	Data struct {
		Payload string `json:"payload"`
	} `json:"data"`
}

func transportFailure(err error) error {
	f := &failure{reason: remote.ReasonUnreachable}
	timeout, isNet := errors.AsType[net.Error](err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		f.reason = remote.ReasonServerCertificateInvalid
	} else if isNet && timeout.Timeout() {
		return fail(remote.ReasonTimedOut)
	}
	// The outer error names the local port, which would make each retry a change.
	if op, ok := errors.AsType[*net.OpError](err); ok {
		if err = op.Err; op.Op == "remote error" && strings.Contains(err.Error(), "certificate") {
			f.reason = remote.ReasonUnauthorized
		}
	}
	f.detail = protocol.NewText(err.Error())
	return f
}

func statusFailure(response *http.Response) error {
	f := &failure{code: response.StatusCode}
	switch code := f.code; {
	case code == http.StatusUnauthorized:
		f.reason = remote.ReasonUnauthorized
	case code == http.StatusForbidden:
		f.reason = remote.ReasonForbidden
	case code/100 == 3:
		f.reason = remote.ReasonRedirected
	default:
		f.reason = remote.ReasonServerError
	}
	data, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // whatever arrived is the detail
	var status metav1.Status
	if json.Unmarshal(data, &status) != nil || status.Kind != "Status" {
		f.detail = protocol.NewText(string(data))
		return f
	}
	f.detail = protocol.NewText(status.Message)
	if f.code == http.StatusNotFound && status.Reason == metav1.StatusReasonNotFound && status.Details != nil {
		f.missing = status.Details.Name
	}
	return f
}

// isAbsent is true only for a NotFound status that names the object. A bare 404 may come from a proxy.
func isAbsent(err error, name string) bool { return failureOf(err).missing == name }

func isConflict(err error) bool { return failureOf(err).code == http.StatusConflict }

// splitRefusal returns err as one of two kinds. A refusal by a working API server fails only its own step.
// A fatal error means that the connection has failed.
func splitRefusal(err error) (refused, fatal error) {
	switch f := failureOf(err); {
	case err == nil:
		return nil, nil
	case f.reason == remote.ReasonSuperseded || f.reason == remote.ReasonEnrolledElsewhere || f.reason == remote.ReasonGrantUnconfirmed ||
		f.reason == remote.ReasonInstructionInvalid || f.reason == remote.ReasonWriteRefused || f.reason == remote.ReasonGuardNotEnforced:
		return err, nil
	case f.code >= http.StatusBadRequest && f.code != http.StatusUnauthorized:
		f.reason = remote.ReasonWriteRefused
		return &f, nil
	default:
		return nil, err
	}
}
