package member

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"golang.org/x/sync/errgroup"

	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/test/apitest"
)

// node is the place of one real etcd member.
type node struct {
	name, dir, initialCluster string
	peer, client              url.URL
	etcd                      *embed.Etcd
}

// TestMain enters a folder for the members' sockets, which etcd names relative to it.
// Unlike a port, a socket cannot be taken by another test while its member is stopped.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "member")
	if err := errors.Join(err, os.Chdir(dir)); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

var sockets atomic.Int32

func newSocket() url.URL {
	return url.URL{Scheme: "unix", Host: fmt.Sprint("socket:", sockets.Add(1))}
}

func newNodes(t *testing.T, count int) (nodes []*node) {
	var peers []string
	for i := range count {
		n := &node{name: fmt.Sprint("member-", i), dir: t.TempDir(), peer: newSocket(), client: newSocket()}
		nodes, peers = append(nodes, n), append(peers, n.name+"="+n.peer.String())
		t.Cleanup(n.stop)
	}
	for _, n := range nodes {
		n.initialCluster = strings.Join(peers, ",")
	}
	return nodes
}

// newCluster returns three running members that hold one key.
func newCluster(t *testing.T) []*node {
	nodes := newNodes(t, 3)
	start(t, nodes...)
	_, err := nodes[0].local(t).Put(t.Context(), "key", "value")
	apitest.Check(t, err)
	expectKey(t, nodes...)
	return nodes
}

func (n *node) etcdConfig() *embed.Config {
	config := embed.NewConfig()
	config.Name, config.Dir, config.InitialCluster, config.LogLevel = n.name, n.dir, n.initialCluster, "fatal"
	config.ListenPeerUrls, config.AdvertisePeerUrls = []url.URL{n.peer}, []url.URL{n.peer}
	config.ListenClientUrls, config.AdvertiseClientUrls = []url.URL{n.client}, []url.URL{n.client}
	return config
}

func (n *node) config() (*Config, error) { return NewConfig(n.etcdConfig()) }

// launch does what the command run-etcd does.
func (n *node) launch(ctx context.Context) error {
	c, err := n.config()
	if err != nil {
		return err
	}
	state, err := c.Prepare(ctx)
	if err != nil {
		return err
	}
	config := n.etcdConfig()
	config.ClusterState = string(state)
	n.etcd, err = embed.StartEtcd(config)
	return err
}

// start launches the nodes that are not running, and waits until all serve.
func start(t *testing.T, nodes ...*node) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), apitest.Patience)
	defer cancel()
	var launches errgroup.Group
	for _, n := range nodes {
		if n.etcd == nil {
			launches.Go(func() error { return n.launch(ctx) })
		}
	}
	apitest.Check(t, launches.Wait())
	for _, n := range nodes {
		select {
		case <-n.etcd.Server.ReadyNotify():
		case <-ctx.Done():
			t.Fatalf("%s does not serve", n.name)
		}
	}
}

func (n *node) stop() {
	if n.etcd != nil {
		// Close alone would wait for ever on a member that has no majority.
		n.etcd.Server.Stop()
		n.etcd.Close()
		n.etcd = nil
	}
}

// lose stops the member, and removes a path in its data folder.
func (n *node) lose(t *testing.T, path string) {
	n.stop()
	apitest.Check(t, os.RemoveAll(filepath.Join(n.dir, path)))
}

func (n *node) id() types.ID { return n.etcd.Server.MemberID() }

func (n *node) local(t *testing.T) *clientv3.Client {
	client := v3client.New(n.etcd.Server)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func expectKey(t *testing.T, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		client := n.local(t)
		apitest.Eventually(t, n.name+" has the key and two peers", func() error {
			reply, err := client.Get(t.Context(), "key")
			if members := n.etcd.Server.Cluster().Members(); err == nil && (reply.Count != 1 || len(members) != 3) {
				err = fmt.Errorf("it has %d keys and %d members", reply.Count, len(members))
			}
			return err
		})
	}
}

// expectWaiting launches members without data, none of which may start within several attempts.
func expectWaiting(t *testing.T, reason string, nodes ...*node) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*retryPeriod+retryPeriod/2)
	defer cancel()
	results := make(chan error)
	for _, n := range nodes {
		go func() { results <- n.launch(ctx) }()
	}
	for range nodes {
		if err := <-results; !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want it to wait because %s", err, reason)
		}
	}
}

