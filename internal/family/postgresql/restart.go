package postgresql

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// restartedAtAnnotation makes the operator replace each pod that has another value than its Cluster.
	restartedAtAnnotation = "kubectl.kubernetes.io/restartedAt"
	// restartedByAnnotation is the operation that the runner has last written restartedAtAnnotation for.
	restartedByAnnotation = "services.kube-dc.com/restarted-by"
)

// restart writes both annotations at once, and outside the applied Cluster. So it restarts once, and undoes no restart by hand.
func (a *adapter) restart(ctx context.Context, c *cluster, operation types.UID) error {
	if operation == "" || c.Annotations[restartedByAnnotation] == string(operation) {
		return nil
	}
	_, err := a.annotate(ctx, c, map[string]string{restartedByAnnotation: string(operation), restartedAtAnnotation: time.Now().UTC().Format(time.RFC3339Nano)})
	return err
}

func (w workload) restarting() bool {
	at, asked := w.Annotations[restartedAtAnnotation]
	return asked && slices.ContainsFunc(w.instances, func(pod corev1.Pod) bool { return pod.Annotations[restartedAtAnnotation] != at })
}

// restarted is empty while a pod from before the last restart is left.
func (w workload) restarted() types.UID {
	if w.restarting() {
		return ""
	}
	return types.UID(w.Annotations[restartedByAnnotation])
}
