package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// jobFlags are the flags of every command that changes something.
type jobFlags struct {
	*session
	confirmation
	waitFlags
	output format
	dryRun dryRun
	// allowWaiting lets a job run although it will wait until somebody acts.
	allowWaiting bool
	// outputIsManifests means that -o prints only a dry run's manifests. Other commands also print a result of their own with it.
	outputIsManifests bool
}

func (f *jobFlags) addTo(command *cobra.Command, timeout time.Duration, printed string) {
	f.waitFlags.addTo(command, timeout)
	f.dryRun.addTo(command)
	f.output.addTo(command, printed)
}

// carryOut tries a job, shows its effects, asks for confirmation and runs it. A dry run ends after the effects.
func (f *jobFlags) carryOut(ctx context.Context, job *jobs.Job) error {
	if f.dryRun != dryRunClient {
		if err := f.try(ctx, job); err != nil {
			return err
		}
	}
	if job.Changes() && len(job.Effects) > 0 {
		f.log.line("%s", f.log.paint(bold, job.Title))
		for _, effect := range job.Effects {
			f.log.paragraph("  ", effect)
		}
		f.log.line("")
	}
	if f.dryRun != "" {
		return f.show(job)
	}
	if err := f.confirm(job); err != nil {
		return err
	}
	report := &jobReport{log: f.log, results: f.output.statusScreen(f.session)}
	err := job.Run(ctx, jobs.RunOptions{Wait: f.wait, Timeout: f.timeout, Wrote: report.wrote, Waiting: report.waiting})
	f.log.clearTransient()
	if stopped, ok := errors.AsType[*jobs.Stopped](err); ok {
		for _, step := range stopped.Left {
			f.log.line("%s %s", f.log.paint(yellow, "Not done:"), step)
		}
		if errors.Is(err, jobs.ErrTimedOut) {
			return notReady("after %s, %s still waits (%s)", f.timeout, stopped.At.Object, report.last.Reason).
				withFix("The hub goes on with that step. Follow it with: kubectl get %s -n %s", stopped.At.Object, f.project.Name)
		}
		return stopped.Err
	}
	if job.Outcome != "" && (f.wait || !job.Changes()) {
		report.results.line("%s", job.Outcome)
	}
	return nil
}

// try fails before anything is written if the hub would reject the job, or let it wait for somebody.
func (f *jobFlags) try(ctx context.Context, job *jobs.Job) error {
	forecast, err := job.Try(ctx)
	switch {
	case err != nil:
		return err
	case len(forecast.Refusals) > 0:
		return failure("refused; nothing was changed. %s", strings.Join(forecast.Refusals, " "))
	case len(forecast.Obstacles) > 0 && !f.allowWaiting:
		return failure("this would wait; nothing was changed. %s", strings.Join(forecast.Obstacles, " ")).withFix("To ask for it anyway, add --allow-waiting.")
	}
	for _, warning := range append(forecast.Obstacles, forecast.Notes...) {
		f.warn(warning)
	}
	if forecast.Placement != "" {
		f.log.line("%s", forecast.Placement)
	}
	return nil
}

func (f *jobFlags) confirm(job *jobs.Job) error {
	switch {
	case !job.Changes():
		return nil
	case job.Question != "":
		return f.ask(f.session, job.Question)
	case job.Name != "":
		return f.askName(f.session, job.Name)
	default:
		return nil
	}
}

// show prints a dry run's manifests with -o, and otherwise a line for each write.
func (f *jobFlags) show(job *jobs.Job) error {
	manifests, left, err := job.Manifests()
	switch {
	case err != nil:
		return err
	case f.output == "" || len(manifests) == 0 && !f.outputIsManifests:
		left = job.Steps
	case f.output == formatYAML:
		text, err := job.YAML()
		if err == nil {
			_, err = io.WriteString(f.out.to, text)
		}
		return err
	default:
		if err := f.output.printList(f.session, manifests); err != nil {
			return err
		}
	}
	to := f.output.statusScreen(f.session)
	for _, step := range left {
		to.line("%s (dry run)", step)
	}
	if !job.Changes() && job.Outcome != "" {
		to.line("%s", job.Outcome)
	}
	return nil
}

// jobReport prints each write, and each change of what a step waits for.
type jobReport struct {
	log, results *screen
	started      time.Time
	last         jobs.Progress
}

func (r *jobReport) wrote(step jobs.Step) {
	r.log.clearTransient()
	r.results.line("%s", step)
	r.started, r.last = time.Now(), jobs.Progress{}
}

func (r *jobReport) waiting(progress jobs.Progress) {
	elapsed := time.Since(r.started).Round(time.Second)
	if progress != r.last && progress.Reason != "" && progress.Reason != v1alpha1.ReasonPending {
		mark := waiting
		if progress.Done {
			mark = passed
		}
		r.log.line("  %s %s %s", r.log.mark(mark), progress.Reason, r.log.paint(faint, strings.TrimSpace(progress.Message)))
	}
	if progress.Remark != "" {
		r.log.line("%s %s", r.log.paint(yellow, "Warning:"), progress.Remark)
	}
	if r.last = progress; !progress.Done {
		r.log.showTransient(fmt.Sprintf("  %s", elapsed))
	}
}

// dryRun is kubectl's flag of that name. Empty is a real run.
type dryRun string

const (
	dryRunClient dryRun = "client"
	dryRunServer dryRun = "server"
)

func (d *dryRun) String() string { return string(*d) }
func (d *dryRun) Type() string   { return "mode" }

func (d *dryRun) Set(value string) error {
	switch *d = dryRun(value); *d {
	case dryRunClient, dryRunServer:
	case "none":
		*d = ""
	default:
		return errors.New("use client, server or none")
	}
	return nil
}

func (d *dryRun) addTo(command *cobra.Command) {
	command.Flags().Var(d, "dry-run", "Change nothing. With server, the writes are also tried against your rights and the cluster's policies.")
	command.Flags().Lookup("dry-run").NoOptDefVal = string(dryRunClient)
	completeFlag(command, "dry-run", choices(string(dryRunClient), string(dryRunServer), "none"))
}
