package services

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A restore belongs to its source's placement, which reads the recovery
// credential. The service that it creates is placed like any other.

// observeRestore fills w.Restore, and returns the service to create while there is none yet.
func (s *pass) observeRestore(ctx context.Context, o *operation.Operation, w *operation.World) (*v1alpha1.ManagedService, error) {
	request, restore := o.Spec.Restore, &w.Restore
	var err error
	if restore.Target, err = found(s.services.Get(ctx, request.Target.Name, metav1.GetOptions{})); err != nil {
		return nil, err
	}
	if s.Disposition != nil {
		restore.Credential = s.Connector.Instance(s.Disposition.Spec.DataPlane, s.ID.UID).Actions.Recovery
	}
	if operation.MadeBy(o, restore.Target) {
		// It may be waiting for the credential.
		s.wakeService(restore.Target)
		return nil, nil
	}

	input := operation.RestoreInput{Source: s.backupSource(), Catalog: catalogOf(s.Cache, request.Target.PlanRef.Name), Now: s.Now}
	if input.Backup, err = found(s.Client.ServicesV1alpha1().ServiceBackups(s.Namespace).Get(ctx, request.BackupRef.Name, metav1.GetOptions{})); err != nil {
		return nil, err
	}
	if w.Plan == nil && input.Catalog.Plan != nil {
		w.Plan = &input.Catalog.Plan.Spec
	}
	target, refused := operation.Target(o, input)
	switch {
	case refused != nil:
		restore.Refused = refused
	case restore.Target != nil:
		restore.Refused = refusal.New(v1alpha1.ReasonInvalidParameters, "A service named %s exists. Choose another spec.restore.target.name.", target.Name)
	default:
		err = s.predictTarget(ctx, target, input.Source.Plane, restore)
	}
	return target, err
}

// predictTarget keeps a restore from creating a service that could not be placed.
func (s *pass) predictTarget(ctx context.Context, target *v1alpha1.ManagedService, source *v1alpha1.ServiceDataPlane, restore *operation.Restore) error {
	project := s.Disposition.Spec.Project.UID
	book, err := s.Ledger.Of(ctx, project)
	if err != nil {
		return err
	}
	reservation, refused := placement.Decide(placementInput(s.Cache, s.Management, target, project, book))
	switch {
	case refused != nil && placement.RefusesAcceptance(refused):
		restore.Refused = refusal.New(refused.Reason, "The target is refused. %s", refused.Message)
	case refused != nil:
		restore.Waiting = refused
	case source.Status.Registration.Phase == v1alpha1.RegistrationRevoking:
		restore.Waiting = refusal.New(v1alpha1.ReasonDataPlaneRevoking, "No operation starts while the consent of the source's cluster is withdrawn.")
	case !attested(s.Cache.Planes.Get("", reservation.DataPlane)):
		restore.Waiting = refusal.New(v1alpha1.ReasonBackupAdmissionNotReady,
			"The restore waits for the condition %s. See: kubectl get dataplane %s -o yaml", v1alpha1.ConditionBackupAdmissionReady, reservation.DataPlane)
	}
	return nil
}

// createTarget returns the operation's result, or why there can be none.
func (s *pass) createTarget(
	ctx context.Context, o *operation.Operation, target *v1alpha1.ManagedService, restore operation.Restore,
) (result map[string]string, refused *refusal.Refusal, err error) {
	created := restore.Target
	if !operation.MadeBy(o, created) {
		if restore.Refused != nil {
			return nil, restore.Refused, nil
		}
		if created, err = s.services.Create(ctx, target, metav1.CreateOptions{}); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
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

// restoreKeys passes the source's recovery credential on, from memory, until the runner has it.
func (s *pass) restoreKeys() *remote.BackupKeys {
	source := s.Deployment.Spec.Restore
	if source == nil || cmp.Or(s.Deployment.Status.AppliedSequence, s.Instance.Status.AppliedSequence) > 0 {
		return nil
	}
	if read := s.Connector.Instance(source.DataPlane, source.Service.UID).Actions; read.Recovery == observed.Present {
		return &read.RecoveryKeys
	}
	return nil
}
