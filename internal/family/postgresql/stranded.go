package postgresql

import (
	"context"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// selectedNodeAnnotation is the scheduler's, and names the worker that a claim's volume was made for.
const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

// tiedVolume matches the scheduler's message, since it has no reason for this.
var tiedVolume = regexp.MustCompile(`volume node affinity|PersistentVolume's node affinity|nodeinfo not found for node name`)

// tiedRefusal returns the scheduler's message if a pod's volume keeps it off a worker, or nothing.
func tiedRefusal(pod *corev1.Pod) string {
	if trouble := family.PodTrouble(&pod.Status); trouble != nil && trouble.Reason == protocol.ReasonUnschedulable && tiedVolume.MatchString(trouble.Detail) {
		return trouble.Detail
	}
	return ""
}

func (a *adapter) readLostWorkers(ctx context.Context, w workload) (instances []string, err error) {
	for _, pod := range w.instances {
		claim := w.claim(pod.Name)
		if tiedRefusal(&pod) == "" || claim == nil || claim.Annotations[selectedNodeAnnotation] == "" {
			continue
		}
		switch node, err := a.kube.CoreV1().Nodes().Get(ctx, claim.Annotations[selectedNodeAnnotation], metav1.GetOptions{}); {
		case apierrors.IsNotFound(err), err == nil && node.Spec.Unschedulable:
			instances = append(instances, pod.Name)
		case err != nil:
			return nil, err
		}
	}
	return instances, nil
}

// strandedStandby returns a standby that finds no worker because its volume is tied to one, or nothing.
// It returns none unless the primary is up, because a standby's volume may then be the best copy.
func (o observation) strandedStandby() string {
	for _, pod := range o.instances {
		// The message is about all workers at once, so a lack of room may be that of the volume's own worker, or of any other.
		refusal := tiedRefusal(&pod)
		lacksRoom := strings.Contains(refusal, "Insufficient") && !slices.Contains(o.workerLost, pod.Name)
		if refusal != "" && !lacksRoom && !outdated(specOf(&pod), o.cluster) && o.connectivity().OK {
			return pod.Name
		}
	}
	return ""
}
