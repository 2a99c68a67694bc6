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
	"github.com/servicehub/servicehub/internal/hub/services/status"
	"github.com/servicehub/servicehub/internal/program/apiresult"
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
	j.decided.CatalogMoved = j.catalogMoved()
	if wantsCatalog(j.Service) {
		if err := j.adoptBackupMethod(ctx); err != nil {
			return nil, err
		}
		if err := j.adoptCatalog(ctx); err != nil {
			return nil, err
		}
	}
	refused, err := j.revise(ctx, j.Deployment.Spec, j.Deployment.Spec.Catalog)
	if err == nil {
		err = j.autoGrow(ctx)
	}
	return refused, err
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
	if err := growReservation(ctx, j.scope, next.Configuration.Size); errors.As(err, &j.decided.GrowthRefused) {
		// Capacity that another service frees does not enqueue this one.
		j.requeueIn(growthRetry)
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

const growthRetry = 30 * time.Second

// revise reserves any growth, and then records the revision. It records nothing outside
// an Active registration, and no edit of a placed service while its cluster is not watched.
func (j *revisionJob) revise(ctx context.Context, current deployment.Spec, pinned v1alpha1.PinnedCatalog) (*refusal.Refusal, error) {
	j.bucket = j.readBucket(ctx, pinned.Plan.Backup.ObjectBucketClaimName)
	storage := deployment.Storage{Bucket: j.bucket.name, Claim: j.bucket.claim, Expands: j.CanExpand(current.Configuration.Size.StorageClass)}
	next, refused := deployment.Revise(current, j.Service.Spec, pinned, storage, j.Now)
	if refused = cmp.Or(deployment.Outdated(current, j.Service), refused); refused != nil {
		// The instance runs on with its last revision, and its backups must follow the bucket.
		if !j.TakesChanges() {
			return refused, nil
		}
		return refused, j.writeDeployment(ctx, deployment.Rebucketed(current, storage, j.Now))
	}
	if next.Sequence != current.Sequence {
		if !j.PlaneActive() || (current.Revision > 0 && !j.Watched) {
			return nil, nil
		}
		if err := growReservation(ctx, j.scope, next.Configuration.Size); errors.As(err, &refused) {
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

func wantsCatalog(service *v1alpha1.ManagedService) bool {
	return metav1.HasAnnotation(service.ObjectMeta, v1alpha1.AnnotationAdoptCatalog)
}

// adoptCatalog pins the service to the current plan and class, and then removes the annotation that asked for it.
// It reads them uncached, because an operator often edits the catalog and annotates the service at the same time.
func (j *revisionJob) adoptCatalog(ctx context.Context) (err error) {
	plan, planErr := apiresult.Found(j.api.ManagedServicePlans().Get(ctx, j.Service.Spec.PlanRef.Name, metav1.GetOptions{}))
	class, classErr := apiresult.Found(j.api.ManagedServiceClasses().Get(ctx, j.Service.Spec.ClassRef.Name, metav1.GetOptions{}))
	if err := cmp.Or(planErr, classErr); err != nil {
		return err
	}

	entries := catalog.Entries{Plan: plan, Class: class}
	switch asked := j.Service.Annotations[v1alpha1.AnnotationAdoptCatalog]; {
	case plan == nil || class == nil:
		j.decided.AdoptionRefused = refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan or its class no longer exists.")
	case asked != "true" && asked != plan.Spec.Revision:
		j.decided.AdoptionRefused = refusal.New(v1alpha1.ReasonPlanNotEntitled, "The annotation names a revision that the plan no longer has.")
	case !entries.Is(j.Deployment.Spec.Catalog):
		j.decided.AdoptionRefused, err = j.revise(ctx, j.Deployment.Spec, entries.Pinned())
	}
	if j.decided.CatalogMoved = !entries.Is(j.Deployment.Spec.Catalog); err != nil || j.decided.CatalogMoved {
		return err
	}
	return j.updateService(ctx, func(service *v1alpha1.ManagedService) { delete(service.Annotations, v1alpha1.AnnotationAdoptCatalog) })
}

// adoptBackupMethod moves the service to the backup method of its family's bundle.
func (j *revisionJob) adoptBackupMethod(ctx context.Context) error {
	if !j.TakesChanges() {
		return nil
	}
	next := j.Deployment.Spec
	bundle, err := apiresult.Found(j.api.ServiceFamilyBundles().Get(ctx, next.Catalog.Class.Family, metav1.GetOptions{}))
	if err != nil || bundle == nil {
		return err
	}
	next.BackupMethod = bundle.Spec.BackupMethod
	return j.amendDeployment(ctx, next)
}
