package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func serviceCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:     "service COMMAND",
		Aliases: []string{"services", "svc"},
		Short:   "Create a database, and do each daily job on it with one command",
		Long: `Create a database, and do each daily job on it with one command. A command first tries its
writes as a dry run, and fails at once if the hub would refuse them. It then follows them to their end.`,
		Example: `  kubectl dataplane service create orders-db --plan postgresql-tenant-dev
  kubectl dataplane service bind orders-db --to shop
  kubectl dataplane service restore orders-db --time 15m --move-bindings`,
		// Without a function to run, cobra would answer a mistyped subcommand with the help and exit code 0.
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				return misuse("service has no command %q", args[0])
			}
			return nil
		},
		DisableFlagsInUseLine: true,
		RunE:                  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	addGroup(command, "Commands:",
		createCommand(s), listCommand(s), serviceStatusCommand(s), bindCommand(s), backupCommand(s), restoreCommand(s), resizeCommand(s),
		upgradeCommand(s), rotateCommand(s), hibernateCommand(s), resumeCommand(s), adoptCommand(s), deleteCommand(s))
	return command
}

// serviceJob is a command that takes the name of a service, and carries out one job.
type serviceJob struct {
	jobFlags
	*cobra.Command
}

// newServiceJob completes a command. Its caller adds the flags that are its own.
func newServiceJob(s *session, command *cobra.Command, workOut func(ctx context.Context, name string) (*jobs.Job, error)) *serviceJob {
	j := &serviceJob{jobFlags: jobFlags{session: s, outputIsManifests: true}, Command: command}
	command.Args = oneArgument("the name of a service")
	command.ValidArgsFunction = firstArgument(s.online(s.completeServices))
	command.PreRunE = func(*cobra.Command, []string) error {
		if j.output != "" && j.dryRun == "" {
			return misuse("-o prints the manifests of a dry run; add --dry-run")
		}
		return nil
	}
	command.RunE = s.connected(func(ctx context.Context, args []string) error {
		job, err := workOut(ctx, args[0])
		if err != nil {
			return err
		}
		return j.carryOut(ctx, job)
	})
	j.addTo(command, 6*time.Hour, "the manifests of a dry run")
	command.Flags().BoolVar(&j.allowWaiting, "allow-waiting", false, "Go ahead although the request will wait until somebody acts, such as for room in the cluster.")
	return j
}

// confirmed adds --yes.
func (j *serviceJob) confirmed() *serviceJob {
	j.confirmation.addTo(j.Command)
	return j
}

// onService reads the named service for a job that needs one.
func (s *session) onService(workOut func(context.Context, *jobs.Service) (*jobs.Job, error)) func(context.Context, string) (*jobs.Job, error) {
	return func(ctx context.Context, name string) (*jobs.Job, error) {
		service, err := s.project.Service(ctx, name)
		if err != nil {
			return nil, err
		}
		return workOut(ctx, service)
	}
}

func addSizeFlags(command *cobra.Command, size *jobs.Size) {
	flags := command.Flags()
	flags.StringVar(&size.Instances, "instances", "", "The number of instances.")
	flags.StringVar(&size.CPU, "cpu", "", "The CPU of each instance, such as 2 or 500m.")
	flags.StringVar(&size.Memory, "memory", "", "The memory of each instance, such as 4Gi.")
	flags.StringVar(&size.Storage, "storage", "", "The volume of each instance, such as 20Gi.")
}

func addPolicyFlag(command *cobra.Command, name string, policy *v1alpha1.DeletionPolicy, usage string) {
	command.Flags().StringVar((*string)(policy), name, "", "Retain, SnapshotAndDelete or Delete. "+usage)
	completeFlag(command, name, choices(string(v1alpha1.DeletionRetain), string(v1alpha1.DeletionSnapshotAndDelete), string(v1alpha1.DeletionDelete)))
}

func (s *session) addPlacementFlags(command *cobra.Command, plan, cluster *string, planUsage, clusterUsage string) {
	command.Flags().StringVar(plan, "plan", "", planUsage)
	// kubectl's own --cluster names a cluster of the kubeconfig.
	command.Flags().StringVar(cluster, "on", "", clusterUsage)
	completeFlag(command, "plan", s.online(s.completeOfferings))
	completeFlag(command, "on", s.online(s.completeClusters))
}
