package ledger

import (
	"context"
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"
)

// MarkCollected remembers for good that a placement was released, before its
// disposition is deleted. A cluster can keep the signed instruction for ever,
// which would otherwise look like that of an instance which the hub has forgotten.
func (l *Ledger) MarkCollected(ctx context.Context, service types.UID) error {
	return l.writeAsLeader(ctx, clientv3.OpPut(l.collectedKey(service), ""))
}

// writeAsLeader writes a key outside the Books, if this replica still leads.
func (l *Ledger) writeAsLeader(ctx context.Context, write clientv3.Op) error {
	reply, err := l.etcd.Txn(ctx).If(l.leadership.Holds()).Then(write).Commit()
	if err != nil {
		return fmt.Errorf("writing the ledger: %w", err)
	}
	if !reply.Succeeded {
		return ErrDeposed
	}
	return nil
}

// Collected reports whether MarkCollected was called for the service.
func (b Books) Collected(ctx context.Context, service types.UID) (bool, error) {
	reply, err := b.etcd.Get(ctx, b.collectedKey(service), clientv3.WithCountOnly())
	if err != nil {
		return false, fmt.Errorf("reading the ledger: %w", err)
	}
	return reply.Count > 0, nil
}

// collectedKey is outside the Books' prefix, so that these keys, which are never deleted, do not slow a read of the Books.
func (b Books) collectedKey(service types.UID) string {
	return strings.TrimSuffix(b.prefix, "/") + "-collected/" + string(service)
}
