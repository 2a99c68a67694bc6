package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func listCommand(s *session) *cobra.Command {
	var output format
	var allProjects bool
	command := &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls"},
		Short:             "List the services",
		Example:           "  kubectl dataplane service list -A",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: s.connected(func(ctx context.Context, _ []string) error {
			services, err := s.listServices(ctx, allProjects)
			if err != nil {
				return err
			} else if output != "" {
				return output.printList(s, objects(services))
			}
			s.showServices(services, allProjects)
			return nil
		}),
	}
	command.Flags().BoolVarP(&allProjects, "all-namespaces", "A", false, "List those of every Project that you may read.")
	output.addTo(command, "the ManagedServices")
	return command
}

func (s *session) listServices(ctx context.Context, allProjects bool) (services []jobs.Service, err error) {
	projects := []string{s.project.Name}
	if allProjects {
		found, err := s.project.Hub.ServiceProjects().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		projects = nil
		for _, project := range found.Items {
			if project.Status.Services > 0 {
				projects = append(projects, project.Name)
			}
		}
	}
	for _, project := range projects {
		found, err := s.project.Hub.ManagedServices(project).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		services = append(services, found.Items...)
	}
	return services, nil
}

func (s *session) showServices(services []jobs.Service, allProjects bool) {
	if len(services) == 0 {
		s.log.line("No services. Create one with: kubectl dataplane service create NAME")
		return
	}
	rows := [][]string{{"PROJECT", "NAME", "PHASE", "REASON", "PLAN", "CLUSTER", "VERSION", "SIZE", "LAST BACKUP"}}
	for _, service := range services {
		size, backup := "-", "-"
		if running := service.Status.EffectiveConfiguration; running != nil {
			size = jobs.SizeText(running.Size)
		}
		if last := service.Status.LastBackup; last != nil {
			backup = duration.HumanDuration(time.Since(last.CompletedAt.Time)) + " ago"
		}
		rows = append(rows, []string{service.Namespace, service.Name, string(service.Status.Phase), jobs.Condition(service.Status.Conditions, v1alpha1.ConditionReady).Reason,
			service.Spec.PlanRef.Name, cmp.Or(service.Status.Cluster, "-"), cmp.Or(jobs.Version(&service), "-"), size, backup})
	}
	if !allProjects {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	s.out.table("", rows)
}

func serviceStatusCommand(s *session) *cobra.Command {
	var output format
	var check bool
	command := &cobra.Command{
		Use:               "status NAME",
		Short:             "Show a service's state, storage, bindings, backups and operations",
		Example:           "  kubectl dataplane service status orders-db --check",
		Args:              oneArgument("the name of a service"),
		ValidArgsFunction: firstArgument(s.online(s.completeServices)),
		RunE: s.connected(func(ctx context.Context, args []string) error {
			service, err := s.project.Service(ctx, args[0])
			if err != nil {
				return err
			}
			if output != "" {
				err = output.print(s, service)
			} else {
				err = s.describeService(ctx, service)
			}
			if ready := jobs.Condition(service.Status.Conditions, v1alpha1.ConditionReady); err == nil && check && ready.Status != metav1.ConditionTrue {
				return notReady("service %s is not ready (%s)", service.Name, ready.Reason)
			}
			return err
		}),
	}
	command.Flags().BoolVar(&check, "check", false, "Exit with 3 unless the service is Ready.")
	output.addTo(command, "the ManagedService")
	return command
}

func (s *session) describeService(ctx context.Context, service *jobs.Service) error {
	related, err := s.project.RelatedTo(ctx, service)
	if err != nil {
		return err
	}
	describeState(s.out, service)
	if checks := jobs.ServiceChecks(service); len(checks) > 0 {
		heading(s.out, "Checks")
		for _, c := range checks {
			s.out.line("  %s %-18s %s", s.out.mark(checkVerdicts[c.Result]), c.Type, s.out.paint(faint, c.Reason))
			if c.Result == jobs.CheckFailed {
				s.out.paragraph("      ", c.Message)
			}
		}
	}
	section(s.out, "Bindings", []string{"NAME", "ROLE", "SECRET", "STATE"}, related.Bindings, func(b v1alpha1.ServiceBinding) []string {
		return []string{b.Name, b.Spec.Role, b.Spec.Consumer.Namespace + "/" + jobs.SecretName(b), jobs.Condition(b.Status.Conditions, v1alpha1.ConditionReady).Reason}
	})
	const recent = 5
	section(s.out, "Newest backups", []string{"NAME", "TIME", "ORIGIN", "STATE"}, related.Backups[:min(len(related.Backups), recent)], func(b v1alpha1.ServiceBackup) []string {
		return []string{b.Name, jobs.BackupTime(b).UTC().Format(time.RFC3339), string(b.Spec.Origin), jobs.Condition(b.Status.Conditions, v1alpha1.ConditionRestorable).Reason}
	})
	section(s.out, "Newest operations", []string{"NAME", "TYPE", "PHASE", "REASON"}, related.Operations[:min(len(related.Operations), recent)], func(o v1alpha1.ServiceOperation) []string {
		return []string{o.Name, string(o.Spec.Type), string(o.Status.Phase), o.Status.Reason}
	})
	return nil
}

var checkVerdicts = map[jobs.CheckResult]verdict{jobs.CheckPassed: passed, jobs.CheckFailed: failed, jobs.CheckPending: waiting, jobs.CheckNoted: skipped}

func section[T any](to *screen, title string, header []string, items []T, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	heading(to, title)
	to.table("  ", rows)
}

func describeState(to *screen, service *jobs.Service) {
	field := func(name string, value any) { to.line("%-12s %s", name+":", value) }
	status, ready := service.Status, jobs.Condition(service.Status.Conditions, v1alpha1.ConditionReady)
	shade := yellow
	if ready.Status == metav1.ConditionTrue {
		shade = green
	}
	field("Service", to.paint(bold, service.Namespace+"/"+service.Name))
	field("Phase", to.paint(shade, fmt.Sprintf("%s (%s)", status.Phase, ready.Reason)))
	to.paragraph("             ", ready.Message)
	field("Plan", service.Spec.PlanRef.Name)
	if running := status.EffectiveConfiguration; running != nil {
		field("Cluster", status.Cluster+", namespace "+status.InstanceNamespace)
		field("Version", jobs.Version(service))
		field("Size", jobs.SizeText(running.Size))
	}
	if usage := status.Usage; usage != nil {
		to.line("%-12s %s  %s of %s used", "Storage:", to.bar(float64(usage.Storage.Percent)/100), jobs.Gibibytes(usage.Storage.Used), jobs.Gibibytes(usage.Storage.Capacity))
	}
	for _, endpoint := range status.Endpoints {
		for _, address := range endpoint.Addresses {
			field(endpoint.Name, fmt.Sprintf("%s:%d", address.Host, address.Port))
		}
	}
	if backup := status.Backup; backup != nil && backup.RecoveryWindow.Latest != nil {
		field("Restorable", backup.RecoveryWindow.Earliest.UTC().Format(time.RFC3339)+" to "+backup.RecoveryWindow.Latest.UTC().Format(time.RFC3339))
	}
	if pending := status.PendingMaintenance; pending != nil {
		field("Waiting", jobs.List(pending.Changes)+", until "+moment(pending.WindowOpensAt.Time, time.Now()))
	}
	policy := string(service.Spec.DeletionPolicy)
	if service.Spec.DeletionProtection {
		policy += ", protected"
	}
	field("Deletion", policy)
}
