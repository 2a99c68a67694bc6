//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type storageScenario struct{ db *database }

func (s *storageScenario) steps() []step {
	return []step{
		{"the status shows how full a volume is, and warns while writes still work", s.warn},
		{"a full volume shows, and ExpandStorage brings the database back within a minute", s.expandFull},
		{"with autoGrow the volumes grow, are charged, and no insert fails", s.autoGrow},
		{"a volume that cannot grow is left for a larger one by RestoreToNew", s.outgrowFixed},
	}
}

// roomy is memory that holds a volume too, as it must with a tmpfs.
const roomy = "compute: {memory: 4Gi}"

// fill adds about that many megabytes, and little WAL.
func (d *database) fill(t *testing.T, megabytes int) error {
	_, err := d.psql().reading(fmt.Sprintf(`CREATE UNLOGGED TABLE IF NOT EXISTS ballast (filler text STORAGE PLAIN);
		INSERT INTO ballast SELECT repeat('x', 8000) FROM generate_series(1, %d)`, megabytes*128)).try(t)
	return err
}

// usedPercent asks the file system.
func (d *database) usedPercent(t *testing.T) int {
	pod, _ := d.primary(t)
	var stat syscall.Statfs_t
	check(t, syscall.Statfs(volumePath(d.tenant().get(t, "persistentvolumeclaim/"+pod, "{.spec.volumeName}")), &stat))
	return int(100 - 100*stat.Bavail/stat.Blocks)
}

func (s *storageScenario) warn(t *testing.T) {
	s.db = newDatabase(t, "filling", devPlan, roomy, "storage: {size: 1Gi}")
	s.db.awaitCondition(t, v1alpha1.ConditionStorageReady, "True Available")
	check(t, s.db.fill(t, (83-s.db.usedPercent(t))*1024/100))
	expectText(t, "the warning", s.db.awaitCondition(t, v1alpha1.ConditionStorageReady, "False DiskFilling"), "ExpandStorage")
	eventually(t, func() error {
		shown, err := strconv.Atoi(admin.get(t, s.db.service(), "{.status.usage.storage.percent}"))
		if actual := s.db.usedPercent(t); err == nil && max(shown-actual, actual-shown) > 1 {
			err = fmt.Errorf("the status says %d%%, and the file system %d%%", shown, actual)
		}
		return err
	})
	s.db.query(t, "INSERT INTO orders VALUES (1)")
}

func (s *storageScenario) expandFull(t *testing.T) {
	// A statement that fails gives its space back, so the last ones are small.
	for _, megabytes := range []int{32, 4, 1} {
		for s.db.fill(t, megabytes) == nil {
		}
	}
	s.db.awaitCondition(t, v1alpha1.ConditionReady, "False DiskFull")
	eventually(t, func() error {
		_, _ = s.db.superuser().try(t, "SELECT txid_current(), pg_switch_wal()") // It fails once the server has stopped.
		if phase := s.db.tenant().get(t, s.db.engine(), "{.status.phase}"); phase != "Not enough disk space" {
			return fmt.Errorf("the operator says: %s", phase)
		}
		return nil
	})
	s.db.awaitCondition(t, v1alpha1.ConditionEngineReady, "False DiskFull")
	// By then the kubelet waits 40 seconds before it tries again.
	s.db.tenant().await(t, "pod/"+s.db.name+"-1", "{.status.containerStatuses[0].restartCount}", "3")

	began := time.Now()
	expansion := s.db.start(t, "ExpandStorage", "parameters: {size: 2Gi}")
	s.db.startWriter(t, 0).stop()
	expectWithin(t, "ExpandStorage of a full volume, until writes work", time.Since(began), time.Minute)
	expansion.awaitSuccess(t)
	s.db.awaitReady(t)
	expect(t, "the first row", s.db.query(t, "SELECT min(id) FROM orders"), "1")
	s.db.delete(t, v1alpha1.DeletionDelete)
}

func (s *storageScenario) autoGrow(t *testing.T) {
	db := newDatabase(t, "growing", haPlan, roomy, "storage: {size: 1Gi, autoGrow: {maxSize: 2Gi}}")
	check(t, db.fill(t, (65-db.usedPercent(t))*1024/100))
	// Uncompressed, the rows take 2.5 MB a second, and their WAL as much again.
	db.query(t, "ALTER TABLE orders ALTER note SET STORAGE EXTERNAL")
	writer := db.startWriter(t, 128<<10)
	db.tenant().await(t, "persistentvolumeclaims", "{.items[*].status.capacity.storage}", "2Gi 2Gi")
	eventually(t, func() error {
		if used := db.usedPercent(t); used <= 51 {
			return fmt.Errorf("the volume is %d%% full, which would have fitted before", used)
		}
		return nil
	})
	writer.finish(t)
	if writer.failures > 0 {
		t.Fatalf("%d writes failed: %v", writer.failures, writer.lastFailure)
	}
	expect(t, "the charge", admin.get(t, "dispositions", db.inDisposition("{.spec.reserved.storage}")), "2Gi")
	db.delete(t, v1alpha1.DeletionDelete)
}

// outgrowFixed has a StorageClass that cannot grow, although the provider profile says that it can.
func (s *storageScenario) outgrowFixed(t *testing.T) {
	db := newDatabase(t, "fixed", devPlan, roomy, "storage: {size: 1Gi, class: fixed}")
	db.query(t, "INSERT INTO orders VALUES (1)")
	expectEnd(t, db.attempt(t, "ExpandStorage", "parameters: {size: 2Gi}"), v1alpha1.OperationRejected, v1alpha1.ReasonStorageNotExpandable)
	backup := db.backUp(t)
	check(t, db.fill(t, (83-db.usedPercent(t))*1024/100))
	expectText(t, "the warning", db.awaitCondition(t, v1alpha1.ConditionStorageReady, "False DiskFilling"), "RestoreToNew")
	admin.await(t, "servicebackup/"+backup, condition("Restorable", "status"), "True")
	db.operate(t, "RestoreToNew", "restore: {backupRef: {name: "+backup+"}, target: {name: larger, storage: {size: 10Gi}}}")
	larger := awaitDatabase(t, "larger")
	larger.expectRows(t, "1")
	admin.await(t, larger.service(), "{.status.usage.storage.capacity}", "10Gi")
}
