package deployment

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// FollowsCatalog reports whether the deployment has the current plan, class and backup method.
func FollowsCatalog(current Spec, entries catalog.Entries) bool {
	return entries.Is(current.Catalog) && (entries.Bundle == nil || methodOf(entries.Bundle.Spec.BackupMethod) == methodOf(current.BackupMethod))
}

func methodOf(method v1alpha1.BackupMethod) v1alpha1.BackupMethod {
	return cmp.Or(method, v1alpha1.BackupMethodInTree)
}

// AdoptCatalog returns the deployment under the current plan, class and backup method, or why there is none.
// It keeps the running parameters, so that an edit which waits for the window does not come with it.
func AdoptCatalog(current Spec, service v1alpha1.ManagedServiceSpec, entries catalog.Entries, storage Storage, now time.Time) (Spec, *refusal.Refusal) {
	if entries.Plan == nil || entries.Class == nil {
		return current, refusal.New(v1alpha1.ReasonPlanNotEntitled, "The plan or its class no longer exists.")
	}
	service.Parameters = current.Parameters
	next, refused := Revise(current, service, entries.Pinned(), storage, now)
	if refused != nil || entries.Bundle == nil || methodOf(entries.Bundle.Spec.BackupMethod) == methodOf(current.BackupMethod) {
		return next, refused
	}
	next.BackupMethod, next.Sequence, next.Revision = entries.Bundle.Spec.BackupMethod, current.Sequence+1, current.Revision+1
	return next, nil
}

// shownSettings are what an adoption of the catalog can change about an instance.
var shownSettings = []struct {
	name     string
	restarts bool
	value    func(Spec) any
}{
	{"image", true, func(s Spec) any { return s.Configuration.Image }},
	{"instances", false, func(s Spec) any { return s.Configuration.Size.Instances }},
	{"cpu", true, func(s Spec) any { return &s.Configuration.Size.CPU }},
	{"memory", true, func(s Spec) any { return &s.Configuration.Size.Memory }},
	{"storage", false, func(s Spec) any { return &s.Configuration.Size.Storage }},
	{"backupMethod", true, func(s Spec) any { return methodOf(s.BackupMethod) }},
	{"backup.schedule", false, func(s Spec) any { return ptr.Deref(s.Configuration.Backup, v1alpha1.BackupSchedule{}).Schedule }},
	{"backup.retentionDays", false, func(s Spec) any { return ptr.Deref(s.Configuration.Backup, v1alpha1.BackupSchedule{}).RetentionDays }},
	{"backup.endpoint", false, func(s Spec) any { return s.Catalog.Plan.Backup.ObjectStoreEndpoint }},
	{"backup.bucketClaim", false, func(s Spec) any { return s.Catalog.Plan.Backup.ObjectBucketClaimName }},
	{"synchronousStandbys", false, func(s Spec) any { return Replication(s).SynchronousStandbys }},
	{"standbysRequired", false, func(s Spec) any { return Replication(s).Required }},
	{"maintenance", false, func(s Spec) any { return windowText(Window(s)) }},
}

func windowText(w *protocol.Window) string {
	if w == nil {
		return "none"
	}
	return fmt.Sprintf("%.3s %02d:00 UTC for %d minutes", w.Day, w.StartHour, w.DurationMinutes)
}

// Preview describes the adoption that leads from the current deployment to the next.
func Preview(current, next Spec) v1alpha1.CatalogUpdate {
	update := v1alpha1.CatalogUpdate{PlanRevision: next.Catalog.Plan.Revision}
	for _, setting := range shownSettings {
		if from, to := fmt.Sprint(setting.value(current)), fmt.Sprint(setting.value(next)); from != to {
			update.Changes = append(update.Changes, v1alpha1.Change{Setting: setting.name, From: from, To: to})
			update.Restarts = update.Restarts || setting.restarts
		}
	}
	return update
}
