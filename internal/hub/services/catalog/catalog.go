// Package catalog checks a service against its plan and class. It is pure.
package catalog

import (
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Entries are a plan and what it refers to. Each pointer is nil if it does not exist.
type Entries struct {
	Plan    *v1alpha1.ManagedServicePlan
	Class   *v1alpha1.ManagedServiceClass
	Bundle  *v1alpha1.ServiceFamilyBundle
	Storage Storage

	// restore is the source of the service that For was given, if that is restored.
	restore *v1alpha1.RestoreSource
}

// Verified says whether services of the class can run on this installation.
func (e Entries) Verified(class string) *refusal.Refusal {
	switch {
	case e.Class == nil:
		return refusal.New(v1alpha1.ReasonClassNotVerified, "The class %s does not exist. Ask an operator to publish it.", class)
	case e.Bundle == nil || e.Bundle.DeletionTimestamp != nil:
		return refusal.New(v1alpha1.ReasonClassNotVerified,
			"The family %s of class %s has no ServiceFamilyBundle. Ask an operator to publish one.", e.Class.Spec.Family, class)
	default:
		return nil
	}
}

// Usable says whether a service may be pinned to the plan.
func (e Entries) Usable(plan string) *refusal.Refusal {
	if e.Plan == nil || e.Plan.Spec.Disabled {
		return refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan %s is not on offer. Choose one from: kubectl get serviceofferings", plan)
	}
	if refused := e.Verified(e.Plan.Spec.ClassRef.Name); refused != nil {
		return refused
	}
	if flawed := e.Flaw(); flawed != nil {
		return refusal.New(v1alpha1.ReasonPlanNotEntitled, "%s", flawed.Message)
	}
	return nil
}

// Pinned returns the copy that a service is pinned to. The plan and class must exist.
func (e Entries) Pinned() v1alpha1.PinnedCatalog {
	pinned := v1alpha1.PinnedCatalog{Plan: *e.Plan.Spec.DeepCopy(), Class: *e.Class.Spec.DeepCopy()}
	// Neither disabling a plan nor its meters concern a running service, so they must not count as a change.
	pinned.Plan.Disabled, pinned.Plan.Meters = false, nil
	pinned.Plan.Operations = pinned.Plan.Operations.Offered()
	return pinned
}

// For returns the entries as they apply to a service. A scratch service has one instance, takes no slot, and is
// destroyed in the end, whatever the plan offers, and even if it is no longer on offer.
func (e Entries) For(service v1alpha1.ManagedServiceSpec) Entries {
	e.restore = service.RestoreFrom
	if e.Plan != nil && service.Scratch() {
		e.Plan = e.Plan.DeepCopy()
		plan := &e.Plan.Spec
		plan.Disabled, plan.MaxInstancesPerProject, plan.Topology.MinInstances = false, 0, 1
		plan.AllowedDeletionPolicies = []v1alpha1.DeletionPolicy{v1alpha1.DeletionDelete}
		plan.Operations = v1alpha1.PlanOperations{}
	}
	return e
}

// Is reports whether the entries still equal the pinned copy.
func (e Entries) Is(pinned v1alpha1.PinnedCatalog) bool {
	if e.Plan == nil || e.Class == nil {
		return false
	}
	current := e.Pinned()
	sameSchema := parameters.Equal(current.Class.ParameterSchema, pinned.Class.ParameterSchema)
	current.Class.ParameterSchema = pinned.Class.ParameterSchema
	return sameSchema && equality.Semantic.DeepEqual(current, pinned)
}
