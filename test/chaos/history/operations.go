package history

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func (h *History) storeOperation(value []byte) error {
	after := &v1alpha1.ServiceOperation{}
	if err := json.Unmarshal(value, after); err != nil {
		return err
	}
	before := h.operations[after.UID]
	h.operations[after.UID] = after
	if before != nil && progress(after.Status.Phase) <= progress(before.Status.Phase) && after.Status.Phase != before.Status.Phase && progress(before.Status.Phase) > 0 {
		h.violate(OperationsRunOnce, "operation %s/%s went from %s to %s", after.Namespace, after.Name, before.Status.Phase, after.Status.Phase)
	}
	return nil
}

// progress is zero for the phases in which an operation waits, and among which it may move freely.
func progress(phase v1alpha1.OperationPhase) int {
	switch phase {
	case v1alpha1.OperationAccepted:
		return 1
	case v1alpha1.OperationRunning:
		return 2
	case v1alpha1.OperationSucceeded, v1alpha1.OperationFailed, v1alpha1.OperationRejected, v1alpha1.OperationCancelled:
		return 3
	default:
		return 0
	}
}

func (h *History) storeService(value []byte) error {
	var service v1alpha1.ManagedService
	if err := json.Unmarshal(value, &service); err != nil || service.Spec.RestoreFrom == nil {
		return err
	}
	restore := service.Spec.RestoreFrom.Operation
	if earlier, exists := h.targets[restore.UID]; exists && earlier != service.UID {
		h.violate(OperationsRunOnce, "operation %s/%s has made a second service", service.Namespace, restore.Name)
	}
	h.targets[restore.UID] = service.UID
	// Whoever asks for a verification asks for the end of its scratch service too.
	if o := h.operations[restore.UID]; o != nil && o.Spec.Type == v1alpha1.OperationVerifyBackup {
		h.allow(Destruction, service.UID)
	}
	return nil
}

// effect is a change to an instance that only an operation may cause, and only once.
type effect struct {
	name   string
	causes []v1alpha1.OperationType
}

var (
	restart     = &effect{"restarts", []v1alpha1.OperationType{v1alpha1.OperationRestart}}
	promotion   = &effect{"promotions", []v1alpha1.OperationType{v1alpha1.OperationSwitchover, v1alpha1.OperationFailover}}
	rotation    = &effect{"new passwords", []v1alpha1.OperationType{v1alpha1.OperationRotateCredentials}}
	replacement = &effect{"new engines", []v1alpha1.OperationType{v1alpha1.OperationRestoreInPlace}}
	conversion  = &effect{"major upgrades", []v1alpha1.OperationType{v1alpha1.OperationMajorUpgrade}}
)

// happened requires that the hub has accepted an operation for each time that the instance has had the effect.
func (h *History) happened(instance types.UID, e *effect) {
	times := h.databaseOf(instance).effects
	times[e]++
	count := times[e]
	h.atAudit(func() {
		accepted := 0
		for _, o := range h.operations {
			if d := h.dispositions[o.Spec.ServiceUID]; d != nil && instanceOf(d) == instance && o.Status.AcceptedAt != nil && slices.Contains(e.causes, o.Spec.Type) {
				accepted++
			}
		}
		if count > accepted {
			h.violate(OperationsRunOnce, "instance %s has had %d %s, for %d operations", instance, count, e.name, accepted)
		}
	})
}
