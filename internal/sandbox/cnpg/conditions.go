package cnpg

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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
	if hibernates(cluster) {
		add(hibernation, metav1.ConditionTrue, "Hibernated")
	} else if asksHibernation(cluster) {
		add(hibernation, metav1.ConditionFalse, "WaitingForHealthy")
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

// writer is who may write to an archive.
type writer struct {
	cluster types.UID
	major   int
}

// mayArchive is false if another Cluster or another major version has written to the same archive. The
// operator would mix two versions' WAL without a word. With no store, archiving is skipped and counts as a success.
func (o *Operator) mayArchive(cluster *kube.Object) bool {
	destination := storeField(cluster, "destinationPath")
	if destination == "" {
		return true
	}
	own := writer{cluster.GetUID(), majorOf(cluster)}
	first, _ := o.archives.LoadOrStore(storeField(cluster, "endpointURL")+" "+destination+"/"+serverName(cluster), own)
	return first == own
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
