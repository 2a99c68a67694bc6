package postgresql

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/apiresult"
)

// The operator takes on no change while an instance is down. So the very change that would cure the instance, such as
// a larger volume or the last image that worked, never reaches it. This file does for it what its manual tells a person to do.

const (
	// restartAnnotation is on a claim that was grown under a stopped instance, and has the UID of that instance's pod.
	restartAnnotation = "services.kube-dc.com/restart-pod"
	// unrecoverableAnnotation makes the operator delete a standby with its volume. It ignores it on the primary.
	unrecoverableAnnotation = "alpha.cnpg.io/unrecoverable"
	fencingAnnotation       = "cnpg.io/fencedInstances"

	stuckGraceSeconds = 10
)

// remedies are the writes that let the operator go on.
type remedies struct {
	// grow has the claims to grow, each with the pod to restart once it has.
	grow map[string]types.UID
	// restart has the pods to delete. The operator makes them again, on the same volumes.
	restart []*corev1.Pod
	// retry has the jobs to delete, and discard the claims that those had not finished copying to.
	retry   []*batchv1.Job
	discard []*corev1.PersistentVolumeClaim
	// remove is a standby that a scale-in cannot get past, or nothing.
	remove string
}

// remediesFor leaves alone a Cluster that somebody has stopped on purpose, and one whose last change the operator may not have seen.
func (w workload) remediesFor(desired *cluster) (r remedies) {
	seen := w.Status.Image == desired.Spec.ImageName && w.Spec.Instances == desired.Spec.Instances &&
		equality.Semantic.DeepEqual(w.Spec.Resources, desired.Spec.Resources) && w.Spec.Storage.Size == desired.Spec.Storage.Size
	if w.fenced() || w.hibernated() || !seen {
		return r
	}
	r.grow = w.claimsToGrow()
	surplus := len(w.claims) > int(w.Spec.Instances)
	for i := range w.instances {
		switch pod := &w.instances[i]; {
		case !isStuck(pod) && !w.notStarting(pod):
		case surplus && len(w.jobs) == 0 && w.primary() != nil:
			r.remove = pod.Name
		case outdated(specOf(pod), w.cluster) || w.hasRoomAgain(pod):
			r.restart = append(r.restart, pod)
		}
	}
	for i := range w.jobs {
		job := &w.jobs[i]
		clones := job.Spec.Template.Labels[jobRoleLabel] == "join"
		if !w.isStuckJob(job) || !outdated(job.Spec.Template.Spec, w.cluster) && (!clones || !surplus) {
			continue
		}
		r.retry = append(r.retry, job)
		// The operator starts the first instance's job again on the same claim, but would wait for ever on a standby's.
		if claim := w.claim(job.Labels[instanceLabel]); clones && claim != nil && claim.Annotations["cnpg.io/pvcStatus"] == "initializing" {
			r.discard = append(r.discard, claim)
		}
	}
	return r
}

// claim returns an instance's claim, which has its name, or nil.
func (w workload) claim(instance string) *corev1.PersistentVolumeClaim {
	if i := slices.IndexFunc(w.claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == instance }); i >= 0 {
		return &w.claims[i]
	}
	return nil
}

func (w workload) claimsToGrow() map[string]types.UID {
	size, err := resource.ParseQuantity(w.Spec.Storage.Size)
	if err != nil || w.settled() {
		return nil
	}
	grow := map[string]types.UID{}
	for _, claim := range w.claims {
		if claim.Status.Phase != corev1.ClaimBound || claim.Spec.Resources.Requests.Storage().Cmp(size) >= 0 {
			continue
		}
		grow[claim.Name] = ""
		if pod := w.instance(claim.Name); pod != nil {
			grow[claim.Name] = pod.UID
		}
	}
	return grow
}

// hasRoomAgain reports whether a pod's volume has grown under it, or waits only for a new pod to finish growing.
// The kubelet would start its container again only after up to five minutes.
func (w workload) hasRoomAgain(pod *corev1.Pod) bool {
	claim := w.claim(pod.Name)
	if claim == nil || claim.Annotations[restartAnnotation] != string(pod.UID) {
		return false
	}
	return claim.Status.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 ||
		slices.ContainsFunc(claim.Status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
			return c.Type == corev1.PersistentVolumeClaimFileSystemResizePending && c.Status == corev1.ConditionTrue
		})
}

func (w workload) isStuckJob(job *batchv1.Job) bool {
	return job.Status.Failed > 0 || slices.ContainsFunc(w.jobPods, func(pod corev1.Pod) bool { return metav1.IsControlledBy(&pod, job) && isStuck(&pod) })
}

func (a *adapter) unblock(ctx context.Context, w workload, desired *cluster) error {
	r := w.remediesFor(desired)
	pods, claims := a.kube.CoreV1().Pods(w.Namespace), a.kube.CoreV1().PersistentVolumeClaims(w.Namespace)
	var errs []error
	done := func(action, name string, err error) {
		klog.InfoS(action, "namespace", w.Namespace, "name", name, "err", err)
		errs = append(errs, apiresult.IgnoreNotFound(err))
	}
	for name, pod := range r.grow {
		var patch corev1.PersistentVolumeClaim
		metav1.SetMetaDataAnnotation(&patch.ObjectMeta, restartAnnotation, string(pod))
		patch.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(w.Spec.Storage.Size)}
		data, _ := json.Marshal(patch) // It holds only plain values.
		_, err := claims.Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: family.FieldManager})
		done("Growing a volume", name, err)
	}
	for _, pod := range r.restart {
		// It serves nobody, and would otherwise have half an hour to stop.
		options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		options.GracePeriodSeconds = new(int64(stuckGraceSeconds))
		done("Deleting a stuck pod", pod.Name, pods.Delete(ctx, pod.Name, *options))
	}
	// The claim goes before its job, because only the job shows that it should.
	for _, claim := range r.discard {
		done("Deleting an unfinished copy", claim.Name, claims.Delete(ctx, claim.Name, *metav1.NewRVDeletionPrecondition(claim.ResourceVersion)))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, job := range r.retry {
		options := metav1.NewPreconditionDeleteOptions(string(job.UID))
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
		done("Deleting a stuck job", job.Name, a.kube.BatchV1().Jobs(w.Namespace).Delete(ctx, job.Name, *options))
	}
	if r.remove != "" {
		patch := `{"metadata": {"annotations": {"` + unrecoverableAnnotation + `": "true"}}}`
		_, err := pods.Patch(ctx, r.remove, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: family.FieldManager})
		done("Removing a stuck standby", r.remove, err)
	}
	return errors.Join(errs...)
}
