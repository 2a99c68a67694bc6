package operation

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// restoring is the restore of a backup that completed three hours ago, from a source that was destroyed one hour ago.
type restoring struct {
	RestoreInput
	*v1alpha1.RestoreRequest
	o *Operation
}

func newRestoring(t *testing.T) restoring {
	s, placement := newScenario(t, restore), apitest.Placement("db")
	s.Deployment.Parameters = apitest.JSON(`{"database":"shop","owner":"clerk"}`)
	published := protocol.PublishedBackup{Key: "final-2", Phase: protocol.BackupCompleted, ID: "20260302T090000", CompletedAt: monday.Add(-3 * time.Hour)}
	r := restoring{o: s.o, RestoreRequest: s.o.Spec.Restore, RestoreInput: RestoreInput{
		Backup:  backup.New(published, *s.Deployment, placement, monday),
		Source:  backup.Source{Disposition: disposition.New(placement, v1alpha1.OutcomeDestroyed, "", monday.Add(-time.Hour)), Plane: apitest.ActivePlane()},
		Catalog: catalog.Entries{Plan: apitest.Plan(t), Class: apitest.Class(t), Bundle: apitest.Bundle(t)},
		Now:     monday,
	}}
	r.Backup.UID, r.BackupRef.UID = "backup-uid", "backup-uid"
	r.Target = v1alpha1.RestoreTarget{Name: "copy", PlanRef: v1alpha1.NameReference{Name: r.Catalog.Plan.Name}}
	return r
}

func TestATargetTakesItsDatabaseOwnerAndReleaseFromTheBackup(t *testing.T) {
	r := newRestoring(t)
	plan := &r.Catalog.Plan.Spec
	backedUp := plan.AllowedImages[0]
	plan.AllowedImages, r.Target.Parameters = []string{nextImage, backedUp}, apitest.JSON(`{"readonlyRole":false,"owner":"clerk"}`)
	got, refused := Target(r.o, r.RestoreInput)
	if refused != nil {
		t.Fatal(refused)
	}
	source := got.Spec.RestoreFrom
	if !parameters.Equal(got.Spec.Parameters, apitest.JSON(`{"readonlyRole":false,"database":"shop","owner":"clerk"}`)) ||
		source.Image != backedUp || source.ArchivePath != "s3://bucket/db-db-uid" || got.Spec.DeletionPolicy != v1alpha1.DeletionRetain || !MadeBy(r.o, got) {
		t.Errorf("got %s under %s from %+v", got.Spec.Parameters.Raw, got.Spec.DeletionPolicy, source)
	}

	plan.AllowedImages, plan.AllowedDeletionPolicies = []string{nextImage}, []v1alpha1.DeletionPolicy{v1alpha1.DeletionDelete}
	if got, _ = Target(r.o, r.RestoreInput); got.Spec.RestoreFrom.Image != nextImage || got.Spec.DeletionPolicy != v1alpha1.DeletionDelete {
		t.Errorf("on a plan without that release or Retain, got %s under %s", got.Spec.RestoreFrom.Image, got.Spec.DeletionPolicy)
	}
}

func TestARestoreThatCannotWorkIsRefused(t *testing.T) {
	const invalid = v1alpha1.ReasonRestoreSourceInvalid
	at := func(ago time.Duration) func(*restoring) {
		return func(r *restoring) { r.TargetTime = &metav1.Time{Time: monday.Add(-ago)} }
	}
	for name, c := range map[string]struct {
		change func(*restoring)
		want   string
	}{
		"the backup's own second":  {at(3 * time.Hour), ""},
		"a time inside the backup": {at(3*time.Hour + time.Second), invalid},
		"a time after the source":  {at(time.Minute), invalid},
		"a time to come":           {func(r *restoring) { r.Source.Disposition.Status.Outcome = v1alpha1.OutcomeActive; at(-time.Second)(r) }, invalid},
		"no such backup":           {func(r *restoring) { r.Backup = nil }, invalid},
		"a namesake of the backup": {func(r *restoring) { r.Backup.UID = "another" }, invalid},
		"another service's backup": {func(r *restoring) { r.Backup.Spec.ServiceUID = "another" }, invalid},
		"an unfinished backup":     {func(r *restoring) { r.Backup.Status.Backup.Phase = v1alpha1.BackupRunning }, invalid},
		"an unresolved source":     {func(r *restoring) { r.Source.Disposition.Status.Outcome = v1alpha1.OutcomeRetained }, invalid},
		"another database":         {func(r *restoring) { r.Target.Parameters = apitest.JSON(`{"database":"app"}`) }, invalid},
		"another owner":            {func(r *restoring) { r.Target.Parameters = apitest.JSON(`{"owner":"app"}`) }, invalid},
		"another major version":    {func(r *restoring) { r.Catalog.Plan.Spec.EngineVersion = "18" }, invalid},
		"a release not on offer":   {func(r *restoring) { r.Target.EngineVersion = "17.1" }, v1alpha1.ReasonImageNotAllowed},
		"the source's name":        {func(r *restoring) { r.Target.Name = "db" }, v1alpha1.ReasonInvalidParameters},
		"no such plan":             {func(r *restoring) { r.Catalog = catalog.Entries{} }, v1alpha1.ReasonPlanNotEntitled},
	} {
		r := newRestoring(t)
		c.change(&r)
		if got, refused := Target(r.o, r.RestoreInput); (got != nil) != (c.want == "") || (refused != nil && refused.Reason != c.want) {
			t.Errorf("%s: got %v, want %q", name, refused, c.want)
		}
	}
}
