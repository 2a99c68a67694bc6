package validation

import (
	"cmp"
	"fmt"
	"slices"

	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// maxServiceName is CloudNativePG's limit on the name of a Cluster.
const maxServiceName = 50

// Service checks the form of a ManagedService. Whether its plan accepts it is told in its status.
func Service(s *v1alpha1.ManagedService) field.ErrorList {
	spec, name := s.Spec, metadataPath.Child("name")
	return slices.Concat(
		named(name, s.Name, utilvalidation.IsDNS1035Label),
		require(len(s.Name) <= maxServiceName, field.TooLong(name, "", maxServiceName)),
		reference(specPath.Child("classRef"), spec.ClassRef),
		reference(specPath.Child("planRef"), spec.PlanRef),
		placement(specPath.Child("placement"), spec.Placement),
		reference(specPath.Child("connectivity", "classRef"), spec.Connectivity.ClassRef),
		ifSet(specPath.Child("engineVersion"), spec.EngineVersion, majorVersion),
		requestedSize(specPath, spec),
		require(parameters.IsObject(spec.Parameters),
			field.Invalid(specPath.Child("parameters"), field.OmitValueType{}, "must be an object, such as {database: orders}")),
		ifPresent(specPath.Child("maintenance", "window"), spec.Maintenance.Window, maintenanceWindow),
		ifSet(annotationsPath.Key(v1alpha1.AnnotationAdoptWindow), s.Annotations[v1alpha1.AnnotationAdoptWindow], oneOf(string(v1alpha1.WindowImmediate))),
		deletionPolicy(specPath.Child("deletionPolicy"), spec.DeletionPolicy),
		conditions(s.Status.Conditions),
	)
}

func requestedSize(path *field.Path, spec v1alpha1.ManagedServiceSpec) field.ErrorList {
	topology, compute, storage := sizes(spec)
	return slices.Concat(
		ifPresent(path.Child("topology", "instances"), topology.Instances, instances),
		ifPresent(path.Child("compute", "cpu"), compute.CPU, cores),
		ifPresent(path.Child("compute", "memory"), compute.Memory, bytes),
		ifPresent(path.Child("storage", "size"), storage.Size, bytes),
		ifSet(path.Child("storage", "class"), storage.Class, objectName),
		ifPresent(path.Child("storage", "autoGrow"), storage.AutoGrow, func(path *field.Path, g v1alpha1.AutoGrow) field.ErrorList {
			return bytes(path.Child("maxSize"), g.MaxSize)
		}),
	)
}

func placement(path *field.Path, p v1alpha1.Placement) field.ErrorList {
	return slices.Concat(
		oneOf(v1alpha1.PlacementTenantCluster, v1alpha1.PlacementProviderShared)(path.Child("mode"), p.Mode),
		ifPresent(path.Child("clusterRef"), p.ClusterRef, reference),
		ifPresent(path.Child("dataPlaneRef"), p.DataPlaneRef, reference),
		require(p.ClusterRef == nil || p.DataPlaneRef == nil,
			field.Forbidden(path.Child("dataPlaneRef"), "set either clusterRef or dataPlaneRef, not both")),
		ifPresent(path.Child("siteSelector"), p.SiteSelector, selector),
	)
}

// ServiceUpdate refuses edits that the running instance would not follow.
func ServiceUpdate(s, old *v1alpha1.ManagedService) field.ErrorList {
	policy := s.Spec.DeletionPolicy
	return slices.Concat(
		fixedByPlacement(s, old),
		unchanged(specPath.Child("restoreFrom"), s.Spec.RestoreFrom, old.Spec.RestoreFrom, "leave it out, and restore with a ServiceOperation"),
		require(old.DeletionTimestamp == nil || policy == old.Spec.DeletionPolicy || policy == v1alpha1.DeletionRetain,
			field.Forbidden(specPath.Child("deletionPolicy"), "the service is being deleted, so its policy can only change to Retain")),
	)
}

// fixedByPlacement goes by the finalizer too. The hub adds that before it reserves anything, and only to the spec that it has decided on.
func fixedByPlacement(s, old *v1alpha1.ManagedService) field.ErrorList {
	if old.Status.DataPlane == "" && !slices.Contains(old.Finalizers, v1alpha1.FinalizerPlacement) {
		return nil
	}
	const fix = "the service has been placed, so put it back, or move the data to another service with the operation RestoreToNew"
	_, _, storage := sizes(s.Spec)
	_, _, oldStorage := sizes(old.Spec)
	// Stating the class or the version that the service has, or no longer stating it, changes nothing.
	effective := ptr.Deref(old.Status.EffectiveConfiguration, v1alpha1.EffectiveConfiguration{})
	class, version := effective.Size.StorageClass, effective.EngineVersion
	return slices.Concat(
		unchanged(specPath.Child("classRef"), s.Spec.ClassRef, old.Spec.ClassRef, fix),
		unchanged(specPath.Child("planRef"), s.Spec.PlanRef, old.Spec.PlanRef, fix),
		unchanged(specPath.Child("placement"), s.Spec.Placement, old.Spec.Placement, fix),
		unchanged(specPath.Child("connectivity"), s.Spec.Connectivity, old.Spec.Connectivity, fix),
		unchanged(specPath.Child("storage", "class"), cmp.Or(storage.Class, class), cmp.Or(oldStorage.Class, class), fix),
		require(version == "" || slices.Contains([]string{"", old.Spec.EngineVersion, version}, s.Spec.EngineVersion), field.Forbidden(specPath.Child("engineVersion"),
			fmt.Sprintf("changes only through the operation MajorUpgrade; here it can only be set to the version that runs, %q", version))),
	)
}

func sizes(spec v1alpha1.ManagedServiceSpec) (v1alpha1.Topology, v1alpha1.Compute, v1alpha1.Storage) {
	return ptr.Deref(spec.Topology, v1alpha1.Topology{}),
		ptr.Deref(spec.Compute, v1alpha1.Compute{}),
		ptr.Deref(spec.Storage, v1alpha1.Storage{})
}
