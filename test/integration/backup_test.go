package integration

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// serviceRig is a cluster with the service "orders", for the tests of backups and restores.
type serviceRig struct {
	*project
	cluster *cluster
	service *v1alpha1.ManagedService
}

func TestBackupsAndRestores(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	r := &serviceRig{project: p, cluster: p.activeCluster(t, "db")}
	asked := p.newService("orders", "db")
	asked.Spec.Parameters = apitest.JSON(`{"database":"shop","owner":"clerk","backup":{"schedule":"0 1 * * 0"}}`)
	p.createService(t, asked)
	r.service = p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "")

	// Each leaves the rig as the next one needs it.
	_ = t.Run("a record holds what a restore by hand needs", r.recordsItsSchedule) &&
		t.Run("failing archiving shows under a healthy engine", r.showsFailingArchiving) &&
		t.Run("a stuck backup ends by its deadline", r.abandonsAStuckBackup) &&
		t.Run("a restore that cannot work is refused", r.refusesRestores) &&
		t.Run("a restore that never ends fails by its deadline", r.abandonsAStuckRestore) &&
		t.Run("a backup outlives its service, and no archive is used twice", r.restoresAfterTheSource) &&
		t.Run("a missing bucket claim has a name", r.namesAMissingClaim)
}

func (r *serviceRig) recordsItsSchedule(t *testing.T) {
	schedule := r.cluster.awaitObject(t, crds.ScheduledBackup, r.service.Status.InstanceNamespace, "orders")
	check(t, expectEqual("0 0 1 * * 0", kube.String(schedule, "spec", "schedule")))
	last := r.awaitService(t, "orders", "names its first backup", func(s *v1alpha1.ManagedService) error {
		return expectEqual(true, s.Status.LastBackup != nil)
	}).Status.LastBackup
	record := r.awaitRestorable(t, last.Name, v1alpha1.ReasonBackupAvailable)
	check(t, expectEqual(v1alpha1.BackupScheduled, record.Spec.Origin))
	claim, err := r.env.objects.Get(t.Context(), crds.BucketClaim, r.name, "db-backups")
	check(t, err)
	recovery := record.Status.Recovery
	check(t, expectEqual(true, parameters.Equal(r.service.Spec.Parameters, recovery.Parameters)))
	recovery.Parameters, recovery.UsedStorage = nil, nil
	check(t, expectEqual(v1alpha1.BackupRecovery{
		RetainUntil: &metav1.Time{Time: last.CompletedAt.Add(7 * 24 * time.Hour)},
		Family:      family, Format: "barman-cloud", Endpoint: "https://s3.example.com",
		ArchivePath:   archiveOf(r.cluster.engineOf(t, r.service)),
		EngineVersion: "17.12", Database: "shop", Owner: "clerk",
		BucketClaim: &v1alpha1.Incarnation{Name: "db-backups", UID: claim.GetUID()}, Size: &r.service.Status.EffectiveConfiguration.Size,
	}, recovery))
}

// archiveOf returns the path of the archive that an engine writes to.
func archiveOf(engine *kube.Object) string {
	store := func(field string) string { return kube.String(engine, "spec", "backup", "barmanObjectStore", field) }
	return store("destinationPath") + "/" + store("serverName")
}

func (r *serviceRig) showsFailingArchiving(t *testing.T) {
	resume := r.cluster.pauseEngine(t)
	check(t, r.cluster.tenant.objects.SetStatus(t.Context(), r.cluster.engineOf(t, r.service), kube.Fields{"conditions": []kube.Fields{{
		"type": "ContinuousArchiving", "status": "False", "reason": "ContinuousArchivingFailing", "message": "exit status 4", "lastTransitionTime": metav1.Now(),
	}}}))
	service := r.awaitServiceCondition(t, "orders", v1alpha1.ConditionBackupReady, metav1.ConditionFalse, string(protocol.ReasonArchivingFailing))
	check(t, hasCondition(service.Status.Conditions, v1alpha1.ConditionEngineReady, metav1.ConditionTrue, ""))
	r.isRejected(t, newOperation(r.service, v1alpha1.OperationBackup, nil), v1alpha1.ReasonBackupPreflightFailed)
	resume()
	r.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
}

// holdBackup starts a Backup operation under a paused engine, and puts its object into a phase. That object and its record have the name returned.
func (r *serviceRig) holdBackup(t *testing.T, phase string) (*serviceOperation, string) {
	o := r.starts(t, newOperation(r.service, v1alpha1.OperationBackup, nil))
	held := r.cluster.awaitObject(t, crds.Backup, r.service.Status.InstanceNamespace, "orders-"+string(protocol.ManualBackup(o.UID)))
	check(t, r.cluster.tenant.objects.SetStatus(t.Context(), held, kube.Fields{"phase": phase}))
	return o, held.GetName()
}

func (r *serviceRig) abandonsAStuckBackup(t *testing.T) {
	for _, phase := range []string{"pending", "running", "walArchivingFailing"} {
		resume := r.cluster.pauseEngine(t)
		stuck, name := r.holdBackup(t, phase)
		r.isRejected(t, newRestore(r.awaitRestorable(t, name, v1alpha1.ReasonBackupNotCompleted), "copy"), v1alpha1.ReasonRestoreSourceInvalid)
		next := r.request(t, newOperation(r.service, v1alpha1.OperationBackup, nil))
		r.awaitOperation(t, next, v1alpha1.OperationPending, v1alpha1.ReasonOperationConflict)
		r.runOutOfTime(t, stuck)
		eventually(t, "the record of the "+phase+" backup has failed", func() error {
			return expectEqual(v1alpha1.BackupFailed, r.awaitRestorable(t, name, v1alpha1.ReasonBackupNotCompleted).Status.Backup.Phase)
		})
		if _, err := r.cluster.tenant.objects.Get(t.Context(), crds.Backup, r.service.Status.InstanceNamespace, name); !apierrors.IsNotFound(err) {
			t.Errorf("the %s backup still holds up the operator: %v", phase, err)
		}
		resume()
		r.awaitOperation(t, next, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
	}
	r.cluster.pauseEngine(t)
	failed, _ := r.holdBackup(t, "failed")
	r.awaitOperation(t, failed, v1alpha1.OperationFailed, v1alpha1.ReasonAdapterFailed)
}

func (r *serviceRig) namesAMissingClaim(t *testing.T) {
	record := r.backUp(t, r.service)
	check(t, r.env.objects.In(crds.BucketClaim, r.name).Delete(t.Context(), "db-backups", metav1.DeleteOptions{}))
	r.awaitServiceCondition(t, "orders", v1alpha1.ConditionBackupReady, metav1.ConditionFalse, v1alpha1.ReasonBucketClaimMissing)
	r.awaitRestorable(t, record.Name, v1alpha1.ReasonBucketClaimMissing)
	r.isRejected(t, newOperation(r.service, v1alpha1.OperationBackup, nil), v1alpha1.ReasonBackupPreflightFailed)
}
