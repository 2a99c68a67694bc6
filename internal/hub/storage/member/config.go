// Package member decides how one member of an etcd with a fixed list of members may start.
//
// etcd alone cannot decide that for a member without data. If it reaches no peer, it founds a cluster,
// or it votes under its old ID, having forgotten the writes that it acknowledged.
package member

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"slices"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.uber.org/zap"
)

// Config is what etcd's flags say about the member and its peers.
type Config struct {
	dataDir string
	// self has the ID that the member gets when the cluster is founded.
	self               *membership.Member
	peerURLs           []string
	listenPeerURL      url.URL
	peerTLS, clientTLS transport.TLSInfo
}

// ParseFlags reads the flags with which etcd will be started. It sets global variables of etcd, so no etcd may be running in the process.
func ParseFlags(args []string) (*Config, error) {
	etcd, flags := embed.NewConfig(), flag.NewFlagSet("etcd", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	etcd.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	listen, err := url.Parse(flags.Lookup("listen-peer-urls").Value.String())
	if err != nil {
		return nil, fmt.Errorf("--listen-peer-urls must be one URL: %w", err)
	}
	etcd.ListenPeerUrls = []url.URL{*listen}
	return NewConfig(etcd)
}

// NewConfig is for an etcd that runs in this process. The member calls its peers with the certificate of ClientTLSInfo.
func NewConfig(etcd *embed.Config) (*Config, error) {
	if etcd.Dir == "" || etcd.WalDir != "" {
		return nil, errors.New("--data-dir must be set, and --wal-dir must not")
	}
	members, err := types.NewURLsMap(etcd.InitialCluster)
	if err != nil {
		return nil, fmt.Errorf("--initial-cluster: %w", err)
	}
	founders, err := membership.NewClusterFromURLsMap(zap.NewNop(), etcd.InitialClusterToken, members)
	if err != nil {
		return nil, fmt.Errorf("--initial-cluster: %w", err)
	}

	c := &Config{dataDir: etcd.Dir, self: founders.MemberByName(etcd.Name), listenPeerURL: etcd.ListenPeerUrls[0], peerTLS: etcd.PeerTLSInfo, clientTLS: etcd.ClientTLSInfo}
	if c.self == nil {
		return nil, fmt.Errorf("--initial-cluster has no member %q", etcd.Name)
	}
	for _, founder := range founders.Members() {
		if founder.ID != c.self.ID {
			c.peerURLs = append(c.peerURLs, founder.PeerURLs[0])
		}
	}
	return c, nil
}

// isSelf recognizes the member by its address, because a replacement changes its ID.
func (c *Config) isSelf(peerURLs []string) bool {
	return slices.Equal(peerURLs, c.self.PeerURLs)
}
