package operation

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// restoring is the restore of a backup whose source has two instances of 20Gi, with 4Gi in use.
type restoring struct {
	*v1alpha1.RestoreRequest
	o       *Operation
	point   backup.Point
	entries catalog.Entries
}

func newRestoring(t *testing.T) *restoring {
	s := newScenario(t, restore)
	s.Deployment.Parameters = apitest.JSON(`{"database":"shop","owner":"clerk","backup":{"verifyEveryDays":7},"postgresql":{"parameters":{"work_mem":"8MB","jit":false}}}`)
	s.Deployment.Configuration.Size = apitest.Size(2, "2", "2Gi", "20Gi")
	published := protocol.PublishedBackup{Key: "final-2", Phase: protocol.BackupCompleted, ID: "20260302T090000", CompletedAt: monday.Add(-3 * time.Hour)}
	r := &restoring{
		o: s.o, RestoreRequest: s.o.Spec.Restore,
		point:   backup.Point{Record: backup.New(published, *s.Deployment, apitest.Placement("db"), monday), Used: resource.MustParse("4Gi")},
		entries: catalog.Entries{Plan: apitest.Plan(t), Class: apitest.Class(t), Bundle: apitest.Bundle(t), Storage: catalog.Storage{Profiles: apitest.Profiles(t)}},
	}
	r.Target.Name = "copy"
	return r
}

func (r *restoring) target() (*v1alpha1.ManagedService, *refusal.Refusal) {
	return Target(r.o, r.point, r.entries)
}

func (r *restoring) spec(t *testing.T) v1alpha1.ManagedServiceSpec {
	t.Helper()
	got, refused := r.target()
	if refused != nil || !MadeBy(r.o, got) {
		t.Fatal(refused)
	}
	return got.Spec
}

func TestATargetInheritsWhatItLeavesOutAndItsPlanAllows(t *testing.T) {
	r := newRestoring(t)
	plan := &r.entries.Plan.Spec
	backedUp := plan.AllowedImages[0]
	plan.AllowedImages, r.Target.Parameters = []string{nextImage, backedUp}, apitest.JSON(`{"owner":"clerk","postgresql":{"parameters":{"work_mem":"9MB"}}}`)
	r.Target.Compute = &v1alpha1.Compute{Memory: new(resource.MustParse("3Gi"))}
	got := r.spec(t)
	want := apitest.JSON(`{"database":"shop","owner":"clerk","backup":{"verifyEveryDays":7},"postgresql":{"parameters":{"work_mem":"9MB","jit":false}}}`)
	if source := got.RestoreFrom; !parameters.Equal(got.Parameters, want) || got.PlanRef.Name != r.entries.Plan.Name || got.DeletionPolicy != v1alpha1.DeletionRetain ||
		source.Image != backedUp || source.ArchivePath != "s3://bucket/db-db-uid" || !source.ToEnd {
		t.Errorf("got %s under %s from %+v", got.Parameters.Raw, got.DeletionPolicy, source)
	}
	if size := catalog.SizeOf(got, *plan); !equality.Semantic.DeepEqual(size, apitest.Size(1, "2", "3Gi", "20Gi")) {
		t.Errorf("on a plan of one instance, got %+v", size)
	}

	r.BackupRef.Name = "named"
	plan.AllowedImages, plan.AllowedDeletionPolicies, plan.Operations.Allowed = []string{nextImage}, []v1alpha1.DeletionPolicy{v1alpha1.DeletionDelete}, nil
	got = r.spec(t)
	if got.RestoreFrom.Image != nextImage || got.DeletionPolicy != v1alpha1.DeletionDelete || got.RestoreFrom.ToEnd {
		t.Errorf("from a named backup, on a plan without that release or Retain, got %+v", got)
	}
	if values, _ := parameters.Parse(got.Parameters); values.Backup.VerifyEveryDays != 0 {
		t.Errorf("on a plan without VerifyBackup, got %s", got.Parameters.Raw)
	}
}

func TestAScratchServiceFitsAnyPlan(t *testing.T) {
	r := newRestoring(t)
	r.o.Spec.Type, r.o.Spec.Restore = v1alpha1.OperationVerifyBackup, nil
	plan := &r.entries.Plan.Spec
	plan.Disabled, plan.Topology.MinInstances, plan.Topology.MaxInstances, plan.AllowedDeletionPolicies = true, 2, 3, []v1alpha1.DeletionPolicy{v1alpha1.DeletionRetain}
	got := r.spec(t)
	config, refused := catalog.Resolve(got, r.entries.For(got).Pinned())
	if refused != nil || config.Size.Instances != 1 || config.Backup != nil || got.DeletionPolicy != v1alpha1.DeletionDelete || got.RestoreFrom.ToEnd {
		t.Errorf("got %+v from %+v, and %v", config, got, refused)
	}
}

func TestATargetThatCannotWorkIsRefused(t *testing.T) {
	const invalid = v1alpha1.ReasonRestoreSourceInvalid
	volume := func(size string, shrink bool) func(*restoring) {
		return func(r *restoring) {
			r.Target.Storage, r.Target.ShrinkStorage = &v1alpha1.Storage{Size: new(resource.MustParse(size))}, shrink
		}
	}
	for name, c := range map[string]struct {
		change func(*restoring)
		want   string
	}{
		"the source's name":          {func(r *restoring) { r.Target.Name = "db" }, ""},
		"a larger volume":            {volume("30Gi", false), ""},
		"a smaller volume":           {volume("10Gi", false), v1alpha1.ReasonInvalidParameters},
		"a smaller one on purpose":   {volume("5Gi", true), ""},
		"one too small for the data": {volume("4500Mi", true), v1alpha1.ReasonInvalidParameters},
		"another database":           {func(r *restoring) { r.Target.Parameters = apitest.JSON(`{"database":"app"}`) }, invalid},
		"another owner":              {func(r *restoring) { r.Target.Parameters = apitest.JSON(`{"owner":"app"}`) }, invalid},
		"a plan without the major": {func(r *restoring) {
			r.entries.Plan.Spec.EngineVersion, r.entries.Plan.Spec.AllowedImages = "18", []string{"example.com/postgresql:18.6"}
		}, invalid},
		"a release of another major": {func(r *restoring) { r.Target.EngineVersion = "18.6" }, v1alpha1.ReasonImageNotAllowed},
		"a release not on offer":     {func(r *restoring) { r.Target.EngineVersion = "17.1" }, v1alpha1.ReasonImageNotAllowed},
		"no such plan":               {func(r *restoring) { r.entries = catalog.Entries{} }, v1alpha1.ReasonPlanNotEntitled},
	} {
		r := newRestoring(t)
		c.change(r)
		if got, refused := r.target(); (got != nil) != (c.want == "") || (refused != nil && refused.Reason != c.want) {
			t.Errorf("%s: got %v, want %q", name, refused, c.want)
		}
	}
}
