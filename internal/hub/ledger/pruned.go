package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// prunedRecord is stored under
// <prefix>-operations/<Project>/<Project UID>/<digest of service UID and idempotency key>/<name>.
type prunedRecord struct {
	Version   int                        `json:"version"`
	Operation accounting.PrunedOperation `json:"operation"`
}

// IdempotencyKey is an operation's key, with the service and the Project in which it is unique.
type IdempotencyKey struct {
	Project v1alpha1.Incarnation
	Service types.UID
	Key     string
}

// PrunedOperations returns the pruned operations that had the key. Of an unreadable one, only the name is set.
func (b Books) PrunedOperations(ctx context.Context, key IdempotencyKey) ([]accounting.PrunedOperation, error) {
	reply, err := b.etcd.Get(ctx, b.prunedUnder(key), clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("reading the ledger: %w", err)
	}
	var all []accounting.PrunedOperation
	for _, stored := range reply.Kvs {
		var r prunedRecord
		if json.Unmarshal(stored.Value, &r) != nil || r.Version != formatVersion {
			r.Operation = accounting.PrunedOperation{Name: path.Base(string(stored.Key))}
		}
		all = append(all, r.Operation)
	}
	return all, nil
}

// RememberOperation stores an operation's result. Call it before the operation is deleted.
func (l *Ledger) RememberOperation(ctx context.Context, key IdempotencyKey, operation accounting.PrunedOperation) error {
	value, err := json.Marshal(prunedRecord{Version: formatVersion, Operation: operation})
	if err != nil {
		return err
	}
	return l.leadership.Write(ctx, l.etcd, clientv3.OpPut(l.prunedUnder(key)+operation.Name, string(value)))
}

// ForgetOperation removes the result of an operation that was created again, and so holds its key itself.
func (l *Ledger) ForgetOperation(ctx context.Context, key IdempotencyKey, name string) error {
	return l.leadership.Write(ctx, l.etcd, clientv3.OpDelete(l.prunedUnder(key)+name))
}

// ForgetOperationsOf removes the results of a Project that is gone.
func (l *Ledger) ForgetOperationsOf(ctx context.Context, project v1alpha1.Incarnation) error {
	return l.leadership.Write(ctx, l.etcd, clientv3.OpDelete(l.prunedOf(project), clientv3.WithPrefix()))
}

// ProjectsWithPrunedOperations reads only one key of each Project, however many it has.
func (b Books) ProjectsWithPrunedOperations(ctx context.Context) ([]v1alpha1.Incarnation, error) {
	var projects []v1alpha1.Incarnation
	root := b.prunedRoot()
	for from := root; ; {
		reply, err := b.etcd.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(root)), clientv3.WithKeysOnly(), clientv3.WithLimit(1))
		if err != nil {
			return nil, fmt.Errorf("reading the ledger: %w", err)
		}
		if len(reply.Kvs) == 0 {
			return projects, nil
		}
		key := string(reply.Kvs[0].Key)
		name, rest, _ := strings.Cut(strings.TrimPrefix(key, root), "/")
		uid, _, _ := strings.Cut(rest, "/")
		project := v1alpha1.Incarnation{Name: name, UID: types.UID(uid)}
		projects, from = append(projects, project), clientv3.GetPrefixRangeEnd(b.prunedOf(project))
	}
}

func (b Books) prunedRoot() string {
	return strings.TrimSuffix(b.prefix, "/") + "-operations/"
}

func (b Books) prunedOf(project v1alpha1.Incarnation) string {
	return b.prunedRoot() + project.Name + "/" + string(project.UID) + "/"
}

func (b Books) prunedUnder(key IdempotencyKey) string {
	digest := sha256.Sum256([]byte(string(key.Service) + "/" + key.Key))
	return b.prunedOf(key.Project) + hex.EncodeToString(digest[:16]) + "/"
}
