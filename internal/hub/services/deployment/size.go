package deployment

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Resize sets each size that is not nil in asked. It records them as overrides, so that a plan's new defaults leave them alone.
func Resize(spec *Spec, asked v1alpha1.SizeOverrides) {
	if asked == (v1alpha1.SizeOverrides{}) {
		return
	}
	// A volume that has grown by itself meanwhile does not shrink.
	if asked.Storage != nil && asked.Storage.Cmp(spec.Configuration.Size.Storage) < 0 {
		asked.Storage = new(spec.Configuration.Size.Storage)
	}
	overrides, size := ptr.Deref(spec.Overrides, v1alpha1.SizeOverrides{}), &spec.Configuration.Size
	override(&overrides.Instances, &size.Instances, asked.Instances)
	override(&overrides.CPU, &size.CPU, asked.CPU)
	override(&overrides.Memory, &size.Memory, asked.Memory)
	override(&overrides.Storage, &size.Storage, asked.Storage)
	spec.Overrides = &overrides
}

func override[T any](recorded **T, effective, asked *T) {
	if asked != nil {
		*recorded, *effective = asked, *asked
	}
}

// Requested returns the size that a service's spec states.
func Requested(service v1alpha1.ManagedServiceSpec) v1alpha1.RequestedSize {
	compute := ptr.Deref(service.Compute, v1alpha1.Compute{})
	return v1alpha1.RequestedSize{
		Instances: ptr.Deref(service.Topology, v1alpha1.Topology{}).Instances,
		CPU:       compute.CPU, Memory: compute.Memory,
		Storage: ptr.Deref(service.Storage, v1alpha1.Storage{}).Size,
	}
}

// sizeUnder returns the running size under another edition of the plan. A default that
// the plan has raised reaches a size that neither the spec nor an operation has chosen. Nothing shrinks.
func sizeUnder(current Spec, service v1alpha1.ManagedServiceSpec, plan v1alpha1.ManagedServicePlanSpec, expands bool) v1alpha1.ServiceSize {
	size, asked, set := current.Configuration.Size, Requested(service), ptr.Deref(current.Overrides, v1alpha1.SizeOverrides{})
	before := current.Catalog.Plan
	if cmp.Or(asked.Instances, set.Instances) == nil && plan.Topology.DefaultInstances > before.Topology.DefaultInstances {
		size.Instances = max(size.Instances, plan.Topology.DefaultInstances)
	}
	follow := func(running, chosen *resource.Quantity, oldDefault, newDefault resource.Quantity) {
		if chosen == nil && newDefault.Cmp(oldDefault) > 0 && newDefault.Cmp(*running) > 0 {
			*running = newDefault
		}
	}
	follow(&size.CPU, cmp.Or(asked.CPU, set.CPU), before.Capacity.CPU, plan.Capacity.CPU)
	follow(&size.Memory, cmp.Or(asked.Memory, set.Memory), before.Capacity.Memory, plan.Capacity.Memory)
	if expands {
		follow(&size.Storage, cmp.Or(asked.Storage, set.Storage), before.Capacity.Storage, plan.Capacity.Storage)
	}
	return size
}

// FitsStatedSize reports whether the spec would be accepted if the service had the size that the spec states.
func FitsStatedSize(current Spec, service v1alpha1.ManagedServiceSpec, now time.Time) bool {
	Resize(&current, v1alpha1.SizeOverrides(Requested(service)))
	_, refused := Revise(current, service, current.Catalog, Storage{}, now)
	return refused == nil
}
