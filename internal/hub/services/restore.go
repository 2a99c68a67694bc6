package services

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A RestoreToNew is reconciled with the placement of its source, because that one reads
// the recovery credential. The service that it creates, its target, is placed like any other.

// observeRestore fills in.Restore, and returns the target to create if it does not exist yet.
func (j *operationsJob) observeRestore(ctx context.Context, o *operation.Operation, in *operation.Inputs) (*v1alpha1.ManagedService, error) {
	request, restore := o.Spec.Restore, &in.Restore
	var err error
	if restore.Target, err = apiresult.Found(j.api.ManagedServices(j.Namespace).Get(ctx, request.Target.Name, metav1.GetOptions{})); err != nil {
		return nil, err
	}
	restore.Credential = j.Instance.Actions.Recovery
	if operation.MadeBy(o, restore.Target) {
		// The target may be waiting for the credential.
		j.loop.Add(keyOf(restore.Target))
		return nil, nil
	}

	input := operation.RestoreInput{Source: backupSource(j.scope), Catalog: catalogOf(j.Cache, request.Target.PlanRef.Name), Now: j.Now}
	if input.Backup, err = apiresult.Found(j.api.ServiceBackups(j.Namespace).Get(ctx, request.BackupRef.Name, metav1.GetOptions{})); err != nil {
		return nil, err
	}
	if in.Plan == nil && input.Catalog.Plan != nil {
		in.Plan = &input.Catalog.Plan.Spec
	}
	target, refused := operation.Target(o, input)
	switch {
	case refused != nil:
		restore.Refused = refused
	case restore.Target != nil:
		restore.Refused = refusal.New(v1alpha1.ReasonInvalidParameters, "A service named %s exists. Choose another spec.restore.target.name.", target.Name)
	default:
		err = j.predictTarget(ctx, target, input.Source.Plane, restore)
	}
	return target, err
}

// predictTarget keeps a restore from creating a service that could not be placed.
func (j *operationsJob) predictTarget(ctx context.Context, target *v1alpha1.ManagedService, source *v1alpha1.ServiceDataPlane, restore *operation.Restore) error {
	project := j.Disposition.Spec.Project.UID
	book, err := j.Ledger.Of(ctx, project)
	if err != nil {
		return err
	}
	reservation, refused := placement.Decide(placementInput(j.Cache, j.Management, target, project, book))
	switch {
	case refused != nil && placement.RefusesAcceptance(refused):
		restore.Refused = refusal.New(refused.Reason, "The target is refused. %s", refused.Message)
	case refused != nil:
		restore.Waiting = refused
	case source.Status.Registration.Phase == v1alpha1.RegistrationRevoking:
		restore.Waiting = refusal.New(v1alpha1.ReasonDataPlaneRevoking, "No operation starts while the consent of the source's cluster is withdrawn.")
	case !placement.BackupAdmissionReady(j.Cache.Planes.Get("", reservation.DataPlane)):
		restore.Waiting = refusal.New(v1alpha1.ReasonBackupAdmissionNotReady,
			"The restore waits for the condition %s. See: kubectl get dataplane %s -o yaml", v1alpha1.ConditionBackupAdmissionReady, reservation.DataPlane)
	}
	return nil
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
		v1alpha1.ResultTargetName:           created.Name,
		v1alpha1.ResultTargetUID:            string(created.UID),
		v1alpha1.ResultTargetDeletionPolicy: string(created.Spec.DeletionPolicy),
	}, nil, nil
}
