package services

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
)

// runCatalog keeps the status of classes and plans. There are few, so any change reconciles them all.
func runCatalog(ctx context.Context, client versioned.Interface, cache *controller.Cache) {
	loop := controller.NewLoop("catalog", func(ctx context.Context, _ struct{}) (time.Duration, error) {
		return 0, reportCatalog(ctx, client.ServicesV1alpha1(), cache)
	})
	cache.Bundles.OnChange(ctx, func(*v1alpha1.ServiceFamilyBundle) { loop.Add(struct{}{}) })
	cache.Classes.OnChange(ctx, func(*v1alpha1.ManagedServiceClass) { loop.Add(struct{}{}) })
	cache.Plans.OnChange(ctx, func(*v1alpha1.ManagedServicePlan) { loop.Add(struct{}{}) })
	cache.Profiles.OnChange(ctx, func(*v1alpha1.ProviderProfile) { loop.Add(struct{}{}) })
	cache.ConnectivityClasses.OnChange(ctx, func(*v1alpha1.ConnectivityClass) { loop.Add(struct{}{}) })
	// Planes change all the time, and only those with budgets of their own matter.
	overriding := sets.New[string]()
	cache.Planes.OnChange(ctx, func(plane *v1alpha1.ServiceDataPlane) {
		had, has := overriding.Has(plane.Name), len(plane.Spec.StorageBudgetOverrides) > 0
		if overriding.Delete(plane.Name); has {
			overriding.Insert(plane.Name)
		}
		if had || has {
			loop.Add(struct{}{})
		}
	})
	loop.Run(ctx, 1)
}

func reportCatalog(ctx context.Context, api typed.ServicesV1alpha1Interface, cache *controller.Cache) error {
	var errs []error
	for _, class := range cache.Classes.List() {
		errs = append(errs, apiresult.IgnoreNotFound(apiresult.Update(ctx, &class, api.ManagedServiceClasses().UpdateStatus, func(c *v1alpha1.ManagedServiceClass) {
			setCatalogReady(&c.Status, c.Generation, classEntries(cache, c.Name).Verified(c.Name))
		})))
	}
	for _, plan := range cache.Plans.List() {
		entries := planEntries(cache, plan)
		errs = append(errs, apiresult.IgnoreNotFound(apiresult.Update(ctx, &plan, api.ManagedServicePlans().UpdateStatus, func(p *v1alpha1.ManagedServicePlan) {
			setCatalogReady(&p.Status.CatalogStatus, p.Generation, entries.Unready(surroundingsOf(cache, entries.Class)))
			refusal.SetStalled(&p.Status.Conditions, entries.Stalled(), p.Generation, time.Now())
			p.Status.Family, p.Status.ParameterSchema = "", nil
			if class := entries.Class; class != nil {
				p.Status.Family, p.Status.ParameterSchema = class.Spec.Family, entries.OfferedSchema()
			}
		})))
	}
	return errors.Join(errs...)
}

func setCatalogReady(status *v1alpha1.CatalogStatus, generation int64, refused *refusal.Refusal) {
	ready := refused.Condition(v1alpha1.ConditionReady, "Available", "New services are accepted.")
	status.ObservedGeneration, ready.ObservedGeneration = generation, generation
	meta.SetStatusCondition(&status.Conditions, ready)
}

func catalogOf(cache *controller.Cache, plan string) catalog.Entries {
	found := cache.Plans.Get("", plan)
	if found == nil {
		return catalog.Entries{}
	}
	return planEntries(cache, found)
}

func planEntries(cache *controller.Cache, plan *v1alpha1.ManagedServicePlan) catalog.Entries {
	entries := classEntries(cache, plan.Spec.ClassRef.Name)
	entries.Plan, entries.Storage.Profiles = plan, cache.Profiles.List()
	for _, plane := range cache.Planes.By(controller.ByBudgetOverrides, "true") {
		entries.Storage.Overrides = append(entries.Storage.Overrides, plane.Spec.StorageBudgetOverrides...)
	}
	return entries
}

// surroundingsOf takes the plan's class, which is nil if it does not exist.
func surroundingsOf(cache *controller.Cache, class *v1alpha1.ManagedServiceClass) (around catalog.Surroundings) {
	for _, connectivity := range cache.ConnectivityClasses.List() {
		around.ConnectivityClasses = append(around.ConnectivityClasses, connectivity.Name)
	}
	for _, plan := range cache.Plans.List() {
		if other := cache.Classes.Get("", plan.Spec.ClassRef.Name); class != nil && other != nil && other.Spec.Family == class.Spec.Family {
			around.FamilyPlans = append(around.FamilyPlans, plan)
		}
	}
	return around
}

func classEntries(cache *controller.Cache, class string) catalog.Entries {
	entries := catalog.Entries{Class: cache.Classes.Get("", class)}
	if entries.Class != nil {
		entries.Bundle = cache.Bundles.Get("", entries.Class.Spec.Family)
	}
	return entries
}
