package postgresql

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestExtensionsAreOnlyEverAddedWhateverTheirOrder(t *testing.T) {
	i := revision(`{"database": "shop", "owner": "clerk", "extensions": ["vector", "citext", "vector"]}`)
	got := renderDatabase(i.Instance, render(t, i)).Spec
	if diff := cmp.Diff([]extension{{"citext", "present"}, {"vector", "present"}}, got.Extensions); diff != "" {
		t.Error(diff)
	}
	if got.Name != "shop" || got.Owner != "clerk" || got.ReclaimPolicy != "retain" {
		t.Errorf("got %+v", got)
	}
}
