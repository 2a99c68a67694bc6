package rules

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestASurveySaysWhatEachServiceGetsOrWhyItIsSkipped(t *testing.T) {
	const both, upgrade = "adopt, upgrade to " + newImage, "upgrade to " + newImage
	images := func(images ...string) change { return func(w *world) { w.plan.Spec.AllowedImages = images } }
	noWindow := func(w *world) { w.plan.Spec.Maintenance = nil }
	noUpgrades := func(w *world) { w.plan.Spec.Operations.Allowed = nil }
	planIs := func(reason string) change {
		return func(w *world) {
			w.plan.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason}}
		}
	}
	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"a new edition with a new image": {nil, both},
		"only the image is left":         {changes{adopted}, upgrade},
		"only the edition is left":       {changes{upgraded}, "adopt"},
		"nothing is left":                {changes{adopted, upgraded}, "current"},
		"... and it was this rollout's":  {changes{adopted, upgraded, marked(Finished)}, "current"},
		"--keep-image":                   {changes{func(w *world) { w.KeepImage = true }}, "adopt"},
		"... and then without":           {changes{adopted, marked(Finished)}, upgrade},
		"an older image":                 {changes{adopted, images("example.com/postgresql:17.2", oldImage)}, "current"},
		"a rebuild and a rolling tag":    {changes{adopted, images(oldImage, oldImage+"-trixie", "example.com:5000/postgresql:17")}, "current"},
		"an image with a digest":         {changes{adopted, images(oldImage, newImage+"@sha256:0a")}, upgrade + "@sha256:0a"},
		"the adoption brings the image": {changes{func(w *world) {
			w.db.Status.CatalogUpdate.Changes = []v1alpha1.Change{{Setting: "image", From: oldImage, To: newImage}}
		}}, "adopt"},

		"another plan":   {changes{func(w *world) { w.Options.Plans = []string{"other"} }}, ""},
		"other labels":   {changes{func(w *world) { w.Selector = labels.SelectorFromSet(labels.Set{"tier": "gold"}) }}, ""},
		"not placed":     {changes{func(w *world) { w.db.Status.EffectiveConfiguration = nil }}, ""},
		"detached":       {changes{ready(v1alpha1.ReasonDataPlaneRetired, 0)}, ""},
		"a scratch copy": {changes{func(w *world) { w.db.Spec.RestoreFrom = &v1alpha1.RestoreSource{Scratch: true} }}, ""},

		"--skip":                {changes{func(w *world) { w.Skip = []string{"acme/db"} }}, "--skip names it"},
		"hibernated":            {changes{hibernated}, "it is hibernated"},
		"unready":               {changes{ready("DiskFull", 0)}, "it is not Ready (DiskFull)"},
		"a refused adoption":    {changes{refused}, "it cannot adopt its plan: no room"},
		"a deleted plan":        {changes{func(w *world) { clear(w.Fleet.Plans) }}, "its plan or class no longer exists"},
		"a plan with a flaw":    {changes{planIs(v1alpha1.ReasonImageUnsuitable)}, "its plan is not Ready (ImageUnsuitable)"},
		"a disabled plan":       {changes{planIs(v1alpha1.ReasonPlanNotEntitled)}, both},
		"no MinorUpgrade":       {changes{noUpgrades}, "adopt"},
		"... and nothing else":  {changes{noUpgrades, adopted}, "its plan does not offer MinorUpgrade"},
		"no window":             {changes{noWindow}, "it has no maintenance window, so only --now restarts it"},
		"... and --now":         {changes{noWindow, immediately}, both},
		"... but its own":       {changes{noWindow, func(w *world) { w.db.Spec.Maintenance.Window = &v1alpha1.MaintenanceWindow{} }}, both},
		"a status that lags":    {changes{upgraded, func(w *world) { w.db.Status.CatalogUpdate = nil }}, "the hub has not compared it with its plan yet"},
		"a plan's that lags":    {changes{func(w *world) { w.plan.Generation++ }}, "the hub has not compared it with its plan yet"},
		"started, and unready":  {changes{marked(Started), ready("Updating", 0)}, both},
		"failed on an edition":  {changes{marked(Started), ready("NotStarting", time.Hour), planEdited}, "repair: " + both},
		"... and out of reach":  {changes{marked(Started), ready("DataPlaneDegraded", time.Hour), planEdited}, "it is not Ready (DataPlaneDegraded)"},
		"broken long after one": {changes{marked(Finished), ready("CrashLooping", time.Hour), planEdited}, "it is not Ready (CrashLooping)"},
		"unready for its own":   {changes{marked(Finished), ready("DiskFull", time.Hour), planEdited}, "it is not Ready (DiskFull)"},
		"a repair that resumes": {changes{marked(Repairing), ready("CrashLooping", time.Hour)}, "repair: " + both},
	} {
		w := newWorld(t, "db").apply(c.changes)
		moves, current := Survey(w.Fleet, w.Options)
		got := ""
		if current > 0 {
			got = "current"
		}
		for _, m := range moves {
			got += describe(m)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func describe(m Move) (text string) {
	if m.Skip != "" {
		return m.Skip
	}
	if m.Repair {
		text = "repair: "
	}
	switch {
	case m.Upgrade == nil:
		return text + "adopt"
	case m.Adoption == nil:
		return text + "upgrade to " + m.Upgrade.To
	default:
		return text + "adopt, upgrade to " + m.Upgrade.To
	}
}

func TestStagesAreNumbersOrPercentagesThatRoundUp(t *testing.T) {
	for text, want := range map[string][]int{
		"1,10%": {1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3}, "2, 50%": {1, 1, 2, 2, 2, 3}, "100%": {1, 1, 1}, "5": {1, 1},
		"": nil, "0": nil, "-1": nil, "101%": nil, "1,,2": nil, "1.5": nil, "ten": nil,
	} {
		stages, err := ParseStages(text)
		moves := make([]Move, len(want))
		stages.assign(moves)
		var got []int
		for _, m := range moves {
			got = append(got, m.Stage)
		}
		if (err != nil) != (want == nil) || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestEachPlanAndMajorVersionHasStagesThatStartWithARestart(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d", "e", "f")
	w.named("a").Status.EffectiveConfiguration.Image = newImage
	w.named("e").Status.EffectiveConfiguration = &v1alpha1.EffectiveConfiguration{EngineVersion: "18", Image: "example.com/postgresql:18.1"}
	w.Fleet.Plans["other"] = w.plan
	w.named("b").Spec.PlanRef.Name, w.named("d").Spec.PlanRef.Name = "other", "other"
	moves, got := w.survey(), ""
	for i, step := range Decide(moves, w.Fleet, w.Options) {
		got += fmt.Sprint(moves[i].Service, moves[i].Stage, step.Action, " ")
	}
	if want := "b1Start d2 c1Start f2 a3 e1Start "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
