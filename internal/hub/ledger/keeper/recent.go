package keeper

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger"
)

// recentBooks spares etcd a read for each visit to each of a Project's planes.
// Only the leader changes a Book, and it forgets the copy when it does. Nothing
// is reserved or released on a copy: every change reads the Book again.
type recentBooks struct {
	read func(context.Context, types.UID) (ledger.Book, error)
	// copies holds a *bookCopy by Project. A read that is under way when one is forgotten fills a copy that nobody finds.
	copies sync.Map
}

type bookCopy struct {
	mu   sync.Mutex
	book *ledger.Book
}

// of returns a Book that is shared, and must not be changed.
func (r *recentBooks) of(ctx context.Context, project types.UID) (ledger.Book, error) {
	stored, _ := r.copies.LoadOrStore(project, &bookCopy{})
	c := stored.(*bookCopy)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.book == nil {
		book, err := r.read(ctx, project)
		if err != nil {
			return ledger.Book{}, err
		}
		c.book = &book
	}
	return *c.book, nil
}

func (r *recentBooks) forget(project types.UID) { r.copies.Delete(project) }
func (r *recentBooks) forgetAll()               { r.copies.Clear() }
