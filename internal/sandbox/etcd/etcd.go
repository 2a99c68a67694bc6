// Package etcd runs the sandbox's etcd members, which serve TLS on loopback and
// ask every client for a certificate.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"

	hubmember "github.com/servicehub/servicehub/internal/hub/storage/member"
	"github.com/servicehub/servicehub/internal/sandbox/network"
)

// Config describes one member.
type Config struct {
	// Index is this member's place among Members.
	Index, Members int
	DataDir        string
	// Address is the host:port for clients.
	Address string
	// CAFile, CertFile and KeyFile secure Address.
	CAFile, CertFile, KeyFile string
	// ClientCertFile and ClientKeyFile let a member that has lost its data ask the others to replace it.
	ClientCertFile, ClientKeyFile string
	// Log is a file name, or "stderr".
	Log string
	// NoSync trades safety against power loss for speed.
	NoSync bool
}

// Start runs a member in this process and returns once it serves.
func Start(ctx context.Context, c Config) (*embed.Etcd, error) {
	config := c.embedded()
	if c.Members > 1 {
		state, err := c.prepare(ctx)
		if err != nil {
			return nil, err
		}
		config.ClusterState = string(state)
	}
	member, err := embed.StartEtcd(config)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", c.DataDir, err)
	}
	select {
	case <-member.Server.ReadyNotify():
		return member, nil
	case <-ctx.Done():
		member.Server.HardStop()
		member.Close()
		return nil, ctx.Err()
	}
}

// prepare does what the chart's members do before they start.
func (c Config) prepare(ctx context.Context) (hubmember.ClusterState, error) {
	config := c.embedded()
	config.ClientTLSInfo.CertFile, config.ClientTLSInfo.KeyFile = c.ClientCertFile, c.ClientKeyFile
	member, err := hubmember.NewConfig(config)
	if err != nil {
		return "", err
	}
	return member.Prepare(ctx)
}

// Run is Start for a process that does nothing else. It returns when ctx ends.
func Run(ctx context.Context, c Config) error {
	member, err := Start(ctx, c)
	if err != nil {
		return err
	}
	defer member.Close()
	select {
	case <-ctx.Done():
		return nil
	case <-member.Server.StopNotify():
		return errors.New("etcd stopped")
	case err := <-member.Err():
		return err
	}
}

func (c Config) embedded() *embed.Config {
	config := embed.NewConfig()
	config.Name, config.Dir = memberName(c.Index), c.DataDir
	config.LogLevel, config.LogOutputs = "warn", []string{c.Log}
	config.UnsafeNoFsync = c.NoSync
	config.WatchProgressNotifyInterval = 5 * time.Second
	config.WarningApplyDuration, config.WarningUnaryRequestDuration = 2*time.Second, 2*time.Second
	config.EnableGRPCGateway = false

	config.ListenClientUrls = []url.URL{{Scheme: "https", Host: c.Address}}
	config.AdvertiseClientUrls = config.ListenClientUrls
	if c.NoSync {
		// This member holds some fifty watches for each kube-apiserver, which asks for their progress when it needs that.
		config.WatchProgressNotifyInterval = time.Minute
		// With HTTP on a port of its own, gRPC gets its native and cheaper transport.
		config.ListenClientHttpUrls = []url.URL{{Scheme: "https", Host: network.Loopback + ":0"}}
	}
	config.ClientTLSInfo = transport.TLSInfo{TrustedCAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, ClientCertAuth: true}

	var cluster []string
	for i := range c.Members {
		peer := peerURL(i)
		cluster = append(cluster, memberName(i)+"="+peer.String())
	}
	config.InitialCluster = strings.Join(cluster, ",")
	config.AdvertisePeerUrls = []url.URL{peerURL(c.Index)}
	config.ListenPeerUrls = config.AdvertisePeerUrls
	if c.Members == 1 {
		config.ListenPeerUrls = nil
		// A lone member waits out one election timeout before it serves.
		config.TickMs, config.ElectionMs = 50, 250
	}
	return config
}

func memberName(index int) string { return fmt.Sprintf("member-%d", index) }

// peerURL names a socket in the working directory, which members must share.
// Unlike a port it is always free after a restart, and being relative it fits
// the limit on socket paths however deep that directory lies.
func peerURL(index int) url.URL {
	return url.URL{Scheme: "unix", Host: fmt.Sprintf("peer:%d", index+1)}
}
