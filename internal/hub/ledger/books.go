package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
)

// A Book is stored under <prefix>/<Project UID>/ as:
//
//	reservations/<service UID>   a record with a reservation
//	inventories/<plane>          a record with an inventory
//	guard                        the Book's version key: empty, written by every change, deleted with the last record
const (
	reservationsKey = "reservations/"
	inventoriesKey  = "inventories/"
	versionKey      = "guard"

	formatVersion = 1
)

// record is the stored value of a reservation or an inventory.
type record struct {
	Version     int                     `json:"version"`
	Reservation *accounting.Reservation `json:"reservation,omitempty"`
	Inventory   *accounting.Inventory   `json:"inventory,omitempty"`
}

// Books reads the ledger, on any replica. Every read is linearizable.
type Books struct {
	etcd   clientv3.KV
	prefix string
}

// NewBooks reads the keys under prefix.
func NewBooks(etcd clientv3.KV, prefix string) Books {
	return Books{etcd: etcd, prefix: prefix + "/"}
}

// Of returns a Project's Book, which is empty if it has no records.
func (b Books) Of(ctx context.Context, project types.UID) (accounting.Book, error) {
	book, _, err := b.read(ctx, project)
	return book, err
}

// All returns every Book that has a record, by its Project's UID.
func (b Books) All(ctx context.Context) (map[types.UID]accounting.Book, error) {
	reply, err := b.etcd.Get(ctx, b.prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("reading the ledger: %w", err)
	}
	books := map[types.UID]accounting.Book{}
	for _, stored := range reply.Kvs {
		name, key, _ := strings.Cut(strings.TrimPrefix(string(stored.Key), b.prefix), "/")
		project := types.UID(name)
		book, seen := books[project]
		if !seen {
			book = emptyBook()
		}
		load(&book, key, stored)
		books[project] = book
	}
	return books, nil
}

// read also returns the etcd revision of the Book's version key.
func (b Books) read(ctx context.Context, project types.UID) (accounting.Book, int64, error) {
	root := b.key(project, "")
	reply, err := b.etcd.Get(ctx, root, clientv3.WithPrefix())
	if err != nil {
		return accounting.Book{}, 0, fmt.Errorf("reading the ledger: %w", err)
	}
	book, revision := emptyBook(), int64(0)
	for _, stored := range reply.Kvs {
		key := strings.TrimPrefix(string(stored.Key), root)
		if key == versionKey {
			revision = stored.ModRevision
		}
		load(&book, key, stored)
	}
	return book, revision, nil
}

func (b Books) key(project types.UID, key string) string {
	return b.prefix + string(project) + "/" + key
}

func emptyBook() accounting.Book {
	return accounting.Book{Reservations: map[types.UID]accounting.Reservation{}, Inventories: map[string]accounting.Inventory{}}
}

// load adds a stored record to b. A record that does not decode is listed as unreadable,
// because skipping it would free what it holds.
func load(b *accounting.Book, key string, stored *mvccpb.KeyValue) {
	if key == versionKey {
		return
	}
	var r record
	decodes := json.Unmarshal(stored.Value, &r) == nil && r.Version == formatVersion
	plane, isInventory := strings.CutPrefix(key, inventoriesKey)
	switch {
	case decodes && isInventory && r.Inventory != nil:
		b.Inventories[plane] = *r.Inventory
	case decodes && r.Reservation != nil && key == reservationsKey+string(r.Reservation.Service.UID):
		b.Reservations[r.Reservation.Service.UID] = *r.Reservation
	default:
		b.Unreadable = append(b.Unreadable, string(stored.Key))
	}
}

// Readable reports whether a value can be read under its key, which starts with the Project's UID.
func Readable(key string, value []byte) bool {
	_, inBook, _ := strings.Cut(key, "/")
	book := emptyBook()
	load(&book, inBook, &mvccpb.KeyValue{Value: value})
	return len(book.Unreadable) == 0
}
