// Package recovery completes a restore of the hub's etcd. It takes back what a
// snapshot says that may since have stopped being true, before any controller
// acts on it. What the tenant clusters know is read back by the controllers.
package recovery

import (
	"context"
	"fmt"
	"path"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/internal/hub/storage/election"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

const (
	retryInterval   = time.Second
	attemptTimeout  = 5 * time.Minute
	refreshInterval = time.Hour
)

// Store is the hub's etcd, as any replica sees it.
type Store struct {
	Etcd clientv3.KV
	// Prefix starts every key of the hub.
	Prefix   string
	Client   versioned.Interface
	Projects Projects
}

// Recovery belongs to one term of leadership.
type Recovery struct {
	Store
	Fence  election.Fence
	Books  ledger.Books
	Events record.EventRecorder

	HubNamespace    string
	RevocationGrace time.Duration
	ReceiptWindow   time.Duration
}

// AwaitServable returns once the store holds nothing that a restore has put in
// the wrong Project, or with ctx's error. It needs no leader.
func (s Store) AwaitServable(ctx context.Context) error {
	return persist(ctx, "Not ready until a restore has been ruled out or checked", func(ctx context.Context) error {
		if restored, err := s.restored(ctx); err != nil || !restored {
			return err
		}
		return s.evictOrphans(ctx)
	})
}

// Await returns once no restore is left to complete, or with ctx's error.
func (r Recovery) Await(ctx context.Context) error {
	return persist(ctx, "The controllers wait until a restore has been ruled out or completed", r.complete)
}

func persist(ctx context.Context, consequence string, attempt func(context.Context) error) error {
	return wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		bounded, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		err := attempt(bounded)
		if err != nil && ctx.Err() == nil {
			klog.ErrorS(err, consequence)
		}
		return err == nil, nil
	})
}

// Refresh keeps the writes of a long term from adding up to the look of a restore.
func (r Recovery) Refresh(ctx context.Context) {
	// It ends only with ctx, and a failed attempt has the next hour.
	_ = wait.PollUntilContextCancel(ctx, refreshInterval, false, func(ctx context.Context) (bool, error) {
		if restored, err := r.restored(ctx); err == nil && !restored {
			_ = r.writeCheckpoint(ctx)
		}
		return false, nil
	})
}

// complete writes the checkpoint last, so that a crash repeats the repairs.
func (r Recovery) complete(ctx context.Context) error {
	restored, err := r.restored(ctx)
	if err != nil {
		return err
	}
	if restored {
		if err := r.repair(ctx, time.Now()); err != nil {
			return fmt.Errorf("completing the restore: %w", err)
		}
		klog.InfoS("Completed a restore of etcd")
	}
	return r.writeCheckpoint(ctx)
}

// checkpoint is a key that leaders rewrite now and then. Only a restore puts
// etcd's revision storage.RestoreGap ahead of that key's.
func (s Store) checkpoint() string { return path.Join(s.Prefix, "checkpoint") }

func (s Store) restored(ctx context.Context) (bool, error) {
	reply, err := s.Etcd.Get(ctx, s.checkpoint())
	if err != nil {
		return false, fmt.Errorf("reading the checkpoint: %w", err)
	}
	var written int64
	if len(reply.Kvs) > 0 {
		written = reply.Kvs[0].ModRevision
	}
	return reply.Header.Revision-written >= storage.RestoreGap, nil
}

func (r Recovery) writeCheckpoint(ctx context.Context) error {
	reply, err := r.Etcd.Txn(ctx).If(r.Fence.Holds()).Then(clientv3.OpPut(r.checkpoint(), "")).Commit()
	if err != nil {
		return fmt.Errorf("writing the checkpoint: %w", err)
	}
	if !reply.Succeeded {
		return ledger.ErrDeposed
	}
	return nil
}
