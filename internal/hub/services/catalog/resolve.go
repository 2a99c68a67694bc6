package catalog

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/family/schedule"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Resolve completes a new service's spec from its pinned plan, or refuses it with a reason for the Accepted condition.
func Resolve(spec v1alpha1.ManagedServiceSpec, pinned v1alpha1.PinnedCatalog) (v1alpha1.EffectiveConfiguration, *refusal.Refusal) {
	plan := pinned.Plan
	config := v1alpha1.EffectiveConfiguration{
		EngineVersion: plan.EngineVersion,
		Image:         NewestImage(pinned, plan.EngineVersion),
		Size:          SizeOf(spec, plan),
		Backup:        BackupOf(spec, plan),
	}
	if source := spec.RestoreFrom; source != nil {
		config.Image, config.EngineVersion = source.Image, cmp.Or(MajorOf(pinned, source.Image), plan.EngineVersion)
	}
	classes := slices.Compact(slices.Sorted(slices.Values(append([]string{plan.Capacity.StorageClass}, plan.Capacity.AllowedStorageClasses...))))
	return config, refusal.All(
		Check(spec, config, pinned),
		entitled(slices.Contains(classes, config.Size.StorageClass), "spec.storage.class must be one of %v.", classes),
		entitled(spec.EngineVersion == "" || spec.EngineVersion == config.EngineVersion, "spec.engineVersion must be %q, the version of this plan.", config.EngineVersion),
	)
}

// Check refuses a spec that the plan and class do not allow with this configuration.
func Check(spec v1alpha1.ManagedServiceSpec, config v1alpha1.EffectiveConfiguration, pinned v1alpha1.PinnedCatalog) *refusal.Refusal {
	plan := pinned.Plan
	values, refused := checkParameters(spec, pinned.Class)
	return refusal.All(
		checkChoices(spec, plan),
		CheckSize(config.Size, plan),
		CheckAutoGrow(spec, plan),
		// The family's rules take parameters of the schema's form.
		cmp.Or(refused, CheckFit(values, config, pinned.Class)),
		checkBackup(spec, config.Backup, plan.Backup),
		entitled(values.Backup.VerifyEveryDays == 0 || config.Backup == nil || slices.Contains(plan.Operations.Allowed, v1alpha1.OperationVerifyBackup),
			"spec.parameters.backup.verifyEveryDays needs a plan that offers VerifyBackup. Remove it, or set it to 0."),
		entitled(values.Expose.Type == "" || values.Expose.Type == "internal",
			"spec.parameters.expose.type must be internal: tenant clusters expose no service in public."),
	)
}

// Unsupported refuses, with a reason for the Placed condition, what only the provider's own data plane could run.
func Unsupported(spec v1alpha1.ManagedServiceSpec, class v1alpha1.ManagedServiceClassSpec) *refusal.Refusal {
	if class.ExecutionProfile != "" {
		return refusal.New(v1alpha1.ReasonSelfDataPlaneRequired,
			"The class %s needs a runner execution profile, which tenant clusters do not support. Choose another class.", spec.ClassRef.Name)
	}
	values, _ := parameters.Parse(spec.Parameters)
	if i := slices.IndexFunc(class.CredentialInputs, values.Has); i >= 0 {
		return refusal.New(v1alpha1.ReasonSelfDataPlaneRequired,
			"spec.parameters.%s is a credential input, which tenant clusters do not support. Remove it.", class.CredentialInputs[i])
	}
	return nil
}

func entitled(ok bool, format string, args ...any) *refusal.Refusal {
	return refusal.Unless(ok, v1alpha1.ReasonPlanNotEntitled, format, args...)
}

func checkChoices(spec v1alpha1.ManagedServiceSpec, plan v1alpha1.ManagedServicePlanSpec) *refusal.Refusal {
	return refusal.All(
		entitled(spec.ClassRef == plan.ClassRef, "spec.classRef.name must be %s, the class of this plan.", plan.ClassRef.Name),
		entitled(slices.Contains(plan.AllowedPlacementModes, spec.Placement.Mode),
			"spec.placement.mode %s is not offered: this hub places services on tenant clusters only. Use TenantCluster.", spec.Placement.Mode),
		entitled(slices.Contains(plan.AllowedConnectivityClasses, spec.Connectivity.ClassRef.Name),
			"spec.connectivity.classRef.name must be one of %v.", plan.AllowedConnectivityClasses),
		entitled(slices.Contains(plan.AllowedDeletionPolicies, spec.DeletionPolicy),
			"spec.deletionPolicy must be one of %v.", plan.AllowedDeletionPolicies),
	)
}

// SizeOf completes a service's size from its plan.
func SizeOf(spec v1alpha1.ManagedServiceSpec, plan v1alpha1.ManagedServicePlanSpec) v1alpha1.ServiceSize {
	topology := ptr.Deref(spec.Topology, v1alpha1.Topology{})
	compute := ptr.Deref(spec.Compute, v1alpha1.Compute{})
	storage := ptr.Deref(spec.Storage, v1alpha1.Storage{})
	return v1alpha1.ServiceSize{
		Instances:    ptr.Deref(topology.Instances, plan.Topology.DefaultInstances),
		CPU:          ptr.Deref(compute.CPU, plan.Capacity.CPU),
		Memory:       ptr.Deref(compute.Memory, plan.Capacity.Memory),
		Storage:      ptr.Deref(storage.Size, plan.Capacity.Storage),
		StorageClass: cmp.Or(storage.Class, plan.Capacity.StorageClass),
	}
}

