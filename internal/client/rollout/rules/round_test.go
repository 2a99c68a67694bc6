package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestTheStepsOfOneService(t *testing.T) {
	started, waiting := marked(Started), upgradeIs("Pending", v1alpha1.ReasonAwaitingMaintenanceWindow)
	running, failed := upgradeIs("Running", "InProgress"), upgradeIs("Failed", "DeadlineExceeded")
	unapplied := func(w *world) { w.db.Status.AcceptedRevision++ }
	wentBack := func(w *world) { w.db.Status.EffectiveConfiguration.Image = oldImage }
	for name, c := range map[string]struct {
		// The survey is made between these.
		before, after changes
		want          string
	}{
		"its turn":                      {nil, nil, "Moving Start"},
		"unready at its turn":           {nil, changes{ready("DiskFull", 0)}, "Skipped"},
		"other changes at its turn":     {nil, changes{moreMemory}, "Skipped"},
		"deleted":                       {nil, changes{started, func(w *world) { clear(w.Services) }}, "Skipped"},
		"adopting":                      {nil, changes{started, asked}, "Moving"},
		"the annotation was removed":    {nil, changes{started}, "Moving Start"},
		"an adoption that restarts":     {changes{moreMemory}, changes{started, asked, windowAhead}, "Waiting"},
		"... run again with --now":      {changes{moreMemory, started, asked, windowAhead, immediately}, nil, "Waiting Start"},
		"... and is briefly unready":    {changes{moreMemory}, changes{started, asked, windowAhead, ready("CrashLooping", time.Minute)}, "Waiting"},
		"... and stays unready":         {changes{moreMemory}, changes{started, asked, windowAhead, ready("DiskFull", time.Hour)}, "Skipped CallOff"},
		"... and is hibernated":         {changes{moreMemory}, changes{started, asked, windowAhead, hibernated}, "Skipped CallOff"},
		"... and is refused":            {changes{moreMemory}, changes{started, asked, refused}, "Skipped CallOff"},
		"adopted, but not applied":      {nil, changes{started, adopted, unapplied, ready("Available", 0)}, "Moving"},
		"adopted, and never applied":    {nil, changes{started, adopted, unapplied}, "Failed"},
		"adopted, and restarting":       {nil, changes{started, adopted, ready("Updating", time.Minute)}, "Moving"},
		"adopted, and not coming back":  {nil, changes{started, adopted, ready("Unschedulable", time.Hour)}, "Failed"},
		"adopted, with nothing more":    {changes{upgraded}, changes{started, adopted}, "Done Finish"},
		"adopted":                       {nil, changes{started, adopted}, "Moving Upgrade"},
		"an upgrade that waits":         {nil, changes{started, adopted, waiting}, "Waiting"},
		"... while its adoption fails":  {nil, changes{started, adoptedAnHourAgo, waiting, ready("ArchivingFailing", 55*time.Minute)}, "Failed"},
		"... and is rejected for that":  {nil, changes{started, adoptedAnHourAgo, upgradeIs("Rejected", "ClusterNotHealthy"), ready("CrashLooping", 55*time.Minute)}, "Failed"},
		"... while its cluster is away": {nil, changes{started, adoptedAnHourAgo, waiting, ready("DataPlaneDegraded", 55*time.Minute)}, "Skipped CallOff"},
		"... with trouble of its own":   {nil, changes{started, adopted, waiting, ready("DiskFull", time.Hour)}, "Skipped CallOff"},
		"... behind a major upgrade":    {nil, changes{started, adopted, upgradeIs("Rejected", "MajorVersionChange")}, "Skipped CallOff"},
		"... and now --now":             {changes{started, adopted, waiting, immediately}, nil, "Waiting CallOff"},
		"... that a Project has forged": {nil, changes{started, adopted, failed, wentBack, func(w *world) { w.op.Annotations = nil }}, "Moving Upgrade"},
		"... that a Project cancels":    {nil, changes{started, adopted, upgradeIs("Cancelled", "Cancelled")}, "Skipped CallOff"},
		"... on an unhealthy engine":    {nil, changes{started, adopted, upgradeIs("Rejected", "ClusterNotHealthy")}, "Skipped CallOff"},
		"... that is not allowed":       {nil, changes{started, adopted, upgradeIs("Rejected", "ImageNotAllowed")}, "Failed"},
		"an upgrade that runs":          {nil, changes{started, adopted, running}, "Moving"},
		"... with a bad image":          {nil, changes{started, adopted, running, ready("ImagePullFailing", 0)}, "Failed"},
		"... seen by a later run":       {changes{started, adopted, running, ready("ImagePullFailing", 0)}, nil, "Failed"},
		"... that --skip names":         {changes{started, adopted, running, ready("ImagePullFailing", 0), func(w *world) { w.Skip = []string{"acme/db"} }}, nil, "Skipped CallOff"},
		"an upgrade that was undone":    {nil, changes{started, adopted, failed, wentBack}, "Failed"},
		"one that came through late":    {changes{started, adopted, failed}, nil, "Done Finish"},
		"one that has succeeded":        {nil, changes{started, adopted, upgradeIs("Succeeded", "Completed")}, "Done Finish"},
		"... while backups fail":        {nil, changes{started, adopted, upgradeIs("Succeeded", "Completed"), ready("ArchivingFailing", 0)}, "Moving"},
		"finished":                      {nil, changes{adopted, upgraded, marked(Finished)}, "Done"},
		"... and its disk fills":        {nil, changes{adopted, upgraded, marked(Finished), ready("DiskFull", time.Hour)}, "Done"},
		"... and then it crashes":       {nil, changes{adopted, upgraded, marked(Finished), ready("CrashLooping", 0)}, "Failed Reopen"},
		"an earlier edition's request":  {changes{started, asked, planEdited}, nil, "Queued CallOff"},
		"a repair":                      {changes{started, ready("CrashLooping", time.Hour), planEdited}, nil, "Moving Start"},
		"... whose cluster goes away":   {changes{marked(Repairing), asked}, changes{ready("DataPlaneDegraded", time.Hour)}, "Skipped CallOff"},
		"... that mends nothing":        {changes{marked(Repairing), adopted, upgraded, ready("CrashLooping", time.Hour)}, nil, "Failed"},
		"... by an upgrade":             {changes{marked(Repairing), adopted, ready("CrashLooping", time.Hour)}, nil, "Moving Upgrade"},
		"... that takes a moment":       {changes{marked(Repairing), adopted, running, ready("CrashLooping", time.Hour)}, nil, "Moving"},
	} {
		w := newWorld(t, "db").apply(c.before)
		moves := w.survey()
		step := Decide(moves, w.apply(c.after).Fleet, w.Options)[0]
		if got := strings.TrimSpace(fmt.Sprint(step.State, " ", step.Action)); got != c.want || step.Detail == "" && (step.State == Failed || step.State == Skipped) {
			t.Errorf("%s: got %+v, want %s", name, step, c.want)
		}
	}
}

