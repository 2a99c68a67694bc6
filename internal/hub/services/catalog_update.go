package services

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func wantsCatalog(service *v1alpha1.ManagedService) bool {
	return metav1.HasAnnotation(service.ObjectMeta, v1alpha1.AnnotationAdoptCatalog)
}

// previewCatalog returns the deployment under the entries, and what that would change. The update is nil if the deployment follows them already.
func (s *scope) previewCatalog(entries catalog.Entries, b bucket) (deployment.Spec, *v1alpha1.CatalogUpdate) {
	current := s.Deployment.Spec
	if s.Disposition.Spec.Scratch || deployment.FollowsCatalog(current, entries) {
		return current, nil
	}
	next, refused := deployment.AdoptCatalog(current, s.Service.Spec, entries, s.storage(current, b), s.Now)
	if entries.Plan != nil && entries.Class != nil {
		refused = refusal.All(entries.Flaw(), refused)
	}
	update := deployment.Preview(current, next)
	if entries.Plan != nil {
		update.PlanRevision = entries.Plan.Spec.Revision
	}
	if refused != nil {
		update.Refusal = refused.Text()
	}
	return next, &update
}

// catalogUpdate is what adopting the cached catalog would do to the service.
func (s *scope) catalogUpdate() *v1alpha1.CatalogUpdate {
	if s.Deployment == nil || s.Service == nil {
		return nil
	}
	_, update := s.previewCatalog(catalogOf(s.Cache, s.Disposition.Spec.Plan), bucket{})
	return update
}

// readCatalog reads uncached, because an operator often edits the catalog and annotates the service at the same time.
func (s *scope) readCatalog(ctx context.Context) (entries catalog.Entries, err error) {
	var planErr, classErr, bundleErr error
	entries = catalogOf(s.Cache, s.Disposition.Spec.Plan)
	entries.Plan, planErr = apiresult.Found(s.api.ManagedServicePlans().Get(ctx, s.Disposition.Spec.Plan, metav1.GetOptions{}))
	entries.Class, classErr = apiresult.Found(s.api.ManagedServiceClasses().Get(ctx, s.Service.Spec.ClassRef.Name, metav1.GetOptions{}))
	entries.Bundle, bundleErr = apiresult.Found(s.api.ServiceFamilyBundles().Get(ctx, s.Deployment.Spec.Catalog.Class.Family, metav1.GetOptions{}))
	return entries, cmp.Or(planErr, classErr, bundleErr)
}

// adoptCatalog pins the service to the current catalog, and then removes the annotations that asked for it. An adoption that restarts the service waits for its window.
func (j *revisionJob) adoptCatalog(ctx context.Context) error {
	entries, err := j.readCatalog(ctx)
	if err != nil {
		return err
	}
	var b bucket
	if entries.Plan != nil {
		b = j.readBucket(ctx, entries.Plan.Spec.Backup.ObjectBucketClaimName)
	}
	next, update := j.previewCatalog(entries, b)
	if j.decided.CatalogUpdate = update; update != nil {
		if !j.mayAdopt(next, update) {
			return nil
		}
		var refused *refusal.Refusal
		if err := growReservation(ctx, j.scope, deployment.Charge(next)); errors.As(err, &refused) {
			update.Refusal = refused.Message
			return nil
		} else if err != nil {
			return err
		}
		if err := j.writeDeployment(ctx, next); err != nil {
			return err
		}
		j.decided.CatalogUpdate = nil
		j.Events.Eventf(j.Service, corev1.EventTypeNormal, v1alpha1.ReasonCatalogAdopted, "Adopted revision %q of plan %s%s", update.PlanRevision, entries.Plan.Name, changesText(update.Changes))
	}
	return j.updateService(ctx, func(service *v1alpha1.ManagedService) {
		delete(service.Annotations, v1alpha1.AnnotationAdoptCatalog)
		delete(service.Annotations, v1alpha1.AnnotationAdoptWindow)
	})
}

// mayAdopt records why not.
func (j *revisionJob) mayAdopt(next deployment.Spec, update *v1alpha1.CatalogUpdate) bool {
	annotations := j.Service.Annotations
	asked := annotations[v1alpha1.AnnotationAdoptCatalog]
	if j.decided.AdoptionOutdated = asked != "true" && asked != update.PlanRevision; j.decided.AdoptionOutdated || update.Refusal != "" {
		return false
	}
	if update.Restarts && annotations[v1alpha1.AnnotationAdoptWindow] != string(v1alpha1.WindowImmediate) {
		// The offering and a rollout's preview show the window of the new edition.
		next.Catalog.Plan.Maintenance = cmp.Or(next.Catalog.Plan.Maintenance, j.Deployment.Spec.Catalog.Plan.Maintenance)
		j.decided.AdoptionAt = j.awaitWindow(next)
	}
	return j.decided.AdoptionAt.IsZero() && j.TakesChanges() && j.Deployment.Spec.Upgrade == nil && j.Deployment.Spec.Replacement == nil
}

func changesText(changes []v1alpha1.Change) string {
	var text strings.Builder
	for _, change := range changes {
		fmt.Fprintf(&text, "; %s goes from %s to %s", change.Setting, change.From, change.To)
	}
	return text.String()
}
