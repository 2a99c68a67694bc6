//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	items = `CREATE TABLE items (id int, embedding vector(3)); CREATE INDEX ON items USING hnsw (embedding vector_l2_ops);
		INSERT INTO items VALUES (1, '[0,0,1]'), (2, '[1,0,0]'), (3, '[0,1,0]')`
	nearestItem = "SELECT id FROM items ORDER BY embedding <-> '[0.9, 0.1, 0]' LIMIT 1"
)

// majorScenario takes a pair with extensions from one major version to the next.
type majorScenario struct {
	db *database
	// oldBackup and newBackup are the MajorUpgrade's, and oldArchive is what the first is in.
	oldBackup, newBackup, oldArchive string
}

func (s *majorScenario) steps() []step {
	return []step{
		{"pgvector answers a query through its index, and every offered extension installs", s.extensions},
		{"an extension that the image lacks keeps a service from Ready, and one taken off the list stays", s.missingExtension},
		{"a failed pg_upgrade brings the old version back, with its archive whole", s.failedUpgrade},
		{"MajorUpgrade keeps the rows and the vectors, and backs up to a new archive", s.upgrade},
		{"the new version is restored to a time", s.restoreNew},
		{"the old version's backup is verified and restored as that version, and refused in place", s.restoreOld},
		{"the new version is restored in place, and then destroyed", s.restoreInPlace},
	}
}

// onEarlierImage creates a service that has only ever run the earlier release, and so can be upgraded to laterImage.
func onEarlierImage(t *testing.T, name, plan string, details ...string) *database {
	t.Helper()
	loadImages.run(t, "earlier-postgresql", "later-postgresql")
	operator.patch(t, "managedserviceplan/"+plan, fmt.Sprintf(`{"spec": {"allowedImages": [%q, %q]}}`, earlierImage, laterImage))
	operator.await(t, "managedserviceplan/"+plan, "{.status.observedGeneration}", operator.get(t, "managedserviceplan/"+plan, "{.metadata.generation}"))
	return newDatabase(t, name, plan, details...)
}

func (d *database) expectMajor(t *testing.T, want string) {
	t.Helper()
	expect(t, "the server's version", d.query(t, "SELECT current_setting('server_version_num')::int / 10000"), want)
	admin.await(t, d.service(), "{.status.effectiveConfiguration.engineVersion}", want)
}

func (d *database) awaitApplied(t *testing.T) {
	t.Helper()
	admin.await(t, d.service(), "{.status.appliedGeneration}", admin.get(t, d.service(), "{.metadata.generation}"))
	d.awaitReady(t)
}

func (d *database) startMajorUpgrade(t *testing.T) operation {
	t.Helper()
	o := d.start(t, "MajorUpgrade", imageRequest(laterImage))
	admin.await(t, string(o), "{.status.phase}", string(v1alpha1.OperationAwaitingApproval))
	operator.in(project).run(t, "annotate", string(o), v1alpha1.AnnotationApproved+"=true")
	return o
}

func (s *majorScenario) extensions(t *testing.T) {
	s.db = onEarlierImage(t, "search", haPlan, "parameters: {extensions: [vector]}")
	s.db.query(t, items)
	expectText(t, "the plan", s.db.query(t, "SET enable_seqscan = off; EXPLAIN "+nearestItem), "Index Scan")
	expect(t, "the nearest item", s.db.query(t, nearestItem), "2")

	before := s.db.processes(t)
	offered := admin.get(t, "serviceoffering/"+haPlan, "{.spec.parameterSchema.properties.extensions.items.enum}")
	s.db.setParameters(t, `{"extensions": `+offered+`}`)
	s.db.awaitApplied(t)
	expect(t, "the extensions", s.db.query(t, `SELECT to_json(array_agg(extname ORDER BY extname)) FROM pg_extension WHERE extname <> 'plpgsql'`), offered)
	expect(t, "the servers", s.db.processes(t), before)
}

// missingExtension runs the shipped image, under a class that offers more than that has.
func (s *majorScenario) missingExtension(t *testing.T) {
	const class = "managedserviceclass/postgresql"
	operator.run(t, "patch", class, "--type=json", "--patch", `[{"op": "add", "path": "/spec/parameterSchema/properties/extensions/items/enum/-", "value": "postgis"}]`)
	operator.await(t, class, "{.status.observedGeneration}", operator.get(t, class, "{.metadata.generation}"))
	plain := newDatabase(t, "plain", devPlan)
	plain.setParameters(t, `{"extensions": ["vector", "postgis"]}`)
	plain.awaitCondition(t, v1alpha1.ConditionReady, "False ExtensionFailing")
	plain.awaitCondition(t, v1alpha1.ConditionReconciled, "False ExtensionFailing")
	plain.query(t, items)
	plain.setParameters(t, `{"extensions": []}`)
	plain.awaitApplied(t)
	expect(t, "the nearest item", plain.query(t, nearestItem), "2")
	plain.delete(t, v1alpha1.DeletionDelete)
}

// failedUpgrade uses a column type that pg_upgrade refuses.
func (s *majorScenario) failedUpgrade(t *testing.T) {
	s.db.query(t, "CREATE TABLE obstacle (f regproc); INSERT INTO orders VALUES (1)")
	s.oldArchive = s.archive(t)
	status := s.db.startMajorUpgrade(t).awaitEnd(t)
	expectEnd(t, status, v1alpha1.OperationFailed, v1alpha1.ReasonAdapterFailed)
	expectText(t, "the message", status.Message, "runs version 17 again")
	expectText(t, "the runner's log", operator.in(runnerNamespace).run(t, "logs", "deployment/runner"), "reg* data types")
	s.db.awaitReady(t)
	s.db.expectMajor(t, "17")
	expect(t, "the archive", s.archive(t), s.oldArchive)

	s.db.query(t, "DROP TABLE obstacle")
	across := s.db.restoreWith(t, status.Result[v1alpha1.ResultSafetyBackupName], "2", "across")
	across.expectRows(t, "1,2")
	across.delete(t, v1alpha1.DeletionDelete)
}

func (s *majorScenario) archive(t *testing.T) string {
	return admin.get(t, s.db.service(), `{.status.engineDetails.backup\.destination}`)
}

func (s *majorScenario) upgrade(t *testing.T) {
	writer, began := s.db.startWriter(t, 0), time.Now()
	status := s.db.startMajorUpgrade(t).awaitSuccess(t)
	expectWithin(t, "MajorUpgrade of a pair", time.Since(began), 5*time.Minute)
	expectWithin(t, "pause in writes, MajorUpgrade", writer.finish(t).length(), 3*time.Minute)
	s.oldBackup, s.newBackup = status.Result[v1alpha1.ResultSafetyBackupName], status.Result[v1alpha1.ResultBackupName]
	s.db.awaitReady(t)
	s.db.expectMajor(t, "18")
	expect(t, "the nearest item", s.db.query(t, "SET enable_seqscan = off; "+nearestItem), "2")

	const where = "{.status.backup.engineMajor} {.status.recovery.archivePath}"
	expect(t, "the old backup", admin.get(t, "servicebackup/"+s.oldBackup, where), "17 "+s.oldArchive)
	expect(t, "the new backup", admin.get(t, "servicebackup/"+s.newBackup, where), "18 "+s.oldArchive+"-r1")
	s.expectOwnWAL(t, s.oldArchive, s.archive(t))
	s.db.expectUndisturbedByNewRunner(t)
}

// expectOwnWAL compares the archives' WAL files without their timeline. pg_upgrade goes on counting from the old version's last one.
func (s *majorScenario) expectOwnWAL(t *testing.T, oldArchive, newArchive string) {
	t.Helper()
	segments := func(archive string) (first, last string) {
		segment := regexp.MustCompile(path.Base(archive) + `/wals/\w+/\w{8}(\w{16})\.gz`)
		for _, match := range segment.FindAllStringSubmatch(strings.Join(bucketFiles(t), "\n"), -1) {
			if last = max(last, match[1]); first == "" || match[1] < first {
				first = match[1]
			}
		}
		return first, last
	}
	_, oldEnd := segments(oldArchive)
	if newStart, _ := segments(newArchive); oldEnd == "" || newStart <= oldEnd {
		t.Errorf("the old archive ends at %q, and the new one starts at %q", oldEnd, newStart)
	}
}

func (s *majorScenario) restoreNew(t *testing.T) {
	s.db.query(t, "DELETE FROM orders WHERE id > 2")
	restored := s.db.restoreWith(t, s.newBackup, "3", "newer")
	restored.expectMajor(t, "18")
	restored.expectRows(t, "1,2,3")
	expect(t, "the nearest item", restored.query(t, nearestItem), "2")
	restored.delete(t, v1alpha1.DeletionDelete)
}

func (s *majorScenario) inPlace(t *testing.T, backup string) v1alpha1.ServiceOperationStatus {
	admin.patch(t, s.db.service(), `{"spec": {"deletionProtection": false}}`)
	return s.db.attempt(t, "RestoreInPlace", fmt.Sprintf("parameters: {engineUID: %s, acknowledgeDataLoss: true, backupID: %s}",
		admin.get(t, s.db.service(), "{.status.engineDetails.engineUID}"), backup))
}

func (s *majorScenario) restoreOld(t *testing.T) {
	expectEnd(t, s.inPlace(t, s.oldBackup), v1alpha1.OperationRejected, v1alpha1.ReasonRestoreSourceInvalid)
	s.db.operate(t, "VerifyBackup", "parameters: {backupID: "+s.oldBackup+"}")
	restored := s.db.restore(t, s.oldBackup, "older", "")
	restored.expectMajor(t, "17")
	expect(t, "the first rows", restored.query(t, "SELECT count(*) FROM orders WHERE id <= 3"), "2")
	restored.delete(t, v1alpha1.DeletionDelete)
}

// restoreInPlace goes back to before an extension was listed. The new engine must install it again.
func (s *majorScenario) restoreInPlace(t *testing.T) {
	s.db.setParameters(t, `{"extensions": ["vector"]}`)
	s.db.awaitApplied(t)
	s.db.superuser().run(t, "DROP EXTENSION hstore", "--dbname=app")
	backup := s.db.backUp(t)
	s.db.setParameters(t, `{"extensions": ["vector", "hstore"]}`)
	s.db.awaitApplied(t)
	s.db.query(t, "INSERT INTO orders VALUES (4)")

	expectEnd(t, s.inPlace(t, backup), v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
	s.db.expectMajor(t, "18")
	s.db.expectRows(t, "1,2,3")
	expect(t, "an hstore", s.db.query(t, "SELECT 'a=>1'::hstore -> 'a'"), "1")
	s.db.delete(t, v1alpha1.DeletionDelete)
	s.db.expectDestroyed(t)
}
