package postgresql

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// hibernationAnnotation is also the type of the condition with which the operator answers it.
const hibernationAnnotation = "cnpg.io/hibernation"

// hibernated means that the instances are to be stopped. The operator starts on that once the Cluster is healthy.
func (c *cluster) hibernated() bool { return c.Annotations[hibernationAnnotation] == "on" }

// stopped counts the pods itself, because the hub frees their CPU and memory on its word.
func (w workload) stopped() bool {
	return w.hibernated() && w.condition(hibernationAnnotation).Status == metav1.ConditionTrue && len(w.instances)+len(w.jobPods) == 0
}

// suspendsSchedule keeps backups from failing for want of a primary. Once there is one again, the operator makes up for the last missed time.
func suspendsSchedule(schedule *backup, desired *cluster, before workload) bool {
	return desired.hibernated() || schedule != nil && schedule.Spec.Suspend && (before.cluster == nil || before.primary() == nil)
}

// waking means that the operator has yet to notice the end of a hibernation.
func (c *cluster) waking() bool {
	return !c.hibernated() && c.condition(hibernationAnnotation).Type != ""
}
