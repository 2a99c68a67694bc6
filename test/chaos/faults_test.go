package chaos

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/process"
)

// The sandbox starts a killed program again.
const (
	killHub     = "kill a hub"
	pauseLeader = "pause the leader past its lease"
	killMember  = "kill an etcd member"
	killRunner  = "kill a runner"
	cutNetwork  = "cut a tenant's network"
)

func (r *run) hasInjected(goal int) bool {
	return r.faults.total() >= goal && !slices.ContainsFunc([]string{killHub, pauseLeader, killMember, killRunner, cutNetwork},
		func(fault string) bool { return r.faults.of(fault) == 0 })
}

// kill counts only a program that was running.
func (r *run) kill(fault string, victim *process.Process) {
	if victim.Kill() == nil {
		r.faults.add(fault)
	}
}

// injectHubFaults lets each leader work for a while, or the users would achieve nothing.
func (r *run) injectHubFaults(ctx context.Context, d dice) {
	for round := 0; ctx.Err() == nil; round++ {
		var leader *sandbox.Hub
		var term int64
		err := until(ctx, func(ctx context.Context) (err error) {
			leader, term, err = r.leader(ctx)
			return err
		})
		switch {
		case err != nil || !sleep(ctx, d.upTo(20*time.Second)):
		case round%3 == 0:
			r.pause(ctx, leader, term, d.upTo(4*time.Second))
		default:
			r.kill(killHub, pick(d, r.sandbox.Hubs()...).Process)
		}
	}
}

// pause freezes the leader, and resumes it once its successor has led for overlap.
func (r *run) pause(ctx context.Context, leader *sandbox.Hub, term int64, overlap time.Duration) {
	if leader.Pause() != nil {
		return
	}
	deposed := until(ctx, func(ctx context.Context) error {
		if _, now, err := r.leader(ctx); err != nil || now == term {
			return errors.Join(err, errors.New("the paused replica still leads"))
		}
		return nil
	})
	if deposed == nil {
		r.faults.add(pauseLeader)
		sleep(ctx, overlap)
	}
	if err := leader.Resume(); err != nil {
		r.t.Errorf("resuming the leader: %v", err)
	}
}

// leader also returns a number that names its term.
func (r *run) leader(ctx context.Context) (*sandbox.Hub, int64, error) {
	reply, err := r.hubStore.client.Get(ctx, hubPrefix+"/election/", clientv3.WithFirstCreate()...)
	if err != nil {
		return nil, 0, err
	}
	for _, first := range reply.Kvs {
		for _, hub := range r.sandbox.Hubs() {
			if strings.HasSuffix(string(first.Value), "/"+strings.TrimPrefix(hub.Config().Host, "https://")) {
				return hub, first.CreateRevision, nil
			}
		}
	}
	return nil, 0, errors.New("no replica leads")
}

// injectEtcdFaults sometimes kills a second member, which loses the quorum.
func (r *run) injectEtcdFaults(ctx context.Context, d dice) {
	for sleep(ctx, d.upTo(10*time.Second)) {
		r.kill(killMember, pick(d, r.sandbox.EtcdMembers()...))
		if d.oneIn(5) {
			r.kill(killMember, pick(d, r.sandbox.EtcdMembers()...))
		}
	}
}

// injectClusterFaults may leave the network cut when ctx ends, so that clusters also die unreachable.
func (r *run) injectClusterFaults(ctx context.Context, d dice, cluster *sandbox.Cluster) {
	for sleep(ctx, d.upTo(5*time.Second)) {
		if !d.oneIn(3) {
			r.kill(killRunner, cluster.Runner)
			continue
		}
		// Most cuts are short. The others outlast the heartbeat's timeout.
		fault, length := pick(d, network.Refuse, network.Hang), pick(d, time.Second, time.Second, 2*time.Second, 3*time.Second, 12*time.Second)
		if cluster.SetNetworkFault(ctx, fault) == nil {
			r.faults.add(cutNetwork)
		}
		if sleep(ctx, length) {
			_ = until(ctx, func(ctx context.Context) error { return cluster.SetNetworkFault(ctx, network.Healthy) }) // It fails only with ctx.
		}
	}
}
