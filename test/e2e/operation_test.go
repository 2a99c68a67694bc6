//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// operation is the name of a ServiceOperation.
type operation string

// start takes one more field of the spec in details.
func (d *database) start(t *testing.T, operationType, details string) operation {
	t.Helper()
	name := strings.ToLower(fmt.Sprintf("%s-%s-%.5s", d.name, operationType, rand.Text()))
	admin.apply(t, manifest(t, "operation.yaml", fields{"NAME": name, "SERVICE": d.name, "UID": d.uid, "TYPE": operationType, "DETAILS": details}))
	return operation("serviceoperation/" + name)
}

// upgradeTo starts a MinorUpgrade, which the shipped plans leave to an operator's approval.
func (d *database) upgradeTo(t *testing.T, image string) operation {
	t.Helper()
	o := d.start(t, "MinorUpgrade", imageRequest(image))
	operator.in(project).run(t, "annotate", string(o), v1alpha1.AnnotationApproved+"=true")
	return o
}

func imageRequest(image string) string { return fmt.Sprintf("parameters: {imageName: %q}", image) }

func (o operation) awaitEnd(t *testing.T) (status v1alpha1.ServiceOperationStatus) {
	t.Helper()
	eventually(t, func() error {
		check(t, json.Unmarshal([]byte(admin.get(t, string(o), "{.status}")), &status))
		if !status.Phase.Final() {
			return fmt.Errorf("%s is %s: %s: %s", o, status.Phase, status.Reason, status.Message)
		}
		return nil
	})
	return status
}

func (o operation) awaitSuccess(t *testing.T) v1alpha1.ServiceOperationStatus {
	t.Helper()
	status := o.awaitEnd(t)
	expectEnd(t, status, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
	return status
}

func (d *database) attempt(t *testing.T, operationType, details string) v1alpha1.ServiceOperationStatus {
	t.Helper()
	return d.start(t, operationType, details).awaitEnd(t)
}

func (d *database) operate(t *testing.T, operationType, details string) v1alpha1.ServiceOperationStatus {
	t.Helper()
	return d.start(t, operationType, details).awaitSuccess(t)
}

func expectEnd(t *testing.T, status v1alpha1.ServiceOperationStatus, phase v1alpha1.OperationPhase, reason string) {
	t.Helper()
	if status.Phase != phase || status.Reason != reason {
		t.Fatalf("the operation is %s (%s), want %s (%s): %s", status.Phase, status.Reason, phase, reason, status.Message)
	}
}

// backUp returns the name of the backup's record.
func (d *database) backUp(t *testing.T) string {
	t.Helper()
	return d.operate(t, "Backup", "").Result[v1alpha1.ResultBackupName]
}

// awaitBackups waits for a number of completed backups of one origin, and returns their records' names, the oldest first.
func (d *database) awaitBackups(t *testing.T, origin v1alpha1.BackupOrigin, count int) (names []string) {
	t.Helper()
	eventually(t, func() error {
		var list v1alpha1.ServiceBackupList
		check(t, json.Unmarshal([]byte(admin.run(t, "get", "servicebackups", "--output=json")), &list))
		records := slices.DeleteFunc(list.Items, func(b v1alpha1.ServiceBackup) bool {
			return string(b.Spec.ServiceUID) != d.uid || b.Spec.Origin != origin || b.Status.Backup.Phase != v1alpha1.BackupCompleted
		})
		slices.SortFunc(records, func(a, b v1alpha1.ServiceBackup) int {
			return a.Status.Backup.CompletedAt.Compare(b.Status.Backup.CompletedAt.Time)
		})
		if len(records) < count {
			return fmt.Errorf("%s has %d completed backups of origin %s, want %d", d.name, len(records), origin, count)
		}
		for _, record := range records {
			names = append(names, record.Name)
		}
		return nil
	})
	return names
}

// now returns a target time that is after every commit so far, and before every later one.
func (d *database) now(t *testing.T) string {
	t.Helper()
	return d.query(t, `SELECT to_char(next AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
		FROM (SELECT date_trunc('second', now()) + '1s' AS next) AS second, pg_sleep_until(next + '1ms')`)
}

// restore makes the service target from a backup. Without a time it ends where the backup does.
func (d *database) restore(t *testing.T, backup, target, time string) *database {
	t.Helper()
	admin.await(t, "servicebackup/"+backup, condition("Restorable", "status"), "True")
	d.operate(t, "RestoreToNew", restoreRequest(t, backup, target, time))
	return awaitDatabase(t, target)
}

// restoreWith adds a row, and restores a backup to a time after that.
func (d *database) restoreWith(t *testing.T, backup, row, target string) *database {
	t.Helper()
	d.query(t, "INSERT INTO orders VALUES ("+row+")")
	now := d.now(t)
	// A recovery ends only at a commit after its target.
	d.query(t, "UPDATE orders SET id = id")
	d.archiveWAL(t)
	return d.restore(t, backup, target, now)
}

func restoreRequest(t *testing.T, backup, target, time string) string {
	t.Helper()
	if time != "" {
		time = fmt.Sprintf("targetTime: %q, ", time)
	}
	return fmt.Sprintf("restore: {%sbackupRef: {name: %s, uid: %s}, target: {name: %s, planRef: {name: %s}, "+
		"placement: {clusterRef: {name: db-cluster}}, connectivity: {classRef: {name: tenant-native}}}}",
		time, backup, admin.get(t, "servicebackup/"+backup, "{.metadata.uid}"), target, devPlan)
}
