package postgresql

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// operatorPods returns the operator's live pods, however it was installed: by its chart, its manifest or its bundle.
func (a *adapter) operatorPods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := a.kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=cloudnative-pg"})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	}), nil
}

func (a *adapter) ProbeAdmission(ctx context.Context) error {
	probe := cluster{TypeMeta: typeMeta("Cluster"), ObjectMeta: metav1.ObjectMeta{Name: "admission-probe", Namespace: protocol.Namespace}}
	// These are the newest fields that the adapter writes. An older operator's schema lacks them.
	probe.Spec.Instances, probe.Spec.Storage.Size, probe.Spec.Monitoring = 2, "1Gi", renderMonitoring()
	renderAvailability(&probe.Spec, protocol.Instruction{Replication: protocol.Replication{SynchronousStandbys: 1}})
	admitted, err := create(ctx, a.client.Resource(clusters).Namespace(probe.Namespace), &probe, metav1.DryRunAll)
	if err != nil && strings.Contains(err.Error(), "unknown field") {
		return &family.Problem{Reason: protocol.ReasonOperatorUnsuitable, Detail: err.Error()}
	} else if err != nil {
		return family.WriteProblem(err)
	}
	a.markInstalled()
	// A dry run also succeeds when no webhook is registered at all.
	if admitted.Spec.Affinity.PodAntiAffinityType == "" {
		return &family.Problem{Reason: protocol.ReasonWebhookMissing, Detail: "the reply lacks the defaults that the operator's webhook sets"}
	}
	pods, err := a.operatorPods(ctx)
	if err == nil && len(pods) > 0 && !slices.ContainsFunc(pods, watchesAllNamespaces) {
		return &family.Problem{Reason: protocol.ReasonOperatorUnsuitable, Detail: "the operator has WATCH_NAMESPACE set"}
	}
	return err
}

func watchesAllNamespaces(pod corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "WATCH_NAMESPACE" && v.Value != "" })
	})
}

// FindOperator looks at the webhooks, which stay while the operator is down, and at the pods, since the webhooks are optional.
// It ignores the CRDs, which an uninstall leaves behind.
func (a *adapter) FindOperator(ctx context.Context) (family.Operator, error) {
	webhooks, err := a.kube.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return family.Operator{}, err
	}
	pods, err := a.operatorPods(ctx)
	if err != nil {
		return family.Operator{}, err
	}
	var parts []metav1.ObjectMeta
	for _, configuration := range webhooks.Items {
		for _, webhook := range configuration.Webhooks {
			if webhook.Name == "mcluster.cnpg.io" || configuration.Name == "cnpg-mutating-webhook-configuration" {
				parts = append(parts, configuration.ObjectMeta)
			}
		}
	}
	for _, pod := range pods {
		parts = append(parts, pod.ObjectMeta)
	}
	return family.Operator{Owner: ownerOf(parts), Version: operatorVersion(pods)}, nil
}

func ownerOf(parts []metav1.ObjectMeta) protocol.OperatorOwner {
	switch {
	case len(parts) == 0:
		return protocol.OperatorAbsent
	case slices.ContainsFunc(parts, func(part metav1.ObjectMeta) bool { return !metav1.HasAnnotation(part, protocol.DeliveryAnnotation) }):
		return protocol.OperatorOfTenant
	default:
		return protocol.OperatorOfPlatform
	}
}

// operatorVersion reads the tag of the oldest pod's image. So an upgrade shows only once it has replaced every pod.
func operatorVersion(pods []corev1.Pod) string {
	if len(pods) == 0 {
		return ""
	}
	oldest := slices.MinFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, container := range oldest.Spec.Containers {
		if container.Name == "manager" {
			return family.TaggedVersion(container.Image, 3)
		}
	}
	return ""
}
