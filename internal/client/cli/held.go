package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A heldInstance is a disposition, from the operator's record or from a Project's view.
type heldInstance struct {
	object                          runtime.Object
	name, project, service, cluster string
	outcome                         v1alpha1.Outcome
	cause                           string
	since                           metav1.Time
	reserved                        v1alpha1.ServiceSize
}

type heldOptions struct {
	*session
	output      format
	active      bool
	allProjects bool
}

func heldCommand(s *session) *cobra.Command {
	l := &heldOptions{session: s}
	command := &cobra.Command{
		Use:   "held",
		Short: "List the unresolved instances that hold names and capacity",
		Long: `List the instances that may still exist, unmanaged, and so hold a name, a plan slot and capacity.
An operator sees those of every Project, or with -n of one. Anybody else sees their own Project's.`,
		Example: `  kubectl dataplane held
  kubectl dataplane held -n acme-prod --active`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              s.connected(func(ctx context.Context, _ []string) error { return l.run(ctx) }),
	}
	command.Flags().BoolVar(&l.active, "active", false, "Also list the running services, which hold capacity too.")
	command.Flags().BoolVarP(&l.allProjects, "all-namespaces", "A", false, "List every Project's, or fail if you may not.")
	l.output.addTo(command, "the dispositions")
	return command
}

func (l *heldOptions) run(ctx context.Context) error {
	next := "To release one by a ruling: kubectl dataplane resolve DISPOSITION --kind KIND --reason EVIDENCE"
	held, err := l.listAsOperator(ctx)
	if apierrors.IsForbidden(err) && !l.allProjects {
		next = "For the steps that free them: kubectl dataplane status -n " + l.project.Name
		held, err = l.listInProject(ctx)
	}
	if err != nil {
		return err
	}
	held = slices.DeleteFunc(held, func(h heldInstance) bool { return h.outcome == v1alpha1.OutcomeActive && !l.active })
	slices.SortFunc(held, func(a, b heldInstance) int {
		return cmp.Or(cmp.Compare(a.project, b.project), cmp.Compare(a.service, b.service))
	})

	rows := [][]string{{"DISPOSITION", "PROJECT", "SERVICE", "CLUSTER", "OUTCOME", "CAUSE", "AGE", "RESERVED"}}
	var items []runtime.Object
	for _, h := range held {
		items = append(items, h.object)
		rows = append(rows, []string{h.name, h.project, h.service, h.cluster, string(h.outcome), cmp.Or(h.cause, "-"),
			duration.HumanDuration(time.Since(h.since.Time)), jobs.SizeText(h.reserved)})
	}
	switch {
	case l.output != "":
		return l.output.printList(l.session, items)
	case len(held) == 0:
		l.log.line("No unresolved instance holds anything.")
	default:
		l.out.table("", rows)
		if l.out.live {
			l.log.line("\n%s", l.log.paint(faint, next))
		}
	}
	return nil
}

// serviceDispositions lists across namespaces, so that the user need not know the hub's namespace.
func (s *session) serviceDispositions(ctx context.Context) ([]v1alpha1.ServiceDisposition, error) {
	found, err := s.project.Hub.ServiceDispositions(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return found.Items, nil
}

func (l *heldOptions) listAsOperator(ctx context.Context) (held []heldInstance, err error) {
	all, err := l.serviceDispositions(ctx)
	for _, d := range all {
		if d.Status.Held() && (l.allProjects || !l.projectNamed || d.Spec.Project.Name == l.project.Name) {
			held = append(held, heldInstance{
				object: &d, name: d.Name, project: d.Spec.Project.Name, service: d.Spec.Service.Name, cluster: d.Spec.Cluster.Name,
				outcome: d.Status.Outcome, cause: d.Status.Cause, since: *cmp.Or(d.Status.OutcomeAt, &d.CreationTimestamp), reserved: d.Spec.Reserved,
			})
		}
	}
	return held, err
}

func (l *heldOptions) listInProject(ctx context.Context) (held []heldInstance, err error) {
	found, err := l.project.Hub.Dispositions(l.project.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, d := range found.Items {
		if d.Status.Held {
			held = append(held, heldInstance{
				object: &d, name: d.Name, project: d.Namespace, service: d.Spec.Service.Name, cluster: d.Spec.Cluster.Name,
				outcome: d.Status.Outcome, cause: d.Status.Cause, since: *cmp.Or(d.Status.OutcomeAt, &d.CreationTimestamp), reserved: d.Spec.Reserved,
			})
		}
	}
	return held, nil
}
