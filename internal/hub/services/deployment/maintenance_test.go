package deployment

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestARestartWaitsForTheWindowWhileClientsMayBeConnected(t *testing.T) {
	down := func(reason protocol.Reason, primary int32) *protocol.Engine {
		return &protocol.Engine{Ready: protocol.Failed(reason), Connectivity: protocol.Failed(protocol.ReasonNoPrimary), Primary: primary}
	}
	serving := &protocol.Engine{Ready: protocol.Failed(protocol.ReasonCrashLooping), Connectivity: protocol.Passed()}
	for name, c := range map[string]struct {
		own    *v1alpha1.MaintenanceWindow
		engine *protocol.Engine
		want   string
	}{
		"the plan's window":       {nil, serving, "Sun 03"},
		"an unknown engine":       {nil, nil, "Sun 03"},
		"a failover":              {nil, down(protocol.ReasonFailingOver, 1), "Sun 03"},
		"a crashing primary":      {nil, down(protocol.ReasonCrashLooping, 1), "now"},
		"a first start":           {nil, down(protocol.ReasonProvisioning, 0), "now"},
		"a short day name":        {&v1alpha1.MaintenanceWindow{Day: "Wed", StartHour: 22, DurationMinutes: 60}, serving, "Wed 22"},
		"any day":                 {&v1alpha1.MaintenanceWindow{Day: "Any", StartHour: 11, DurationMinutes: 60}, serving, "Tue 11"},
		"a window from yesterday": {&v1alpha1.MaintenanceWindow{Day: "Sun", StartHour: 23, DurationMinutes: 840}, serving, "now"},
	} {
		current, service := firstRevision(t)
		service.Spec.Maintenance.Window = c.own
		got := "now"
		if at := RestartAt(current, service.Spec, protocol.InstanceStatus{Engine: c.engine}, monday); !at.IsZero() {
			got = at.Format("Mon 15")
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestARestoreFinishesWithTheSettingsThatItWasCheckedAgainst(t *testing.T) {
	current, service := firstRevision(t)
	current.Restore = &v1alpha1.RestoreSource{}
	for reason, waits := range map[protocol.Reason]bool{protocol.ReasonProvisioning: true, protocol.ReasonRestoreFailing: false} {
		runner := protocol.InstanceStatus{Engine: &protocol.Engine{Ready: protocol.Failed(reason), Connectivity: protocol.Failed(protocol.ReasonNoPrimary)}}
		if at := RestartAt(current, service.Spec, runner, monday); at.IsZero() == waits {
			t.Errorf("%s: a restart may happen at %s", reason, at)
		}
	}
}

func TestTurningBackupsOnRestartsOnlyWithThePlugin(t *testing.T) {
	for method, want := range map[v1alpha1.BackupMethod]string{v1alpha1.BackupMethodInTree: "[]", v1alpha1.BackupMethodPlugin: "[backup.enabled]"} {
		current, service := firstRevision(t)
		current.BackupMethod, current.Parameters, service.Spec.Parameters = method, apitest.JSON(`{"backup":{"enabled":false}}`), nil
		if _, paths := WithoutRestart(current, service.Spec); fmt.Sprint(paths) != want {
			t.Errorf("%s: %v wait, want %s", method, paths, want)
		}
	}
}

func TestOnlyTheSettingsThatRestartAreKeptBack(t *testing.T) {
	settings := func(text string) string { return `{"postgresql":{"parameters":{` + text + `}}}` }
	for _, c := range []struct{ running, asked, applied, waiting string }{
		{`"max_connections":200`, `"max_connections":"200","work_mem":"8MB"`, `"max_connections":"200","work_mem":"8MB"`, "[]"},
		{`"max_connections":200`, `"max_connections":300,"work_mem":"8MB"`, `"max_connections":200,"work_mem":"8MB"`, "[postgresql.parameters.max_connections]"},
		{`"max_connections":200`, ``, `"max_connections":200`, "[postgresql.parameters.max_connections]"},
		{``, `"shared_buffers":"256MB","jit":false`, `"jit":false`, "[postgresql.parameters.shared_buffers]"},
		{``, `"of.another_class":1,"jit":false`, ``, "[postgresql.parameters.jit postgresql.parameters.of.another_class]"},
	} {
		current, service := firstRevision(t)
		current.Parameters, service.Spec.Parameters = apitest.JSON(settings(c.running)), apitest.JSON(settings(c.asked))
		rest, paths := WithoutRestart(current, service.Spec)
		if !parameters.Equal(rest.Parameters, apitest.JSON(settings(c.applied))) || fmt.Sprint(paths) != c.waiting {
			t.Errorf("%+v: got %s, and %v wait", c, rest.Parameters.Raw, paths)
		}
	}
}

func TestAnAdoptionOfTheCatalogIsPreviewedAndShrinksNothing(t *testing.T) {
	type plan = *v1alpha1.ManagedServicePlanSpec
	const image = "example.com/postgresql:17."
	for name, c := range map[string]struct {
		edit     func(plan)
		changes  string
		restarts bool
		refused  bool
	}{
		"smaller defaults":   {func(p plan) { p.Capacity.Memory, p.Backup.RetentionDays = resource.MustParse("1Gi"), 2 }, "[]", false, false},
		"a longer retention": {func(p plan) { p.Backup.RetentionDays = 9 }, "[{backup.retentionDays 7 9}]", false, false},
		"more memory":        {func(p plan) { p.Capacity.Memory = resource.MustParse("3Gi") }, "[{memory 2Gi 3Gi}]", true, false},
		"one more image":     {func(p plan) { p.AllowedImages = append(p.AllowedImages, image+"99") }, "[]", false, false},
		"other images": {
			func(p plan) { p.AllowedImages = []string{image + "9", image + "20", "example.com/postgresql:18.1"} },
			"[{image running " + image + "20}]", true, false,
		},
		"a bound below the memory": {
			func(p plan) { p.Capacity.Memory, p.Capacity.ComputeBounds = resource.MustParse("1Gi"), nil }, "[]", false, true,
		},
		"a bound below the retention": {func(p plan) { p.Backup.RetentionDays, p.Backup.MaxRetentionDays = 2, 3 }, "[]", false, true},
	} {
		current, service := firstRevision(t)
		entries := catalog.Entries{Plan: apitest.Plan(t), Class: apitest.Class(t), Bundle: apitest.Bundle(t)}
		c.edit(&entries.Plan.Spec)
		next, refused := AdoptCatalog(current, service.Spec, entries, Storage{}, monday)
		again, _ := Revise(next, service.Spec, next.Catalog, Storage{}, monday)
		if next.Configuration.Image != current.Configuration.Image {
			current.Configuration.Image = "running"
		}
		update := Preview(current, next)
		if fmt.Sprint(update.Changes) != c.changes || update.Restarts != c.restarts || (refused != nil) != c.refused {
			t.Errorf("%s: got %+v, %v", name, update, refused)
		}
		if FollowsCatalog(next, entries) == c.refused || again.Sequence != next.Sequence {
			t.Errorf("%s: the result is not final", name)
		}
	}
}
