package validation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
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
	const fix = "create another service"
	_, _, storage := sizes(s.Spec)
	_, _, oldStorage := sizes(old.Spec)
	policy := s.Spec.DeletionPolicy
	return slices.Concat(
		unchanged(specPath.Child("classRef"), s.Spec.ClassRef, old.Spec.ClassRef, fix),
		unchanged(specPath.Child("planRef"), s.Spec.PlanRef, old.Spec.PlanRef, fix),
		unchanged(specPath.Child("placement"), s.Spec.Placement, old.Spec.Placement, fix),
		unchanged(specPath.Child("connectivity"), s.Spec.Connectivity, old.Spec.Connectivity, fix),
		unchanged(specPath.Child("storage", "class"), storage.Class, oldStorage.Class, fix),
		unchanged(specPath.Child("restoreFrom"), s.Spec.RestoreFrom, old.Spec.RestoreFrom, fix),
		operationOnlyFields(s, old),
		require(old.DeletionTimestamp == nil || policy == old.Spec.DeletionPolicy || policy == v1alpha1.DeletionRetain,
			field.Forbidden(specPath.Child("deletionPolicy"), "the service is being deleted, so its policy can only change to Retain")),
	)
}

// operationOnlyFields are free until the service is placed. From then on each may only catch up with its effective value.
func operationOnlyFields(s, old *v1alpha1.ManagedService) field.ErrorList {
	effective := old.Status.EffectiveConfiguration
	if effective == nil {
		return nil
	}
	topology, compute, storage := sizes(s.Spec)
	oldTopology, oldCompute, oldStorage := sizes(old.Spec)
	size := effective.Size
	return slices.Concat(
		operationOnly(specPath.Child("engineVersion"), &s.Spec.EngineVersion, &old.Spec.EngineVersion, &effective.EngineVersion,
			effective.EngineVersion, v1alpha1.OperationMinorUpgrade+" (within one major version)"),
		operationOnly(specPath.Child("topology", "instances"), topology.Instances, oldTopology.Instances, &size.Instances,
			fmt.Sprint(size.Instances), v1alpha1.OperationScale),
		operationOnly(specPath.Child("compute", "cpu"), compute.CPU, oldCompute.CPU, &size.CPU, size.CPU.String(), v1alpha1.OperationResize),
		operationOnly(specPath.Child("compute", "memory"), compute.Memory, oldCompute.Memory, &size.Memory, size.Memory.String(), v1alpha1.OperationResize),
		operationOnly(specPath.Child("storage", "size"), storage.Size, oldStorage.Size, &size.Storage, size.Storage.String(), v1alpha1.OperationExpandStorage),
	)
}

func operationOnly[T any](path *field.Path, value, old, effective *T, shown string, operation v1alpha1.OperationType) field.ErrorList {
	same := equality.Semantic.DeepEqual
	return require(same(value, old) || same(value, effective), field.Forbidden(path,
		fmt.Sprintf("changes only through the operation %s; here it can only be set to its effective value, %s", operation, shown)))
}

func sizes(spec v1alpha1.ManagedServiceSpec) (v1alpha1.Topology, v1alpha1.Compute, v1alpha1.Storage) {
	return ptr.Deref(spec.Topology, v1alpha1.Topology{}),
		ptr.Deref(spec.Compute, v1alpha1.Compute{}),
		ptr.Deref(spec.Storage, v1alpha1.Storage{})
}
