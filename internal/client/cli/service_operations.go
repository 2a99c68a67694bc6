package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// operationCommand makes one operation. Flags may fill in the request before it runs.
func operationCommand(s *session, use, short string, r *jobs.OperationRequest) *serviceJob {
	return newServiceJob(s, &cobra.Command{
		Use: use + " NAME", Short: short, Long: jobs.OperationEffects[r.Type], Example: "  kubectl dataplane service " + use + " orders-db",
	}, s.onService(func(_ context.Context, service *jobs.Service) (*jobs.Job, error) {
		return s.project.Operate(service, *r), nil
	}))
}

func backupCommand(s *session) *cobra.Command {
	return operationCommand(s, "backup", "Take a backup now", &jobs.OperationRequest{Type: v1alpha1.OperationBackup}).Command
}

func hibernateCommand(s *session) *cobra.Command {
	return operationCommand(s, "hibernate", "Stop a service, and keep its volumes", &jobs.OperationRequest{Type: v1alpha1.OperationHibernate}).Command
}

func resumeCommand(s *session) *cobra.Command {
	return operationCommand(s, "resume", "Start a hibernated service", &jobs.OperationRequest{Type: v1alpha1.OperationResume}).Command
}

func rotateCommand(s *session) *cobra.Command {
	r := &jobs.OperationRequest{Type: v1alpha1.OperationRotateCredentials}
	j := operationCommand(s, "rotate", "Change a role's password", r)
	j.Flags().StringVar(&r.Parameters.Role, "role", "", "owner, the default, or readonly.")
	completeFlag(j.Command, "role", choices(v1alpha1.RoleOwner, v1alpha1.RoleReadonly))
	return j.Command
}

func addWindowFlag(command *cobra.Command, inWindow *bool) {
	command.Flags().BoolVar(inWindow, "in-window", false, "Start in the service's next maintenance window, and do not wait for that.")
}

func resizeCommand(s *session) *cobra.Command {
	var size jobs.Size
	var inWindow bool
	j := newServiceJob(s, &cobra.Command{
		Use:   "resize NAME",
		Short: "Change the CPU, memory, storage or number of instances",
		Long:  "Change the CPU, memory, storage or number of instances, with one operation for each. The service's spec is not edited.",
		Example: `  kubectl dataplane service resize orders-db --storage 40Gi
  kubectl dataplane service resize orders-db --cpu 2 --memory 4Gi --in-window`,
	}, s.onService(func(_ context.Context, service *jobs.Service) (*jobs.Job, error) {
		return s.project.Resize(service, size, inWindow)
	}))
	addSizeFlags(j.Command, &size)
	addWindowFlag(j.Command, &inWindow)
	j.MarkFlagsOneRequired("instances", "cpu", "memory", "storage")
	return j.Command
}

func upgradeCommand(s *session) *cobra.Command {
	var to string
	var inWindow bool
	j := newServiceJob(s, &cobra.Command{
		Use:   "upgrade NAME",
		Short: "Move to a newer minor or major version",
		Example: `  kubectl dataplane service upgrade orders-db
  kubectl dataplane service upgrade orders-db --to 18`,
	}, s.onService(func(ctx context.Context, service *jobs.Service) (*jobs.Job, error) {
		return s.project.Upgrade(ctx, service, to, inWindow)
	})).confirmed()
	j.Flags().StringVar(&to, "to", "", "A version such as 18 or 17.12, or an image. By default, the plan's newest release of the running major version.")
	addWindowFlag(j.Command, &inWindow)
	return j.Command
}

func restoreCommand(s *session) *cobra.Command {
	var r jobs.RestoreRequest
	var at string
	var inPlace, liftProtection bool
	j := newServiceJob(s, &cobra.Command{
		Use:   "restore NAME",
		Short: "Restore a service's data, into a new service or in place",
		Long: `Restore a service's data into a new service, and with --move-bindings cut its applications over.
The service may be deleted. Without --time or --backup, all that has been archived is restored.`,
		Example: `  kubectl dataplane service restore orders-db --time 2026-03-02T09:30:00Z --move-bindings
  kubectl dataplane service restore orders-db --into orders-copy
  kubectl dataplane service restore orders-db --time 15m --in-place`,
	}, func(ctx context.Context, name string) (_ *jobs.Job, err error) {
		if r.Time, err = jobs.ParseTime(at, time.Now()); err != nil {
			return nil, err
		}
		if inPlace {
			return s.onService(func(_ context.Context, service *jobs.Service) (*jobs.Job, error) {
				return s.project.RestoreInPlace(service, r.RestorePoint, liftProtection)
			})(ctx, name)
		}
		r.Source = name
		job, err := s.project.Restore(ctx, r)
		if err != nil {
			return nil, err
		}
		return &job.Job, nil
	}).confirmed()
	flags := j.Flags()
	flags.StringVar(&at, "time", "", "The moment to restore: a time with its zone, or a duration before now, such as 15m.")
	flags.StringVar(&r.Backup, "backup", "", "The name of the ServiceBackup to restore.")
	flags.StringVar(&r.Target, "into", "", "The name of the new service. By default NAME if that is free, and otherwise NAME-restored.")
	flags.BoolVar(&r.MoveBindings, "move-bindings", false, "Once the new service has its data, point the bindings at it.")
	flags.BoolVar(&inPlace, "in-place", false, "Replace the service's own data, and discard all that was written later.")
	flags.BoolVar(&liftProtection, "lift-protection", false, "With --in-place, turn the deletion protection off until the restore has ended.")
	s.addPlacementFlags(j.Command, &r.Plan, &r.Cluster, "The plan of the new service. By default, the source's.", "The KdcCluster of the new service. By default, the source's.")
	addSizeFlags(j.Command, &r.Size)
	for _, forNewService := range []string{"into", "move-bindings", "plan", "on", "instances", "cpu", "memory", "storage"} {
		j.MarkFlagsMutuallyExclusive("in-place", forNewService)
	}
	return j.Command
}
