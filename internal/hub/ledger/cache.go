package ledger

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
)

// bookCache keeps each Project's Book as it was last read. Only the leader changes
// a Book, and it drops the copy when it does.
type bookCache struct {
	read func(context.Context, types.UID) (accounting.Book, error)
	// copies holds a *bookCopy by Project. If a Book changes during a read, forget has
	// removed the entry that the read fills, so the outdated result is never served.
	copies sync.Map
}

type bookCopy struct {
	mu   sync.Mutex
	book *accounting.Book
}

// of returns a Book that is shared, and must not be changed.
func (b *bookCache) of(ctx context.Context, project types.UID) (accounting.Book, error) {
	stored, _ := b.copies.LoadOrStore(project, &bookCopy{})
	c := stored.(*bookCopy)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.book == nil {
		book, err := b.read(ctx, project)
		if err != nil {
			return accounting.Book{}, err
		}
		c.book = &book
	}
	return *c.book, nil
}

func (b *bookCache) forget(project types.UID) { b.copies.Delete(project) }
func (b *bookCache) forgetAll()               { b.copies.Clear() }