// CheckSize checks a size against the plan's bounds.
func CheckSize(size v1alpha1.ServiceSize, plan v1alpha1.ManagedServicePlanSpec) *refusal.Refusal {
	topology, capacity := plan.Topology, plan.Capacity
	bounds := ptr.Deref(capacity.ComputeBounds,
		v1alpha1.ComputeBounds{MinCPU: capacity.CPU, MaxCPU: capacity.CPU, MinMemory: capacity.Memory, MaxMemory: capacity.Memory})
	maxStorage := ptr.Deref(capacity.MaxStorage, capacity.Storage)
	return refusal.All(
		entitled(topology.MinInstances <= size.Instances && size.Instances <= topology.MaxInstances,
			"spec.topology.instances must be from %d to %d on this plan.", topology.MinInstances, topology.MaxInstances),
		within("spec.compute.cpu", size.CPU, bounds.MinCPU, bounds.MaxCPU),
		within("spec.compute.memory", size.Memory, bounds.MinMemory, bounds.MaxMemory),
		entitled(size.Storage.Cmp(maxStorage) <= 0, "spec.storage.size must be at most %s on this plan.", maxStorage.String()),
	)
}

// CheckAutoGrow keeps growth by itself within what the Project could ask for without an operator.
func CheckAutoGrow(spec v1alpha1.ManagedServiceSpec, plan v1alpha1.ManagedServicePlanSpec) *refusal.Refusal {
	if spec.Storage == nil || spec.Storage.AutoGrow == nil {
		return nil
	}
	maxStorage := ptr.Deref(plan.Capacity.MaxStorage, plan.Capacity.Storage)
	return refusal.All(
		entitled(slices.Contains(plan.Operations.AutoApprove, v1alpha1.OperationExpandStorage),
			"spec.storage.autoGrow needs a plan that offers ExpandStorage without approval. Remove it."),
		entitled(spec.Storage.AutoGrow.MaxSize.Cmp(maxStorage) <= 0, "spec.storage.autoGrow.maxSize must be at most %s on this plan.", maxStorage.String()),
	)
}

// CheckFit applies the family's own rules to the parameters, which may depend on the size.
func CheckFit(values parameters.Values, config v1alpha1.EffectiveConfiguration, class v1alpha1.ManagedServiceClassSpec) *refusal.Refusal {
	check := family.Named(class.Family).CheckParameters
	if check == nil {
		return nil
	}
	if err := check(values, config); err != nil {
		return refusal.New(v1alpha1.ReasonParameterSchemaRejected, "%s.", err)
	}
	return nil
}

func within(field string, value, least, most resource.Quantity) *refusal.Refusal {
	return entitled(value.Cmp(least) >= 0 && value.Cmp(most) <= 0, "%s must be from %s to %s on this plan.", field, least.String(), most.String())
}

func checkParameters(spec v1alpha1.ManagedServiceSpec, class v1alpha1.ManagedServiceClassSpec) (parameters.Values, *refusal.Refusal) {
	schema, err := parameters.Compile(class.ParameterSchema)
	if err != nil {
		return parameters.Values{}, refusal.New(v1alpha1.ReasonClassNotVerified, "An operator must correct the parameter schema of class %s.", spec.ClassRef.Name)
	}
	values, parseErr := parameters.Parse(spec.Parameters)
	if err := cmp.Or(schema.Check(spec.Parameters), parseErr); err != nil {
		return values, refusal.New(v1alpha1.ReasonParameterSchemaRejected,
			"%s. The schema is in: kubectl get serviceoffering %s -o yaml", err, spec.PlanRef.Name)
	}
	return values, nil
}

// BackupOf completes a service's backup parameters from its plan. It is nil if they turn backups off.
func BackupOf(spec v1alpha1.ManagedServiceSpec, plan v1alpha1.ManagedServicePlanSpec) *v1alpha1.BackupSchedule {
	// Check refuses parameters that do not parse.
	values, _ := parameters.Parse(spec.Parameters)
	asked := values.Backup
	if !ptr.Deref(asked.Enabled, true) {
		return nil
	}
	return &v1alpha1.BackupSchedule{Schedule: cmp.Or(asked.Schedule, plan.Backup.Schedule), RetentionDays: ptr.Deref(asked.RetentionDays, plan.Backup.RetentionDays)}
}

func checkBackup(spec v1alpha1.ManagedServiceSpec, backup *v1alpha1.BackupSchedule, plan v1alpha1.PlanBackup) *refusal.Refusal {
	if backup == nil {
		return entitled(spec.DeletionPolicy != v1alpha1.DeletionSnapshotAndDelete,
			"spec.deletionPolicy SnapshotAndDelete needs backups. Turn spec.parameters.backup.enabled on, or choose another policy.")
	}
	var unscheduled *refusal.Refusal
	if backup.Schedule != plan.Schedule {
		if err := schedule.Check(backup.Schedule, time.Duration(plan.MinScheduleIntervalMinutes)*time.Minute); err != nil {
			unscheduled = refusal.New(v1alpha1.ReasonParameterSchemaRejected, "spec.parameters.backup.schedule %s.", err)
		}
	}
	return refusal.All(unscheduled, entitled(plan.MinRetentionDays <= backup.RetentionDays && backup.RetentionDays <= plan.MaxRetentionDays,
		"spec.parameters.backup.retentionDays must be from %d to %d on this plan.", plan.MinRetentionDays, plan.MaxRetentionDays))
}
