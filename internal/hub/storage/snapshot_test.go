package storage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/servicehub/servicehub/test/apitest"
)

// serve runs the embedded etcd of dataDir until stop is called or the test ends.
func serve(t *testing.T, dataDir string, quota int64) (client *clientv3.Client, stop func()) {
	t.Helper()
	server, err := StartEmbedded(t.Context(), dataDir, quota)
	apitest.Check(t, err)
	endpoint, err := EmbeddedEndpoint(dataDir)
	apitest.Check(t, err)
	client, err = Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{endpoint}})
	apitest.Check(t, err)
	stop = sync.OnceFunc(func() { apitest.Check(t, errors.Join(client.Close(), server.Close())) })
	t.Cleanup(stop)
	return client, stop
}

func put(t *testing.T, client *clientv3.Client, value string) int64 {
	t.Helper()
	reply, err := client.Put(t.Context(), "key", value)
	apitest.Check(t, err)
	return reply.Header.Revision
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestARestoreRaisesTheRevisionAndKeepsWhatItReplaces(t *testing.T) {
	t.Parallel()
	dataDir, file := t.TempDir(), filepath.Join(t.TempDir(), "snapshot")
	client, stop := serve(t, dataDir, DefaultQuota)
	put(t, client, "before")
	apitest.Check(t, SaveSnapshot(t.Context(), client, file))
	seen, revision := put(t, client, "after"), RevisionAt(time.Now())

	_, err := RestoreEmbedded(file, revision, dataDir)
	expectError(t, err, "stop it first")
	_, err = RestoreMember(file, revision, Member{Dir: filepath.Join(dataDir, "etcd", "data")})
	expectError(t, err, "stop it first")
	stop()
	_, err = RestoreEmbedded(file, seen+1, dataDir)
	expectError(t, err, "must be at least")
	whole, err := os.ReadFile(file)
	apitest.Check(t, err)
	for _, damaged := range [][]byte{nil, whole[:len(whole)/2], append([]byte{^whole[0]}, whole[1:]...)} {
		apitest.Check(t, os.WriteFile(file+".damaged", damaged, 0o600))
		_, err = RestoreEmbedded(file+".damaged", revision, dataDir)
		expectError(t, err, "not a whole etcd snapshot")
	}

	aside, err := RestoreEmbedded(file, revision, dataDir)
	apitest.Check(t, err)
	if _, err := os.Stat(filepath.Join(aside, "snap", "db")); err != nil {
		t.Errorf("the replaced data is gone: %v", err)
	}
	client, _ = serve(t, dataDir, DefaultQuota)
	reply, err := client.Get(t.Context(), "key")
	apitest.Check(t, err)
	if value := string(reply.Kvs[0].Value); value != "before" || reply.Header.Revision != revision {
		t.Errorf("the key is %q at revision %d, want the snapshot's at %d", value, reply.Header.Revision, revision)
	}
	ctx, cancel := context.WithTimeout(t.Context(), apitest.Patience)
	defer cancel()
	if event := <-client.Watch(ctx, "key", clientv3.WithRev(seen+1)); !errors.Is(event.Err(), rpctypes.ErrCompacted) {
		t.Errorf("a watch from before the restore got %v, and would not list again", event.Err())
	}
}

func TestTheScheduleKeepsItsNewestSnapshotsAndNothingElseIsTouched(t *testing.T) {
	t.Parallel()
	client, _ := serve(t, t.TempDir(), DefaultQuota)
	schedule := Schedule{Dir: t.TempDir(), Interval: time.Hour, Keep: 2}
	start := time.Now().Truncate(time.Second)
	fromAWrongClock := schedule.file(start.AddDate(1, 0, 0))
	foreign, abandoned := filepath.Join(schedule.Dir, "notes.db"), filepath.Join(schedule.Dir, ".partial-snapshot-1")
	for _, file := range []string{fromAWrongClock, foreign, abandoned} {
		apitest.Check(t, os.WriteFile(file, nil, 0o600))
	}

	for elapsed := time.Duration(0); elapsed < 3*time.Hour; elapsed += 30 * time.Minute {
		apitest.Check(t, schedule.takeIfDue(t.Context(), client, start.Add(elapsed)))
	}
	got, err := filepath.Glob(filepath.Join(schedule.Dir, "*"))
	apitest.Check(t, err)
	want := []string{foreign, schedule.file(start.Add(time.Hour)), schedule.file(start.Add(2 * time.Hour)), fromAWrongClock}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the folder (-want +got):\n%s", diff)
	}
}

func TestSnapshotsOfAnEmptiedEtcdNeverDisplaceTheLastGoodOne(t *testing.T) {
	t.Parallel()
	lost, _ := serve(t, t.TempDir(), DefaultQuota)
	emptied, _ := serve(t, t.TempDir(), DefaultQuota)
	revision := put(t, lost, "a record")
	schedule, start := Schedule{Dir: t.TempDir(), Interval: time.Hour, Keep: 1}, time.Now()
	for hour, source := range []*clientv3.Client{lost, lost, emptied, emptied, emptied} {
		apitest.Check(t, schedule.takeIfDue(t.Context(), source, start.Add(time.Duration(hour)*time.Hour)))
	}
	got, err := filepath.Glob(filepath.Join(schedule.Dir, "*"))
	apitest.Check(t, err)
	kept := filepath.Join(schedule.Dir, "before-loss-"+filepath.Base(schedule.file(start.Add(time.Hour))))
	if diff := cmp.Diff([]string{kept, schedule.file(start.Add(4 * time.Hour))}, got); diff != "" {
		t.Fatalf("the folder (-want +got):\n%s", diff)
	}
	if has, err := snapshotRevision(kept); has != revision {
		t.Errorf("the kept snapshot has the revision %d (%v), want %d", has, err, revision)
	}
}

func TestReclaimLiftsTheAlarmOnlyWhenThereIsRoom(t *testing.T) {
	t.Parallel()
	client, _ := serve(t, t.TempDir(), 1<<20)
	reclaim := func() error { return Reclaim(t.Context(), client, func(string, Space) {}) }
	alarmed := func() bool {
		space, err := SpaceOf(t.Context(), client, client.Endpoints()[0])
		apitest.Check(t, err)
		return space.Alarm
	}
	// This alone leaves too little room, however much a defragmentation frees.
	_, err := client.Put(t.Context(), "fill/large", strings.Repeat("x", 930<<10))
	for n := 0; err == nil && n < 1000; n++ {
		_, err = client.Put(t.Context(), fmt.Sprint("fill/", n), strings.Repeat("x", 50<<10))
	}
	if !errors.Is(err, rpctypes.ErrNoSpace) || !alarmed() {
		t.Fatalf("filling ended with %v, and the alarm is %t", err, alarmed())
	}

	expectError(t, reclaim(), "delete objects or raise the quota")
	if !alarmed() {
		t.Error("the alarm was lifted though nothing was freed")
	}
	_, err = client.Delete(t.Context(), "fill/", clientv3.WithPrefix())
	apitest.Check(t, err)
	apitest.Check(t, reclaim())
	put(t, client, "again")
}
