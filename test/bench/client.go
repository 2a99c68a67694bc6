package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"k8s.io/client-go/rest"
)

// rawClient has client-go's transport, with HTTP/2 and gzip. It decodes nothing,
// because decoding would take CPU from the servers being measured.
type rawClient struct {
	host string
	http *http.Client
}

func newRawClient(config *rest.Config) (*rawClient, error) {
	client, err := rest.HTTPClientFor(config)
	return &rawClient{host: config.Host, http: client}, err
}

// responseError is an answer other than a success.
type responseError struct {
	code       int
	retryAfter time.Duration
	text       string
}

func (e *responseError) Error() string { return e.text }

// open returns the body of a successful response.
func (c *rawClient) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.host+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))    // The status is reported even if the body cannot be read.
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // Only a 429 has it.
		return nil, &responseError{response.StatusCode, time.Duration(seconds) * time.Second, fmt.Sprintf("%s %s: %s: %s", method, path, response.Status, text)}
	}
	return response.Body, nil
}

func (c *rawClient) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	reply, err := c.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(reply)
}

func (c *rawClient) read(ctx context.Context, path string) ([]byte, error) {
	return c.send(ctx, http.MethodGet, path, nil)
}

// timeRead measures up to the last byte.
func (c *rawClient) timeRead(ctx context.Context, path string) (time.Duration, error) {
	began := time.Now()
	reply, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return 0, err
	}
	defer reply.Close()
	_, err = io.Copy(io.Discard, reply)
	return time.Since(began), err
}
