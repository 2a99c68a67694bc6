package cnpg

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// conditionsOf follows the operator: the Cluster stays Ready whatever becomes of its backups.
func (o *Operator) conditionsOf(cluster *kube.Object) []kube.Fields {
	var conditions []kube.Fields
	add := func(conditionType string, status metav1.ConditionStatus, reason string) {
		condition := kube.Condition(cluster, conditionType)
		if condition["reason"] != reason {
			condition = kube.Fields{"type": conditionType, "status": status, "reason": reason, "message": "Simulated by the sandbox", "lastTransitionTime": now()}
		}
		conditions = append(conditions, condition)
	}
	add("Ready", metav1.ConditionTrue, "ClusterIsReady")
	if o.mayArchive(cluster) {
		add("ContinuousArchiving", metav1.ConditionTrue, "ContinuousArchivingSuccess")
	} else {
		add("ContinuousArchiving", metav1.ConditionFalse, "ContinuousArchivingFailing")
	}
	switch o.lastBackupPhase(cluster) {
	case "completed":
		add("LastBackupSucceeded", metav1.ConditionTrue, "LastBackupSucceeded")
	case "failed":
		add("LastBackupSucceeded", metav1.ConditionFalse, "LastBackupFailed")
	case "started", "running":
		add("LastBackupSucceeded", metav1.ConditionFalse, "BackupStarted")
	}
	return conditions
}

// mayArchive is false if another Cluster has written to the same archive. With no store, archiving is
// skipped and counts as a success.
func (o *Operator) mayArchive(cluster *kube.Object) bool {
	destination := storeField(cluster, "destinationPath")
	if destination == "" {
		return true
	}
	first, _ := o.archives.LoadOrStore(storeField(cluster, "endpointURL")+" "+destination+"/"+serverName(cluster), cluster.GetUID())
	return first == cluster.GetUID()
}

func (o *Operator) lastBackupPhase(cluster *kube.Object) string {
	last := &kube.Object{}
	for _, backup := range o.backups.Objects() {
		own := backup.GetNamespace() == cluster.GetNamespace() && kube.String(backup, "spec", "cluster", "name") == cluster.GetName()
		// Creation times are whole seconds, so the name breaks ties.
		later := cmp.Or(backup.GetCreationTimestamp().Compare(last.GetCreationTimestamp().Time), cmp.Compare(backup.GetName(), last.GetName())) > 0
		if own && later {
			last = backup
		}
	}
	return kube.String(last, "status", "phase")
}
