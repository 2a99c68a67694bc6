package election

import (
	"context"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/internal/hub/storage/etcdtest"
	"github.com/servicehub/servicehub/test/apitest"
)

type term struct {
	candidate  string
	leadership Leadership
	ended      <-chan struct{}
}

// stand campaigns until the returned function is called, which waits for the resignation.
func stand(t *testing.T, client *clientv3.Client, name string, terms chan<- term) func() {
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		Election{Client: client, Prefix: "/election", Candidate: name}.Run(ctx, func(ctx context.Context, leadership Leadership) {
			terms <- term{name, leadership, ctx.Done()}
			<-ctx.Done()
		})
	}()
	resign := func() {
		cancel()
		<-stopped
	}
	t.Cleanup(resign)
	return resign
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(apitest.Patience):
		t.Fatal("nothing happened")
	}
	return value
}

func holds(t *testing.T, client *clientv3.Client, leadership Leadership) bool {
	reply, err := client.Txn(t.Context()).If(leadership.Holds()).Commit()
	apitest.Check(t, err)
	return reply.Succeeded
}

func TestResigningHandsOverWithoutWaitingForTheLease(t *testing.T) {
	client, terms := etcdtest.Start(t), make(chan term, 8)
	resign := stand(t, client, "first", terms)
	first := receive(t, terms)
	stand(t, client, "second", terms)
	if !holds(t, client, first.leadership) {
		t.Error("the leader's leadership does not hold")
	}

	resign()
	if holds(t, client, first.leadership) {
		t.Error("the leadership holds after the resignation")
	}
	if second := receive(t, terms); second.candidate != "second" || !holds(t, client, second.leadership) {
		t.Errorf("the next term is %+v", second)
	}
}

func TestADeposedLeaderStopsAndCampaignsAgain(t *testing.T) {
	client, terms := etcdtest.Start(t), make(chan term, 8)
	stand(t, client, "only", terms)
	first := receive(t, terms)
	apitest.Check(t, Election{Client: client, Prefix: "/election"}.Reset(t.Context()))

	receive(t, first.ended)
	if second := receive(t, terms); holds(t, client, first.leadership) || !holds(t, client, second.leadership) {
		t.Error("only the new term's leadership may hold")
	}
}

func TestAFollowerStopsThoughEtcdIsGone(t *testing.T) {
	server, err := storage.StartEmbedded(t.Context(), t.TempDir(), storage.DefaultQuota)
	apitest.Check(t, err)
	client, err := storage.Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{server.Endpoint}})
	apitest.Check(t, err)
	defer client.Close()
	// Nobody resigns this key, so every candidate follows.
	leader, err := client.Put(t.Context(), "/election/leader", "")
	apitest.Check(t, err)
	candidates := client.Watch(t.Context(), "/election/", clientv3.WithPrefix(), clientv3.WithRev(leader.Header.Revision+1))
	stop := stand(t, client, "follower", nil)
	receive(t, candidates)
	apitest.Check(t, server.Close())

	stopped := make(chan struct{})
	go func() {
		stop()
		close(stopped)
	}()
	receive(t, stopped)
}

// compactingKV stands for a long wait: each look at the other candidates follows a compaction.
type compactingKV struct{ clientv3.KV }

func (kv compactingKV) Get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	for range 2 {
		written, err := kv.Put(ctx, "/other", "")
		if err == nil {
			_, err = kv.Compact(ctx, written.Header.Revision)
		}
		if err != nil {
			return nil, err
		}
	}
	return kv.KV.Get(ctx, key, options...)
}

func TestACandidateThatWaitedThroughACompactionKeepsItsTerm(t *testing.T) {
	client, terms := etcdtest.Start(t), make(chan term, 8)
	client.KV = compactingKV{client.KV}
	stand(t, client, "only", terms)
	select {
	case <-receive(t, terms).ended:
		t.Error("the term ended at once")
	case <-time.After(time.Second):
	}
}
