package ledger

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
)

func TestABookIsReadAgainOnlyAfterAChangeOrAFailure(t *testing.T) {
	var books bookCache
	for _, step := range []struct {
		name   string
		before func()
		during func() error
		reads  bool
	}{
		{name: "the first read", reads: true, during: func() error { return errors.New("no answer") }},
		{name: "after a failure", reads: true, during: func() error { books.forget("a"); return nil }},
		{name: "after a change during the read", reads: true},
		{name: "after no change"},
		{name: "after another Project's change", before: func() { books.forget("b") }},
		{name: "after a change", before: func() { books.forget("a") }, reads: true},
		{name: "after an audit", before: books.forgetAll, reads: true},
	} {
		read := false
		books.read = func(context.Context, types.UID) (_ accounting.Book, err error) {
			if read = true; step.during != nil {
				err = step.during()
			}
			return accounting.Book{}, err
		}
		if step.before != nil {
			step.before()
		}
		if _, _ = books.of(t.Context(), "a"); read != step.reads {
			t.Errorf("%s: read is %t", step.name, read)
		}
	}
}
