package postgresql

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/protocol"
)

// failedRestores is how many attempts at a restore may fail before it counts as failing.
const failedRestores = 3

// checkEffects reads the Cluster's volumes, pods and jobs. The Cluster's own status does not
// show whether they have taken on a change, or whether a restore keeps failing.
func (a *adapter) checkEffects(ctx context.Context, c *cluster, engine *protocol.Engine) error {
	own := metav1.ListOptions{LabelSelector: clusterLabel + "=" + c.Name}
	claims, err := a.core.PersistentVolumeClaims(c.Namespace).List(ctx, own)
	if err != nil {
		return err
	}
	engine.StorageBytes = smallestVolume(claims.Items)

	switch {
	case engine.Ready.OK:
		pods, err := a.core.Pods(c.Namespace).List(ctx, own)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return outdated(&pod, c) }) {
			engine.Ready = protocol.Failed(protocol.ReasonUpdating)
		}
	case c.Spec.Bootstrap.Recovery != nil && engine.ReadyInstances == 0:
		jobs, err := a.batch.Jobs(c.Namespace).List(ctx, own)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(jobs.Items, func(job batchv1.Job) bool { return job.Status.Succeeded == 0 && job.Status.Failed >= failedRestores }) {
			engine.Ready = protocol.Failed(protocol.ReasonRestoreFailing)
		}
	}
	return nil
}

func smallestVolume(claims []corev1.PersistentVolumeClaim) int64 {
	var sizes []int64
	for _, claim := range claims {
		if claim.DeletionTimestamp == nil {
			sizes = append(sizes, claim.Status.Capacity.Storage().Value())
		}
	}
	if len(sizes) == 0 {
		return 0
	}
	return slices.Min(sizes)
}

// outdated reports whether a pod is an instance that has yet to take on the Cluster's size or image.
// A cluster's webhooks may move an image to a mirror, so only its version counts.
func outdated(pod *corev1.Pod, c *cluster) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
		has, wants := container.Resources.Limits, c.Spec.Resources.Limits
		return container.Name == "postgres" && (!has.Cpu().Equal(*wants.Cpu()) || !has.Memory().Equal(*wants.Memory()) ||
			descriptor.ImageVersion(container.Image) != descriptor.ImageVersion(c.Spec.ImageName))
	})
}
