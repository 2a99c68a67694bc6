//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// operationsScenario moves, restarts and stops a pair.
type operationsScenario struct{ db *database }

func (s *operationsScenario) steps() []step {
	return []step{
		{"Switchover promotes the named standby, loses nothing, and is not repeated by a new runner", s.switchover},
		{"Restart restarts every instance once", s.restart},
		{"Failover promotes a standby when the primary's worker is lost", s.failover},
		{"Failover promotes a standby that has missed writes, which the operator refuses to", s.failOverToStale},
		{"Hibernate stops every pod, frees the compute, and leaves every row in the archive", s.hibernate},
		{"Resume brings the rows and the backups back", s.resume},
		{"SnapshotAndDelete starts a hibernated service for its final backup", s.deleteHibernated},
	}
}

// expectUndisturbedByNewRunner replaces the runner, and waits until the new one has applied an instruction.
func (d *database) expectUndisturbedByNewRunner(t *testing.T) {
	t.Helper()
	before := d.processes(t)
	operator.in(runnerNamespace).run(t, "delete", "pods", "--all")
	d.backUp(t)
	d.awaitReady(t)
	expect(t, "the servers", d.processes(t), before)
}

func (s *operationsScenario) switchover(t *testing.T) {
	s.db = newDatabase(t, "pair", haPlan)
	primary, _ := s.db.primary(t)
	standby, _ := s.db.standby(t)
	expectEnd(t, s.db.attempt(t, "Switchover", "parameters: {targetInstance: "+primary+"}"), v1alpha1.OperationRejected, v1alpha1.ReasonNoChange)
	expectEnd(t, s.db.attempt(t, "Switchover", "parameters: {targetInstance: pair-7}"), v1alpha1.OperationRejected, v1alpha1.ReasonNoReplica)

	s.db.holdConnection(t)
	writer := s.db.startWriter(t, 0)
	s.db.operate(t, "Switchover", "parameters: {targetInstance: "+standby+"}")
	expectWithin(t, "pause in writes, Switchover", writer.finish(t).length(), switchoverPause)
	admin.await(t, s.db.service(), "{.status.engineDetails.currentPrimary}", standby)
	s.db.expectUndisturbedByNewRunner(t)
}

func (s *operationsScenario) restart(t *testing.T) {
	before, writer := s.db.processes(t), s.db.startWriter(t, 0)
	s.db.operate(t, "Restart", "")
	for server := range strings.SplitSeq(s.db.processes(t), "; ") {
		if server != "" && strings.Contains(before, server) {
			t.Errorf("%s has not restarted", server)
		}
	}
	expectWithin(t, "pause in writes, Restart", writer.finish(t).length(), switchoverPause)
	s.db.expectUndisturbedByNewRunner(t)
}

func (s *operationsScenario) failover(t *testing.T) {
	writer := s.db.startWriter(t, 0)
	_, worker := s.db.primary(t)
	standby, _ := s.db.standby(t)
	killWorker(t, worker)
	killed := time.Now()
	s.db.operate(t, "Failover", "")
	expectWithin(t, "from the loss of the primary's worker to the end of a Failover", time.Since(killed), 90*time.Second)
	expectWithin(t, "pause in writes, Failover", writer.finish(t).length(), 2*time.Minute)
	startWorker(t, worker)
	s.db.awaitReady(t)
	now, _ := s.db.primary(t)
	expect(t, "the primary", now, standby)
}

func (s *operationsScenario) failOverToStale(t *testing.T) {
	s.db.query(t, "TRUNCATE orders; INSERT INTO orders VALUES (1)")
	primary, worker := s.db.primary(t)
	standby, other := s.db.standby(t)
	killWorker(t, other)
	// This commit waits until the standby's pod is not ready.
	s.db.query(t, "INSERT INTO orders VALUES (2)")
	killWorker(t, worker)
	s.db.tenant().run(t, "delete", "pod", primary, "--force")
	startWorker(t, other)
	s.db.tenant().await(t, "pod/"+standby, condition("Ready", "status"), "True")
	s.db.failOverOnceAStandbyRuns(t)
	s.db.expectRows(t, "1")
	startWorker(t, worker)
	s.db.awaitReady(t)
	s.db.expectRows(t, "1")
}

func (d *database) failOverOnceAStandbyRuns(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		if status := d.attempt(t, "Failover", ""); status.Phase != v1alpha1.OperationSucceeded {
			expect(t, "the reason", status.Reason, v1alpha1.ReasonNoReplica)
			return errors.New(status.Message)
		}
		return nil
	})
}

func (s *operationsScenario) hibernate(t *testing.T) {
	s.db.query(t, "TRUNCATE orders; INSERT INTO orders VALUES (1), (2)")
	began := time.Now()
	s.db.operate(t, "Hibernate", "")
	expectWithin(t, "Hibernate", time.Since(began), 2*time.Minute)
	expect(t, "the pods", s.db.tenant().get(t, "pods", "{.items[*].metadata.name}"), "")
	expect(t, "the schedule's suspension", s.db.tenant().get(t, "scheduledbackups/pair", "{.spec.suspend}"), "true")
	admin.await(t, s.db.service(), "{.status.phase} "+condition("Ready", "reason"), "Hibernated Hibernated")
	admin.await(t, dataPlane(t), "{.status.capacity.reserved.cpu} {.status.capacity.reserved.memory}", "0 0")
	expectEnd(t, s.db.attempt(t, "Backup", ""), v1alpha1.OperationRejected, v1alpha1.ReasonClusterHibernated)

	s.db.operate(t, "RestoreToNew", newestRequest("copy"))
	restored := awaitDatabase(t, "copy")
	restored.expectRows(t, "1,2")
	restored.delete(t, v1alpha1.DeletionDelete)
}

// newestRequest restores all that the archive has.
func newestRequest(target string) string {
	return "restore: {target: {name: " + target + ", planRef: {name: " + devPlan + "}, " +
		"placement: {clusterRef: {name: db-cluster}}, connectivity: {classRef: {name: tenant-native}}}}"
}

func (s *operationsScenario) resume(t *testing.T) {
	began := time.Now()
	s.db.operate(t, "Resume", "")
	expectWithin(t, "Resume", time.Since(began), 2*time.Minute)
	s.db.expectRows(t, "1,2")
	s.db.awaitReady(t)
	s.db.tenant().await(t, "scheduledbackups/pair", "{.spec.suspend}", "")
	expectEnd(t, s.db.attempt(t, "Resume", ""), v1alpha1.OperationRejected, v1alpha1.ReasonNoChange)
}

func (s *operationsScenario) deleteHibernated(t *testing.T) {
	s.db.query(t, "INSERT INTO orders VALUES (3)")
	s.db.operate(t, "Hibernate", "")
	s.db.delete(t, v1alpha1.DeletionSnapshotAndDelete)
	s.db.expectDestroyed(t)
	s.db.restore(t, s.db.awaitBackups(t, v1alpha1.BackupFinal, 1)[0], "last", "").expectRows(t, "1,2,3")
}
