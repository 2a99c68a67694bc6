package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/internal/client/rollout/rules"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// rolloutView prints a rollout's preview, and then each change of a service's state.
type rolloutView struct {
	to    *screen
	moves []rules.Move
	round rules.Round
}

func (v *rolloutView) preview(fleet rules.Fleet, current int) {
	var rows [][]string
	for i, m := range v.moves {
		if state := v.round[i].State; state != rules.Skipped && state != rules.Done {
			rows = append(rows, []string{strconv.Itoa(m.Stage), m.Name(), string(state), restartCell(m), changesCell(m)})
		}
		if lastOfPlan := i+1 == len(v.moves) || v.moves[i+1].Plan != m.Plan; lastOfPlan && len(rows) > 0 {
			v.to.line("%s", v.to.paint(bold, planTitle(fleet.Plans[m.Plan])))
			v.to.table("  ", append([][]string{{"STAGE", "SERVICE", "STATE", "RESTARTS", "CHANGES"}}, rows...))
			rows = nil
		}
	}
	for i, step := range v.round {
		if step.State == rules.Skipped || step.State == rules.Failed {
			v.show(v.moves[i], step)
		}
	}
	moving := v.round.Count(rules.Queued, rules.Waiting, rules.Moving, rules.Failed)
	v.to.line("%d to move, %d skipped, %d up to date", moving, v.round.Count(rules.Skipped), current+v.round.Count(rules.Done))
}

func planTitle(plan *v1alpha1.ManagedServicePlan) string {
	if plan.Spec.Revision == "" {
		return "Plan " + plan.Name
	}
	return "Plan " + plan.Name + ", revision " + plan.Spec.Revision
}

func restartCell(m rules.Move) string {
	switch {
	case !m.Restarts() && m.Adoption == nil:
		return "-"
	case !m.Restarts():
		return "no"
	case m.Immediate || m.Window == nil:
		return "now"
	default:
		return fmt.Sprintf("%.3s %02d:00 UTC", m.Window.Day, m.Window.StartHour)
	}
}

// imageRepository matches what comes before an image's tag. The preview leaves it out if it does not change.
var imageRepository = regexp.MustCompile(`^\S+/[^\s/:]+:`)

func changesCell(m rules.Move) string {
	var changes []string
	for _, c := range m.Changes() {
		if repository := imageRepository.FindString(c.From); strings.HasPrefix(c.To, repository) {
			c.From, c.To = c.From[len(repository):], c.To[len(repository):]
		}
		changes = append(changes, fmt.Sprintf("%s %s -> %s", c.Setting, c.From, c.To))
	}
	switch {
	case len(changes) > 0:
		return jobs.List(changes)
	case m.Adoption != nil:
		return "the plan's terms only"
	default:
		return "made already"
	}
}

func (v *rolloutView) update(round rules.Round) {
	for i, step := range round {
		if before := v.round[i]; step.State != before.State || step.State == rules.Waiting && step.Detail != before.Detail && step.Detail != "" {
			v.show(v.moves[i], step)
		}
	}
	v.round = round
}

func (v *rolloutView) show(m rules.Move, step rules.Step) {
	switch step.State {
	case rules.Queued:
		v.to.line("  %s %s is called off", v.to.mark(skipped), m.Name())
	case rules.Moving:
		v.to.line("  %s %s is moving", v.to.mark(waiting), m.Name())
	case rules.Waiting:
		v.to.line("  %s %s waits. %s", v.to.mark(waiting), m.Name(), step.Detail)
	case rules.Done:
		v.to.line("  %s %s is done", v.to.mark(passed), m.Name())
	case rules.Skipped:
		v.to.line("  %s %s is skipped: %s", v.to.mark(skipped), m.Name(), step.Detail)
	case rules.Failed:
		v.to.line("  %s %s has failed: %s", v.to.mark(failed), m.Name(), step.Detail)
	}
}

func (v *rolloutView) summary() {
	var counts []string
	for _, state := range []rules.State{rules.Done, rules.Failed, rules.Moving, rules.Waiting, rules.Queued, rules.Skipped} {
		if count := v.round.Count(state); count > 0 {
			counts = append(counts, fmt.Sprint(count, " ", strings.ToLower(string(state))))
		}
	}
	v.to.line("%s", jobs.List(counts))
}

// rolloutResult is what -o prints.
type rolloutResult struct {
	// Finished means that every service is Done or Skipped.
	Finished bool             `json:"finished"`
	Services []rolloutService `json:"services"`
}

type rolloutService struct {
	Project  string            `json:"project"`
	Service  string            `json:"service"`
	Plan     string            `json:"plan"`
	Stage    int               `json:"stage,omitempty"`
	Changes  []v1alpha1.Change `json:"changes,omitempty"`
	Restarts bool              `json:"restarts"`
	State    rules.State       `json:"state"`
	Detail   string            `json:"detail,omitempty"`
}

func (v *rolloutView) result() rolloutResult {
	result := rolloutResult{Finished: v.round.Count(rules.Done, rules.Skipped) == len(v.round), Services: []rolloutService{}}
	for i, m := range v.moves {
		result.Services = append(result.Services, rolloutService{
			Project: m.Project, Service: m.Service, Plan: m.Plan, Stage: m.Stage,
			Changes: m.Changes(), Restarts: m.Restarts(), State: v.round[i].State, Detail: v.round[i].Detail,
		})
	}
	return result
}
