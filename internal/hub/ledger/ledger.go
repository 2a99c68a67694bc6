// Package ledger keeps the Books of package accounting in etcd, and runs the hook
// that audits them. Every change is one etcd transaction, which fails if the Book
// or the leader has changed since the Book was read.
package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/storage/election"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

var (
	// ErrNotReserved means that the service has no reservation to resize.
	ErrNotReserved = errors.New("the service has no reservation")
	// ErrUnreadable means that the change would have replaced a record that cannot be read.
	ErrUnreadable = errors.New("the ledger's record is unreadable")
)

// Ledger changes the books for one term of leadership. Every change is
// idempotent. A change that the rules forbid returns a *refusal.Refusal.
type Ledger struct {
	Books
	leadership election.Leadership

	cache bookCache

	audited     chan struct{}
	markAudited func()

	mu          sync.Mutex
	subscribers []func(Change)
}

// New returns a Ledger whose writes succeed only while the leadership holds.
func New(books Books, leadership election.Leadership) *Ledger {
	audited := make(chan struct{})
	return &Ledger{Books: books, leadership: leadership, cache: bookCache{read: books.Of}, audited: audited, markAudited: sync.OnceFunc(func() { close(audited) })}
}

// Audited is closed once this term's first audit has restored any missing charge. Reserve only after that.
func (l *Ledger) Audited() <-chan struct{} { return l.audited }

// MarkAudited closes Audited.
func (l *Ledger) MarkAudited() { l.markAudited() }

// Cached returns a Project's Book without reading etcd again. The Book is shared and must not
// be modified. It is good for showing and comparing; every change reads the Book afresh.
func (l *Ledger) Cached(ctx context.Context, project types.UID) (accounting.Book, error) {
	return l.cache.of(ctx, project)
}

// Change names the Project whose Book may have changed, and the plane whose capacity is affected.
type Change struct {
	Project v1alpha1.Incarnation
	Plane   string
}

// Subscribe calls changed after each write that may have been applied. changed must not block.
func (l *Ledger) Subscribe(changed func(Change)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subscribers = append(l.subscribers, changed)
}

// Reserve charges a name, a plan slot and capacity together. If the service has
// a reservation already, it returns that one, wherever it is.
func (l *Ledger) Reserve(ctx context.Context, r accounting.Reservation, planLimit int32) (accounting.Reservation, error) {
	var charged accounting.Reservation
	err := l.update(ctx, r.Project, func(book accounting.Book) (*edit, error) {
		var exists bool
		if charged, exists = book.Reservations[r.Service.UID]; exists {
			return nil, nil
		}
		if refused := book.Admit(r, planLimit); refused != nil {
			refusals.WithLabelValues(refused.Reason).Inc()
			return nil, refused
		}
		charged = r
		return putReservation(r), nil
	})
	return charged, err
}

// Resize changes the capacity that a service is charged. Only growth can be refused.
func (l *Ledger) Resize(ctx context.Context, project v1alpha1.Incarnation, service types.UID, size v1alpha1.ServiceSize) error {
	return l.update(ctx, project, func(book accounting.Book) (*edit, error) {
		r, exists := book.Reservations[service]
		if !exists {
			return nil, ErrNotReserved
		}
		if equality.Semantic.DeepEqual(r.Reserved, size) {
			return nil, nil
		}
		r.Reserved = size
		if refused := book.HasRoom(r); refused != nil {
			refusals.WithLabelValues(refused.Reason).Inc()
			return nil, refused
		}
		return putReservation(r), nil
	})
}

// Restore charges at least r, even if the plane has no room. It is for an instance that exists already.
// An instance is charged once: the charge of an adopting placement replaces its predecessor's in the same transaction.
func (l *Ledger) Restore(ctx context.Context, r accounting.Reservation) error {
	return l.update(ctx, r.Project, func(book accounting.Book) (*edit, error) {
		current := book.Reservations[r.Service.UID].Reserved
		_, moves := book.PredecessorOf(r)
		if book.Adopted(r.Service.UID) || accounting.Covers(current, r.Reserved) && !moves {
			return nil, nil
		}
		restored := r
		restored.Reserved = accounting.Envelope(current, r.Reserved)
		change := putReservation(restored)
		if moves {
			change.replaces = reservationsKey + string(r.Predecessor.ServiceUID)
		}
		return change, nil
	})
}

