//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	// switchoverPause is the longest that a planned change may keep a service of two instances from taking writes.
	switchoverPause = 20 * time.Second
	// requiredStandbyPause is that for three. Writes also wait until a standby follows the new
	// primary, which takes five more runs of Barman, on cores that the former primary's restart keeps busy.
	requiredStandbyPause = 75 * time.Second
)

type switchoverScenario struct{ db *database }

func (s *switchoverScenario) steps() []step {
	return []step{
		{"a service of the HA plan has a synchronous standby", s.create},
		{"an edit of compute waits for the window, and resizes the database once it may restart", s.editCompute},
		{"Resize pauses writes for less than 20 s", s.resize},
		{"a setting that restarts pauses writes for less than 20 s", s.restart},
		{"MinorUpgrade pauses writes for less than 20 s", s.minorUpgrade},
		{"from three instances on, a standby is required", s.scale},
	}
}

func (s *switchoverScenario) create(t *testing.T) {
	s.db = newDatabase(t, "pair", haPlan)
	s.db.awaitCondition(t, v1alpha1.ConditionReplicationReady, "True Available")
	expect(t, "the standby", s.db.superuser().run(t, "SELECT sync_state FROM pg_stat_replication"), "quorum")
}

// measure expects a change to move the primary, under a writer and with a transaction held open.
func (s *switchoverScenario) measure(t *testing.T, what string, change func()) {
	t.Helper()
	s.measureWithin(t, what, switchoverPause, change)
}

func (s *switchoverScenario) measureWithin(t *testing.T, what string, limit time.Duration, change func()) {
	t.Helper()
	before, _ := s.db.primary(t)
	s.db.holdConnection(t)
	writer := s.db.startWriter(t, 0)
	change()
	s.db.awaitReady(t)
	expectWithin(t, "pause in writes, "+what, writer.finish(t).length(), limit)
	if after, _ := s.db.primary(t); after == before {
		t.Errorf("%s is still the primary", before)
	}
}

func (s *switchoverScenario) editCompute(t *testing.T) {
	const compute = "compute: {memory: 1536Mi}"
	before := s.db.processes(t)
	createService(t, s.db.name, haPlan, compute)
	admin.awaitAny(t, s.db.service(), "{.status.pendingMaintenance.windowOpensAt}")
	expect(t, "the servers", s.db.processes(t), before)
	s.measure(t, "an edit of compute", func() {
		createService(t, s.db.name, haPlan, compute, "maintenance: {applyImmediately: true}")
		admin.await(t, s.db.service(), "{.status.operationSummary.last.type} {.status.operationSummary.last.phase}", "Resize Succeeded")
	})
	expect(t, "shared_buffers", s.db.query(t, "SHOW shared_buffers"), "384MB")
	expect(t, "the memory", s.db.tenant().get(t, "pods", "{.items[*].spec.containers[0].resources.limits.memory}"), "1536Mi 1536Mi")
}

func (s *switchoverScenario) resize(t *testing.T) {
	s.measure(t, "Resize", func() { s.db.operate(t, "Resize", "parameters: {memory: 1280Mi}") })
	expect(t, "shared_buffers", s.db.query(t, "SHOW shared_buffers"), "320MB")
}

func (s *switchoverScenario) restart(t *testing.T) {
	s.measure(t, "higher max_connections", func() {
		s.db.setParameters(t, settings(`{"max_connections": 150}`))
		s.db.awaitSetting(t, "max_connections", "150")
	})
}

// minorUpgrade goes to the earlier release first, since a new service gets the newest.
func (s *switchoverScenario) minorUpgrade(t *testing.T) {
	loadImages.run(t, "earlier-postgresql")
	for _, image := range []string{earlierImage, shippedImage(t)} {
		s.measure(t, "MinorUpgrade", func() { s.db.upgradeTo(t, image).awaitSuccess(t) })
		expectText(t, "the image", image, ":"+s.db.query(t, "SELECT split_part(current_setting('server_version'), ' ', 1)")+"-")
	}
}

func (s *switchoverScenario) scale(t *testing.T) {
	writer := s.db.startWriter(t, 0)
	s.db.operate(t, "Scale", "parameters: {instances: 3}")
	expectWithin(t, "pause in writes, Scale", writer.finish(t).length(), switchoverPause)
	expect(t, "the durability", s.db.tenant().get(t, s.db.engine(), "{.spec.postgresql.synchronous.dataDurability}"), "required")
	s.measureWithin(t, "Resize of three", requiredStandbyPause, func() { s.db.operate(t, "Resize", "parameters: {memory: 1Gi}") })
}
