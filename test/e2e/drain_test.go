//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type drainScenario struct {
	// local has its only volume on one worker.
	local *database
	pair  *database
}

func (s *drainScenario) steps() []step {
	return []step{
		{"a drain moves one instance whose volume outlives its worker, within a minute", s.moveSingle},
		{"a drain is blocked by the only copy, and ends once that is stopped as the message says", s.blockDrain},
		{"the worker with the only copy can be replaced as the message says", s.replaceWorker},
		{"a drain of a primary's worker switches over", s.switchOver},
		{"the standby that the drain strands is replaced as the message says", s.replaceStandby},
		{"a fenced instance is left alone", s.leaveFenced},
	}
}

func expectDrained(t *testing.T, what, worker string) {
	t.Helper()
	began := time.Now()
	drain(worker).run(t)
	expectWithin(t, "drain, "+what, time.Since(began), time.Minute)
}

func (s *drainScenario) moveSingle(t *testing.T) {
	db := newDatabase(t, "moving", devPlan, "storage: {class: network}")
	db.awaitCondition(t, v1alpha1.ConditionDrainable, "True Available")
	db.awaitCondition(t, v1alpha1.ConditionReplicationReady, "False NotReplicated")
	db.holdConnection(t)
	writer := db.startWriter(t, 0)
	_, worker := db.primary(t)
	expectDrained(t, "one instance", worker)
	expectWithin(t, "pause in writes, drain of one instance", writer.finish(t).length(), time.Minute)
	operator.run(t, "uncordon", worker)
	db.delete(t, v1alpha1.DeletionDelete)
}

func (s *drainScenario) blockDrain(t *testing.T) {
	s.local = newDatabase(t, "local", devPlan)
	writer := s.local.startWriter(t, 0)
	advice := s.local.awaitCondition(t, v1alpha1.ConditionDrainable, "False OnlyCopy")
	_, worker := s.local.primary(t)
	_, err := drain(worker).try(t, "--timeout=10s")
	expectRefusal(t, err, "disruption budget")
	writer.awaitWrites(t)

	runAdvice(t, advice)
	expectDrained(t, "a stopped instance", worker)
	operator.run(t, "uncordon", worker)
	writer.finish(t)
	s.local.awaitReady(t)
}

func (s *drainScenario) replaceWorker(t *testing.T) {
	const count = "SELECT count(*) FROM orders"
	_, worker := s.local.primary(t)
	backup := s.local.backUp(t)
	operator.run(t, "cordon", worker)
	moved := s.local.restore(t, backup, "moved", "")
	expect(t, "the rows", moved.query(t, count), s.local.query(t, count))
	s.local.delete(t, v1alpha1.DeletionDelete)
	expectDrained(t, "a deleted instance", worker)
	operator.run(t, "uncordon", worker)
	moved.delete(t, v1alpha1.DeletionDelete)
}

func (s *drainScenario) switchOver(t *testing.T) {
	s.pair = newDatabase(t, "pair", haPlan)
	s.pair.awaitCondition(t, v1alpha1.ConditionDrainable, "True Available")
	s.pair.holdConnection(t)
	writer := s.pair.startWriter(t, 0)
	_, worker := s.pair.primary(t)
	// On small workers, the one with the other instance has no room for a second, and the scheduler says that too.
	_, other := s.pair.standby(t)
	occupy(t, other, freeCPU(t, other))
	expectDrained(t, "a primary with a standby", worker)
	expectWithin(t, "pause in writes, drain of a primary", writer.finish(t).length(), switchoverPause)
}

func freeCPU(t *testing.T, worker string) string {
	free := resource.MustParse(operator.get(t, "node/"+worker, "{.status.allocatable.cpu}"))
	for request := range strings.FieldsSeq(operator.run(t, "get", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+worker,
		"--output=jsonpath={.items[*].spec.containers[*].resources.requests.cpu}")) {
		free.Sub(resource.MustParse(request))
	}
	return free.String()
}

func (s *drainScenario) replaceStandby(t *testing.T) {
	writer := s.pair.startWriter(t, 0)
	s.pair.awaitCondition(t, v1alpha1.ConditionDrainable, "False StandbyDown")
	advice := s.pair.awaitCondition(t, v1alpha1.ConditionEngineReady, "False StandbyStranded")
	expectText(t, "the scheduler's message", s.pair.tenant().get(t, "pods", `{.items[*].status.conditions[?(@.type=="PodScheduled")].message}`), "Insufficient cpu")
	runAdvice(t, advice)
	s.pair.awaitReady(t)
	writer.finish(t)
	operator.with("uncordon").run(t, workers...)
	operator.in("shop").run(t, "delete", "pod", "hog")
}

// leaveFenced stops a standby as the operator's manual says. The runner may neither lift the fence nor touch the pod.
func (s *drainScenario) leaveFenced(t *testing.T) {
	const fence = "cnpg.io/fencedInstances"
	pod, _ := s.pair.standby(t)
	tenant, fenced := s.pair.tenant(), fmt.Sprintf("[%q]", pod)
	uid := tenant.get(t, "pod/"+pod, "{.metadata.uid}")
	tenant.run(t, "annotate", s.pair.engine(), fence+"="+fenced)
	s.pair.awaitCondition(t, v1alpha1.ConditionReplicationReady, "False NoSynchronousStandby")
	s.pair.setParameters(t, settings(`{"work_mem": "8MB"}`))
	s.pair.awaitSetting(t, "work_mem", "8MB")
	expect(t, "the fence", tenant.get(t, s.pair.engine(), `{.metadata.annotations.cnpg\.io/fencedInstances}`), fenced)
	expect(t, "the pod", tenant.get(t, "pod/"+pod, "{.metadata.uid}"), uid)
	tenant.run(t, "annotate", s.pair.engine(), fence+"-")
	s.pair.awaitReady(t)
}
