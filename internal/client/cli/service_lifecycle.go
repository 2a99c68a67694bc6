package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func createCommand(s *session) *cobra.Command {
	var r jobs.CreateRequest
	var settings []string
	j := newServiceJob(s, &cobra.Command{
		Use:   "create NAME",
		Short: "Create a service, and wait until it is ready",
		Long:  "Create a service, and wait until it is ready. What you leave out comes from the plan.",
		Example: `  kubectl dataplane service create orders-db --plan postgresql-tenant-dev
  kubectl dataplane service create search-db --plan postgresql-tenant-ha --storage 50Gi --set extensions=vector,pg_trgm
  kubectl dataplane service create orders-db --plan postgresql-tenant-dev --dry-run -o yaml > orders-db.yaml`,
	}, func(ctx context.Context, name string) (*jobs.Job, error) {
		r.Name, r.Parameters = name, map[string]string{}
		for _, setting := range settings {
			key, value, found := strings.Cut(setting, "=")
			if !found {
				return nil, misuse("--set takes NAME=VALUE, not %q", setting)
			}
			r.Parameters[strings.TrimSpace(key)] = value
		}
		return s.project.Create(ctx, r)
	})
	j.ValidArgsFunction = cobra.NoFileCompletions
	s.addPlacementFlags(j.Command, &r.Plan, &r.Cluster, "The plan. Needed unless only one is published.", "The KdcCluster to run on. Needed if several could run the service.")
	addSizeFlags(j.Command, &r.Size)
	j.Flags().StringArrayVar(&settings, "set", nil, "A parameter as NAME=VALUE, such as database=shop or backup.retentionDays=14. Can be repeated.")
	addPolicyFlag(j.Command, "deletion-policy", &r.DeletionPolicy, "What deleting the service will do. By default, Retain.")
	j.Flags().BoolVar(&r.Protect, "protect", false, "Turn the deletion protection on.")
	return j.Command
}

func bindCommand(s *session) *cobra.Command {
	var r jobs.BindRequest
	var from string
	j := newServiceJob(s, &cobra.Command{
		Use:   "bind NAME (--to NAMESPACE | --move-from SERVICE)",
		Short: "Put a service's credentials into a Secret in its cluster",
		Example: `  kubectl dataplane service bind orders-db --to shop
  kubectl dataplane service bind orders-db --to reports --role readonly --endpoint read-only
  kubectl dataplane service bind orders-db-restored --move-from orders-db`,
	}, s.onService(func(ctx context.Context, service *jobs.Service) (*jobs.Job, error) {
		if from != "" {
			return s.project.MoveBindings(ctx, v1alpha1.Incarnation{Name: from}, service)
		}
		return s.project.Bind(ctx, service, r)
	})).confirmed()
	j.Flags().StringVar(&from, "move-from", "", "Point the bindings of that service at this one, as after a restore.")
	j.Flags().StringVar(&r.Namespace, "to", "", "The namespace, in the service's cluster, that gets the Secret. It must exist.")
	j.Flags().StringVar(&r.Role, "role", "", "owner, the default, or readonly.")
	j.Flags().StringVar(&r.Endpoint, "endpoint", "", "read-write, the default, or read-only for the standbys.")
	j.Flags().StringVar(&r.Secret, "secret", "", "The name of the Secret. By default the service's, with -readonly for that role.")
	for _, forNewBinding := range []string{"to", "role", "endpoint", "secret"} {
		j.MarkFlagsMutuallyExclusive("move-from", forNewBinding)
	}
	completeFlag(j.Command, "move-from", s.online(s.completeServices))
	completeFlag(j.Command, "role", choices(v1alpha1.RoleOwner, v1alpha1.RoleReadonly))
	completeFlag(j.Command, "endpoint", choices(v1alpha1.EndpointReadWrite, v1alpha1.EndpointReadOnly))
	return j.Command
}

func adoptCommand(s *session) *cobra.Command {
	var parameters string
	j := newServiceJob(s, &cobra.Command{
		Use:     "adopt NAME",
		Short:   "Manage a retained instance again",
		Long:    "Put the retained instance that holds a name under management again. It keeps its data and does not restart. Needs a Project admin.",
		Example: "  kubectl dataplane service adopt orders-db",
	}, func(ctx context.Context, name string) (*jobs.Job, error) {
		held, err := s.project.Held(ctx, name)
		if err != nil {
			return nil, err
		} else if held == nil {
			return nil, failure("no retained instance holds the name %s", name).withFix("List them with: kubectl dataplane held -n %s", s.project.Name)
		}
		return s.project.Adopt(ctx, held, parameters)
	})
	addParametersFlag(j.Command, &parameters)
	return j.Command
}

func addParametersFlag(command *cobra.Command, parameters *string) {
	command.Flags().StringVar(parameters, "parameters", "", "The parameters of a retained instance, as JSON. Needed only if the hub refuses the recorded ones; its message then has them.")
}

func deleteCommand(s *session) *cobra.Command {
	var r jobs.DeleteRequest
	var parameters string
	j := newServiceJob(s, &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a service, and say what became of its data",
		Long: `Delete a service, and say what became of its data. Under Retain, the instance keeps running.
With another --policy, the command also destroys an instance that was retained earlier.`,
		Example: `  kubectl dataplane service delete orders-db
  kubectl dataplane service delete orders-db --policy SnapshotAndDelete`,
	}, func(ctx context.Context, name string) (*jobs.Job, error) {
		service, err := s.project.FindService(ctx, name)
		if err != nil {
			return nil, err
		}
		if r.Policy != "" && r.Policy != v1alpha1.DeletionRetain && (service == nil || service.Status.Phase == v1alpha1.ServiceRetained || service.Status.DataPlane == "") {
			if held, err := s.project.Held(ctx, name); err != nil {
				return nil, err
			} else if held != nil {
				return s.project.Free(ctx, held, r, parameters)
			}
		}
		if service == nil {
			return nil, s.project.NoService(name)
		}
		return s.project.Delete(service, r)
	}).confirmed()
	addPolicyFlag(j.Command, "policy", &r.Policy, "By default, the service's own.")
	j.Flags().BoolVar(&r.LiftProtection, "lift-protection", false, "Delete the service although it has deletion protection.")
	addParametersFlag(j.Command, &parameters)
	return j.Command
}
