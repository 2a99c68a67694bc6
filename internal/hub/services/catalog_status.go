package services

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

// runCatalog keeps the status of classes and plans. There are few, so any change reconciles them all.
func runCatalog(ctx context.Context, client versioned.Interface, cache *controller.Cache) {
	loop := controller.NewLoop("catalog", func(ctx context.Context, _ struct{}) (time.Duration, error) {
		return 0, errors.Join(reportClasses(ctx, client, cache), reportPlans(ctx, client, cache))
	})
	cache.Bundles.OnChange(ctx, func(*v1alpha1.ServiceFamilyBundle) { loop.Add(struct{}{}) })
	cache.Classes.OnChange(ctx, func(*v1alpha1.ManagedServiceClass) { loop.Add(struct{}{}) })
	cache.Plans.OnChange(ctx, func(*v1alpha1.ManagedServicePlan) { loop.Add(struct{}{}) })
	loop.Run(ctx, 1)
}

func reportClasses(ctx context.Context, client versioned.Interface, cache *controller.Cache) error {
	var errs []error
	for _, cached := range cache.Classes.List() {
		class := cached.DeepCopy()
		setCatalogReady(&class.Status, class.Generation, classEntries(cache, class.Name).Verified(class.Name))
		if !equality.Semantic.DeepEqual(class.Status, cached.Status) {
			_, err := found(client.ServicesV1alpha1().ManagedServiceClasses().UpdateStatus(ctx, class, metav1.UpdateOptions{}))
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func reportPlans(ctx context.Context, client versioned.Interface, cache *controller.Cache) error {
	var errs []error
	for _, cached := range cache.Plans.List() {
		plan := cached.DeepCopy()
		entries := classEntries(cache, plan.Spec.ClassRef.Name)
		entries.Plan = plan
		setCatalogReady(&plan.Status.CatalogStatus, plan.Generation, entries.Usable(plan.Name))
		plan.Status.Family, plan.Status.ParameterSchema = "", nil
		if class := entries.Class; class != nil {
			plan.Status.Family, plan.Status.ParameterSchema = class.Spec.Family, class.Spec.ParameterSchema
		}
		if !equality.Semantic.DeepEqual(plan.Status, cached.Status) {
			_, err := found(client.ServicesV1alpha1().ManagedServicePlans().UpdateStatus(ctx, plan, metav1.UpdateOptions{}))
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func setCatalogReady(status *v1alpha1.CatalogStatus, generation int64, refused *refusal.Refusal) {
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, ObservedGeneration: generation,
		Status: metav1.ConditionTrue, Reason: "Available", Message: "New services are accepted.",
	}
	if refused != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, refused.Reason, refused.Message
	}
	status.ObservedGeneration = generation
	meta.SetStatusCondition(&status.Conditions, ready)
}
