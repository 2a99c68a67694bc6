package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"
)

// A Book is stored under <prefix>/<Project UID>/ as:
//
//	reservations/<service UID>   a record with a reservation
//	inventories/<plane>          a record with an inventory
//	guard                        empty; written by every change, and deleted with the last record
const (
	reservationsKey = "reservations/"
	inventoriesKey  = "inventories/"
	guardKey        = "guard"

	formatVersion = 1
)

// record is the stored value of a reservation or an inventory.
type record struct {
	Version     int          `json:"version"`
	Reservation *Reservation `json:"reservation,omitempty"`
	Inventory   *Inventory   `json:"inventory,omitempty"`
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
func (b Books) Of(ctx context.Context, project types.UID) (Book, error) {
	book, _, err := b.read(ctx, project)
	return book, err
}

// All returns every Book that has a record, by its Project's UID.
func (b Books) All(ctx context.Context) (map[types.UID]Book, error) {
	reply, err := b.etcd.Get(ctx, b.prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("reading the ledger: %w", err)
	}
	books := map[types.UID]Book{}
	for _, stored := range reply.Kvs {
		name, key, _ := strings.Cut(strings.TrimPrefix(string(stored.Key), b.prefix), "/")
		project := types.UID(name)
		book, seen := books[project]
		if !seen {
			book = emptyBook()
		}
		book.load(key, stored)
		books[project] = book
	}
	return books, nil
}

// read also returns the revision of the Book's guard.
func (b Books) read(ctx context.Context, project types.UID) (Book, int64, error) {
	root := b.key(project, "")
	reply, err := b.etcd.Get(ctx, root, clientv3.WithPrefix())
	if err != nil {
		return Book{}, 0, fmt.Errorf("reading the ledger: %w", err)
	}
	book, revision := emptyBook(), int64(0)
	for _, stored := range reply.Kvs {
		key := strings.TrimPrefix(string(stored.Key), root)
		if key == guardKey {
			revision = stored.ModRevision
		}
		book.load(key, stored)
	}
	return book, revision, nil
}

func (b Books) key(project types.UID, key string) string {
	return b.prefix + string(project) + "/" + key
}

func emptyBook() Book {
	return Book{Reservations: map[types.UID]Reservation{}, Inventories: map[string]Inventory{}}
}

// load never skips a record that it cannot read whole, which would free what that holds.
func (b *Book) load(key string, stored *mvccpb.KeyValue) {
	if key == guardKey {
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
	book.load(inBook, &mvccpb.KeyValue{Value: value})
	return len(book.Unreadable) == 0
}
