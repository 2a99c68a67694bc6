package services

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A restore is reconciled with the placement of its source, though it needs nothing of that but the backup records.
// The service that a RestoreToNew or a VerifyBackup creates, its target, is placed like any other.

// observeRestore fills in.Restore, and returns the target to create if the operation has one that does not exist yet.
func (j *operationsJob) observeRestore(ctx context.Context, o *operation.Operation, in *operation.Inputs) (*v1alpha1.ManagedService, error) {
	if o.Spec.Type == v1alpha1.OperationRestoreInPlace {
		return nil, j.observeInPlace(ctx, o, in)
	}
	restore := &in.Restore
	var err error
	if restore.Target, err = apiresult.Found(j.api.ManagedServices(j.Namespace).Get(ctx, operation.AskedTarget(o).Name, metav1.GetOptions{})); err != nil {
		return nil, err
	}
	if operation.MadeBy(o, restore.Target) || o.Status.Phase == v1alpha1.OperationRunning {
		return nil, nil
	}
	records, err := j.readBackups(ctx)
	if err != nil {
		return nil, err
	}
	point := j.choosePoint(ctx, o, records, restore)
	if restore.Refused != nil {
		in.Plan = nil
		return nil, nil //nolint:nilerr // The operation shows the refusal.
	}

	plan := operation.TargetPlan(o, point.Record)
	if in.Plan == nil || o.Spec.Type == v1alpha1.OperationRestoreToNew {
		in.Plan = planNamed(j.Cache, plan)
	}
	target, refused := operation.Target(o, point, catalogOf(j.Cache, plan))
	switch {
	case refused != nil:
		restore.Refused = refused
	case restore.Target != nil && restore.Target.DeletionTimestamp != nil:
		restore.Waiting = refusal.New(v1alpha1.ReasonPredecessorUnresolved, "The restore starts when the service %s has been deleted.", target.Name)
	case restore.Target != nil:
		restore.Refused = refusal.New(v1alpha1.ReasonInvalidParameters,
			"A service named %s exists. Choose another spec.restore.target.name, delete that service first, or use RestoreInPlace.", target.Name)
	case point.Source.Disposition != nil && point.Source.Disposition.Status.Unresolved():
		restore.Waiting = refusal.New(v1alpha1.ReasonPredecessorUnresolved,
			"The source may still run, and holds its name. The restore starts when that is free. To adopt the instance instead, or to free the name, see: kubectl get disposition %s -o yaml",
			point.Source.Disposition.Name)
	default:
		err = j.predictTarget(ctx, target, point.Source.Disposition, restore)
	}
	return target, err
}

// readBackups lists the records of the placement's instance, uncached.
func (j *operationsJob) readBackups(ctx context.Context) ([]*v1alpha1.ServiceBackup, error) {
	list, err := j.api.ServiceBackups(j.Namespace).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.serviceRef.name", j.ID.Name).String()})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(apiresult.Pointers(list.Items), func(b *v1alpha1.ServiceBackup) bool {
		return b.Spec.InstanceUID() != j.instanceUID() && b.Spec.ServiceUID != j.ID.UID
	}), nil
}

// choosePoint returns a point unless it sets restore.Refused.
func (j *operationsJob) choosePoint(ctx context.Context, o *operation.Operation, records []*v1alpha1.ServiceBackup, restore *operation.Restore) backup.Point {
	point, refused := backup.Choose(operation.RequestOf(o), records, j.backupSource, j.Now)
	if refused != nil && !operation.AwaitsWindow(o, point, j.Now) {
		restore.Refused = refused
		return backup.Point{}
	}
	restore.Waiting, restore.KeysRead = refused, j.archiveKeys(ctx, point.Source.ClaimName, point.Record.Status.Recovery.ArchivePath) != nil
	return point
}

// predictTarget keeps a restore from creating a service that could not be placed. Among several clusters it takes the source's.
func (j *operationsJob) predictTarget(ctx context.Context, target *v1alpha1.ManagedService, source *v1alpha1.ServiceDisposition, restore *operation.Restore) error {
	project, presence, err := findProject(ctx, j.Management, j.Namespace)
	if err != nil || presence != observed.Present {
		restore.Waiting = refusal.New(v1alpha1.ReasonProjectDeleted, "The Project is being deleted.")
		return err
	}
	book, err := j.Ledger.Of(ctx, project.UID)
	if err != nil {
		return err
	}
	reservation, refused := placement.Decide(placementInput(j.Cache, j.Management, target, project.UID, book))
	if refused != nil && refused.Reason == v1alpha1.ReasonClusterAmbiguous {
		refused = refusal.New(refused.Reason, "Several clusters could run the new service. Cancel this operation, and ask again with spec.restore.target.placement.clusterRef.")
		if source != nil && j.Management.Bound(j.Namespace, source.Spec.Binding) != observed.Absent {
			target.Spec.Placement.DataPlaneRef = &v1alpha1.NameReference{Name: source.Spec.DataPlane}
			reservation, refused = placement.Decide(placementInput(j.Cache, j.Management, target, project.UID, book))
		}
	}
	switch {
	case refused != nil && placement.RefusesAcceptance(refused):
		restore.Refused = refusal.New(refused.Reason, "The target is refused. %s", refused.Message)
	case refused != nil:
		restore.Waiting = cmp.Or(restore.Waiting, refused)
	default:
		restore.Waiting = cmp.Or(restore.Waiting, j.cannotRestoreOn(reservation.DataPlane, target.Spec.RestoreFrom.ToEnd))
	}
	return nil
}

// cannotRestoreOn says why a plane takes no restore now. A runner that ignored part of the instruction would restore less than was asked.
func (j *operationsJob) cannotRestoreOn(plane string, needsCurrentRunner bool) *refusal.Refusal {
	report := j.Connector.Plane(plane).Report
	return cmp.Or(
		refusal.Unless(placement.BackupAdmissionReady(j.Cache.Planes.Get("", plane)), v1alpha1.ReasonBackupAdmissionNotReady,
			"The restore waits for the condition %s. See: kubectl get dataplane %s -o yaml", v1alpha1.ConditionBackupAdmissionReady, plane),
		refusal.Unless(!needsCurrentRunner || report != nil && report.Recovers, v1alpha1.ReasonDataPlaneDegraded,
			"This kind of restore starts when the cluster's runner has been upgraded, and has reported. Ask an operator."),
	)
}

// createTarget returns the operation's result, or why there can be none.
func (j *operationsJob) createTarget(
	ctx context.Context, o *operation.Operation, target *v1alpha1.ManagedService, restore operation.Restore,
) (result map[string]string, refused *refusal.Refusal, err error) {
	created := restore.Target
	if !operation.MadeBy(o, created) {
		if restore.Refused != nil {
			return nil, restore.Refused, nil
		}
		if created, err = j.api.ManagedServices(j.Namespace).Create(ctx, target, metav1.CreateOptions{}); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			return nil, refusal.New(v1alpha1.ReasonPlanQuotaExceeded, "A quota or policy of the Project refuses the new service."), nil
		} else if err != nil {
			return nil, nil, err
		}
	}
	return map[string]string{
		v1alpha1.ResultBackupName:           created.Spec.RestoreFrom.Backup.Name,
		v1alpha1.ResultTargetName:           created.Name,
		v1alpha1.ResultTargetUID:            string(created.UID),
		v1alpha1.ResultTargetDeletionPolicy: string(created.Spec.DeletionPolicy),
	}, nil, nil
}
