package validation

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/internal/family/schedule"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	maxRetentionDays = 3650
	minutesPerDay    = 24 * 60
)

var (
	majorVersionPattern = regexp.MustCompile(`^[1-9][0-9]{0,3}$`)
	// imagePattern captures the digits that the tag starts with.
	imagePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._:/-]{0,254}:([0-9]+)([._-][A-Za-z0-9._-]{0,100})?(@sha256:[a-f0-9]{64})?$`)

	deletionPolicy = oneOf(v1alpha1.DeletionRetain, v1alpha1.DeletionSnapshotAndDelete, v1alpha1.DeletionDelete)
	operationType  = oneOf(v1alpha1.OperationTypes()...)
	plannedType    = oneOf(slices.Concat(v1alpha1.OperationTypes(), v1alpha1.UnimplementedOperationTypes())...)
	weekday        = oneOf("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "Any", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
)

// Plan checks a ManagedServicePlan, with the rules for tenant clusters.
func Plan(p *v1alpha1.ManagedServicePlan) field.ErrorList {
	spec := p.Spec
	return slices.Concat(
		ifSet(annotationsPath.Key(v1alpha1.AnnotationConsole), p.Annotations[v1alpha1.AnnotationConsole], oneOf(v1alpha1.Enabled, "disabled")),
		reference(specPath.Child("classRef"), spec.ClassRef),
		text(specPath.Child("revision"), spec.Revision),
		text(specPath.Child("description"), spec.Description),
		majorVersion(specPath.Child("engineVersion"), spec.EngineVersion),
		allowedImages(specPath.Child("allowedImages"), spec.AllowedImages, spec.EngineVersion),
		tenantClusterOnly(spec),
		set(specPath.Child("allowedDeletionPolicies"), spec.AllowedDeletionPolicies, deletionPolicy),
		require(spec.MaxInstancesPerProject >= 0,
			field.Invalid(specPath.Child("maxInstancesPerProject"), spec.MaxInstancesPerProject, "must be positive; leave it out for no limit")),
		planTopology(specPath.Child("topology"), spec.Topology),
		planCapacity(specPath.Child("capacity"), spec.Capacity),
		planBackup(specPath.Child("backup"), spec.Backup),
		set(specPath.Child("operations", "allowed"), spec.Operations.Allowed, plannedType),
		set(specPath.Child("operations", "autoApprove"), spec.Operations.AutoApprove, oneOf(spec.Operations.Allowed...)),
		ifPresent(specPath.Child("maintenance"), spec.Maintenance, maintenanceWindow),
		text(specPath.Child("support", "tier"), spec.Support.Tier),
		requiredText(specPath.Child("support", "responsibilityText"), spec.Support.ResponsibilityText,
			"tell the tenant that node capacity, cluster health and the cluster's network are theirs"),
		conditions(p.Status.Conditions),
	)
}

// PlanUpdate keeps a plan with its class.
func PlanUpdate(p, old *v1alpha1.ManagedServicePlan) field.ErrorList {
	return unchanged(specPath.Child("classRef"), p.Spec.ClassRef, old.Spec.ClassRef, "create another plan")
}

func tenantClusterOnly(spec v1alpha1.ManagedServicePlanSpec) field.ErrorList {
	const store = v1alpha1.CapabilityProjectObjectStore
	capabilities := specPath.Child("requiredCapabilities")
	return slices.Concat(
		oneOf(v1alpha1.IsolationTenantCluster)(specPath.Child("minIsolation"), spec.MinIsolation),
		nonEmptySet(specPath.Child("allowedPlacementModes"), spec.AllowedPlacementModes,
			string(v1alpha1.PlacementTenantCluster), oneOf(v1alpha1.PlacementTenantCluster)),
		nonEmptySet(specPath.Child("allowedConnectivityClasses"), spec.AllowedConnectivityClasses,
			v1alpha1.ConnectivityTenantNative, oneOf(v1alpha1.ConnectivityTenantNative)),
		set(capabilities, spec.RequiredCapabilities, word),
		require(slices.Contains(spec.RequiredCapabilities, store), field.Required(capabilities, "must include "+store)),
		ifPresent(specPath.Child("entitlements"), spec.Entitlements, noEntitlements),
		ifPresent(specPath.Child("exposure"), spec.Exposure, noExposure),
	)
}

func noEntitlements(path *field.Path, e v1alpha1.PlanEntitlements) field.ErrorList {
	const fix = "tenant clusters do not support it; set it to false"
	return slices.Concat(
		require(!e.PublicLoadBalancer, field.Forbidden(path.Child("publicLoadBalancer"), fix)),
		require(!e.Gateway, field.Forbidden(path.Child("gateway"), fix)),
		require(!e.ManagedSecretDelivery, field.Forbidden(path.Child("managedSecretDelivery"), fix)),
	)
}

func noExposure(path *field.Path, e v1alpha1.PlanExposure) field.ErrorList {
	const fix = "tenant clusters expose no service in public; remove it"
	return slices.Concat(
		require(!e.AllowPublicLoadBalancer, field.Forbidden(path.Child("allowPublicLoadBalancer"), fix)),
		require(e.Gateway == nil, field.Forbidden(path.Child("gateway"), fix)),
	)
}

func majorVersion(path *field.Path, value string) field.ErrorList {
	return require(majorVersionPattern.MatchString(value), field.Invalid(path, value, `must be a major version, such as "17"`))
}

func allowedImages(path *field.Path, images []string, engineVersion string) field.ErrorList {
	own, _ := strconv.Atoi(engineVersion) // majorVersion reports one that is no number
	errs := nonEmptySet(path, images, "registry.example.com/postgresql:17.6", func(path *field.Path, image string) field.ErrorList {
		return require(imageMajor(image) >= max(own, 1),
			field.Invalid(path, image, fmt.Sprintf("must be an image whose tag starts with the engine version %q, or a higher one", engineVersion)))
	})
	if len(errs) > 0 || own == 0 {
		return errs
	}
	return require(slices.ContainsFunc(images, func(image string) bool { return imageMajor(image) == own }),
		field.Required(path, fmt.Sprintf("list at least one image of the engine version %q, for new services", engineVersion)))
}

// imageMajor returns the major version that the image's tag starts with, or 0.
func imageMajor(image string) int {
	match := imagePattern.FindStringSubmatch(image)
	if match == nil || !majorVersionPattern.MatchString(match[1]) {
		return 0
	}
	major, _ := strconv.Atoi(match[1]) // it has at most four digits
	return major
}

func planTopology(path *field.Path, t v1alpha1.PlanTopology) field.ErrorList {
	return slices.Concat(
		instances(path.Child("minInstances"), t.MinInstances),
		instances(path.Child("maxInstances"), t.MaxInstances),
		require(t.MinInstances <= t.DefaultInstances && t.DefaultInstances <= t.MaxInstances,
			field.Invalid(path.Child("defaultInstances"), t.DefaultInstances,
				fmt.Sprintf("must be from minInstances (%d) to maxInstances (%d)", t.MinInstances, t.MaxInstances))),
		require(!t.HA || t.MinInstances >= 2, field.Invalid(path.Child("minInstances"), t.MinInstances, "must be at least 2 when ha is true")),
		require(0 <= t.SynchronousStandbys && t.SynchronousStandbys < max(t.MaxInstances, 1), field.Invalid(path.Child("synchronousStandbys"), t.SynchronousStandbys,
			fmt.Sprintf("must be from 0 to %d, one less than maxInstances", t.MaxInstances-1))),
		ifSet(path.Child("durability"), t.Durability, oneOf(v1alpha1.DurabilityRequired, v1alpha1.DurabilityPreferred)),
	)
}

func planCapacity(path *field.Path, c v1alpha1.PlanCapacity) field.ErrorList {
	errs := slices.Concat(
		cores(path.Child("cpu"), c.CPU),
		bytes(path.Child("memory"), c.Memory),
		bytes(path.Child("storage"), c.Storage),
		ifPresent(path.Child("maxStorage"), c.MaxStorage, bytes),
		objectName(path.Child("storageClass"), c.StorageClass),
		ifSet(path.Child("allocationProtocol"), c.AllocationProtocol, oneOf("v1")),
		ifSet(path.Child("storageAllocationMode"), c.StorageAllocationMode, oneOf("Volume")),
		set(path.Child("allowedStorageClasses"), c.AllowedStorageClasses, objectName),
	)
	if c.MaxStorage != nil {
		errs = append(errs, notAbove(path.Child("storage"), c.Storage, "maxStorage", *c.MaxStorage)...)
	}
	if b := c.ComputeBounds; b != nil {
		bounds := path.Child("computeBounds")
		errs = slices.Concat(errs,
			cores(bounds.Child("minCPU"), b.MinCPU), cores(bounds.Child("maxCPU"), b.MaxCPU),
			bytes(bounds.Child("minMemory"), b.MinMemory), bytes(bounds.Child("maxMemory"), b.MaxMemory),
			notAbove(bounds.Child("minCPU"), b.MinCPU, "cpu", c.CPU),
			notAbove(path.Child("cpu"), c.CPU, "computeBounds.maxCPU", b.MaxCPU),
			notAbove(bounds.Child("minMemory"), b.MinMemory, "memory", c.Memory),
			notAbove(path.Child("memory"), c.Memory, "computeBounds.maxMemory", b.MaxMemory),
		)
	}
	return errs
}

func planBackup(path *field.Path, b v1alpha1.PlanBackup) field.ErrorList {
	errs := slices.Concat(
		require(b.Enabled, field.Invalid(path.Child("enabled"), b.Enabled, "must be true on a tenant-cluster plan")),
		oneOf(v1alpha1.ObjectStoreProjectBucketClaim)(path.Child("objectStoreSource"), b.ObjectStoreSource),
		httpsURL(path.Child("objectStoreEndpoint"), b.ObjectStoreEndpoint),
		set(path.Child("allowedCustomEndpoints"), b.AllowedCustomEndpoints, text),
		objectName(path.Child("objectBucketClaimName"), b.ObjectBucketClaimName),
		between(path.Child("minRetentionDays"), b.MinRetentionDays, 1, maxRetentionDays),
		between(path.Child("maxRetentionDays"), b.MaxRetentionDays, b.MinRetentionDays, maxRetentionDays),
		between(path.Child("retentionDays"), b.RetentionDays, b.MinRetentionDays, b.MaxRetentionDays),
		between(path.Child("minScheduleIntervalMinutes"), b.MinScheduleIntervalMinutes, 1, 31*minutesPerDay),
	)
	if err := schedule.Check(b.Schedule, time.Duration(b.MinScheduleIntervalMinutes)*time.Minute); err != nil {
		errs = append(errs, field.Invalid(path.Child("schedule"), b.Schedule, err.Error()))
	}
	return errs
}

func maintenanceWindow(path *field.Path, w v1alpha1.MaintenanceWindow) field.ErrorList {
	return slices.Concat(
		weekday(path.Child("day"), w.Day),
		between(path.Child("startHour"), w.StartHour, 0, 23),
		between(path.Child("durationMinutes"), w.DurationMinutes, 1, minutesPerDay),
	)
}