// run decides and writes until nothing is left to write, with a hub that adopts at once and keeps every upgrade waiting.
// It surveys anew, as a run of the command does, and returns the services that then wait.
func (w *world) run(t *testing.T) (waiting []string) {
	moves := w.survey()
	for range 100 {
		round := Decide(moves, w.Fleet, w.Options)
		for i, step := range round {
			if w.write(moves[i], step.Action); step.State == Skipped {
				moves[i].Skip = step.Detail
			}
			if s := w.Services[moves[i].UID]; isAdopting(s) {
				adopt(s)
			}
			if step.Action == Upgrade {
				w.op.Status.Phase, w.op.Status.Reason = v1alpha1.OperationPending, v1alpha1.ReasonAwaitingMaintenanceWindow
			}
		}
		if round.Writes() {
			continue
		}
		for i, step := range round {
			if step.State == Waiting {
				waiting = append(waiting, moves[i].Service)
			}
		}
		return waiting
	}
	t.Fatal("the rollout keeps writing")
	return nil
}

// windowOpens applies the changes to each of the services, and to its upgrade.
func (w *world) windowOpens(names []string, all ...change) {
	for _, name := range names {
		w.db = w.named(name)
		w.op = w.Operations[w.db.UID][0]
		w.apply(all)
	}
}

