package member

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

const (
	// membersPath is where etcd lists the members for its peers. It answers there even without a majority.
	membersPath = "/members"
	// statusNoData is the answer at membersPath of a member that waits in Prepare. etcd never gives it.
	statusNoData = http.StatusNoContent

	peerTimeout = 3 * time.Second
)

// view is the cluster as one peer knows it.
type view struct {
	// noData means that the peer waits in Prepare too.
	noData  bool
	members []membership.Member
}

// announceNoData answers the peers in etcd's place, until stop is called.
func (c *Config) announceNoData() (stop func() error, err error) {
	listener, err := transport.NewListener(c.listenPeerURL.Host, c.listenPeerURL.Scheme, &c.peerTLS)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the peers: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc(membersPath, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(statusNoData) })
	server, stopped := &http.Server{Handler: mux, ReadHeaderTimeout: peerTimeout}, make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.Serve(listener)
	}()
	return func() error {
		// etcd needs the port, which is free only once Serve has returned.
		defer func() { <-stopped }()
		return server.Close()
	}, nil
}

// askPeers fails unless every peer answers: a silent one may hold the only copy of the data.
func (c *Config) askPeers(ctx context.Context) ([]view, error) {
	connections, err := transport.NewTransport(c.peerTLS, peerTimeout)
	if err != nil {
		return nil, err
	}
	defer connections.CloseIdleConnections()
	client := &http.Client{Transport: connections, Timeout: peerTimeout}
	views := make([]view, len(c.peerURLs))
	for i, peer := range c.peerURLs {
		if views[i], err = askPeer(ctx, client, peer); err != nil {
			return nil, fmt.Errorf("the peer %s does not answer: %w", peer, err)
		}
	}
	return views, nil
}

func askPeer(ctx context.Context, client *http.Client, peer string) (v view, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, peer+membersPath, nil)
	if err != nil {
		return v, err
	}
	response, err := client.Do(request)
	if err != nil {
		return v, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case statusNoData:
		v.noData = true
	case http.StatusOK:
		err = json.NewDecoder(response.Body).Decode(&v.members)
	default:
		err = fmt.Errorf("it replies %s", response.Status)
	}
	return v, err
}

// awaits reports whether the peer lists a member of this ID that has never served.
// A member publishes its client URLs to the cluster before it serves.
func (v view) awaits(id types.ID) bool {
	return slices.ContainsFunc(v.members, func(m membership.Member) bool { return m.ID == id && len(m.ClientURLs) == 0 })
}
