package operation

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// AskedTarget is the new service as a RestoreToNew describes it, or the scratch service of a VerifyBackup.
func AskedTarget(o *Operation) v1alpha1.RestoreTarget {
	if o.Spec.Restore != nil {
		return o.Spec.Restore.Target
	}
	return scratchTarget(o)
}

// TargetPlan is the name of the new service's plan.
func TargetPlan(o *Operation, record *v1alpha1.ServiceBackup) string {
	return cmp.Or(AskedTarget(o).PlanRef.Name, record.Spec.PlanName)
}

// Target returns the service that a RestoreToNew or a VerifyBackup creates, or why there can be none. entries are those of its TargetPlan.
func Target(o *Operation, point backup.Point, entries catalog.Entries) (*v1alpha1.ManagedService, *refusal.Refusal) {
	asked, status := AskedTarget(o), point.Record.Status
	target := &v1alpha1.ManagedService{
		ObjectMeta: metav1.ObjectMeta{Name: asked.Name, Namespace: o.Namespace},
		Spec: v1alpha1.ManagedServiceSpec{
			PlanRef: v1alpha1.NameReference{Name: TargetPlan(o, point.Record)}, Placement: asked.Placement, Connectivity: asked.Connectivity,
			Topology: asked.Topology, Compute: asked.Compute, Storage: asked.Storage, RestoreFrom: sourceOf(o, point, ""),
		},
	}
	spec, recovery := &target.Spec, status.Recovery
	if spec.RestoreFrom.Scratch = o.Spec.Type == v1alpha1.OperationVerifyBackup; spec.Scratch() {
		metav1.SetMetaDataAnnotation(&target.ObjectMeta, v1alpha1.AnnotationConfirmDelete, target.Name)
	}
	entries = entries.For(*spec)
	if refused := entries.Usable(spec.PlanRef.Name); refused != nil {
		return nil, refused
	}

	plan, major, request := entries.Plan.Spec, status.Backup.EngineMajor, RequestOf(o)
	spec.ClassRef, spec.EngineVersion, spec.DeletionPolicy = plan.ClassRef, major, safestPolicy(plan)
	spec.RestoreFrom.Image = imageOf(entries.Pinned(), asked.EngineVersion, status)
	spec.RestoreFrom.ToEnd = !spec.Scratch() && !request.Named() && request.Time == nil && plan.Backup.PITR
	inheritSize(spec, recovery, plan)
	conflict := inheritParameters(spec, asked, recovery, plan)
	if refused := cmp.Or(
		refusal.Unless(entries.Class.Spec.Family == recovery.Family && catalog.NewestImage(entries.Pinned(), major) != "", v1alpha1.ReasonRestoreSourceInvalid,
			"The backup is of %s %s. Choose a plan that has an image of that.", recovery.Family, major),
		refusal.Unless(spec.RestoreFrom.Image != "", v1alpha1.ReasonImageNotAllowed,
			"spec.restore.target.engineVersion must be a release of the backup's major version, %s, that the plan has an image of. It has %v.", major, plan.AllowedImages),
		refusal.Unless(conflict == "", v1alpha1.ReasonRestoreSourceInvalid, "%s", conflict),
		checkVolume(catalog.SizeOf(*spec, plan).Storage, asked.ShrinkStorage, point),
	); refused != nil {
		return nil, refused
	}
	return target, nil
}

func safestPolicy(plan v1alpha1.ManagedServicePlanSpec) v1alpha1.DeletionPolicy {
	for _, policy := range []v1alpha1.DeletionPolicy{v1alpha1.DeletionRetain, v1alpha1.DeletionDelete} {
		if slices.Contains(plan.AllowedDeletionPolicies, policy) {
			return policy
		}
	}
	return v1alpha1.DeletionSnapshotAndDelete
}

