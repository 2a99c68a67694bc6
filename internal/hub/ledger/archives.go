package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
)

// archivesRecord is stored under <prefix>-archives/<instance UID>. It is kept apart from the
// disposition, because backups can be retained for longer than dispositions are.
type archivesRecord struct {
	Version  int                         `json:"version"`
	Archives accounting.ExpiringArchives `json:"archives"`
}

// RememberArchives stores that an instance's archives are to be removed, unless that is stored already.
func (l *Ledger) RememberArchives(ctx context.Context, archives accounting.ExpiringArchives) error {
	key := l.archivesRoot() + string(archives.Instance.UID)
	if stored, err := l.etcd.Get(ctx, key, clientv3.WithCountOnly()); err != nil || stored.Count > 0 {
		return err
	}
	value, err := json.Marshal(archivesRecord{Version: formatVersion, Archives: archives})
	if err != nil {
		return err
	}
	return l.leadership.Write(ctx, l.etcd, clientv3.OpPut(key, string(value)))
}

// ForgetArchives is for archives that are gone.
func (l *Ledger) ForgetArchives(ctx context.Context, instance types.UID) error {
	return l.leadership.Write(ctx, l.etcd, clientv3.OpDelete(l.archivesRoot()+string(instance)))
}

// ExpiringArchives returns all that are remembered. It leaves out an unreadable record, whose archives therefore stay.
func (b Books) ExpiringArchives(ctx context.Context) ([]accounting.ExpiringArchives, error) {
	reply, err := b.etcd.Get(ctx, b.archivesRoot(), clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("reading the ledger: %w", err)
	}
	var all []accounting.ExpiringArchives
	for _, stored := range reply.Kvs {
		var r archivesRecord
		if json.Unmarshal(stored.Value, &r) != nil || r.Version != formatVersion {
			klog.ErrorS(ErrUnreadable, "An expired archive will stay in its bucket", "key", string(stored.Key))
			continue
		}
		all = append(all, r.Archives)
	}
	return all, nil
}

func (b Books) archivesRoot() string {
	return strings.TrimSuffix(b.prefix, "/") + "-archives/"
}
