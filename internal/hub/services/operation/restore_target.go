package operation

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// RestoreInput is what a restore's target is made from.
type RestoreInput struct {
	// Backup has the name that the request gives, or is nil.
	Backup *v1alpha1.ServiceBackup
	Source backup.Source
	// Catalog is that of the target's plan.
	Catalog catalog.Entries
	Now     time.Time
}

// Target returns the service that a RestoreToNew creates, or why there can be none.
func Target(o *Operation, in RestoreInput) (*v1alpha1.ManagedService, *refusal.Refusal) {
	request, asked := o.Spec.Restore, o.Spec.Restore.Target
	if refused := cmp.Or(checkSource(o, in), in.Catalog.Usable(asked.PlanRef.Name)); refused != nil {
		return nil, refused
	}
	plan, status := in.Catalog.Plan.Spec, in.Backup.Status
	recovery := status.Recovery
	// Parameters that do not parse are refused when the target's placement is predicted.
	values, _ := parameters.Parse(asked.Parameters)
	f := family.Named(recovery.Family)
	image, targetParameters, conflict := imageOf(f, plan, asked.EngineVersion, recovery.EngineVersion), asked.Parameters, ""
	if f.Backups.Restore != nil {
		targetParameters, conflict = f.Backups.Restore(values, recovery, request.TargetTime != nil)
	}
	if refused := cmp.Or(
		refusal.Unless(asked.Name != o.Spec.ServiceRef.Name, v1alpha1.ReasonInvalidParameters, "spec.restore.target.name must differ from the source's name."),
		refusal.Unless(in.Catalog.Class.Spec.Family == recovery.Family && plan.EngineVersion == status.Backup.EngineMajor, v1alpha1.ReasonRestoreSourceInvalid,
			"The backup is of %s %s. Choose a plan for that.", recovery.Family, status.Backup.EngineMajor),
		refusal.Unless(image != "", v1alpha1.ReasonImageNotAllowed, "The plan has no image of release %s. It has %v.", asked.EngineVersion, plan.AllowedImages),
		refusal.Unless(conflict == "", v1alpha1.ReasonRestoreSourceInvalid, "%s", conflict),
	); refused != nil {
		return nil, refused
	}

	policy := v1alpha1.DeletionRetain
	if allowed := plan.AllowedDeletionPolicies; !slices.Contains(allowed, policy) {
		if policy = v1alpha1.DeletionDelete; !slices.Contains(allowed, policy) {
			policy = v1alpha1.DeletionSnapshotAndDelete
		}
	}
	return &v1alpha1.ManagedService{
		ObjectMeta: metav1.ObjectMeta{Name: asked.Name, Namespace: o.Namespace},
		Spec: v1alpha1.ManagedServiceSpec{
			ClassRef: plan.ClassRef, PlanRef: asked.PlanRef, Placement: asked.Placement, Connectivity: asked.Connectivity,
			EngineVersion: plan.EngineVersion, Topology: asked.Topology, Compute: asked.Compute, Storage: asked.Storage,
			Parameters:     targetParameters,
			DeletionPolicy: policy,
			RestoreFrom: &v1alpha1.RestoreSource{
				Operation: v1alpha1.Incarnation{Name: o.Name, UID: o.UID},
				Backup:    request.BackupRef,
				Service:   v1alpha1.Incarnation{Name: o.Spec.ServiceRef.Name, UID: o.Spec.ServiceUID},
				DataPlane: in.Backup.Spec.DataPlane, Endpoint: recovery.Endpoint, ArchivePath: recovery.ArchivePath,
				BackupID: status.Backup.ID, TargetTime: request.TargetTime, Image: image,
			},
		},
	}, nil
}

func checkSource(o *Operation, in RestoreInput) *refusal.Refusal {
	const invalid = v1alpha1.ReasonRestoreSourceInvalid
	request, record := o.Spec.Restore, in.Backup
	if record == nil || record.UID != request.BackupRef.UID || record.Spec.ServiceUID != o.Spec.ServiceUID || record.Spec.ServiceRef != o.Spec.ServiceRef {
		return refusal.New(invalid, "spec.restore.backupRef names no ServiceBackup of this service. Check both names and both UIDs.")
	}
	if refused := backup.Unrestorable(record, in.Source, in.Now); refused != nil {
		return refusal.New(invalid, "%s", refused.Error())
	}
	if request.TargetTime == nil {
		return nil
	}
	if ended := record.Status.Recovery.ArchiveEndedAt; ended != nil && request.TargetTime.After(ended.Time) {
		return refusal.New(invalid, "The archive after this backup has a gap from %s, when backups were turned off or the bucket changed. Choose an earlier targetTime, or a backup from after the gap.",
			ended.UTC().Format(time.RFC3339))
	}
	earliest, latest := record.Status.Backup.CompletedAt.Time, in.Now
	if ended := in.Source.Disposition.Status; ended.Outcome == v1alpha1.OutcomeDestroyed && ended.OutcomeAt != nil {
		latest = ended.OutcomeAt.Time
	}
	return refusal.Unless(!request.TargetTime.Time.Before(earliest) && !request.TargetTime.After(latest), invalid,
		"spec.restore.targetTime must be from the backup's completion, %s, to the last transaction in the archive.", earliest.UTC().Format(time.RFC3339))
}

// imageOf returns the plan's image of the version that was asked for, or nothing. If none was asked
// for, it prefers the version that was backed up, and then the plan's first image.
func imageOf(f family.Descriptor, plan v1alpha1.ManagedServicePlanSpec, asked, backedUp string) string {
	version := cmp.Or(asked, backedUp)
	switch i := slices.IndexFunc(plan.AllowedImages, func(image string) bool { return f.ImageVersion(image) == version }); {
	case i >= 0:
		return plan.AllowedImages[i]
	case asked == "":
		return plan.AllowedImages[0]
	default:
		return ""
	}
}