// inheritSize gives the target each of the source's sizes that it leaves out and that its plan allows. The volume is
// inherited in any case, so that a plan without room for it refuses the restore.
func inheritSize(spec *v1alpha1.ManagedServiceSpec, recovery v1alpha1.BackupRecovery, plan v1alpha1.ManagedServicePlanSpec) {
	source := recovery.Size
	if source == nil {
		return
	}
	allows := func(edit func(*v1alpha1.ServiceSize)) bool {
		size := catalog.SizeOf(v1alpha1.ManagedServiceSpec{}, plan)
		edit(&size)
		return catalog.CheckSize(size, plan) == nil
	}
	topology, compute, storage := ptr.Deref(spec.Topology, v1alpha1.Topology{}), ptr.Deref(spec.Compute, v1alpha1.Compute{}), ptr.Deref(spec.Storage, v1alpha1.Storage{})
	spec.Topology, spec.Compute, spec.Storage = &topology, &compute, &storage
	if allows(func(s *v1alpha1.ServiceSize) { s.Instances = source.Instances }) {
		topology.Instances = cmp.Or(topology.Instances, &source.Instances)
	}
	if allows(func(s *v1alpha1.ServiceSize) { s.CPU = source.CPU }) {
		compute.CPU = cmp.Or(compute.CPU, &source.CPU)
	}
	if allows(func(s *v1alpha1.ServiceSize) { s.Memory = source.Memory }) {
		compute.Memory = cmp.Or(compute.Memory, &source.Memory)
	}
	if slices.Contains(plan.Capacity.AllowedStorageClasses, source.StorageClass) || source.StorageClass == plan.Capacity.StorageClass {
		storage.Class = cmp.Or(storage.Class, source.StorageClass)
	}
	if catalog.CheckAutoGrow(v1alpha1.ManagedServiceSpec{Storage: &v1alpha1.Storage{AutoGrow: recovery.AutoGrow}}, plan) == nil {
		storage.AutoGrow = cmp.Or(storage.AutoGrow, recovery.AutoGrow)
	}
	storage.Size = cmp.Or(storage.Size, &source.Storage)
}

// inheritParameters lays the asked parameters over the source's. It returns a message if they do not fit the backup.
func inheritParameters(spec *v1alpha1.ManagedServiceSpec, asked v1alpha1.RestoreTarget, recovery v1alpha1.BackupRecovery, plan v1alpha1.ManagedServicePlanSpec) (conflict string) {
	// Parameters that do not parse are refused when the target's placement is predicted.
	own, _ := parameters.Parse(asked.Parameters)
	if fit := family.Named(recovery.Family).Backups.Restore; fit != nil {
		fitted, conflict := fit(own, recovery, spec.RestoreFrom.TargetTime != nil || spec.RestoreFrom.ToEnd)
		if conflict != "" {
			return conflict
		}
		own, _ = parameters.Parse(fitted)
	}
	source, _ := parameters.Parse(recovery.Parameters)
	if spec.Scratch() {
		source = source.Without("backup")
	} else if !slices.Contains(plan.Operations.Allowed, v1alpha1.OperationVerifyBackup) {
		source = source.Without("backup.verifyEveryDays")
	}
	spec.Parameters = own.Over(source)
	return ""
}

// checkVolume wants a smaller volume than the source's to be asked for in so many words. The data may have been larger between two backups than at either.
func checkVolume(size resource.Quantity, mayShrink bool, point backup.Point) *refusal.Refusal {
	source := point.Record.Status.Recovery.Size
	if source == nil || size.Cmp(source.Storage) >= 0 {
		return nil
	}
	const mebibyte = 1 << 20
	needed := resource.NewQuantity((point.Used.Value()*100/deployment.FillingPercent+mebibyte-1)/mebibyte*mebibyte, resource.BinarySI)
	return cmp.Or(
		refusal.Unless(size.Cmp(*needed) >= 0, v1alpha1.ReasonInvalidParameters,
			"spec.restore.target.storage.size is too small for the data, which has taken %s. It must be at least %s; leave it out for the source's %s.", &point.Used, needed, &source.Storage),
		refusal.Unless(mayShrink, v1alpha1.ReasonInvalidParameters,
			"spec.restore.target.storage.size is below the source's %s, and may be too small for the data. Leave it out, or set spec.restore.target.shrinkStorage.", &source.Storage),
	)
}

// imageOf returns the plan's image of the release that was asked for, or nothing. If none was asked for, it prefers
// the release that was backed up, and then the newest. Only the backup's own major version can open it.
func imageOf(pinned v1alpha1.PinnedCatalog, asked string, backedUp v1alpha1.ServiceBackupStatus) string {
	f, major, release := family.Named(pinned.Class.Family), backedUp.Backup.EngineMajor, cmp.Or(asked, backedUp.Recovery.EngineVersion)
	for _, image := range pinned.Plan.AllowedImages {
		if f.ImageVersion(image) == release && catalog.MajorOf(pinned, image) == major {
			return image
		}
	}
	if asked == "" {
		return catalog.NewestImage(pinned, major)
	}
	return ""
}