var succeeds = upgradeIs("Succeeded", "Completed")

func TestEachRunGoesOnAtTheStageThatTheAPIShows(t *testing.T) {
	w := newWorld(t, strings.Split("abcdefghijklm", "")...)
	setReady(w.named("a"), "DiskFull", time.Hour)
	var stages []string
	for waiting := w.run(t); len(waiting) > 0; waiting = w.run(t) {
		if again := w.run(t); !slices.Equal(again, waiting) {
			t.Fatalf("%v waited, and after another run %v", waiting, again)
		}
		stages = append(stages, strings.Join(waiting, ""))
		w.windowOpens(waiting, succeeds)
	}
	if diff := cmp.Diff([]string{"b", "cd", "efghijklm"}, stages); diff != "" {
		t.Error(diff)
	}
	if moves, current := Survey(w.Fleet, w.Options); len(moves) != 1 || current != 12 {
		t.Errorf("in the end %d are current, and these are not: %+v", current, moves)
	}
}

func TestAServiceThatIsSkippedDoesNotCountAsAStage(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d")
	w.windowOpens(w.run(t), upgradeIs("Cancelled", "Cancelled"))
	if got := w.run(t); !slices.Equal(got, []string{"b"}) {
		t.Errorf("%v wait", got)
	}
}

func TestAFailureCallsOffWhatHasNotBegunAndStopsEveryLaterRun(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d")
	w.Stages, _ = ParseStages("3")
	w.windowOpens(w.run(t)[:1], upgradeIs("Running", "InProgress"), ready("ImagePullFailing", 0))
	for range 2 {
		if waiting := w.run(t); len(waiting) > 0 || len(w.Operations) != 1 || len(w.named("b").Annotations)+len(w.named("d").Annotations) > 0 {
			t.Fatalf("%v wait, with the operations %v", waiting, w.Operations)
		}
	}

	// The corrected edition starts over, with the service that has failed.
	const mended = "example.com/postgresql:17.11"
	w.Stages, _ = ParseStages("1")
	w.plan.Spec.AllowedImages = append(w.plan.Spec.AllowedImages, mended)
	planEdited(w)
	if got := w.run(t); !slices.Equal(got, []string{"a"}) || w.op.Spec.Parameters.ImageName != mended || w.op.Spec.Execution.Window != v1alpha1.WindowImmediate {
		t.Errorf("%v wait, the last for %+v", got, w.op.Spec)
	}
}

func TestAnEditOfThePlanThatMendsNothingKeepsTheFailure(t *testing.T) {
	for name, fail := range map[string]func(*world){
		"in its stage": func(w *world) {
			w.windowOpens(w.run(t), upgradeIs("Running", "InProgress"), ready("CrashLooping", time.Hour))
		},
		"after its stage": func(w *world) {
			w.windowOpens(w.run(t), succeeds)
			w.run(t)
			setReady(w.named("a"), "CrashLooping", time.Hour)
		},
	} {
		w := newWorld(t, "a", "b", "c")
		fail(w)
		w.run(t)
		planEdited(w)
		if waiting := w.run(t); len(waiting) > 0 || Decide(w.survey(), w.Fleet, w.Options)[0].State != Failed {
			t.Errorf("%s: %v wait", name, waiting)
		}
	}
}

func TestStoppingLeavesAnOperatorsOwnRequestAlone(t *testing.T) {
	for name, c := range map[string]struct {
		changes changes
		want    map[string]string
	}{
		"a rollout's": {changes{marked(Started), asked}, map[string]string{}},
		"by hand":     {changes{asked}, map[string]string{v1alpha1.AnnotationAdoptCatalog: "3"}},
	} {
		w := newWorld(t, "db").apply(c.changes)
		moves := w.survey()
		w.write(moves[0], Stop(moves, w.Fleet, w.Options)[0].Action)
		if diff := cmp.Diff(c.want, w.db.Annotations); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
