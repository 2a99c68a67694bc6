package chaos

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/process"
	"github.com/servicehub/servicehub/test/chaos/history"
)

// The sandbox starts a killed program again.
const (
	killHub        = "kill a hub"
	pauseLeader    = "pause the leader past its lease"
	killMember     = "kill an etcd member"
	killRunner     = "kill a runner"
	cutNetwork     = "cut a tenant's network"
	wipeMember     = "lose an etcd member's disk"
	killManagement = "kill the management API server"
	killTenant     = "kill a tenant's API server"
	deleteRecords  = "delete the runner's records"
)

var faultKinds = []string{killHub, pauseLeader, killMember, killRunner, cutNetwork, wipeMember, killManagement, killTenant, deleteRecords}

func (r *run) hasInjected(goal int) bool {
	return r.faults.total() >= goal && !slices.ContainsFunc(faultKinds, func(fault string) bool { return r.faults.of(fault) == 0 })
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
	members := r.sandbox.EtcdMembers()
	for round := 1; sleep(ctx, d.upTo(10*time.Second)); round++ {
		if round%6 == 2 {
			r.wipe(d.IntN(len(members)))
			continue
		}
		r.kill(killMember, pick(d, members...))
		if d.oneIn(5) {
			r.kill(killMember, pick(d, members...))
		}
	}
}

// wipe returns once the member serves again. A second lost disk before then would need a restore from a snapshot.
func (r *run) wipe(member int) {
	store := r.sandbox.HubStore()
	store.ServerList = store.ServerList[member : member+1]
	err := sandbox.WipeEtcdMember(r.sandbox.EtcdMembers()[member])
	if err == nil {
		err = until(r.t.Context(), func(ctx context.Context) error {
			client, err := storage.Connect(ctx, store)
			if err != nil {
				return err
			}
			defer client.Close()
			_, err = client.Get(ctx, hubPrefix)
			return err
		})
	}
	if err != nil {
		r.history.Report(history.WorkEnds, "etcd member %d has not come back from the loss of its disk: %v", member, err)
	}
	r.faults.add(wipeMember)
}

// injectManagementFaults are rare, because no user gets anything done until the API server is back.
func (r *run) injectManagementFaults(ctx context.Context, d dice) {
	for calm := 30 * time.Second; sleep(ctx, d.upTo(calm)); calm = 90 * time.Second {
		r.kill(killManagement, r.sandbox.APIServer())
		_ = r.sandbox.AwaitAPIServer(ctx) // awaitConvergence reports one that stays down.
	}
}

// injectClusterFaults may leave the network cut when ctx ends, so that clusters also die unreachable.
func (r *run) injectClusterFaults(ctx context.Context, d dice, cluster *sandbox.Cluster) {
	for sleep(ctx, d.upTo(5*time.Second)) {
		switch roll := d.IntN(16); {
		case roll == 0 || roll < 4 && r.faults.of(killTenant) == 0:
			r.kill(killTenant, cluster.APIServer)
			_ = cluster.Await(ctx) // The work that it holds up is reported in the end.
		case roll < 5:
			if withShortTimeout(ctx, func(ctx context.Context) error { return deleteRunnerRecords(ctx, d, cluster) }) == nil {
				r.faults.add(deleteRecords)
			}
		case roll < 9:
			r.cut(ctx, d, cluster)
		default:
			r.kill(killRunner, cluster.Runner)
		}
	}
}

// cut is mostly short. Otherwise it outlasts the heartbeat's timeout.
func (r *run) cut(ctx context.Context, d dice, cluster *sandbox.Cluster) {
	fault, length := pick(d, network.Refuse, network.Hang), pick(d, time.Second, time.Second, 2*time.Second, 3*time.Second, 12*time.Second)
	if cluster.SetNetworkFault(ctx, fault) == nil {
		r.faults.add(cutNetwork)
	}
	if sleep(ctx, length) {
		_ = until(ctx, func(ctx context.Context) error { return cluster.SetNetworkFault(ctx, network.Healthy) }) // It fails only with ctx.
	}
}

// deleteRunnerRecords deletes the records of all instances, or every message that the cluster holds.
// It passes the runner-state guard as any administrator can, by posing as the hub.
func deleteRunnerRecords(ctx context.Context, d dice, cluster *sandbox.Cluster) error {
	config := cluster.Config()
	config.Impersonate = rest.ImpersonationConfig{UserName: "admin", Groups: []string{"system:masters"}, Extra: map[string][]string{"services.kube-dc.com/actor": {"hub"}}}
	records, ofInstances := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(protocol.Namespace), protocol.KindLabel+"="+string(protocol.KindStatus)
	selected := metav1.ListOptions{LabelSelector: pick(d, ofInstances, ofInstances, protocol.KindLabel)}
	if found, err := records.List(ctx, selected); err != nil || len(found.Items) == 0 {
		return errors.Join(err, errNothingToDo)
	}
	return records.DeleteCollection(ctx, metav1.DeleteOptions{}, selected)
}
