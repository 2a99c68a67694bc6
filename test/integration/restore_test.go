package integration

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	families "github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// newRestore returns, without creating it, a restore onto the dev plan and the Project's only cluster.
func newRestore(record *v1alpha1.ServiceBackup, target string) *serviceOperation {
	source := &v1alpha1.ManagedService{ObjectMeta: metav1.ObjectMeta{Name: record.Spec.ServiceRef.Name, UID: record.Spec.ServiceUID}}
	o := newOperation(source, v1alpha1.OperationRestoreToNew, nil)
	o.Spec.Restore = &v1alpha1.RestoreRequest{
		BackupRef: v1alpha1.BackupReference{Name: record.Name, UID: record.UID},
		Target:    v1alpha1.RestoreTarget{Name: target, PlanRef: v1alpha1.NameReference{Name: devPlan}},
	}
	return o
}

func (r *serviceRig) refusesRestores(t *testing.T) {
	record := r.backUp(t, r.service)
	mismatch, early, future := newRestore(record, "copy"), newRestore(record, "copy"), newRestore(record, "copy")
	mismatch.Spec.Restore.Target.Parameters = apitest.JSON(`{"database":"app"}`)
	early.Spec.Restore.TargetTime = &metav1.Time{Time: record.Status.Backup.CompletedAt.Add(-time.Second)}
	future.Spec.Restore.TargetTime = &metav1.Time{Time: record.Status.Backup.CompletedAt.Add(time.Hour)}
	for _, o := range []*serviceOperation{mismatch, early, future} {
		r.isRejected(t, o, v1alpha1.ReasonRestoreSourceInvalid)
	}
	// Another Project knows every name and UID, and still has no such backup.
	r.env.newProject(t).isRejected(t, newRestore(record, "copy"), v1alpha1.ReasonRestoreSourceInvalid)
	if _, err := r.admin.hub.ManagedServices(r.name).Get(t.Context(), "copy", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("a refused restore made its target: %v", err)
	}
}

func (r *serviceRig) abandonsAStuckRestore(t *testing.T) {
	record := r.backUp(t, r.service)
	r.cluster.pauseEngine(t)
	stuck := r.starts(t, newRestore(record, "stuck"))
	r.awaitServiceCondition(t, "stuck", v1alpha1.ConditionEngineReady, metav1.ConditionFalse, "Provisioning")
	r.runOutOfTime(t, stuck)
	r.deleteUnder(t, "stuck", v1alpha1.DeletionDelete)
}

func (r *serviceRig) restoresAfterTheSource(t *testing.T) {
	first, archives := r.backUp(t, r.service), sets.New(archiveOf(r.cluster.engineOf(t, r.service)))
	eventually(t, "a second of the archive has passed", func() error { return expectEqual(true, time.Since(first.Status.Backup.CompletedAt.Time) > time.Second) })
	r.deleteUnder(t, "orders", v1alpha1.DeletionSnapshotAndDelete)
	r.awaitServiceRemoved(t, "orders")
	r.awaitServiceRemoved(t, "stuck")
	finals, err := r.admin.hub.ServiceBackups(r.name).List(t.Context(), metav1.ListOptions{FieldSelector: "spec.origin=Final"})
	if err != nil || len(finals.Items) != 1 {
		t.Fatalf("want one final backup, got %v, %v", finals, err)
	}
	r.awaitRestorable(t, finals.Items[0].Name, v1alpha1.ReasonBackupAvailable)
	r.service = r.readyService(t, "orders", "db")
	archives.Insert(archiveOf(r.cluster.engineOf(t, r.service)))

	whole, timed := newRestore(first, "whole"), newRestore(first, "timed")
	timed.Spec.Restore.TargetTime = &metav1.Time{Time: first.Status.Backup.CompletedAt.Add(time.Second)}
	for o, stop := range map[*serviceOperation]kube.Fields{
		whole: {"backupID": first.Status.Backup.ID, "targetImmediate": true},
		timed: {"backupID": first.Status.Backup.ID, "targetTime": timed.Spec.Restore.TargetTime.UTC().Format(time.RFC3339)},
	} {
		result := r.succeeds(t, o).Status.Result
		target := r.awaitServiceCondition(t, result[v1alpha1.ResultTargetName], v1alpha1.ConditionReady, metav1.ConditionTrue, "")
		check(t, expectEqual(string(v1alpha1.DeletionRetain), result[v1alpha1.ResultTargetDeletionPolicy]))

		engine := r.cluster.engineOf(t, target)
		archives.Insert(archiveOf(engine))
		recovery, _, _ := unstructured.NestedMap(engine.Object, "spec", "bootstrap", "recovery")
		check(t, expectEqual(kube.Fields{"database": "shop", "owner": "clerk", "stop": stop},
			kube.Fields{"database": recovery["database"], "owner": recovery["owner"], "stop": recovery["recoveryTarget"]}))
		sources, _, _ := unstructured.NestedSlice(engine.Object, "spec", "externalClusters")
		source, _ := sources[0].(kube.Fields)
		check(t, expectEqual(first.Status.Recovery.ArchivePath, archiveOf(&kube.Object{Object: kube.Fields{"spec": kube.Fields{"backup": source}}})))
		eventually(t, "the source's keys are taken back", func() error {
			_, err := r.cluster.tenant.kube.CoreV1().Secrets(target.Status.InstanceNamespace).Get(t.Context(), families.RestoreKeysSecret, metav1.GetOptions{})
			return expectEqual(true, apierrors.IsNotFound(err))
		})
	}
	if archives.Len() != 4 {
		t.Errorf("four engines write to %v", sets.List(archives))
	}
	r.isRejected(t, newRestore(first, "fourth"), v1alpha1.ReasonPlanQuotaExceeded)
}
