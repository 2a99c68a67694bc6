package deployment

import (
	"cmp"

	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Resize sets each size that is not nil in asked. It records them as overrides, so that the service's spec does not take them back.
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

// overridden is a service's spec as its operations have left it.
func overridden(service v1alpha1.ManagedServiceSpec, o *v1alpha1.SizeOverrides) v1alpha1.ManagedServiceSpec {
	if o == nil {
		return service
	}
	topology := ptr.Deref(service.Topology, v1alpha1.Topology{})
	compute := ptr.Deref(service.Compute, v1alpha1.Compute{})
	storage := ptr.Deref(service.Storage, v1alpha1.Storage{})
	service.Topology = &v1alpha1.Topology{Instances: cmp.Or(o.Instances, topology.Instances)}
	service.Compute = &v1alpha1.Compute{CPU: cmp.Or(o.CPU, compute.CPU), Memory: cmp.Or(o.Memory, compute.Memory)}
	service.Storage = &v1alpha1.Storage{Size: cmp.Or(o.Storage, storage.Size), Class: storage.Class, AutoGrow: storage.AutoGrow}
	return service
}
