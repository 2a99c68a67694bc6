package postgresql

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	// replacementsAnnotation repeats protocol.Instruction.Replacements on the Cluster.
	replacementsAnnotation = "services.kube-dc.com/replacements"
	// keptLabel is on a claim that holds the volume of a replaced engine.
	keptLabel = "services.kube-dc.com/replaced-volume"
)

func (c *cluster) replacements() int32 {
	count, _ := strconv.ParseInt(c.Annotations[replacementsAnnotation], 10, 32)
	return int32(count)
}

func (a *adapter) RemoveEngine(ctx context.Context, instruction protocol.Instruction) error {
	instance, grant := instruction.Instance, instruction.Replace
	existing, err := a.cluster(ctx, instance)
	switch {
	case errors.Is(err, errEngineMissing):
		return a.removeRemains(ctx, instance, grant.KeepVolumes)
	case err != nil:
		return err
	case existing.replacements() > instruction.Replacements:
		return nil // This is the successor.
	case existing.UID != grant.EngineUID:
		return &family.Problem{Reason: protocol.ReasonEngineChanged, Detail: "the Cluster is not the one that the grant names"}
	}

	// The operator uses the authority that it finds, so clients go on trusting the server.
	disown := []byte(`{"metadata": {"ownerReferences": null}}`)
	_, err = a.kube.CoreV1().Secrets(instance.Namespace).Patch(ctx, existing.Name+"-ca", types.MergePatchType, disown, metav1.PatchOptions{})
	if apiresult.IgnoreNotFound(err) != nil {
		return fmt.Errorf("keep the certificate authority: %w", err)
	}
	if grant.KeepVolumes {
		// The claims go with the Cluster.
		claims, err := a.claimsOf(ctx, instance)
		if err == nil {
			err = a.keepVolumes(ctx, claims)
		}
		if err != nil {
			return fmt.Errorf("keep the volumes: %w", err)
		}
	}
	options := metav1.NewPreconditionDeleteOptions(string(grant.EngineUID))
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	if err := a.client.Resource(clusters).Namespace(instance.Namespace).Delete(ctx, existing.Name, *options); apiresult.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete the Cluster: %w", err)
	}
	return &family.Problem{Reason: protocol.ReasonReplacingEngine}
}

// removeRemains clears away what a new Cluster of the same name would take for its own.
func (a *adapter) removeRemains(ctx context.Context, instance protocol.Instance, keepVolumes bool) error {
	if err := errors.Join(a.forgetBackups(ctx, instance), a.removeDatabase(ctx, instance)); err != nil {
		return err
	}
	claims, err := a.claimsOf(ctx, instance)
	if err == nil && keepVolumes {
		err = a.keepVolumes(ctx, claims)
	}
	if err != nil {
		return err
	}
	pods, err := a.kube.CoreV1().Pods(instance.Namespace).List(ctx, metav1.ListOptions{LabelSelector: clusterLabel + "=" + instance.EngineName()})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		// An instance that has lost its Cluster can no longer archive, and would try to for half an hour.
		options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		options.GracePeriodSeconds = new(int64(stuckGraceSeconds))
		err = errors.Join(err, apiresult.IgnoreNotFound(a.kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)))
	}
	if err := errors.Join(err, a.deleteClaims(ctx, claims)); err != nil {
		return err
	}
	if collecting, err := a.awaitsCollection(ctx, instance); err != nil || !collecting && len(claims)+len(pods.Items) == 0 {
		return err
	}
	return &family.Problem{Reason: protocol.ReasonReplacingEngine}
}

// awaitsCollection reports whether the garbage collector has yet to remove a deleted Cluster's jobs or its read-write Service.
func (a *adapter) awaitsCollection(ctx context.Context, instance protocol.Instance) (bool, error) {
	jobs, err := a.kube.BatchV1().Jobs(instance.Namespace).List(ctx, metav1.ListOptions{LabelSelector: clusterLabel + "=" + instance.EngineName()})
	if err != nil {
		return false, err
	}
	service, err := apiresult.Found(a.kube.CoreV1().Services(instance.Namespace).Get(ctx, instance.EngineName()+readWrite.ServiceSuffix, metav1.GetOptions{}))
	return len(jobs.Items) > 0 || service != nil && len(service.OwnerReferences) > 0, err
}

// keepVolumes binds each claim's volume to a new claim. The operator names a Cluster's claims alike
// every time, and would start the new engine on the old data if it found them.
func (a *adapter) keepVolumes(ctx context.Context, claims []corev1.PersistentVolumeClaim) error {
	for _, old := range claims {
		if old.Spec.VolumeName == "" {
			continue
		}
		client, name := a.kube.CoreV1().PersistentVolumeClaims(old.Namespace), fmt.Sprintf("replaced-%s-%.8s", old.Name, old.UID)
		kept, err := client.Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{keptLabel: "true"}}, Spec: old.Spec,
		}, metav1.CreateOptions{FieldManager: family.FieldManager})
		if apierrors.IsAlreadyExists(err) {
			kept, err = client.Get(ctx, name, metav1.GetOptions{})
		}
		if err != nil {
			return err
		}
		// The volume is never unbound, so its reclaim policy does not come into play.
		rebind := fmt.Appendf(nil, `{"spec": {"claimRef": {"name": %q, "uid": %q, "resourceVersion": null}}}`, kept.Name, kept.UID)
		if _, err := a.kube.CoreV1().PersistentVolumes().Patch(ctx, old.Spec.VolumeName, types.MergePatchType, rebind, metav1.PatchOptions{}); apiresult.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (a *adapter) DropKeptVolumes(ctx context.Context, instance protocol.Instance) error {
	kept, err := a.kube.CoreV1().PersistentVolumeClaims(instance.Namespace).List(ctx, metav1.ListOptions{LabelSelector: keptLabel})
	if err != nil {
		return err
	}
	return a.deleteClaims(ctx, kept.Items)
}

func (a *adapter) claimsOf(ctx context.Context, instance protocol.Instance) ([]corev1.PersistentVolumeClaim, error) {
	list, err := a.kube.CoreV1().PersistentVolumeClaims(instance.Namespace).List(ctx, metav1.ListOptions{LabelSelector: clusterLabel + "=" + instance.EngineName()})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (a *adapter) deleteClaims(ctx context.Context, claims []corev1.PersistentVolumeClaim) (err error) {
	for _, claim := range claims {
		deleteErr := a.kube.CoreV1().PersistentVolumeClaims(claim.Namespace).Delete(ctx, claim.Name, *metav1.NewPreconditionDeleteOptions(string(claim.UID)))
		err = errors.Join(err, apiresult.IgnoreNotFound(deleteErr))
	}
	return err
}
