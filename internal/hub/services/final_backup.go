package services

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// SnapshotAndDelete takes two instructions under one sequence number. The first
// lets the runner take the final backup. The second lets it destroy, and is sent
// only once that backup has a ServiceBackup that can be restored.

const (
	// finalBackupRecheck paces the look at a quota or policy, whose change signals nothing to the hub.
	finalBackupRecheck = 5 * time.Second
	// clockSkew is allowed between the hub and the management cluster.
	clockSkew = time.Minute
)

// prepareFinalBackup says why the first instruction must wait. That one fences the
// instance for good, so it is withheld while its backup is bound to be of no use.
func (s *pass) prepareFinalBackup(ctx context.Context) (*refusal.Refusal, error) {
	spec := s.Deployment.Spec
	if !s.mayDestroy() || s.Service.Spec.DeletionPolicy != v1alpha1.DeletionSnapshotAndDelete || spec.Deletion != nil || spec.Configuration.Backup == nil {
		return nil, nil
	}
	claim := spec.Catalog.Plan.Backup.ObjectBucketClaimName
	bucket := s.readBucket(ctx, claim)
	if bucket == "" {
		return holdDeletion("%s: the final backup needs the ObjectBucketClaim %s, which is missing or not Bound. Create it", v1alpha1.ReasonBucketClaimMissing, claim), nil
	}
	// A new claim has new keys, which the runner gives to the engine with a revision.
	if was := meta.FindStatusCondition(s.Service.Status.Conditions, v1alpha1.ConditionBackupReady); bucket != spec.Bucket ||
		(was != nil && was.Reason == v1alpha1.ReasonBucketClaimMissing && s.Instance.Status.AppliedRevision == spec.Revision) {
		spec.Bucket, spec.Sequence, spec.Revision = bucket, spec.Sequence+1, spec.Revision+1
		if err := s.writeDeployment(ctx, spec); err != nil {
			return nil, err
		}
	}
	if runner := s.Instance.Status; 0 < runner.AppliedRevision && runner.AppliedRevision < spec.Revision && runner.Refused == "" &&
		(runner.Waiting == "" || runner.Waiting == protocol.ReasonBackupKeysMissing) {
		return holdDeletion("The final backup starts once the runner has applied the newest settings. Wait"), nil
	}

	trial := protocol.PublishedBackup{Key: protocol.FinalBackup(spec.Sequence + 1), Phase: protocol.BackupPending}
	_, err := s.Client.ServicesV1alpha1().ServiceBackups(s.Namespace).Create(ctx,
		backup.New(trial, spec, s.Disposition.Spec, s.Now), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return s.recordRefused(), nil
	}
	return nil, err
}

// confirmFinalBackup records the second instruction. It reads the record and the bucket claim uncached.
func (s *pass) confirmFinalBackup(ctx context.Context) error {
	if !s.live() || s.Deployment == nil || !deployment.AwaitsFinalBackup(s.Deployment.Spec) || !s.mayDestroy() {
		return nil
	}
	spec := *s.Deployment.Spec.DeepCopy()
	key := protocol.FinalBackup(spec.Sequence)
	if s.Instance.Status.Publication.Find(key).Phase != protocol.BackupCompleted {
		return nil
	}
	record, err := found(s.Client.ServicesV1alpha1().ServiceBackups(s.Namespace).Get(ctx, backup.Name(s.ID, key), metav1.GetOptions{}))
	if err != nil {
		return err
	}
	if record == nil || record.Spec.ServiceUID != s.ID.UID {
		s.DeletionHeld = s.recordRefused()
		return nil
	}
	bucket, presence, err := s.Management.ReadBucket(ctx, s.Namespace, spec.Catalog.Plan.Backup.ObjectBucketClaimName)
	if err != nil {
		return err
	}
	source := s.backupSource()
	if presence != observed.Present || bucket.Name != spec.Bucket || source.ClaimCreated.After(spec.Deletion.At.Add(clockSkew)) {
		source.Claim = observed.Absent
	}
	if refused := backup.Unrestorable(record, source, s.Now); refused != nil {
		s.revisitIn(missingBucketInterval)
		s.DeletionHeld = holdDeletion("The final backup cannot be restored, so nothing is destroyed. %s Wait for the runner to retain the instance", refused.Error())
		return nil
	}
	spec.Deletion.FinalBackup = record.Name
	return s.writeDeployment(ctx, spec)
}

// mayDestroy means that the tenant has deleted the service, and that its cluster takes instructions.
func (s *pass) mayDestroy() bool {
	return s.circumstances().Cause() == disposition.CauseServiceDeleted && s.planeActive() && s.Watched
}

func (s *pass) recordRefused() *refusal.Refusal {
	s.revisitIn(finalBackupRecheck)
	return holdDeletion("A quota or policy of the Project refuses the final backup's ServiceBackup, so nothing is destroyed. Allow one more")
}

// holdDeletion completes a message that ends in what the user can do.
func holdDeletion(format string, args ...any) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonDeletionBlocked, format+", "+deployment.OrRetain, args...)
}
