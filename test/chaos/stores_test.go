package chaos

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/test/chaos/history"
)

// follower reads every revision of an etcd, so that no state is too brief to be judged.
type follower struct {
	client   *clientv3.Client
	revision atomic.Int64
}

func (r *run) follow(store storagebackend.TransportConfig, record func(*clientv3.Event) error) *follower {
	ctx := r.t.Context()
	client, err := storage.Connect(ctx, store)
	r.must(err)
	f := &follower{client: client}
	r.background.Go(func() {
		defer client.Close()
		for changes := range client.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(1), clientv3.WithPrevKV()) {
			if err := changes.Err(); err != nil && ctx.Err() == nil {
				r.t.Errorf("following %v: %v", store.ServerList, err)
			}
			for _, event := range changes.Events {
				if err := record(event); err != nil {
					r.t.Errorf("recording %s: %v", event.Kv.Key, err)
				}
			}
			if count := len(changes.Events); count > 0 {
				f.revision.Store(changes.Events[count-1].Kv.ModRevision)
			}
		}
	})
	return f
}

// catchUp returns once all that the etcd held at the call has been recorded.
func (f *follower) catchUp(ctx context.Context) error {
	var revision int64
	return until(ctx, func(ctx context.Context) error {
		if revision == 0 {
			reply, err := f.client.Get(ctx, "/")
			if err != nil {
				return err
			}
			revision = reply.Header.Revision
		}
		if at := f.revision.Load(); at < revision {
			return fmt.Errorf("the follower is at revision %d of %d", at, revision)
		}
		return nil
	})
}

func (r *run) recordHub(event *clientv3.Event) error {
	key, ours := strings.CutPrefix(string(event.Kv.Key), hubPrefix+"/")
	if !ours {
		return nil
	}
	return r.history.Stored(event.Kv.ModRevision, key, event.Kv.Value)
}

// recordTenant passes on the instructions of tenant clusters, and what became of their instances.
func (r *run) recordTenant(event *clientv3.Event) error {
	cluster, key, isTenant := sandbox.SplitTenantKey(string(event.Kv.Key))
	if !isTenant {
		return nil
	}
	stored, deleted := event.Kv, event.Type == mvccpb.DELETE
	if deleted {
		stored = event.PrevKv
	}
	is := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	switch {
	case stored == nil:
		return fmt.Errorf("etcd has compacted the value before revision %d", event.Kv.ModRevision)
	case is("postgresql.cnpg.io/clusters/"):
		return r.history.EngineIs(cluster, stored.Value, deleted)
	case is("postgresql.cnpg.io/backups/") && event.IsCreate():
		return r.history.BackupBegan(stored.Value)
	case is("namespaces/"), is("secrets/") && !deleted, is("configmaps/" + protocol.Namespace + "/" + string(protocol.KindInstruction)):
		return r.recordBuiltIn(cluster, stored.Value, deleted)
	}
	return nil
}

func (r *run) recordBuiltIn(cluster types.UID, stored []byte, deleted bool) error {
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(stored, nil, nil)
	switch o := object.(type) {
	case *corev1.ConfigMap:
		r.history.Instructed(o.Data[protocol.PayloadKey])
	case *corev1.Secret:
		if instance := o.Labels[protocol.InstanceLabel]; instance != "" && o.Labels["cnpg.io/reload"] != "" && o.Type == corev1.SecretTypeBasicAuth {
			r.history.PasswordIs(types.UID(instance), o.Name, string(o.Data[corev1.BasicAuthPasswordKey]))
		}
	case *corev1.Namespace:
		state := history.Running
		if deleted {
			state = history.Gone
		} else if o.DeletionTimestamp != nil {
			state = history.Terminating
		}
		if service, isInstance := o.Labels[protocol.InstanceLabel]; isInstance {
			r.history.NamespaceIs(cluster, types.UID(service), state)
		}
	}
	return err
}
