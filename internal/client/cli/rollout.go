package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/internal/client/rollout"
	"github.com/servicehub/servicehub/internal/client/rollout/rules"
)

const (
	// catchUpTimeout is how long the hub gets to compare the services with a plan that has just been edited.
	catchUpTimeout = 30 * time.Second
	// idlePause is the time between two looks at a fleet that only waits for its windows.
	idlePause = 10 * time.Second
)

var errStopAsked = errors.New("--stop was given")

type rolloutOptions struct {
	*session
	confirmation
	waitFlags
	output           format
	asked            rules.Options
	selector, stages string
	dryRun, stop     bool
}

func rolloutCommand(s *session) *cobra.Command {
	r := &rolloutOptions{session: s}
	command := &cobra.Command{
		Use:   "rollout",
		Short: "Move services to their plan's current edition and newest minor version",
		Long: `Move services to their plan's current edition and newest minor version, in every Project or with -n in one.
It shows what changes for each service, and asks. It then goes stage by stage, restarts each service
in its own maintenance window, and stops at the first failure. Run it again to go on.`,
		Example: `  kubectl dataplane rollout --dry-run
  kubectl dataplane rollout --plan postgresql-tenant-dev --stages 1,10%,50%
  kubectl dataplane rollout -n acme-prod -l tier=gold --now`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(command *cobra.Command, _ []string) error {
			return errors.Join(command.ValidateFlagGroups(), r.validate())
		},
		RunE: s.connected(func(ctx context.Context, _ []string) error { return r.run(ctx) }),
	}
	flags := command.Flags()
	flags.StringSliceVar(&r.asked.Plans, "plan", nil, "Only the services of these plans.")
	flags.StringVarP(&r.selector, "selector", "l", "", "Only the services with these labels.")
	flags.StringSliceVar(&r.asked.Skip, "skip", nil, "Leave these services out, each as PROJECT/SERVICE.")
	flags.StringVar(&r.stages, "stages", "1,10%", "The sizes of the first stages, for each plan and major version. A last stage has the rest.")
	flags.BoolVar(&r.asked.Immediate, "now", false, "Restart services outside their maintenance windows.")
	flags.BoolVar(&r.asked.KeepImage, "keep-image", false, "Keep each service's image for as long as its plan allows that.")
	flags.DurationVar(&r.asked.ReadyTimeout, "ready-timeout", 30*time.Minute, "How long a changed service may take to be Ready.")
	flags.BoolVar(&r.dryRun, "dry-run", false, "Show the preview, and change nothing.")
	flags.BoolVar(&r.stop, "stop", false, "Only call off what an earlier run has asked for, and has not begun.")
	command.MarkFlagsMutuallyExclusive("now", "stop")
	completeFlag(command, "plan", s.online(s.completePlans))
	r.confirmation.addTo(command)
	r.waitFlags.addTo(command, 0)
	flags.Lookup("wait").Usage = "Wait for maintenance windows. With false, end as soon as nothing else is left to wait for."
	r.output.addTo(command, "each service's changes and state")
	return command
}

func (r *rolloutOptions) validate() (err error) {
	if r.asked.Stages, err = rules.ParseStages(r.stages); err != nil {
		return misuse("--stages: %v", err)
	}
	if r.asked.Selector, err = labels.Parse(r.selector); err != nil {
		return misuse("--selector: %v", err)
	}
	if i := slices.IndexFunc(r.asked.Skip, func(name string) bool { return strings.Count(name, "/") != 1 }); i >= 0 {
		return misuse("--skip takes PROJECT/SERVICE, not %q", r.asked.Skip[i])
	}
	if r.asked.ReadyTimeout <= 0 {
		return misuse("--ready-timeout must be above 0")
	}
	return nil
}

func (r *rolloutOptions) run(ctx context.Context) error {
	job := &rollout.Job{Hub: r.project.Hub, FieldManager: jobs.FieldManager, Options: r.asked}
	if r.projectNamed {
		job.Project = r.project.Name
	}
	fleet, err := r.readSettled(ctx, job)
	if err != nil {
		return jobs.NeedsRole(err, "Only a platform operator can roll out a plan.")
	}
	if unknown := slices.IndexFunc(r.asked.Plans, func(name string) bool { return fleet.Plans[name] == nil }); unknown >= 0 {
		return failure("there is no plan %q", r.asked.Plans[unknown]).withFix("List them with: kubectl get managedserviceplans")
	}
	if r.stop {
		job.Stopped = errStopAsked
	}
	current := job.Survey(fleet)
	view := &rolloutView{to: r.output.statusScreen(r.session), moves: job.Moves, round: rules.Standing(job.Moves, fleet, r.asked)}
	view.preview(fleet, current)

	if !r.dryRun && job.Pending(fleet) {
		question := "Roll this out?"
		if r.stop {
			question = "Call off what has not begun?"
		}
		if err := r.ask(r.session, question); err != nil {
			return err
		}
		err = r.follow(ctx, job, view)
	}
	if r.output != "" {
		err = errors.Join(err, r.output.encode(r.session, view.result()))
	}
	return err
}

// readSettled goes on after a while even if the hub lags. The survey then skips the services concerned.
func (r *rolloutOptions) readSettled(ctx context.Context, job *rollout.Job) (rules.Fleet, error) {
	fleet, err := job.Read(ctx)
	if err != nil || r.stop || !fleet.Lagging(r.asked) {
		return fleet, err
	}
	err = jobs.Poll(ctx, catchUpTimeout, func(ctx context.Context) (bool, error) {
		again, err := job.Read(ctx)
		if err == nil {
			fleet = again
		}
		return !fleet.Lagging(r.asked), err
	})
	if errors.Is(err, jobs.ErrTimedOut) {
		err = nil
	}
	return fleet, err
}

func (r *rolloutOptions) follow(ctx context.Context, job *rollout.Job, view *rolloutView) error {
	pause := jobs.PollInterval
	err := jobs.PollAt(ctx, r.timeout, func() time.Duration { return pause }, func(ctx context.Context) (bool, error) {
		began, stoppedBefore := time.Now(), job.Stopped != nil
		round, err := job.Advance(ctx)
		// A large fleet takes long to list, and is listed less often.
		pause = min(max(jobs.PollInterval, 4*time.Since(began)), idlePause)
		if round == nil {
			return false, err
		}
		view.update(round)
		if job.Stopped != nil {
			return stoppedBefore && !round.Writes(), err
		}
		if round.Idle() {
			pause = idlePause
		}
		return round.Idle() && (!r.wait || round.Count(rules.Waiting) == 0), err
	})
	view.summary()

	const stillWaiting = "Services that are Waiting start by themselves. To go on, run this again; to call them off, add --stop."
	switch {
	case errors.Is(err, jobs.ErrTimedOut):
		return notReady("after %s, the rollout has not finished", r.timeout).withFix(stillWaiting)
	case err != nil:
		return failure("%v", errors.Join(job.Stopped, err)).withFix(stillWaiting)
	case job.Stopped != nil && !r.stop:
		return failure("the rollout has stopped: %v", job.Stopped).
			withFix("What had not begun is called off. Correct the cause, or leave a service out with --skip, and run this again.")
	case view.round.Count(rules.Waiting) > 0:
		view.to.line(stillWaiting)
	}
	return nil
}
