// Package election picks the one replica that runs the controllers.
package election

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	// leaseSeconds is how long a leader that was killed keeps the others waiting.
	leaseSeconds   = 10
	requestTimeout = 3 * time.Second
	retryInterval  = time.Second
)

// Leadership identifies one term by the election key that won it.
type Leadership struct {
	Key      string
	Revision int64
}

// Holds is true in an etcd transaction only while the term lasts. It stops the writes of a leader that
// does not yet know that it was deposed.
func (l Leadership) Holds() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(l.Key), "=", l.Revision)
}

// ErrDeposed means that the term has ended. Nothing was written.
var ErrDeposed = errors.New("this replica no longer leads")

// Write makes one write to etcd, if the term still lasts.
func (l Leadership) Write(ctx context.Context, etcd clientv3.KV, write clientv3.Op) error {
	reply, err := etcd.Txn(ctx).If(l.Holds()).Then(write).Commit()
	if err != nil {
		return fmt.Errorf("writing to etcd as the leader: %w", err)
	}
	if !reply.Succeeded {
		return ErrDeposed
	}
	return nil
}

// Election is one replica's part in the election under an etcd key prefix.
type Election struct {
	Client *clientv3.Client
	Prefix string
	// Candidate names this replica, for people who look at etcd.
	Candidate string
}

// Run campaigns until ctx ends. For each term that it wins it calls lead, whose
// context ends with the term. It resigns only after lead has returned.
func (e Election) Run(ctx context.Context, lead func(context.Context, Leadership)) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := e.serveTerm(ctx, lead); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Not leading; campaigning again")
		}
	}, retryInterval)
}

// Reset deposes every candidate, so that a restarted hub need not wait for its old lease to expire. It is
// safe only where no other replica can exist.
func (e Election) Reset(ctx context.Context) error {
	_, err := e.Client.Delete(ctx, e.Prefix+"/", clientv3.WithPrefix())
	return err
}

func (e Election) serveTerm(ctx context.Context, lead func(context.Context, Leadership)) error {
	ctx, endTerm := context.WithCancel(ctx)
	defer endTerm()

	lease, err := e.Client.Grant(ctx, leaseSeconds)
	if err != nil {
		return fmt.Errorf("granting a lease: %w", err)
	}
	defer e.revoke(ctx, lease.ID)
	// The session outlives ctx, so that the lease holds while lead winds down.
	session, err := concurrency.NewSession(e.clientWithin(ctx), concurrency.WithLease(lease.ID), concurrency.WithContext(e.Client.Ctx()))
	if err != nil {
		return fmt.Errorf("keeping the lease alive: %w", err)
	}
	defer session.Orphan()
	go func() {
		<-session.Done()
		endTerm()
	}()

	campaign := concurrency.NewElection(session, e.Prefix)
	if err := campaign.Campaign(ctx, e.Candidate); err != nil {
		return fmt.Errorf("campaigning: %w", err)
	}
	leadership := Leadership{Key: campaign.Key(), Revision: campaign.Rev()}
	// The campaign's own revision may have been compacted while it waited.
	won, err := e.Client.Txn(ctx).If(leadership.Holds()).Commit()
	if err != nil {
		return fmt.Errorf("confirming the win: %w", err)
	}
	if !won.Succeeded {
		return errors.New("the candidacy was lost while it waited")
	}
	go func() {
		// The key is never updated, so any event is its deletion. After a watch error the key may be gone too.
		<-e.Client.Watch(clientv3.WithRequireLeader(ctx), leadership.Key, clientv3.WithRev(won.Header.Revision+1))
		endTerm()
	}()

	klog.InfoS("Leading", "candidate", e.Candidate)
	lead(ctx, leadership)
	return errors.New("the term has ended")
}

// clientWithin returns a client that ends with ctx. A cancelled campaign resigns under its client's
// context, so with e.Client it would block for as long as etcd is down.
func (e Election) clientWithin(ctx context.Context) *clientv3.Client {
	client := clientv3.NewCtxClient(ctx)
	client.KV, client.Lease, client.Watcher = e.Client.KV, e.Client.Lease, e.Client.Watcher
	return client
}

// revoke lets the next candidate win at once. If it fails, the lease expires by itself.
func (e Election) revoke(ctx context.Context, lease clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	if _, err := e.Client.Revoke(ctx, lease); err != nil {
		klog.V(2).InfoS("Could not revoke the election's lease", "err", err)
	}
}
