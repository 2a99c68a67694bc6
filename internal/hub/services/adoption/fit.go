package adoption

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// An adoption changes nothing of the instance. So whatever the spec says must be true of it already.

func misfit(fits bool, field string, actual any) *refusal.Refusal {
	return refusal.Unless(fits, v1alpha1.ReasonAdoptionRefused, "%s must be %v, as the instance has it. Edit the service.", field, actual)
}

func checkPlacement(spec v1alpha1.ManagedServiceSpec, placed v1alpha1.ServiceDispositionSpec) *refusal.Refusal {
	cluster, plane := spec.Placement.ClusterRef, spec.Placement.DataPlaneRef
	return cmp.Or(
		misfit(spec.PlanRef.Name == placed.Plan, "spec.planRef.name", placed.Plan),
		misfit(cluster == nil || cluster.Name == placed.Cluster.Name, "spec.placement.clusterRef.name", placed.Cluster.Name),
		misfit(plane == nil || plane.Name == placed.DataPlane, "spec.placement.dataPlaneRef.name", placed.DataPlane),
	)
}

func checkSize(spec v1alpha1.ManagedServiceSpec, config v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	size := config.Size
	topology, compute, storage := ptr.Deref(spec.Topology, v1alpha1.Topology{}), ptr.Deref(spec.Compute, v1alpha1.Compute{}), ptr.Deref(spec.Storage, v1alpha1.Storage{})
	return cmp.Or(
		misfit(cmp.Or(spec.EngineVersion, config.EngineVersion) == config.EngineVersion, "spec.engineVersion", `"`+config.EngineVersion+`"`),
		misfit(ptr.Deref(topology.Instances, size.Instances) == size.Instances, "spec.topology.instances", size.Instances),
		misfit(size.CPU.Equal(ptr.Deref(compute.CPU, size.CPU)), "spec.compute.cpu", &size.CPU),
		misfit(size.Memory.Equal(ptr.Deref(compute.Memory, size.Memory)), "spec.compute.memory", &size.Memory),
		misfit(size.Storage.Equal(ptr.Deref(storage.Size, size.Storage)), "spec.storage.size", &size.Storage),
		misfit(cmp.Or(storage.Class, size.StorageClass) == size.StorageClass, "spec.storage.class", size.StorageClass),
	)
}

// checkParameters lets the backup's schedule and retention differ. They are no part of the engine.
func checkParameters(spec v1alpha1.ManagedServiceSpec, last deployment.Spec) *refusal.Refusal {
	// Parameters that do not parse are refused by their schema later.
	asked, _ := parameters.Parse(spec.Parameters)
	running, _ := parameters.Parse(last.Parameters)
	differences := slices.DeleteFunc(asked.Differences(running), func(path string) bool { return strings.HasPrefix(path, "backup.") })
	if len(differences) == 0 {
		return nil
	}
	return refuse("spec.parameters.%s differs from the instance's. Give the service the parameters that the instance has, and edit them after the adoption: %s",
		differences[0], running.Over(parameters.Values{}).Raw)
}

// overrides keeps the sizes in which the instance differs from what the spec and its plan would give a new one.
func overrides(spec v1alpha1.ManagedServiceSpec, last deployment.Spec) *v1alpha1.SizeOverrides {
	resolved, _ := catalog.Resolve(spec, last.Catalog)
	fresh, actual := resolved.Size, last.Configuration.Size
	kept := v1alpha1.SizeOverrides{
		Instances: unless(fresh.Instances, actual.Instances), CPU: unless(fresh.CPU, actual.CPU),
		Memory: unless(fresh.Memory, actual.Memory), Storage: unless(fresh.Storage, actual.Storage),
	}
	if kept == (v1alpha1.SizeOverrides{}) {
		return nil
	}
	return &kept
}

// unless returns the actual value, or nil if that is the fresh one.
func unless[T any](fresh, actual T) *T {
	if equality.Semantic.DeepEqual(fresh, actual) {
		return nil
	}
	return &actual
}
