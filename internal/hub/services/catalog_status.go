package services

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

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
		entries := classEntries(cache, plan.Spec.ClassRef.Name)
		entries.Plan = plan
		errs = append(errs, apiresult.IgnoreNotFound(apiresult.Update(ctx, &plan, api.ManagedServicePlans().UpdateStatus, func(p *v1alpha1.ManagedServicePlan) {
			setCatalogReady(&p.Status.CatalogStatus, p.Generation, entries.Usable(p.Name))
			p.Status.Family, p.Status.ParameterSchema = "", nil
			if class := entries.Class; class != nil {
				p.Status.Family, p.Status.ParameterSchema = class.Spec.Family, class.Spec.ParameterSchema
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
	entries := classEntries(cache, found.Spec.ClassRef.Name)
	entries.Plan = found
	return entries
}

func classEntries(cache *controller.Cache, class string) catalog.Entries {
	entries := catalog.Entries{Class: cache.Classes.Get("", class)}
	if entries.Class != nil {
		entries.Bundle = cache.Bundles.Get("", entries.Class.Spec.Family)
	}
	return entries
}
