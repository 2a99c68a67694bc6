package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// MoveBindings points the bindings of one service at another. Without its UID, from stands for every service that has had its name.
func (p Project) MoveBindings(ctx context.Context, from v1alpha1.Incarnation, to *Service) (*Job, error) {
	job := &Job{Title: fmt.Sprintf("Move the applications of %s to %s", from.Name, to.Name), Question: "Move them?"}
	if err := p.addMoves(ctx, job, from, to.Name, func() types.UID { return to.UID }); err != nil {
		return nil, err
	}
	if job.Changes() {
		job.Outcome = "The applications of " + from.Name + " use " + to.Name + "."
		return job, nil
	}
	// A mistyped name must not pass for a finished cut-over.
	if placements, err := p.DispositionsOf(ctx, from.Name); err != nil {
		return nil, err
	} else if len(placements) == 0 {
		return nil, p.NoService(from.Name)
	}
	job.Outcome = "No binding of " + from.Name + " is left to move."
	return job, nil
}

// addMoves asks for the target's UID only when it writes, because an earlier step may create the target.
func (p Project) addMoves(ctx context.Context, job *Job, from v1alpha1.Incarnation, to string, targetUID func() types.UID) error {
	bindings, err := p.Hub.ServiceBindings(p.Name).List(ctx, OfService(from.Name))
	if err != nil {
		return err
	}
	var names []string
	var awaits []func(context.Context) (Progress, error)
	for _, binding := range bindings.Items {
		if pinned := binding.Status.ServiceRef; pinned != nil && (pinned.UID == targetUID() || from.UID != "" && pinned.UID != from.UID) {
			continue
		}
		moved := binding.DeepCopy()
		moved.Spec.ServiceRef.Name, moved.Spec.ServiceUID = to, targetUID()
		await := p.awaitBinding(binding.Name, &moved.Spec.ServiceUID)
		if Condition(binding.Status.Conditions, v1alpha1.ConditionReady).Status != metav1.ConditionTrue {
			await = toleratingRefusal(await)
		}
		names, awaits = append(names, binding.Name), append(awaits, await)
		job.Steps = append(job.Steps, Step{Object: "servicebinding/" + binding.Name, Verb: "moved", manifest: moved, write: func(ctx context.Context, dryRun []string) error {
			moved.Spec.ServiceUID = targetUID()
			return patchChanges(ctx, p.Hub.ServiceBindings(p.Name), &binding, moved, dryRun)
		}})
	}
	if len(names) > 0 {
		// All are moved before any is awaited, so that applications do not write to both services for long.
		job.Steps[len(job.Steps)-1].await = awaitAll(awaits)
		job.Effects = append(job.Effects, fmt.Sprintf("The Secrets of these bindings get the address and passwords of %s: %s. Rows that were written after the restored point are not there. "+
			"If it is on another cluster, the Secrets move there. Restart the applications that read their Secret only at start-up.", to, List(names)))
	}
	return nil
}

// toleratingRefusal is for a binding that was not delivered before the move either. Its refusal is shown, and does not fail the cut-over.
func toleratingRefusal(await func(context.Context) (Progress, error)) func(context.Context) (Progress, error) {
	return func(ctx context.Context) (Progress, error) {
		progress, err := await(ctx)
		if refusal, refused := errors.AsType[*Problem](err); refused {
			return Progress{Done: true, Remark: refusal.Message + ". " + refusal.Fix}, nil
		}
		return progress, err
	}
}

// awaitAll is done when every wait is. Until then it shows the first that is not.
func awaitAll(awaits []func(context.Context) (Progress, error)) func(context.Context) (Progress, error) {
	return func(ctx context.Context) (Progress, error) {
		all := Progress{Done: true}
		for _, await := range awaits {
			progress, err := await(ctx)
			if err != nil || !progress.Done {
				return progress, err
			}
			all.Reason, all.Remark = cmp.Or(progress.Reason, all.Reason), strings.TrimSpace(all.Remark+" "+progress.Remark)
		}
		return all, nil
	}
}
