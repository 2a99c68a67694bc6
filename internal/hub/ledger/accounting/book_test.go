package accounting

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

const gi = 1 << 30

var size = apitest.Size

func reservation(name string, reserved v1alpha1.ServiceSize) Reservation {
	r := apitest.Placement(name)
	r.Reserved = reserved
	return r
}

// threeWorkers have 3 CPU and 8Gi each, and 100Gi of storage between them.
func threeWorkers() Inventory {
	return Inventory{Workers: []Workers{{Count: 3, CPUMillis: 3000, MemoryBytes: 8 * gi}}, StorageBudgets: map[string]int64{"standard": 100 * gi}}
}

func bookOf(inventory Inventory, held ...v1alpha1.ServiceSize) Book {
	book := Book{Reservations: map[types.UID]Reservation{}, Inventories: map[string]Inventory{}}
	book.Inventories[apitest.Plane] = inventory
	for i, reserved := range held {
		r := reservation(fmt.Sprint("held-", i), reserved)
		book.Reservations[r.Service.UID] = r
	}
	return book
}

func TestCapacityRules(t *testing.T) {
	budgets := func(b map[string]int64) Inventory {
		return Inventory{Workers: threeWorkers().Workers, StorageBudgets: b}
	}
	small, twoCPU := size(1, "1", "1Gi", "10Gi"), size(1, "2", "1Gi", "1Gi")
	for name, c := range map[string]struct {
		book   Book
		wanted Reservation
		// refusal is part of the message, or empty if there is room.
		refusal string
	}{
		"the whole plane can be reserved":          {bookOf(threeWorkers()), reservation("db", size(3, "3", "8Gi", "33Gi")), ""},
		"an instance larger than any worker":       {bookOf(threeWorkers()), reservation("db", size(1, "4", "1Gi", "1Gi")), "1 worker(s) with 4 CPU"},
		"more instances than workers":              {bookOf(threeWorkers()), reservation("db", size(4, "1", "1Gi", "1Gi")), "4 worker(s)"},
		"fragments that add up but hold nothing":   {bookOf(threeWorkers(), twoCPU, twoCPU, twoCPU), reservation("db", twoCPU), "1 worker(s) with 2 CPU"},
		"a fragment that holds a small instance":   {bookOf(threeWorkers(), twoCPU, twoCPU, twoCPU), reservation("db", small), ""},
		"CPU is summed":                            {bookOf(threeWorkers(), size(3, "3", "1Gi", "1Gi")), reservation("db", small), "has 0 CPU free"},
		"memory is summed":                         {bookOf(threeWorkers(), size(3, "1", "8Gi", "1Gi")), reservation("db", small), "has 0 of memory free"},
		"storage counts each instance":             {bookOf(threeWorkers()), reservation("db", size(2, "1", "1Gi", "51Gi")), "needs 102Gi"},
		"no inventory":                             {Book{Reservations: map[types.UID]Reservation{}, Inventories: map[string]Inventory{}}, reservation("db", small), "no inventory"},
		"no usable worker":                         {bookOf(Inventory{StorageBudgets: threeWorkers().StorageBudgets}), reservation("db", small), "0 CPU free"},
		"no budget: storage is unknown":            {bookOf(budgets(nil)), reservation("db", small), "no storage budget"},
		"no budget: growth of CPU is refused too":  {bookOf(budgets(nil), small), reservation("held-0", size(1, "2", "1Gi", "10Gi")), "no storage budget"},
		"no budget: what does not grow passes":     {bookOf(budgets(nil), small), reservation("held-0", size(1, "500m", "1Gi", "10Gi")), ""},
		"a class without a budget has none":        {bookOf(budgets(map[string]int64{"fast": gi})), reservation("db", small), "0 free of its 0 budget"},
		"a budget of zero":                         {bookOf(budgets(map[string]int64{"standard": 0})), reservation("db", small), "0 free of its 0 budget"},
		"growth replaces the service's own charge": {bookOf(threeWorkers(), size(3, "2", "1Gi", "30Gi")), reservation("held-0", size(3, "3", "1Gi", "33Gi")), ""},
		"CPU may grow over a budget that shrank":   {bookOf(budgets(map[string]int64{"standard": gi}), small), reservation("held-0", size(1, "2", "1Gi", "10Gi")), ""},
		"storage may grow on workers that shrank":  {bookOf(threeWorkers(), size(1, "9", "1Gi", "1Gi")), reservation("held-0", size(1, "9", "1Gi", "2Gi")), ""},
	} {
		refused := c.book.HasRoom(c.wanted)
		switch {
		case refused == nil && c.refusal != "":
			t.Errorf("%s: there is room, want %q", name, c.refusal)
		case refused != nil && (c.refusal == "" || refused.Reason != v1alpha1.ReasonReservationRejected || !strings.Contains(refused.Message, c.refusal)):
			t.Errorf("%s: got %v, want %q", name, refused, c.refusal)
		}
	}
}

func TestNameAndSlotAreHeldAcrossPlanes(t *testing.T) {
	book := bookOf(threeWorkers())
	elsewhere := reservation("db", size(1, "1", "1Gi", "1Gi"))
	elsewhere.DataPlane, elsewhere.Service.UID = "dp-other", "predecessor"
	book.Reservations[elsewhere.Service.UID] = elsewhere

	reason := func(r Reservation, limit int32) string {
		if refused := book.Admit(r, limit); refused != nil {
			return refused.Reason
		}
		return ""
	}
	otherPlan := apitest.Placement("other")
	otherPlan.Plan = "another"
	got := []string{reason(apitest.Placement("db"), 0), reason(apitest.Placement("other"), 1), reason(apitest.Placement("other"), 2), reason(apitest.Placement("other"), 0), reason(otherPlan, 1)}
	if diff := cmp.Diff([]string{v1alpha1.ReasonPredecessorUnresolved, v1alpha1.ReasonPlanQuotaExceeded, "", "", ""}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFreeCapacityIsNeverNegative(t *testing.T) {
	resources := func(cpu, memory, storage string) v1alpha1.Resources {
		return v1alpha1.Resources{
			CPU: resource.MustParse(cpu), Memory: resource.MustParse(memory),
			Storage: []v1alpha1.StorageAmount{{Class: "standard", Size: resource.MustParse(storage)}},
		}
	}
	got := bookOf(threeWorkers(), size(2, "5", "2Gi", "10Gi"), size(1, "500m", "1Gi", "5Gi")).Capacity(apitest.Plane)
	want := &v1alpha1.Capacity{Total: resources("9", "24Gi", "100Gi"), Reserved: resources("10500m", "5Gi", "25Gi"), Free: resources("0", "19Gi", "75Gi")}
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
