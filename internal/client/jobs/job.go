package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A Job is a change that has been worked out, and not made yet.
type Job struct {
	Title string
	// Effects say what the job does. The user reads them before it runs.
	Effects []string
	// A job is confirmed by a yes to its Question, or by typing its Name: that of what it destroys or ends.
	// If it has both, the terminal asks the question, and the console asks for the name.
	Question string
	Name     string
	Steps    []Step
	// Outcome is what to tell the user once every step has had its effect.
	Outcome string
}

// A Step is one write, and the wait for its effect.
type Step struct {
	// Object is what is written, as in managedservice/orders-db. Verb says how, as in created.
	Object, Verb string
	// manifest is the object as it would be kept in Git. It is nil for a delete.
	manifest runtime.Object
	// clearsProtection makes the manifest state deletionProtection: false. An apply would leave a field alone that it omits.
	clearsProtection bool
	// write is nil if the object is as it should be.
	write func(ctx context.Context, dryRun []string) error
	// try replaces the dry run of a write that needs an earlier step.
	try func(ctx context.Context, forecast *Forecast) error
	// await is nil if there is nothing to wait for.
	await func(ctx context.Context) (Progress, error)
	// gate means that the next step needs the effect of this one.
	gate bool
	// undo, if set, is called when a later step has failed.
	undo func(ctx context.Context) error
	// restores means that the step does the same as the undo of an earlier one.
	restores bool
	// predicts says which of the write's warnings predict what the hub will make of it. If it is nil, they are only notes.
	predicts func(warning string) bool
	// needsRoom means that the hub rejects the write, and does not let it wait, if the cluster is full.
	needsRoom bool
}

// Progress is how far the effect of a step has come.
type Progress struct {
	Done            bool
	Reason, Message string
	// Remark is something that has gone wrong, and does not fail the step.
	Remark string
}

// Changes is false if everything is as the job would leave it.
func (j *Job) Changes() bool {
	return slices.ContainsFunc(j.Steps, func(s Step) bool { return s.write != nil })
}

// Try makes every write as a dry run. So it finds a missing right, or a refusal, before the first write is made.
func (j *Job) Try(ctx context.Context) (Forecast, error) {
	var forecast Forecast
	for _, step := range j.Steps {
		ctx := withWarnings(ctx, func(text string) { forecast.add(text, step) })
		var err error
		if step.try != nil {
			err = step.try(ctx, &forecast)
		} else if step.write != nil {
			err = step.write(ctx, []string{metav1.DryRunAll})
		}
		if err != nil {
			return forecast, err
		}
	}
	return forecast, nil
}

// RunOptions say how long Run waits, and whom it tells.
type RunOptions struct {
	// Wait makes Run wait for the effect of every step. Without it, Run waits only where a later step needs that.
	Wait bool
	// Timeout bounds each wait. Zero means none.
	Timeout time.Duration
	// Wrote and Waiting are optional.
	Wrote   func(Step)
	Waiting func(Progress)
}

// Stopped is the error of a job that has not run to its end.
type Stopped struct {
	Err error
	// At is the step that has failed, or whose wait has timed out. Left are the later writes, which have not been made.
	At   Step
	Left []Step
}

func (s *Stopped) Error() string { return s.Err.Error() }
func (s *Stopped) Unwrap() error { return s.Err }

func (s Step) String() string { return s.Object + " " + s.Verb }

// Run makes the writes in order. Every error that it returns is a *Stopped.
func (j *Job) Run(ctx context.Context, o RunOptions) error {
	for i, step := range j.Steps {
		if err := step.run(ctx, o); err != nil {
			stopped := &Stopped{Err: err, At: step, Left: slices.DeleteFunc(slices.Clone(j.Steps[i+1:]), func(s Step) bool { return s.write == nil })}
			// After a timeout the hub is still at work, and needs the earlier writes.
			if !errors.Is(err, ErrTimedOut) {
				stopped.undo(ctx, j.Steps[:i])
			}
			return stopped
		}
	}
	return nil
}

func (s *Stopped) undo(ctx context.Context, done []Step) {
	for _, step := range slices.Backward(done) {
		if step.undo == nil {
			continue
		}
		if err := step.undo(ctx); err != nil {
			s.Err = failure("%v; and %s stays %s, because: %v", s.Err, step.Object, step.Verb, err)
		} else {
			// A later step that would only have taken this one back is no longer outstanding.
			s.Left = slices.DeleteFunc(s.Left, func(later Step) bool { return later.restores })
		}
	}
}

func (s Step) run(ctx context.Context, o RunOptions) error {
	if s.write != nil {
		if err := s.write(ctx, nil); err != nil {
			return err
		}
	}
	if o.Wrote != nil {
		o.Wrote(s)
	}
	if s.await == nil || !o.Wait && !s.gate {
		return nil
	}
	return Poll(ctx, o.Timeout, func(ctx context.Context) (bool, error) {
		progress, err := s.await(ctx)
		if err == nil && o.Waiting != nil {
			o.Waiting(progress)
		}
		return progress.Done, err
	})
}
