package family

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/servicehub/servicehub/internal/protocol"
)

func TestPodTroubleIsSortedIntoTheClosedSet(t *testing.T) {
	waiting := func(reason string, last *corev1.ContainerStateTerminated) corev1.PodStatus {
		return corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}, LastTerminationState: corev1.ContainerState{Terminated: last},
		}}}
	}
	unschedulable := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}
	for i, c := range []struct {
		status corev1.PodStatus
		want   protocol.Reason
	}{
		{corev1.PodStatus{Conditions: []corev1.PodCondition{unschedulable}}, protocol.ReasonUnschedulable},
		{waiting("ImagePullBackOff", nil), protocol.ReasonImagePullFailing},
		{waiting("CrashLoopBackOff", &corev1.ContainerStateTerminated{ExitCode: 137}), protocol.ReasonCrashLooping},
		{waiting("CrashLoopBackOff", &corev1.ContainerStateTerminated{}), ""},
		{waiting("PodInitializing", nil), ""},
	} {
		var got protocol.Reason
		if trouble := PodTrouble(&c.status); trouble != nil {
			got = trouble.Reason
		}
		if got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}
