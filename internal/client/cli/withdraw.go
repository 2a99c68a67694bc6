package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type withdrawOptions struct {
	jobFlags
}

func withdrawCommand(s *session) *cobra.Command {
	w := &withdrawOptions{jobFlags{session: s}}
	command := &cobra.Command{
		Use:   "withdraw CLUSTER",
		Short: "End a cluster's registration, after a grace period",
		Long: `Withdraw the consent for a cluster: delete its grant and remove its opt-in.
Instances keep running, and no data is deleted. Until the deadline, reinstate undoes it.`,
		Example: `  kubectl dataplane withdraw db-cluster --dry-run
  kubectl dataplane withdraw db-cluster -n acme-prod`,
		Args:              oneArgument("the name of a KdcCluster"),
		ValidArgsFunction: firstArgument(s.online(s.completeClusters)),
		RunE:              s.connected(func(ctx context.Context, args []string) error { return w.run(ctx, args[0]) }),
	}
	w.confirmation.addTo(command)
	w.addTo(command, time.Minute, "the DataPlane")
	return command
}

func (w *withdrawOptions) run(ctx context.Context, name string) error {
	job, err := w.project.Withdraw(ctx, name)
	if err != nil {
		return err
	}
	if err := w.carryOut(ctx, &job.Job); err != nil {
		return err
	}
	plane := job.Plane
	if w.wait && w.dryRun == "" {
		if plane, err = w.awaitWithdrawal(ctx, job.Cluster); err != nil {
			return err
		}
	}
	w.showResult(name, plane)
	if w.output != "" && plane != nil {
		return w.output.print(w.session, plane)
	}
	return nil
}

func (w *withdrawOptions) awaitWithdrawal(ctx context.Context, c jobs.Cluster) (plane *v1alpha1.DataPlane, err error) {
	err = jobs.Poll(ctx, w.timeout, func(ctx context.Context) (done bool, err error) {
		plane, err = w.project.Plane(ctx, c.UID)
		return !jobs.Live(jobs.PhaseOf(plane)), err
	})
	if errors.Is(err, jobs.ErrTimedOut) {
		return nil, notReady("the consent is withdrawn, but after %s the hub has not recorded that", w.timeout).
			withFix("Follow it with: %s", w.commandFor("status", c.Name))
	}
	return plane, err
}

func (w *withdrawOptions) showResult(name string, plane *v1alpha1.DataPlane) {
	to := w.output.statusScreen(w.session)
	switch phase := jobs.PhaseOf(plane); {
	case jobs.Live(phase):
	case phase == "":
		to.line("Cluster %s is not registered.", name)
	case phase == v1alpha1.RegistrationRevoking && plane.Status.Revocation != nil:
		to.line("Cluster %s is %s, and retires at %s.", name, to.paint(yellow, string(phase)), moment(plane.Status.Revocation.Deadline.Time, time.Now()))
		to.line("To undo this before then: %s", w.commandFor("reinstate", name))
	default:
		to.line("Cluster %s is %s. See what it still holds: %s", name, phase, w.commandFor("status", name))
	}
}
