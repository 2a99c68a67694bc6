// Package deployment decides what instruction a placed service should have: its
// next revision, or its end. It is pure.
package deployment

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Spec is the instruction that the hub has recorded.
type Spec = v1alpha1.ServiceDeploymentSpec

// Unrevised is the empty deployment from which a placement's first revision is made.
func Unrevised(placement v1alpha1.ServiceDispositionSpec) Spec {
	return Spec{
		Project:   placement.Project,
		Service:   placement.Service,
		DataPlane: placement.DataPlane,
	}
}

// Storage is what is known of a service's bucket and volumes.
type Storage struct {
	// Bucket and Claim are empty to keep the recorded ones.
	Bucket string
	Claim  types.UID
	// Expands means that the volumes are known to be able to grow.
	Expands bool
}

// Revise returns the deployment that satisfies a service's spec under a pinned plan and class.
// It returns current unchanged if that satisfies the spec already, or if the spec is refused.
// Only the first revision takes its size from the spec. A later edit of the size becomes an operation.
func Revise(current Spec, service v1alpha1.ManagedServiceSpec, pinned v1alpha1.PinnedCatalog, storage Storage, now time.Time) (Spec, *refusal.Refusal) {
	config, refused := configure(current, service, pinned, storage.Expands)
	if refused = refusal.All(refused, catalog.Unsupported(service, pinned.Class)); refused != nil {
		return current, refused
	}

	next := current
	next.Catalog, next.Configuration, next.Bucket = pinned, config, cmp.Or(storage.Bucket, current.Bucket)
	next.Maintenance = service.Maintenance.Window
	if current.Revision == 0 {
		next.Restore = service.RestoreFrom
	}
	if !parameters.Equal(service.Parameters, current.Parameters) {
		next.Parameters = service.Parameters
	}
	return revised(current, next, storage.Claim, now), nil
}

// Rebucketed returns the deployment with nothing but its bucket brought up to date. It is for a service whose spec is refused.
func Rebucketed(current Spec, storage Storage, now time.Time) Spec {
	next := current
	next.Bucket = cmp.Or(storage.Bucket, current.Bucket)
	return revised(current, next, storage.Claim, now)
}

// revised numbers the next revision, and records whether it breaks the archive.
func revised(current, next Spec, claim types.UID, now time.Time) Spec {
	turnedOff := current.Configuration.Backup != nil && next.Configuration.Backup == nil
	// A new claim's bucket is empty, even if it has the old one's name.
	replaced := current.Bucket != "" && next.Bucket != current.Bucket || current.BucketClaimUID != "" && claim != "" && claim != current.BucketClaimUID
	if turnedOff || replaced {
		next.ArchiveBreak = &v1alpha1.ArchiveBreak{At: metav1.NewTime(now.Truncate(time.Second)), Revision: current.Revision + 1}
	}
	if !equality.Semantic.DeepEqual(next, current) {
		next.Revision++
	}
	next.BucketClaimUID = cmp.Or(claim, current.BucketClaimUID)
	if !equality.Semantic.DeepEqual(next, current) {
		next.Sequence++
	}
	return next
}

func configure(current Spec, service v1alpha1.ManagedServiceSpec, pinned v1alpha1.PinnedCatalog, expands bool) (v1alpha1.EffectiveConfiguration, *refusal.Refusal) {
	if current.Revision == 0 {
		return catalog.Resolve(service, pinned)
	}
	config := v1alpha1.EffectiveConfiguration{
		EngineVersion: current.Configuration.EngineVersion,
		Image:         imageUnder(current, pinned),
		Size:          sizeUnder(current, service, pinned.Plan, expands),
		Backup:        backupUnder(current, service, pinned.Plan),
	}
	if pinned.Class.Family != current.Catalog.Class.Family || config.Image == "" {
		return config, refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan is now for %s %s, and has no image for the instance, which runs %s %s.",
			pinned.Class.Family, pinned.Plan.EngineVersion, current.Catalog.Class.Family, config.EngineVersion)
	}
	return config, refusal.All(catalog.Check(service, config, pinned), checkCreateOnly(current, service, pinned.Class))
}

// imageUnder keeps the running image, unless the plan has changed its images and no longer allows that one.
func imageUnder(current Spec, pinned v1alpha1.PinnedCatalog) string {
	running, allowed := current.Configuration, pinned.Plan.AllowedImages
	if slices.Equal(allowed, current.Catalog.Plan.AllowedImages) || slices.Contains(allowed, running.Image) {
		return running.Image
	}
	return catalog.NewestImage(pinned, running.EngineVersion)
}

// backupUnder does not let a plan's new default shorten the retention, which would delete backups.
func backupUnder(current Spec, service v1alpha1.ManagedServiceSpec, plan v1alpha1.ManagedServicePlanSpec) *v1alpha1.BackupSchedule {
	next, running := catalog.BackupOf(service, plan), current.Configuration.Backup
	asked, _ := parameters.Parse(service.Parameters)
	before, _ := parameters.Parse(current.Parameters)
	if next != nil && running != nil && asked.Backup.RetentionDays == nil && before.Backup.RetentionDays == nil {
		next.RetentionDays = max(next.RetentionDays, running.RetentionDays)
	}
	return next
}

// WayBack returns the image to go back to if the next deployment's does not run: the last one that the engine was ready with.
func WayBack(current, next Spec, runner protocol.InstanceStatus) string {
	if next.Configuration.Image != current.Configuration.Image && runner.AppliedRevision == current.Revision && runner.Engine != nil && runner.Engine.Ready.OK {
		return current.Configuration.Image
	}
	return next.LastReadyImage
}

func checkCreateOnly(current Spec, service v1alpha1.ManagedServiceSpec, class v1alpha1.ManagedServiceClassSpec) *refusal.Refusal {
	// catalog.Check refuses parameters that do not parse.
	asked, _ := parameters.Parse(service.Parameters)
	running, _ := parameters.Parse(current.Parameters)
	for _, path := range class.CreateOnlyParameters {
		if !asked.SameAt(path, running) {
			return refusal.New(v1alpha1.ReasonParameterMutationRejected,
				"spec.parameters.%s is fixed once the service is placed. Put it back; until then no edit reaches the instance.", path)
		}
	}
	return nil
}

// Numbered raises the sequence of an edited deployment, if it differs from the current one. It raises the
// revision only if the engine's configuration has changed, so a service stays Ready during other changes.
func Numbered(current, next Spec) Spec {
	same := equality.Semantic.DeepEqual
	if same(next, current) {
		return current
	}
	next.Sequence++
	if !same(next.Configuration, current.Configuration) || next.BackupMethod != current.BackupMethod || next.Hibernated != current.Hibernated {
		next.Revision++
	}
	return next
}

// Family returns the descriptor of the deployment's family.
func Family(spec Spec) family.Descriptor {
	return family.Named(spec.Catalog.Class.Family)
}
