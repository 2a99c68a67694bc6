package family

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/servicehub/servicehub/internal/protocol"
)

// PodTrouble returns why a pod does not run, or nil.
func PodTrouble(status *corev1.PodStatus) *Problem {
	for _, c := range status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
			return &Problem{Reason: protocol.ReasonUnschedulable, Detail: c.Message}
		}
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		var waiting corev1.ContainerStateWaiting
		if c.State.Waiting != nil {
			waiting = *c.State.Waiting
		}
		switch last := c.LastTerminationState.Terminated; {
		case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName"}, waiting.Reason):
			return &Problem{Reason: protocol.ReasonImagePullFailing, Detail: waiting.Message}
		case last != nil && last.ExitCode == 0:
			// The kubelet also backs off from an engine that has stopped cleanly, as a former primary does.
		case waiting.Reason == "CrashLoopBackOff", last != nil && c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
			return &Problem{Reason: protocol.ReasonCrashLooping, Detail: waiting.Message}
		}
	}
	return nil
}
