package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type statusOptions struct {
	*session
	output      format
	allProjects bool
	check       bool
}

func statusCommand(s *session) *cobra.Command {
	o := &statusOptions{session: s}
	command := &cobra.Command{
		Use:   "status [CLUSTER]",
		Short: "Show phase, checks, capacity, blockers and held instances",
		Example: `  kubectl dataplane status -n acme-prod
  kubectl dataplane status db-cluster --check -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(s.online(s.completeClusters)),
		RunE:              s.connected(o.run),
	}
	command.Flags().BoolVarP(&o.allProjects, "all-namespaces", "A", false, "Show the clusters of every Project.")
	command.Flags().BoolVar(&o.check, "check", false, "Exit with 3 unless there is a data plane, and each one shown takes services.")
	o.output.addTo(command, "the DataPlane of CLUSTER, or a list of all,")
	return command
}

func (o *statusOptions) run(ctx context.Context, args []string) error {
	scope, options := o.project.Name, metav1.ListOptions{}
	if o.allProjects {
		scope = metav1.NamespaceAll
	}
	if len(args) > 0 {
		options.FieldSelector = fields.OneTermEqualSelector("spec.cluster.name", args[0]).String()
	}
	found, err := o.project.Hub.DataPlanes(scope).List(ctx, options)
	if err != nil {
		return err
	}
	planes := found.Items
	slices.SortFunc(planes, func(a, b v1alpha1.DataPlane) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Spec.Cluster.Name, b.Spec.Cluster.Name),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	single := len(args) > 0 && !o.allProjects
	if single {
		if planes, err = o.current(ctx, args[0], planes); err != nil {
			return err
		}
	}

	switch {
	case o.output == "":
		err = o.describe(ctx, planes, scope, options)
		if len(args) == 0 && !o.allProjects {
			o.showUnregistered(ctx, planes)
		}
	case single:
		err = o.output.print(o.session, &planes[0])
	default:
		err = o.output.printList(o.session, objects(planes))
	}
	if err != nil || !o.check {
		return err
	}
	return checkPlanes(planes)
}

// current selects the plane of the existing cluster of that name. If the cluster cannot be read, it selects the newest plane.
func (o *statusOptions) current(ctx context.Context, name string, planes []v1alpha1.DataPlane) ([]v1alpha1.DataPlane, error) {
	c, err := o.project.Cluster(ctx, name)
	if err != nil && len(planes) == 0 {
		return nil, err
	} else if err != nil {
		return planes[len(planes)-1:], nil //nolint:nilerr // a plane outlives its cluster
	}
	planes = slices.DeleteFunc(planes, func(plane v1alpha1.DataPlane) bool { return plane.Spec.Cluster.UID != c.UID })
	if len(planes) == 0 {
		return nil, notReady("cluster %s is not registered", name).withFix("Register it: %s", o.commandFor("grant", name))
	}
	return planes, nil
}

func (o *statusOptions) describe(ctx context.Context, planes []v1alpha1.DataPlane, scope string, options metav1.ListOptions) error {
	if len(planes) == 0 {
		o.log.line("No data planes in %s.", cmp.Or(scope, "any Project"))
		return nil
	}
	dispositions, err := o.project.Hub.Dispositions(scope).List(ctx, options)
	if err != nil {
		return err
	}
	for i := range planes {
		if i > 0 {
			o.out.line("\n")
		}
		describePlane(o.out, &planes[i], dispositions.Items, time.Now())
	}
	return nil
}

// showUnregistered is only a hint, so it ignores errors, such as that of a user who may not list clusters.
func (o *statusOptions) showUnregistered(ctx context.Context, planes []v1alpha1.DataPlane) {
	clusters, err := o.project.Clusters(ctx)
	if err != nil {
		return
	}
	for _, c := range clusters {
		if !slices.ContainsFunc(planes, func(plane v1alpha1.DataPlane) bool { return plane.Spec.Cluster.UID == c.UID }) {
			o.log.line("\nCluster %s is not registered. To register it: %s", c.Name, o.commandFor("grant", c.Name))
		}
	}
}

func checkPlanes(planes []v1alpha1.DataPlane) error {
	if len(planes) == 0 {
		return notReady("no cluster is registered")
	}
	var unready []string
	for _, plane := range planes {
		if !jobs.TakesServices(&plane) {
			unready = append(unready, plane.Namespace+"/"+plane.Spec.Cluster.Name)
		}
	}
	if len(unready) > 0 {
		return notReady("not taking services: %s", jobs.List(unready))
	}
	return nil
}

func objects[T any, P interface {
	*T
	runtime.Object
}](items []T) []runtime.Object {
	all := make([]runtime.Object, len(items))
	for i := range items {
		all[i] = P(&items[i])
	}
	return all
}
