package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type resolveOptions struct {
	jobFlags
	resolution v1alpha1.Resolution
}

func resolveCommand(s *session) *cobra.Command {
	r := &resolveOptions{jobFlags: jobFlags{session: s}}
	command := &cobra.Command{
		Use:   "resolve (DISPOSITION | PROJECT/SERVICE) --kind KIND --reason EVIDENCE",
		Short: "Rule on an unresolved instance, and release what it holds",
		Long: `Record an operator's ruling on an instance whose cluster cannot report what became of it.
The ruling is final, and releases the name, plan slot and capacity. It deletes nothing.`,
		Example:           `  kubectl dataplane resolve acme-prod/orders-db --kind ConfirmedDestroyed --reason "volumes wiped, ticket 4711"`,
		Args:              oneArgument("a disposition's name or PROJECT/SERVICE"),
		ValidArgsFunction: firstArgument(s.online(s.completeUnresolved)),
		PreRunE:           func(*cobra.Command, []string) error { return jobs.CheckResolution(r.resolution) },
		RunE:              s.connected(func(ctx context.Context, args []string) error { return r.run(ctx, args[0]) }),
	}
	flags := command.Flags()
	flags.StringVar((*string)(&r.resolution.Kind), "kind", "", "ConfirmedDestroyed, if you have verified that the data is gone; else AcceptedUnresolved.")
	flags.StringVar(&r.resolution.Reason, "reason", "", "The evidence for the ruling.")
	flags.StringVar(&r.resolution.Actor, "actor", "", "Who made the ruling. By default, your user name.")
	completeFlag(command, "kind", choices(string(v1alpha1.ResolutionConfirmedDestroyed), string(v1alpha1.ResolutionAcceptedUnresolved)))
	r.confirmation.addTo(command)
	r.dryRun.addTo(command)
	r.output.addTo(command, "the ServiceDisposition")
	return command
}

func (r *resolveOptions) run(ctx context.Context, name string) error {
	all, err := r.serviceDispositions(ctx)
	if err != nil {
		return jobs.NeedsRole(err, jobs.OperatorsResolve)
	}
	d, err := pick(all, name)
	if err != nil {
		return err
	}
	job, err := r.project.Resolve(ctx, d, r.resolution)
	if err != nil {
		return err
	}
	// Only the server can say whether this disposition can be resolved.
	if r.dryRun == dryRunClient {
		r.dryRun = dryRunServer
	}
	if err := r.carryOut(ctx, &job.Job); err != nil || r.output == "" {
		return err
	}
	return r.output.print(r.session, job.Disposition)
}

// pick finds a disposition by its name or by PROJECT/SERVICE. Service and Project
// names can be reused, so it refuses to choose among several matches.
func pick(all []v1alpha1.ServiceDisposition, name string) (*v1alpha1.ServiceDisposition, error) {
	found := slices.DeleteFunc(slices.Clone(all), func(d v1alpha1.ServiceDisposition) bool {
		return d.Name != name && d.Spec.Project.Name+"/"+d.Spec.Service.Name != name
	})
	if unresolved := slices.DeleteFunc(slices.Clone(found), func(d v1alpha1.ServiceDisposition) bool { return !d.Status.Unresolved() }); len(unresolved) > 0 {
		found = unresolved
	}
	switch len(found) {
	case 0:
		return nil, failure("there is no disposition %q", name).withFix("List them with: kubectl dataplane held")
	case 1:
		return &found[0], nil
	}
	var names []string
	for _, d := range found {
		names = append(names, fmt.Sprintf("%s (%s)", d.Name, d.Status.Outcome))
	}
	return nil, failure("%s has several dispositions", name).withFix("Name one of: %s", jobs.List(names))
}
