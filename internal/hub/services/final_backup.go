package services

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// SnapshotAndDelete takes two instructions under one sequence number. The first
// lets the runner take the final backup. The second lets it destroy, and is sent
// only once that backup has a ServiceBackup that can be restored.

const (
	// finalBackupRecheck is how often a refused ServiceBackup is tried again. Nothing signals that a quota or policy has changed.
	finalBackupRecheck = 5 * time.Second
	// clockSkew is allowed between the hub and the management cluster.
	clockSkew = time.Minute
)

// prepareFinalBackup says why the first instruction must wait. That instruction fences
// the instance for good, so it is not sent while its backup is certain to be of no use.
func (j *endingJob) prepareFinalBackup(ctx context.Context) (*refusal.Refusal, error) {
	spec := j.Deployment.Spec
	if !j.TakesDeletionGrant() || j.Service.Spec.DeletionPolicy != v1alpha1.DeletionSnapshotAndDelete || spec.Deletion != nil || spec.Configuration.Backup == nil {
		return nil, nil
	}
	claim := spec.Catalog.Plan.Backup.ObjectBucketClaimName
	if j.bucket = j.readBucket(ctx, claim); j.bucket.name == "" {
		return blockDeletion("%s: the final backup needs the ObjectBucketClaim %s, which is missing or not Bound. Create it", v1alpha1.ReasonBucketClaimMissing, claim), nil
	}
	if spec.Hibernated {
		return j.resumeForFinalBackup(ctx)
	}
	// A claim that was created again has new keys, and the engine gets those only with a new revision.
	runner, was := j.Instance.Status, meta.FindStatusCondition(j.Service.Status.Conditions, v1alpha1.ConditionBackupReady)
	claimReturned := was != nil && was.Reason == v1alpha1.ReasonBucketClaimMissing && runner.AppliedRevision == spec.Revision
	if j.bucket.name != spec.Bucket || claimReturned || cmp.Or(spec.BucketClaimUID, j.bucket.claim) != j.bucket.claim {
		spec.Bucket, spec.BucketClaimUID, spec.Sequence, spec.Revision = j.bucket.name, j.bucket.claim, spec.Sequence+1, spec.Revision+1
		if err := j.writeDeployment(ctx, spec); err != nil {
			return nil, err
		}
	}
	behind := 0 < runner.AppliedRevision && runner.AppliedRevision < spec.Revision
	stuck := runner.Refused != "" || (runner.Waiting != "" && runner.Waiting != protocol.ReasonBackupKeysMissing)
	if behind && !stuck {
		return blockDeletion("The final backup starts once the runner has applied the newest settings. Wait"), nil
	}

	trial := backup.New(protocol.PublishedBackup{Key: protocol.FinalBackup(spec.Sequence + 1), Phase: protocol.BackupPending}, spec, j.Disposition.Spec, j.Now)
	_, err := j.api.ServiceBackups(j.Namespace).Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return j.recordRefused(), nil
	}
	return nil, err
}

// resumeForFinalBackup starts a hibernated service, since a deleted one takes no Resume. It returns why the backup must wait.
func (j *endingJob) resumeForFinalBackup(ctx context.Context) (*refusal.Refusal, error) {
	next := j.Deployment.Spec
	next.Hibernated = false
	err := growReservation(ctx, j.scope, deployment.Charge(next))
	if refused, ok := errors.AsType[*refusal.Refusal](err); ok {
		j.requeueIn(operation.CapacityRecheck)
		return blockDeletion("The service is hibernated, and must start for its final backup. %s Make room", refused.Message), nil
	} else if err != nil {
		return nil, err
	}
	return blockDeletion("The service is hibernated, and starts for its final backup. Wait"), j.amendDeployment(ctx, next)
}

// confirmFinalBackup records the second instruction, or says why that must wait. It reads the backup's record and the bucket claim uncached.
func (j *endingJob) confirmFinalBackup(ctx context.Context) (*refusal.Refusal, error) {
	spec := *j.Deployment.Spec.DeepCopy()
	final := protocol.FinalBackup(spec.Sequence)
	if !deployment.AwaitsFinalBackup(spec) || !j.TakesDeletionGrant() || j.Instance.Status.Publication.Find(final).Phase != protocol.BackupCompleted {
		return nil, nil
	}
	record, err := apiresult.Found(j.api.ServiceBackups(j.Namespace).Get(ctx, backup.Name(deployment.Origin(spec), final), metav1.GetOptions{}))
	if err != nil {
		return nil, err
	}
	if record == nil || record.Spec.ServiceUID != j.ID.UID {
		return j.recordRefused(), nil
	}
	current, presence, err := j.Management.ReadBucket(ctx, j.Namespace, spec.Catalog.Plan.Backup.ObjectBucketClaimName)
	if err != nil {
		return nil, err
	}
	source := j.backupSource(record)
	if presence != observed.Present || current.Name != spec.Bucket || source.ClaimCreated.After(spec.Deletion.At.Add(clockSkew)) {
		source.Claim = observed.Absent
	}
	if refused := backup.Unrestorable(record, source, j.Now); refused != nil {
		j.requeueIn(missingBucketInterval)
		return blockDeletion("The final backup cannot be restored, so nothing is destroyed. %s Wait for the runner to retain the instance", refused.Error()), nil
	}
	spec.Deletion.FinalBackup = record.Name
	return nil, j.writeDeployment(ctx, spec)
}

func (j *endingJob) recordRefused() *refusal.Refusal {
	j.requeueIn(finalBackupRecheck)
	return blockDeletion("A quota or policy of the Project refuses the final backup's ServiceBackup, so nothing is destroyed. Allow one more")
}

// blockDeletion takes a message that ends in what the user can do, and adds the alternative of Retain.
func blockDeletion(format string, args ...any) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonDeletionBlocked, format+", "+deployment.OrRetain, args...)
}
