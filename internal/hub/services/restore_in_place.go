package services

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// observeInPlace fills in.Restore for a RestoreInPlace. The grant rests on it, so the backup records are read uncached.
func (j *operationsJob) observeInPlace(ctx context.Context, o *operation.Operation, in *operation.Inputs) error {
	if in.Deployment == nil || in.Gone != nil {
		return nil //nolint:nilerr // The operation shows the refusal.
	}
	records, err := j.readBackups(ctx)
	if err != nil {
		return err
	}
	restore, safety := &in.Restore, backup.Name(deployment.Origin(*in.Deployment), protocol.ManualBackup(o.UID))
	if slices.ContainsFunc(records, func(b *v1alpha1.ServiceBackup) bool {
		return b.Name == safety && backup.Unrestorable(b, j.backupSource(b), j.Now) == nil
	}) {
		restore.SafetyBackup = safety
	}
	if deployment.ReplacedBy(*in.Deployment, o.UID) {
		return nil
	}
	if point := j.choosePoint(ctx, o, records, restore); restore.Refused == nil {
		restore.Source, restore.Refused = operation.InPlaceSource(o, point, *in.Deployment)
		restore.Waiting = cmp.Or(restore.Waiting, j.cannotRestoreOn(in.Deployment.DataPlane, true))
	}
	return nil
}

// proceedInPlace records a Running RestoreInPlace's next step.
func (j *operationsJob) proceedInPlace(ctx context.Context, i int, in operation.Inputs) error {
	err := j.recordChange(ctx, operation.NextInPlace(in, j.all[i]))
	if refused, ok := errors.AsType[*refusal.Refusal](err); ok {
		refused = refusal.New(refused.Reason, "Nothing was replaced. The engine cannot be backed up, and there is no room to keep its volumes beside new ones. %s", refused.Message)
		return j.store(ctx, i, operation.Abort(j.all[i], refused, j.Now))
	}
	return err
}

// followReplacement moves the deployment to the engine that the runner has made or upgraded. It comes before that engine's first backup is recorded.
func followReplacement(ctx context.Context, s *scope) error {
	switch {
	case !s.Active() || s.Deployment == nil:
		return nil
	case s.Deployment.Spec.Replacement != nil:
		return s.writeDeployment(ctx, deployment.FollowReplacement(s.Deployment.Spec, s.Instance.Status))
	case s.Deployment.Spec.Upgrade != nil:
		return followUpgrade(ctx, s)
	default:
		return nil
	}
}
