// Package recovery completes a restore of the hub's etcd. Before any controller
// runs, it corrects the records that may have changed after the snapshot. The
// controllers then read back what the tenant clusters know.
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
	Leadership election.Leadership
	Books      ledger.Books
	Events     record.EventRecorder

	HubNamespace    string
	RevocationGrace time.Duration
	ReceiptWindow   time.Duration
}

// AwaitServable returns once no restored object is in a namespace that belongs to
// another Project, or with ctx's error. It needs no leader.
func (s Store) AwaitServable(ctx context.Context) error {
	return retry(ctx, "Not ready until a restore has been ruled out or checked", func(ctx context.Context) error {
		if restored, err := s.restored(ctx); err != nil || !restored {
			return err
		}
		return s.evictOrphans(ctx)
	})
}

// Await returns once no restore is left to complete, or with ctx's error.
func (r Recovery) Await(ctx context.Context) error {
	return retry(ctx, "The controllers wait until a restore has been ruled out or completed", r.complete)
}

func retry(ctx context.Context, consequence string, attempt func(context.Context) error) error {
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

// RefreshCheckpoint rewrites the checkpoint every hour. Otherwise the ordinary writes
// of a long term of leadership could add up to storage.RestoreGap.
func (r Recovery) RefreshCheckpoint(ctx context.Context) {
	// The poll ends only with ctx. A failed attempt is repeated an hour later.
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

// checkpoint is a key that the leader rewrites regularly. If etcd's revision is
// storage.RestoreGap ahead of this key's, etcd has been restored.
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
	return r.Leadership.Write(ctx, r.Etcd, clientv3.OpPut(r.checkpoint(), ""))
}
