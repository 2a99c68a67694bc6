//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// correctionsScenario gets an operation stuck, and then does what the service's message says.
type correctionsScenario struct{ single, pair *database }

func (s *correctionsScenario) steps() []step {
	return []step{
		{"one instance goes back from an image that cannot be pulled", s.missingImage},
		{"one instance goes back from a size that its worker has no room for", s.noRoom},
		{"one instance goes back from too little memory", s.tooLittleMemory},
		{"a pair goes back from a missing image, and takes writes meanwhile", s.missingImageOfStandby},
		{"a pair goes back from a third instance that finds no worker", s.noThirdWorker},
	}
}

// correct expects the second operation to take the place of the stuck one.
func (d *database) correct(t *testing.T, stuck operation, reason, operationType, details string) {
	t.Helper()
	expectText(t, "the advice", d.awaitCondition(t, v1alpha1.ConditionEngineReady, "False "+reason), operationType)
	began := time.Now()
	d.operate(t, operationType, details)
	expectWithin(t, "going back from "+reason, time.Since(began), 2*time.Minute)
	expectEnd(t, stuck.awaitEnd(t), v1alpha1.OperationFailed, v1alpha1.ReasonSuperseded)
	d.awaitReady(t)
}

func (s *correctionsScenario) missingImage(t *testing.T) {
	s.single = newDatabase(t, "single", devPlan)
	s.single.query(t, "INSERT INTO orders VALUES (1)")
	s.single.correct(t, s.single.upgradeTo(t, missingImage), "ImagePullFailing", "MinorUpgrade", imageRequest(shippedImage(t)))
	s.single.expectRows(t, "1")
}

// occupy takes some of a worker's CPU with the pod "hog".
func occupy(t *testing.T, worker, cpu string) {
	operator.in("shop").run(t, "run", "hog", "--image=localhost/e2e/pause:1", "--override-type=strategic", fmt.Sprintf(
		`--overrides={"spec": {"nodeName": %q, "serviceAccountName": "shop", "terminationGracePeriodSeconds": 0, `+
			`"containers": [{"name": "hog", "resources": {"requests": {"cpu": %q}}}]}}`, worker, cpu))
}

// noRoom asks for a size that another worker has room for, but not the one with the volume.
func (s *correctionsScenario) noRoom(t *testing.T) {
	_, worker := s.single.primary(t)
	cpu := operator.get(t, "node/"+worker, "{.status.allocatable.cpu}")
	occupy(t, worker, "100m")
	s.single.correct(t, s.single.start(t, "Resize", fmt.Sprintf("parameters: {cpu: %q}", cpu)), "Unschedulable", "Resize", "parameters: {cpu: 500m}")
	operator.in("shop").run(t, "delete", "pod", "hog")
	s.single.expectRows(t, "1")
}

func (s *correctionsScenario) tooLittleMemory(t *testing.T) {
	s.single.setParameters(t, settings(`{"shared_buffers": "1MB", "max_connections": 10}`))
	s.single.awaitSetting(t, "max_connections", "10")
	stuck := s.single.start(t, "Resize", "parameters: {memory: 40Mi}")
	// The kernel may kill the instance, or only starve it.
	var reason string
	eventually(t, func() error {
		if reason = admin.get(t, s.single.service(), condition("EngineReady", "reason")); reason != "CrashLooping" && reason != "NotStarting" {
			return fmt.Errorf("EngineReady has the reason %s", reason)
		}
		return nil
	})
	s.single.correct(t, stuck, reason, "Resize", "parameters: {memory: 1Gi}")
	s.single.expectRows(t, "1")
	s.single.delete(t, v1alpha1.DeletionDelete)
}

func (s *correctionsScenario) missingImageOfStandby(t *testing.T) {
	s.pair = newDatabase(t, "pair", haPlan, "storage: {class: fixed}")
	writer := s.pair.startWriter(t, 0)
	s.pair.correct(t, s.pair.upgradeTo(t, missingImage), "ImagePullFailing", "MinorUpgrade", imageRequest(shippedImage(t)))
	expectWithin(t, "pause in writes, a missing image and back", writer.finish(t).length(), switchoverPause)
}

// noThirdWorker relies on the class of the pair's volumes, which only two workers have.
func (s *correctionsScenario) noThirdWorker(t *testing.T) {
	writer := s.pair.startWriter(t, 0)
	s.pair.correct(t, s.pair.start(t, "Scale", "parameters: {instances: 3}"), "Unschedulable", "Scale", "parameters: {instances: 2}")
	expectWithin(t, "pause in writes, a third instance and back", writer.finish(t).length(), switchoverPause)
	expect(t, "the volumes", s.pair.tenant().get(t, "persistentvolumeclaims", "{.items[*].status.phase}"), "Bound Bound")
}
