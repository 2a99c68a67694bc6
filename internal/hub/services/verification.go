package services

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// scratchRetention is how long the disposition of a destroyed scratch service stays. Daily ones would soon be all that a Project may have.
const scratchRetention = 24 * time.Hour

// recordVerification copies what a VerifyBackup has seen to its backup, before the operation finishes.
func (j *operationsJob) recordVerification(ctx context.Context, o *operation.Operation) error {
	seen, client := operation.VerificationOf(o), j.api.ServiceBackups(j.Namespace)
	if seen == nil {
		return nil
	}
	record, err := apiresult.Found(client.Get(ctx, o.Status.Result[v1alpha1.ResultBackupName], metav1.GetOptions{}))
	if err != nil || record == nil {
		return err
	}
	return apiresult.IgnoreNotFound(apiresult.Update(ctx, &record, client.UpdateStatus, func(b *v1alpha1.ServiceBackup) {
		b.Status.Verification = seen
		backup.SetRestorable(b, j.backupSource(b), j.Now)
	}))
}

// scheduleVerification creates the VerifyBackup that is due, and then records that it has.
func (j *operationsJob) scheduleVerification(ctx context.Context) error {
	next, due := operation.ScheduledVerification(j.Service, j.Deployment, j.all)
	if next == nil {
		return nil
	}
	if due.After(j.Now) {
		j.requeueIn(due.Sub(j.Now))
		return nil
	}
	if _, err := j.api.ServiceOperations(j.Namespace).Create(ctx, next, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return j.updateDeploymentStatus(ctx, func(status *v1alpha1.ServiceDeploymentStatus) {
		status.VerificationScheduledAt = &metav1.Time{Time: j.Now}
	})
}

// expireScratch deletes a scratch service that its operation no longer needs, however that has ended.
func expireScratch(ctx context.Context, s *scope) error {
	if s.Service == nil || !s.Service.Spec.Scratch() || s.Service.DeletionTimestamp != nil {
		return nil
	}
	o, err := apiresult.Found(s.api.ServiceOperations(s.Namespace).Get(ctx, s.Service.Spec.RestoreFrom.Operation.Name, metav1.GetOptions{}))
	if err != nil || operation.NeedsScratch(o, s.Service) {
		return err
	}
	if err := s.api.ManagedServices(s.Namespace).Delete(ctx, s.ID.Name, *metav1.NewPreconditionDeleteOptions(string(s.ID.UID))); err != nil {
		return err
	}
	return errEnqueued
}
