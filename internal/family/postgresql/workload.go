package postgresql

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	jobRoleLabel  = "cnpg.io/jobRole"
	instanceLabel = "cnpg.io/instanceName"
	roleLabel     = "cnpg.io/instanceRole"
	// podSpecAnnotation holds a pod's spec as the operator made it, before a webhook could move its image to a mirror.
	podSpecAnnotation = "cnpg.io/podSpec"
	pluginSidecar     = "plugin-barman-cloud"
)

// workload is a Cluster with the objects that the operator has made for it. The Cluster's own
// status does not show whether those have taken on a change, or why they do not run.
type workload struct {
	*cluster
	readAt    time.Time
	instances []corev1.Pod
	// jobPods set up the volumes of new instances.
	jobPods []corev1.Pod
	jobs    []batchv1.Job
	claims  []corev1.PersistentVolumeClaim
}

func (a *adapter) readWorkload(ctx context.Context, c *cluster) (workload, error) {
	w, own := workload{cluster: c, readAt: time.Now()}, metav1.ListOptions{LabelSelector: clusterLabel + "=" + c.Name}
	pods, err := a.kube.CoreV1().Pods(c.Namespace).List(ctx, own)
	if err != nil {
		return w, err
	}
	for _, pod := range pods.Items {
		switch {
		case metav1.HasLabel(pod.ObjectMeta, jobRoleLabel):
			w.jobPods = append(w.jobPods, pod)
		case metav1.HasLabel(pod.ObjectMeta, instanceLabel):
			w.instances = append(w.instances, pod)
		}
	}
	claims, err := a.kube.CoreV1().PersistentVolumeClaims(c.Namespace).List(ctx, own)
	if err != nil {
		return w, err
	}
	w.claims = slices.DeleteFunc(claims.Items, func(claim corev1.PersistentVolumeClaim) bool { return claim.DeletionTimestamp != nil })
	// The operator removes its jobs before it calls a Cluster healthy.
	if w.settled() && len(w.jobPods) == 0 {
		return w, nil
	}
	jobs, err := a.kube.BatchV1().Jobs(c.Namespace).List(ctx, own)
	if err != nil {
		return w, err
	}
	w.jobs = slices.DeleteFunc(jobs.Items, func(job batchv1.Job) bool { return job.Status.Succeeded > 0 || job.DeletionTimestamp != nil })
	return w, nil
}

// settled reports whether the operator has nothing to do, and every instance is ready.
func (w workload) settled() bool {
	return w.Status.Phase == phaseHealthy && w.Status.ReadyInstances == w.Spec.Instances && w.readyPods() == w.Spec.Instances
}

func (w workload) readyPods() (count int32) {
	for _, pod := range w.instances {
		if isReady(&pod) {
			count++
		}
	}
	return count
}

// instance returns nil if no pod has the name.
func (w workload) instance(name string) *corev1.Pod {
	if i := slices.IndexFunc(w.instances, func(pod corev1.Pod) bool { return pod.Name == name }); i >= 0 {
		return &w.instances[i]
	}
	return nil
}

// primary returns the pod that the read-write Service leads to, or nil.
func (w workload) primary() *corev1.Pod {
	pod := w.instance(w.Status.CurrentPrimary)
	if pod == nil || w.changingPrimary() || !isReady(pod) || pod.Labels[roleLabel] != "primary" {
		return nil
	}
	return pod
}

func (c *cluster) changingPrimary() bool {
	return c.Status.CurrentPrimary != "" && c.Status.TargetPrimary != c.Status.CurrentPrimary
}

// ordinal is 0 for a name that is not an instance's.
func (c *cluster) ordinal(instance string) int32 {
	ordinal, _ := strconv.ParseUint(strings.TrimPrefix(instance, c.Name+"-"), 10, 16)
	return int32(ordinal)
}

// smallestVolume leaves out a standby that is out of service. Its volume may be unable to grow until it is back, and the others must
// not wait for that. While a full volume has stopped an instance, every volume counts, or the others would grow again and again.
func (w workload) smallestVolume() int64 {
	serving := w.primary() != nil && phaseReason(w.Status.Phase) != protocol.ReasonDiskFull
	var sizes []int64
	for _, claim := range w.claims {
		pod := w.instance(claim.Name)
		if out := serving && pod != nil && (isStuck(pod) || w.longUnready(pod)); !out && claim.Status.Phase == corev1.ClaimBound {
			sizes = append(sizes, claim.Status.Capacity.Storage().Value())
		}
	}
	if len(sizes) == 0 {
		return 0
	}
	return slices.Min(sizes)
}

// lagsBehind reports whether an instance has yet to take on a Cluster's size, image or backup plugin.
func (w workload) lagsBehind(c *cluster) bool {
	return slices.ContainsFunc(w.instances, func(pod corev1.Pod) bool {
		spec := specOf(&pod)
		hasSidecar := slices.ContainsFunc(spec.InitContainers, func(c corev1.Container) bool { return c.Name == pluginSidecar })
		return outdated(spec, c) || c.usesPlugin() && !hasSidecar
	})
}

func specOf(pod *corev1.Pod) (spec corev1.PodSpec) {
	if json.Unmarshal([]byte(pod.Annotations[podSpecAnnotation]), &spec) != nil {
		return pod.Spec
	}
	return spec
}

// outdated compares the size and the image of an instance or a job with a Cluster's.
func outdated(spec corev1.PodSpec, c *cluster) bool {
	if len(spec.Containers) == 0 {
		return false
	}
	has, wants := spec.Containers[0].Resources.Requests, c.Spec.Resources.Requests
	return !has.Cpu().Equal(*wants.Cpu()) || !has.Memory().Equal(*wants.Memory()) || spec.Containers[0].Image != c.Spec.ImageName
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// isStuck reports whether a pod will not get ready by itself.
func isStuck(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && family.PodTrouble(&pod.Status) != nil
}

// startPatience is how long an instance may take to start before a correction may replace its pod.
const startPatience = time.Minute

// notStarting reports whether an instance has long been unready on a live worker. With far too little memory, it
// may neither start nor crash. On a dead worker only the pod's condition turns false, and not its containers' status.
func (w workload) notStarting(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !w.fenced() && w.longUnready(pod) &&
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
}

func (w workload) longUnready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue && w.readAt.Sub(c.LastTransitionTime.Time) > startPatience
	})
}

func (c *cluster) fenced() bool {
	return !slices.Contains([]string{"", "[]"}, c.Annotations[fencingAnnotation])
}

// metricsAddresses has those of the instances that are ready.
func (w workload) metricsAddresses() (addresses []string) {
	for _, pod := range w.instances {
		if address := metricsAddress(&pod); address != "" {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// metricsAddress is empty for a pod that is not ready.
func metricsAddress(pod *corev1.Pod) string {
	if pod == nil || !isReady(pod) {
		return ""
	}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == "metrics" {
				return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort)))
			}
		}
	}
	return ""
}