// Release frees all that a service is charged. The caller has recorded why.
func (l *Ledger) Release(ctx context.Context, project v1alpha1.Incarnation, service types.UID) error {
	return l.update(ctx, project, func(book accounting.Book) (*edit, error) {
		r, exists := book.Reservations[service]
		if !exists {
			return nil, nil
		}
		return &edit{plane: r.DataPlane, key: reservationsKey + string(service)}, nil
	})
}

// SetInventory records what a plane has. With nil it has no inventory, and nothing on it can grow.
func (l *Ledger) SetInventory(ctx context.Context, project v1alpha1.Incarnation, plane string, inventory *accounting.Inventory) error {
	return l.update(ctx, project, func(book accounting.Book) (*edit, error) {
		current, exists := book.Inventories[plane]
		switch {
		case inventory == nil && exists:
			return &edit{plane: plane, key: inventoriesKey + plane}, nil
		case inventory == nil, exists && equality.Semantic.DeepEqual(current, *inventory):
			return nil, nil
		default:
			return &edit{plane: plane, key: inventoriesKey + plane, put: &record{Version: formatVersion, Inventory: inventory}}, nil
		}
	})
}

// edit writes a record under the key or, if put is nil, deletes the key.
type edit struct {
	plane string
	key   string
	put   *record
	// replaces, if set, is a key that goes as the record is written.
	replaces string
}

func putReservation(r accounting.Reservation) *edit {
	return &edit{plane: r.DataPlane, key: reservationsKey + string(r.Service.UID), put: &record{Version: formatVersion, Reservation: &r}}
}

// update commits decide's edit if the Book is still the one that decide saw, and otherwise decides again.
func (l *Ledger) update(ctx context.Context, project v1alpha1.Incarnation, decide func(accounting.Book) (*edit, error)) error {
	for {
		book, revision, err := l.read(ctx, project.UID)
		if err != nil {
			return err
		}
		change, err := decide(book)
		if change == nil {
			// The caller may have asked because its cached Book is out of date.
			l.cache.forget(project.UID)
			return err
		}
		if key := l.key(project.UID, change.key); slices.Contains(book.Unreadable, key) {
			return fmt.Errorf("%w: %q", ErrUnreadable, key)
		}
		committed, err := l.commit(ctx, project.UID, book, revision, *change)
		if committed || err != nil {
			// A transaction whose answer was lost may have been applied.
			l.notify(Change{Project: project, Plane: change.plane})
			return err
		}
	}
}

func (l *Ledger) commit(ctx context.Context, project types.UID, book accounting.Book, revision int64, change edit) (bool, error) {
	key, version := l.key(project, change.key), l.key(project, versionKey)
	writes := []clientv3.Op{clientv3.OpDelete(key), clientv3.OpPut(version, "")}
	if change.put != nil {
		value, err := json.Marshal(change.put)
		if err != nil {
			return false, err
		}
		fairshare.ChargeWrite(ctx, len(value))
		writes[0] = clientv3.OpPut(key, string(value))
		if change.replaces != "" {
			writes = append(writes, clientv3.OpDelete(l.key(project, change.replaces)))
		}
	} else if len(book.Reservations)+len(book.Inventories)+len(book.Unreadable) == 1 {
		// A Book without a version key is always empty, so a comparison with "missing" is still exact.
		writes[1] = clientv3.OpDelete(version)
	}

	reply, err := l.etcd.Txn(ctx).
		If(l.leadership.Holds(), clientv3.Compare(clientv3.ModRevision(version), "=", revision)).
		Then(writes...).
		Else(clientv3.OpTxn([]clientv3.Cmp{l.leadership.Holds()}, nil, nil)).
		Commit()
	if err != nil {
		return false, fmt.Errorf("writing the ledger: %w", err)
	}
	if !reply.Succeeded && !reply.Responses[0].GetResponseTxn().GetSucceeded() {
		return false, election.ErrDeposed
	}
	return reply.Succeeded, nil
}

func (l *Ledger) notify(change Change) {
	l.cache.forget(change.Project.UID)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, changed := range l.subscribers {
		changed(change)
	}
}
