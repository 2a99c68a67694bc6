package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/storage/election"
	"github.com/servicehub/servicehub/internal/hub/storage/etcdtest"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

var (
	project = apitest.Placement("any").Project
	check   = apitest.Check
)

// takeOver deposes the current leader, as a lost lease does, and returns the next one's ledger.
func takeOver(ctx context.Context, etcd clientv3.KV) (*Ledger, error) {
	const key = "/leader"
	if _, err := etcd.Delete(ctx, key); err != nil {
		return nil, err
	}
	reply, err := etcd.Put(ctx, key, "")
	if err != nil {
		return nil, err
	}
	return New(NewBooks(etcd, "/ledger"), election.Leadership{Key: key, Revision: reply.Header.Revision}), nil
}

func newLedger(t *testing.T) (*Ledger, clientv3.KV) {
	etcd := etcdtest.Start(t)
	l, err := takeOver(t.Context(), etcd)
	check(t, err)
	check(t, l.SetInventory(t.Context(), project, apitest.Plane, new(threeWorkers())))
	return l, etcd
}

func revisionOf(t *testing.T, etcd clientv3.KV) int64 {
	reply, err := etcd.Get(t.Context(), "/")
	check(t, err)
	return reply.Header.Revision
}

func TestADeposedLeaderWritesNothing(t *testing.T) {
	deposed, etcd := newLedger(t)
	ctx, held := t.Context(), apitest.Placement("held")
	_, err := deposed.Reserve(ctx, held, 0)
	check(t, err)
	_, err = takeOver(ctx, etcd)
	check(t, err)

	before := revisionOf(t, etcd)
	_, reserveErr := deposed.Reserve(ctx, apitest.Placement("new"), 0)
	for change, err := range map[string]error{
		"reserve":   reserveErr,
		"resize":    deposed.Resize(ctx, project, held.Service.UID, size(1, "2", "2Gi", "10Gi")),
		"release":   deposed.Release(ctx, project, held.Service.UID),
		"restore":   deposed.Restore(ctx, apitest.Placement("lost")),
		"inventory": deposed.SetInventory(ctx, project, apitest.Plane, nil),
	} {
		if !errors.Is(err, election.ErrDeposed) {
			t.Errorf("%s: got %v, want ErrDeposed", change, err)
		}
	}
	if after := revisionOf(t, etcd); after != before {
		t.Errorf("etcd went from revision %d to %d", before, after)
	}
}

func TestAReservationIsOneTransactionAndRepeatsWriteNothing(t *testing.T) {
	l, etcd := newLedger(t)
	ctx, first := t.Context(), apitest.Placement("db")
	before := revisionOf(t, etcd)
	_, err := l.Reserve(ctx, first, 1)
	check(t, err)

	elsewhere := first
	elsewhere.DataPlane = "dp-other"
	charged, err := l.Reserve(ctx, elsewhere, 1)
	check(t, errors.Join(err,
		l.Resize(ctx, project, first.Service.UID, first.Reserved),
		l.Restore(ctx, first),
		l.Release(ctx, project, "unknown"),
		l.SetInventory(ctx, project, apitest.Plane, new(threeWorkers())),
	))
	if writes := revisionOf(t, etcd) - before; writes != 1 || charged.DataPlane != apitest.Plane {
		t.Errorf("%d transactions left the service on %s, want one on %s", writes, charged.DataPlane, apitest.Plane)
	}
}

func TestAnEmptyBookLeavesNoKey(t *testing.T) {
	l, etcd := newLedger(t)
	ctx := t.Context()
	r, err := l.Reserve(ctx, apitest.Placement("db"), 0)
	check(t, errors.Join(err, l.SetInventory(ctx, project, apitest.Plane, nil), l.Release(ctx, project, r.Service.UID)))
	left, err := etcd.Get(ctx, "/ledger", clientv3.WithPrefix())
	check(t, err)
	if left.Count != 0 {
		t.Errorf("left %v", left.Kvs)
	}
}

func TestAnUnreadableRecordIsNotFreeCapacity(t *testing.T) {
	l, etcd := newLedger(t)
	key := l.key(project.UID, reservationsKey+"x")
	for _, value := range []string{`{"version":1,`, `{"version":2,"reservation":{}}`, `{"version":1}`} {
		_, err := etcd.Put(t.Context(), key, value)
		check(t, err)
		if _, err := l.Reserve(t.Context(), apitest.Placement("db"), 0); err == nil || !strings.Contains(err.Error(), "unreadable") {
			t.Errorf("with %s: got %v, want a refusal", value, err)
		}
		if books, err := l.All(t.Context()); err != nil || !slices.Equal(books[project.UID].Unreadable, []string{key}) {
			t.Errorf("with %s: got %+v, %v; want the key named", value, books, err)
		}
	}
	replacement := apitest.Placement("db")
	replacement.Service.UID = "x"
	if err := l.Restore(t.Context(), replacement); !errors.Is(err, ErrUnreadable) {
		t.Errorf("replacing the record gave %v", err)
	}
}

func TestProjectsShareNoBook(t *testing.T) {
	l, _ := newLedger(t)
	// Its UID starts with the first Project's.
	other := apitest.Placement("db")
	other.Project = v1alpha1.Incarnation{Name: project.Name, UID: project.UID + "-2"}
	check(t, l.Restore(t.Context(), other))
	_, err := l.Reserve(t.Context(), apitest.Placement("db"), 1)
	check(t, err)
	books, err := l.All(t.Context())
	check(t, err)
	if len(books) != 2 || len(books[project.UID].Reservations) != 1 || len(books[other.Project.UID].Inventories) != 0 {
		t.Errorf("got %+v", books)
	}
}

func TestUnverifiedInstancesTakeCapacity(t *testing.T) {
	inventory := accounting.Inventory{Workers: []accounting.Workers{{Count: 1, CPUMillis: 4000, MemoryBytes: 1 << 40}}, StorageBudgets: map[string]int64{"standard": 1 << 40}}
	hasRoom := func(count int32, cpu string) bool {
		inventory.UnverifiedCount, inventory.Unverified = count, []v1alpha1.ServiceSize{apitest.Size(1, cpu, "1Gi", "1Gi")}
		return accounting.Book{Inventories: map[string]accounting.Inventory{apitest.Plane: inventory}}.HasRoom(apitest.Placement("db")) == nil
	}
	if !hasRoom(1, "3") || hasRoom(1, "3100m") || hasRoom(accounting.MaxUnverified+1, "1") {
		t.Error("one CPU must fit beside three of four, but neither beside more nor beside instances that were not counted")
	}
}

func TestAWriteIsChargedToWhoeverPaysForIt(t *testing.T) {
	l, _ := newLedger(t)
	budgets := fairshare.NewBudgets(100, 1)
	for _, name := range []string{"first", "second"} {
		check(t, l.Restore(budgets.Paying(t.Context(), project.Name), apitest.Placement(name)))
	}
	if budgets.Wait(project.Name) == 0 {
		t.Error("two reservations cost less than 100 bytes")
	}
}

const gi = 1 << 30

var size = apitest.Size

func reservation(name string, reserved v1alpha1.ServiceSize) accounting.Reservation {
	r := apitest.Placement(name)
	r.Reserved = reserved
	return r
}

// threeWorkers have 3 CPU and 8Gi each, and 100Gi of storage between them.
func threeWorkers() accounting.Inventory {
	return accounting.Inventory{Workers: []accounting.Workers{{Count: 3, CPUMillis: 3000, MemoryBytes: 8 * gi}}, StorageBudgets: map[string]int64{"standard": 100 * gi}}
}
