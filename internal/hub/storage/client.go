package storage

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

const (
	connectTimeout = 10 * time.Second
	redialDelay    = 200 * time.Millisecond
	// Keep-alives move the client off a member that has gone silent.
	keepAliveTime    = 10 * time.Second
	keepAliveTimeout = 3 * time.Second
)

// Connect returns a client once etcd has answered a read.
func Connect(ctx context.Context, t storagebackend.TransportConfig) (*clientv3.Client, error) {
	config := clientv3.Config{
		Endpoints:            t.ServerList,
		DialKeepAliveTime:    keepAliveTime,
		DialKeepAliveTimeout: keepAliveTimeout,
		Logger:               zap.NewNop(),
	}
	if t.CertFile != "" || t.KeyFile != "" || t.TrustedCAFile != "" {
		var err error
		config.TLS, err = tlsInfo(t).ClientConfig()
		if err != nil {
			return nil, fmt.Errorf("cannot load --etcd-cafile, --etcd-certfile and --etcd-keyfile: %w", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	unreachable := func(err error) error {
		return fmt.Errorf("cannot reach etcd at %s; check --etcd-servers and the --etcd-*file flags: %w", strings.Join(t.ServerList, ","), err)
	}
	if err := awaitListener(ctx, t.ServerList); err != nil {
		return nil, unreachable(err)
	}
	client, err := clientv3.New(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use --etcd-servers: %w", err)
	}
	if _, err := client.Get(ctx, "/", clientv3.WithCountOnly()); err != nil {
		_ = client.Close()
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("no answer within %s", connectTimeout)
		}
		return nil, unreachable(err)
	}
	return client, nil
}

func tlsInfo(t storagebackend.TransportConfig) transport.TLSInfo {
	return transport.TLSInfo{CertFile: t.CertFile, KeyFile: t.KeyFile, TrustedCAFile: t.TrustedCAFile}
}

// awaitListener waits until an endpoint accepts connections, because gRPC would log a warning for each
// failed dial. It returns at once for an endpoint that is not TCP, such as a socket.
func awaitListener(ctx context.Context, endpoints []string) (err error) {
	dialer := net.Dialer{Timeout: keepAliveTimeout}
	for {
		for _, endpoint := range endpoints {
			address, parseErr := url.Parse(endpoint)
			if isTCP := parseErr == nil && address.Port() != "" && strings.HasPrefix(address.Scheme, "http"); !isTCP {
				return nil
			}
			var conn net.Conn
			if conn, err = dialer.DialContext(context.WithoutCancel(ctx), "tcp", address.Host); err == nil {
				return conn.Close()
			}
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(redialDelay):
		}
	}
}
