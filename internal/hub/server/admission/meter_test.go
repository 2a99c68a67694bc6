package admission

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/servicehub/servicehub/internal/hub/storage/etcdtest"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestTheMeterFollowsEveryKindOfChange(t *testing.T) {
	etcd := etcdtest.Start(t)
	meter := NewMeter(etcd, "hub")
	const root = "/hub/services.kube-dc.com/managedservices/"
	put := func(key, value string) {
		_, err := etcd.Put(t.Context(), root+key, value)
		apitest.Check(t, err)
	}
	expect := func(want map[ObjectKey]int) {
		t.Helper()
		got, err := meter.Sizes(t.Context(), "acme", []string{"servicedataplanegrants", "managedservices"})
		apitest.Check(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		clear(got)
	}
	key := func(name string) ObjectKey { return ObjectKey{"managedservices", name} }

	put("acme/kept", "1")
	put("acme/grown", "22")
	put("acme/deleted", "333")
	put("acme-2/foreign", "4444")
	expect(map[ObjectKey]int{key("kept"): 1, key("grown"): 2, key("deleted"): 3})

	put("acme/grown", "55555")
	put("acme/added", "666666")
	_, err := etcd.Delete(t.Context(), root+"acme/deleted")
	apitest.Check(t, err)
	want := map[ObjectKey]int{key("kept"): 1, key("grown"): 5, key("added"): 6}
	expect(want)

	for size := range readsPerTransaction + 2 {
		name := strconv.Itoa(size)
		put("acme/"+name, strings.Repeat("x", size))
		want[key(name)] = size
	}
	expect(want)
}
