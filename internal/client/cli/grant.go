package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// grantOptions serves both grant and reinstate. Reinstate also fails unless the plane can keep its generation.
type grantOptions struct {
	jobFlags
	families  []string
	reinstate bool
}

func grantCommand(s *session) *cobra.Command {
	return (&grantOptions{jobFlags: jobFlags{session: s}}).attach(&cobra.Command{
		Use:   "grant CLUSTER",
		Short: "Register a cluster, and wait until it takes services",
		Long: `Register a KdcCluster as a data plane: create its grant, opt it in, and follow
its checks until it takes services. Running it again changes only what is missing.`,
		Example: `  kubectl dataplane grant db-cluster -n acme-prod
  kubectl dataplane grant db-cluster --families postgresql --yes
  kubectl dataplane grant db-cluster --dry-run -o yaml > dataplane.yaml`,
	})
}

func reinstateCommand(s *session) *cobra.Command {
	return (&grantOptions{jobFlags: jobFlags{session: s}, reinstate: true}).attach(&cobra.Command{
		Use:   "reinstate CLUSTER",
		Short: "Undo a withdrawal before its deadline",
		Long: `Give a new grant to a cluster whose consent was withdrawn. Before the deadline,
it returns to Active with all its services.`,
		Example: "  kubectl dataplane reinstate db-cluster -n acme-prod",
	})
}

func (g *grantOptions) attach(command *cobra.Command) *cobra.Command {
	command.Args = oneArgument("the name of a KdcCluster")
	command.ValidArgsFunction = firstArgument(g.online(g.completeClusters))
	command.PreRunE = func(*cobra.Command, []string) error { return g.normalizeFamilies() }
	command.RunE = g.connected(func(ctx context.Context, args []string) error { return g.run(ctx, args[0]) })
	command.Flags().StringSliceVar(&g.families, "families", nil, "Service families to allow. By default the cluster's earlier choice, or else all that are offered.")
	completeFlag(command, "families", g.online(func(ctx context.Context) ([]string, error) { return g.project.OfferedFamilies(ctx) }))
	g.confirmation.addTo(command)
	g.addTo(command, 10*time.Minute, "the DataPlane, or with --dry-run the manifests,")
	return command
}

func (g *grantOptions) normalizeFamilies() error {
	for i, given := range g.families {
		g.families[i] = strings.ToLower(strings.TrimSpace(given))
		if len(validation.IsDNS1123Label(g.families[i])) > 0 {
			return misuse("--families: %q is not the name of a family, such as %s", given, v1alpha1.FamilyPostgreSQL)
		}
	}
	g.families = jobs.Union(g.families)
	return nil
}

func (g *grantOptions) run(ctx context.Context, name string) error {
	job, err := g.project.Grant(ctx, jobs.GrantRequest{Cluster: name, Families: g.families, Reinstate: g.reinstate})
	if err != nil {
		return err
	}
	if err := g.carryOut(ctx, &job.Job); err != nil || g.dryRun != "" {
		return err
	}
	return g.finish(ctx, job.Cluster, job.Grant)
}

func (g *grantOptions) finish(ctx context.Context, target jobs.Cluster, grant string) error {
	if !g.wait {
		if g.output == "" {
			return nil
		}
		stored, err := g.project.Hub.ServiceDataPlaneGrants(g.project.Name).Get(ctx, grant, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return g.output.print(g.session, stored)
	}
	plane, err := g.follow(ctx, target, grant)
	if err != nil {
		return err
	}
	to := g.output.statusScreen(g.session)
	to.line("Cluster %s is %s and takes services: %s.", target.Name, to.paint(green, string(plane.Status.Phase)), jobs.List(plane.Spec.Families))
	if g.output != "" {
		return g.output.print(g.session, plane)
	}
	to.line("See what you can run on it: kubectl get serviceofferings")
	return nil
}
