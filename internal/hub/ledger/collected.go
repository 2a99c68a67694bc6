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
	return l.leadership.Write(ctx, l.etcd, clientv3.OpPut(l.collectedKey(service), ""))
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
