package services

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// revise records the revision that the service's spec asks for, after reserving any growth.
func (s *pass) revise(ctx context.Context) error {
	if !s.live() || s.Service == nil {
		s.buckets.Delete(s.key)
		return nil
	}
	entries := catalogOf(s.Cache, s.Disposition.Spec.Plan)
	if s.Deployment == nil {
		return s.firstRevision(ctx, entries)
	}
	s.CatalogMoved = !entries.Is(s.Deployment.Spec.Catalog)
	if s.ending() {
		return nil
	}
	if wantsAdoption(s.Service) {
		if err := s.adopt(ctx); err != nil {
			return err
		}
	}
	var err error
	s.Refused, err = s.reviseUnder(ctx, s.Deployment.Spec, s.Deployment.Spec.Catalog)
	return err
}

func (s *pass) firstRevision(ctx context.Context, entries catalog.Entries) (err error) {
	if s.Refused = entries.Usable(s.Disposition.Spec.Plan); s.Refused == nil {
		unrevised := deployment.Unrevised(s.Disposition.Spec)
		unrevised.BackupMethod = entries.Bundle.Spec.BackupMethod
		s.Refused, err = s.reviseUnder(ctx, unrevised, entries.Edition())
	}
	return err
}

func wantsAdoption(service *v1alpha1.ManagedService) bool {
	return metav1.HasAnnotation(service.ObjectMeta, v1alpha1.AnnotationAdoptCatalog)
}

// adopt reads the catalog uncached, because an operator edits it and annotates
// in one breath. The annotation stays for as long as the adoption is refused.
func (s *pass) adopt(ctx context.Context) error {
	api := s.Client.ServicesV1alpha1()
	plan, planErr := found(api.ManagedServicePlans().Get(ctx, s.Service.Spec.PlanRef.Name, metav1.GetOptions{}))
	class, classErr := found(api.ManagedServiceClasses().Get(ctx, s.Service.Spec.ClassRef.Name, metav1.GetOptions{}))
	if err := cmp.Or(planErr, classErr); err != nil {
		return err
	}

	var err error
	entries := catalog.Entries{Plan: plan, Class: class}
	switch asked := s.Service.Annotations[v1alpha1.AnnotationAdoptCatalog]; {
	case plan == nil || class == nil:
		s.AdoptionRefused = refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan or its class no longer exists.")
	case asked != "true" && asked != plan.Spec.Revision:
		s.AdoptionRefused = refusal.New(v1alpha1.ReasonPlanNotEntitled, "The annotation names a revision that the plan no longer has.")
	case !entries.Is(s.Deployment.Spec.Catalog):
		s.AdoptionRefused, err = s.reviseUnder(ctx, s.Deployment.Spec, entries.Edition())
	}
	if err != nil {
		return err
	}
	if s.CatalogMoved = !entries.Is(s.Deployment.Spec.Catalog); s.CatalogMoved {
		return nil
	}
	delete(s.Service.Annotations, v1alpha1.AnnotationAdoptCatalog)
	return s.updateService(ctx)
}

// reviseUnder records nothing outside an Active registration, and no edit before the cluster has been read back: it waits.
func (s *pass) reviseUnder(ctx context.Context, current deployment.Spec, edition v1alpha1.PinnedCatalog) (*refusal.Refusal, error) {
	next, refused := deployment.Revise(current, s.Service.Spec, edition, deployment.Storage{
		Bucket:  s.readBucket(ctx, edition.Plan.Backup.ObjectBucketClaimName),
		Expands: s.Plane != nil && s.expands(current.Configuration.Size.StorageClass),
	})
	if refused = cmp.Or(deployment.Outdated(current, s.Service), refused); refused != nil {
		return refused, nil
	}
	if next.Sequence != current.Sequence {
		if !s.planeActive() || (current.Revision > 0 && !s.Watched) {
			return nil, nil
		}
		if err := s.grow(ctx, next.Configuration.Size); errors.As(err, &refused) {
			return refused, nil
		} else if err != nil {
			return nil, err
		}
		if err := s.writeDeployment(ctx, next); err != nil {
			return nil, err
		}
	}
	s.Satisfied = true
	return nil, nil
}

// grow charges the ledger before the disposition says so. Until the runner has
// applied the new size, the old one stays charged too.
func (s *pass) grow(ctx context.Context, size v1alpha1.ServiceSize) error {
	placement := s.Disposition.Spec
	if accounting.Covers(placement.Reserved, size) {
		return nil
	}
	book, err := s.Ledger.Of(ctx, placement.Project.UID)
	if err == nil {
		_, err = s.restoreCharges(ctx, placement.Project.UID, book)
	}
	if err != nil {
		return err
	}
	if len(book.Unreadable) > 0 {
		return accounting.Unreadable()
	}
	charge := accounting.Envelope(placement.Reserved, size)
	if err := s.Ledger.Resize(ctx, placement.Project, s.ID.UID, charge); err != nil {
		return err
	}
	return s.writeReserved(ctx, charge)
}

// settle gives back what an applied revision no longer needs: the disposition first, then the ledger.
func (s *pass) settle(ctx context.Context) error {
	if !s.live() || s.Deployment == nil || s.Instance.StatusPresence != observed.Present {
		return nil
	}
	spec, applied := s.Deployment.Spec, min(s.Instance.Status.AppliedSequence, s.Deployment.Spec.Sequence)
	if applied > s.Deployment.Status.AppliedSequence {
		s.Deployment.Status.AppliedSequence = applied
		var err error
		if s.Deployment, err = s.deployments.UpdateStatus(ctx, s.Deployment, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}

	engine := s.Instance.Status.Engine
	if applied != spec.Sequence || engine == nil || !engine.Ready.OK {
		return nil
	}
	if !equality.Semantic.DeepEqual(s.Disposition.Spec.Reserved, spec.Configuration.Size) {
		if err := s.writeReserved(ctx, spec.Configuration.Size); err != nil {
			return err
		}
	}
	// The audit restores a missing charge.
	if err := s.Ledger.Resize(ctx, spec.Project, s.ID.UID, spec.Configuration.Size); !errors.Is(err, ledger.ErrNotReserved) {
		return err
	}
	return nil
}

func (s *pass) writeReserved(ctx context.Context, size v1alpha1.ServiceSize) (err error) {
	s.Disposition.Spec.Reserved = size
	s.Disposition, err = s.dispositions.Update(ctx, s.Disposition, metav1.UpdateOptions{})
	return err
}

func (s *pass) writeDeployment(ctx context.Context, spec deployment.Spec) (err error) {
	if s.Deployment == nil {
		created := &v1alpha1.ServiceDeployment{ObjectMeta: metav1.ObjectMeta{Name: s.Disposition.Name}, Spec: spec}
		s.Deployment, err = s.deployments.Create(ctx, created, metav1.CreateOptions{})
		return err
	}
	s.Deployment.Spec = spec
	s.Deployment, err = s.deployments.Update(ctx, s.Deployment, metav1.UpdateOptions{})
	return err
}