func TestAMemberThatLostItsDataIsReplaced(t *testing.T) {
	t.Parallel()
	nodes := newCluster(t)
	// In the end no founder is left.
	for i, lost := range []string{".", "member", "member/wal"} {
		n, old := nodes[i], nodes[i].id()
		n.lose(t, lost)
		start(t, n)
		if n.id() == old {
			t.Errorf("%s votes under its old ID after losing %s", n.name, lost)
		}
		expectKey(t, nodes...)
	}

	for _, n := range nodes {
		n.stop()
	}
	start(t, nodes...)
	expectKey(t, nodes...)
}

func TestAnInterruptedReplacementIsRepeated(t *testing.T) {
	t.Parallel()
	nodes := newCluster(t)
	n, old := nodes[2], nodes[2].id()
	n.lose(t, ".")
	apitest.Eventually(t, "the member is removed", func() error {
		_, err := nodes[0].local(t).MemberRemove(t.Context(), uint64(old))
		return err
	})
	c, err := n.config()
	apitest.Check(t, err)
	_, err = c.Prepare(t.Context())
	apitest.Check(t, err)

	start(t, n)
	expectKey(t, nodes...)
}

func TestAMemberWithoutDataWaitsForUnreachablePeers(t *testing.T) {
	t.Parallel()
	nodes := newCluster(t)
	nodes[0].lose(t, ".")
	nodes[1].stop()
	expectWaiting(t, "does not answer", nodes[0])
	nodes[2].stop()
	expectWaiting(t, "does not answer", nodes[0])

	start(t, nodes...)
	expectKey(t, nodes...)
}

func TestTwoMembersWithoutDataWaitForARestore(t *testing.T) {
	t.Parallel()
	nodes := newCluster(t)
	snapshot := filepath.Join(t.TempDir(), "snapshot")
	apitest.Check(t, storage.SaveSnapshot(t.Context(), nodes[2].local(t), snapshot))
	nodes[0].lose(t, ".")
	nodes[1].lose(t, ".")
	nodes[2].stop()
	expectWaiting(t, "does not answer", nodes[:2]...)
	apitest.Check(t, nodes[2].launch(t.Context()))
	expectWaiting(t, "restore a snapshot", nodes[:2]...)

	nodes[2].stop()
	revision := storage.RevisionAt(time.Now())
	for _, n := range nodes {
		_, err := storage.RestoreMember(snapshot, revision, storage.Member{
			Dir: n.dir, Name: n.name, PeerURLs: []string{n.peer.String()}, InitialCluster: n.initialCluster, ClusterToken: "restored",
		})
		apitest.Check(t, err)
	}
	start(t, nodes...)
	expectKey(t, nodes...)

	nodes[0].lose(t, ".")
	start(t, nodes[0])
	expectKey(t, nodes...)
}

func TestALateFounderJoinsUnderItsFoundingID(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 3)
	late, err := nodes[2].config()
	apitest.Check(t, err)
	stop, err := late.announceNoData()
	apitest.Check(t, err)
	start(t, nodes[:2]...)
	_, err = nodes[0].local(t).Put(t.Context(), "key", "value")
	apitest.Check(t, errors.Join(err, stop()))

	start(t, nodes[2])
	expectKey(t, nodes...)
	if nodes[2].id() != late.self.ID {
		t.Error("the member was replaced, though it had never served")
	}
}

func TestASingleMemberFoundsItsCluster(t *testing.T) {
	t.Parallel()
	c, err := newNodes(t, 1)[0].config()
	apitest.Check(t, err)
	if state, err := c.Prepare(t.Context()); state != New {
		t.Errorf("got %q and %v, want %q", state, err, New)
	}
}

// This test is not parallel, because ParseFlags must not run beside an etcd.
func TestFlagsThatHideTheDataOrTheMemberAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--name=a --initial-cluster=a=http://a:1":                          "--data-dir",
		"--name=a --initial-cluster=a=http://a:1 --data-dir=d --wal-dir=w": "--wal-dir",
		"--name=b --initial-cluster=a=http://a:1 --data-dir=d":             `no member "b"`,
	} {
		if _, err := ParseFlags(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}
