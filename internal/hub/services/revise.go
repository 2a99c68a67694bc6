package services

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/hub/services/status"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// revisionJob records the revision that a service's spec asks for, and marks a new placement as dispatched.
type revisionJob struct {
	*scope
	decided status.Decisions
	bucket  bucket
}

func (j *revisionJob) run(ctx context.Context) (err error) {
	if j.Deployment == nil {
		j.decided.Refused, err = j.firstRevision(ctx)
	} else {
		j.decided.Refused, err = j.nextRevision(ctx)
	}
	if err != nil || j.Dispatched() || j.Deployment == nil || !j.PlaneActive() {
		return err
	}
	// This write and that of the outcome Withdrawn are both conditional on the disposition as
	// it was read. So only one of them succeeds, even if a paused former leader makes the other.
	return j.updateDispositionStatus(ctx, func(status *v1alpha1.ServiceDispositionStatus) { status.DispatchedAt = &metav1.Time{Time: j.Now} })
}

func (j *revisionJob) firstRevision(ctx context.Context) (*refusal.Refusal, error) {
	entries := catalogOf(j.Cache, j.Disposition.Spec.Plan).For(j.Service.Spec)
	if refused := entries.Usable(j.Disposition.Spec.Plan); refused != nil {
		return refused, nil
	}
	unrevised := deployment.Unrevised(j.Disposition.Spec)
	unrevised.BackupMethod = entries.Bundle.Spec.BackupMethod
	return j.revise(ctx, unrevised, entries.Pinned())
}

func (j *revisionJob) nextRevision(ctx context.Context) (*refusal.Refusal, error) {
	if !wantsCatalog(j.Service) {
		j.decided.CatalogUpdate = j.catalogUpdate()
	} else if err := j.adoptCatalog(ctx); err != nil {
		return nil, err
	}
	refused, err := j.revise(ctx, j.Deployment.Spec, j.Deployment.Spec.Catalog)
	if err == nil {
		err = j.autoGrow(ctx)
	}
	return refused, err
}

// awaitWindow returns the time until which a restart must wait, and asks for a reconcile then. It is zero if the restart need not wait.
func (j *revisionJob) awaitWindow(spec deployment.Spec) time.Time {
	opens := deployment.RestartAt(spec, j.Service.Spec, j.Instance.Status, j.Now)
	if !opens.IsZero() {
		j.requeueIn(opens.Sub(j.Now))
	}
	return opens
}

func (s *scope) storage(current deployment.Spec, b bucket) deployment.Storage {
	return deployment.Storage{Bucket: b.name, Claim: b.claim, Expands: s.CanExpand(current.Configuration.Size.StorageClass)}
}

// autoGrow charges the ledger for larger volumes, and then records their size.
func (j *revisionJob) autoGrow(ctx context.Context) error {
	next := j.Deployment.Spec
	size, before := deployment.Growth(next, j.Service.Spec, j.Instance.Status.Engine), next.Configuration.Size
	withinPlan := catalog.CheckAutoGrow(j.Service.Spec, next.Catalog.Plan) == nil
	if size == nil || !j.TakesChanges() || !withinPlan {
		return nil
	}
	if !j.CanExpand(before.StorageClass) {
		j.decided.GrowthRefused = refusal.New(v1alpha1.ReasonStorageNotExpandable, "The storage class %s is not known to grow a volume.", before.StorageClass)
		return nil
	}
	deployment.Resize(&next, v1alpha1.SizeOverrides{Storage: size})
	if err := growReservation(ctx, j.scope, deployment.Charge(next)); errors.As(err, &j.decided.GrowthRefused) {
		j.requeueIn(operation.CapacityRecheck)
		return nil
	} else if err != nil {
		return err
	}
	if err := j.amendDeployment(ctx, next); err != nil {
		return err
	}
	j.Events.Eventf(j.Service, corev1.EventTypeNormal, v1alpha1.ReasonStorageGrown, "The volumes are filling, and grow from %s to %s", before.Storage.String(), size.String())
	return nil
}

// revise reserves any growth, and then records the revision. It records nothing outside
// an Active registration, and no edit of a placed service while its cluster is not watched.
func (j *revisionJob) revise(ctx context.Context, current deployment.Spec, pinned v1alpha1.PinnedCatalog) (*refusal.Refusal, error) {
	j.bucket = j.readBucket(ctx, pinned.Plan.Backup.ObjectBucketClaimName)
	storage, asked := j.storage(current, j.bucket), j.Service.Spec
	next, refused := deployment.Revise(current, asked, pinned, storage, j.Now)
	j.decided.FitsStatedSize = refused != nil && current.Revision > 0 && deployment.FitsStatedSize(current, asked, j.Now)
	if (refused == nil || j.decided.FitsStatedSize) && j.Dispatched() && !asked.Maintenance.ApplyImmediately {
		if rest, paths := deployment.WithoutRestart(current, asked); len(paths) > 0 && !j.awaitWindow(current).IsZero() {
			var restRefused *refusal.Refusal
			next, restRefused = deployment.Revise(current, rest, pinned, storage, j.Now)
			refused, j.decided.WaitingParameters = cmp.Or(refused, restRefused), paths
		}
	}
	outdated := deployment.Outdated(current, j.Service)
	if refused = cmp.Or(outdated, refused); refused != nil {
		if !j.TakesChanges() {
			return refused, nil
		}
		// The instance runs on with its last revision, or with the part of the spec that does not wait for a Resize. Its backups must follow the bucket.
		if outdated != nil || next.Sequence == current.Sequence {
			next = deployment.Rebucketed(current, storage, j.Now)
		}
		return refused, j.writeDeployment(ctx, next)
	}
	if next.Sequence != current.Sequence {
		if !j.PlaneActive() || (current.Revision > 0 && !j.Watched) {
			return nil, nil
		}
		if err := growReservation(ctx, j.scope, deployment.Charge(next)); errors.As(err, &refused) {
			return refused, nil
		} else if err != nil {
			return nil, err
		}
		if err := j.writeDeployment(ctx, next); err != nil {
			return nil, err
		}
	}
	j.decided.Satisfied = true
	return nil, nil
}
