package cnpg

import (
	"context"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// hibernation is the annotation that asks for it, and the type of the condition that answers.
const hibernation = "cnpg.io/hibernation"

func asksHibernation(cluster *kube.Object) bool { return cluster.GetAnnotations()[hibernation] == "on" }

// hibernates is false until the Cluster has been healthy with the annotation.
func hibernates(cluster *kube.Object) bool {
	return asksHibernation(cluster) && kube.String(cluster, "status", "phase") == phaseHealthy
}

// hibernate leaves the phase healthy, as the operator does.
func (o *Operator) hibernate(ctx context.Context, cluster *kube.Object, members []string) error {
	if err := o.stopInstances(ctx, cluster, members); err != nil {
		return err
	}
	return o.client.SetStatus(ctx, cluster, kube.Fields{"readyInstances": 0, "conditions": o.conditionsOf(cluster)})
}
