package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// requiredChecks are listed here, so that a check fails if the plane does not report it.
var requiredChecks = []string{
	v1alpha1.ConditionConnectorHealthy, v1alpha1.ConditionEnrolled, v1alpha1.ConditionRunnerStateProtected,
	v1alpha1.ConditionBundleReady, v1alpha1.ConditionAdapterCoverage, v1alpha1.ConditionEgressReady,
	v1alpha1.ConditionCapabilitiesDiscovered, v1alpha1.ConditionWorkerShapeQualified, v1alpha1.ConditionInClusterAPIHealthy,
	v1alpha1.ConditionRunnerHeartbeatFresh, v1alpha1.ConditionNodesReady, v1alpha1.ConditionFamilyAdmissionReady,
	v1alpha1.ConditionObjectStoreReachable, v1alpha1.ConditionBackupAdmissionReady, v1alpha1.ConditionCapacityInventoryReady,
}

// checksTimeout is how long to wait for the last checks of a cluster that has just become Active.
const checksTimeout = 20 * time.Second

type qualifyOptions struct {
	*session
	confirmation
	output            format
	plan              string
	consumerNamespace string
	checksOnly        bool
	timeout           time.Duration
}

func qualifyCommand(s *session) *cobra.Command {
	q := &qualifyOptions{session: s}
	command := &cobra.Command{
		Use:   "qualify CLUSTER",
		Short: "Test a disposable cluster from its checks to restore and deletion",
		Long: `Check a registered cluster's plane. Then create a service on it, bind it, back it up, restore
the backup, and delete a service under each policy of the plan. It touches only what it creates.`,
		Example: `  kubectl dataplane qualify test-cluster -n qualification
  kubectl dataplane qualify test-cluster --plan postgresql-tenant-ha --yes -o json`,
		Args:              oneArgument("the name of a KdcCluster"),
		ValidArgsFunction: firstArgument(s.online(s.completeClusters)),
		RunE:              s.connected(func(ctx context.Context, args []string) error { return q.run(ctx, args[0]) }),
	}
	flags := command.Flags()
	flags.StringVar(&q.plan, "plan", "", "The offering to test. By default, the one with the fewest instances.")
	flags.StringVar(&q.consumerNamespace, "consumer-namespace", metav1.NamespaceDefault, "Namespace of the tenant cluster that gets the binding's Secret.")
	flags.BoolVar(&q.checksOnly, "checks-only", false, "Check the plane, and create nothing.")
	flags.DurationVar(&q.timeout, "timeout", 15*time.Minute, "How long each step may take. 0 is without end.")
	completeFlag(command, "plan", s.online(s.completeOfferings))
	q.addTo(command)
	q.output.addTo(command, "the report")
	return command
}

func (q *qualifyOptions) run(ctx context.Context, name string) error {
	plane, err := q.awaitChecks(ctx, name)
	if err != nil {
		return err
	}
	r := &report{Project: q.project.Name, Cluster: name, to: q.output.statusScreen(q.session)}
	r.to.line("%s", r.to.paint(bold, "Data plane of "+q.project.Name+"/"+name))
	reportChecks(r, plane)
	if err := q.checkCapability(ctx, r, plane); err != nil {
		return err
	}
	if !q.checksOnly && r.count(failed) == 0 {
		if err := q.drill(ctx, r, plane); err != nil {
			return err
		}
	}
	return r.close(q.session, q.output)
}

func (q *qualifyOptions) awaitChecks(ctx context.Context, name string) (*v1alpha1.DataPlane, error) {
	c, err := q.project.Cluster(ctx, name)
	if err != nil {
		return nil, err
	}
	var plane *v1alpha1.DataPlane
	until := time.Now().Add(min(checksTimeout, cmp.Or(q.timeout, checksTimeout)))
	err = jobs.Poll(ctx, 0, func(ctx context.Context) (_ bool, err error) {
		if plane, err = q.project.Plane(ctx, c.UID); err != nil {
			return false, explain(err)
		}
		return jobs.PhaseOf(plane) != v1alpha1.RegistrationActive || time.Now().After(until) ||
			!slices.ContainsFunc(requiredChecks, func(check string) bool { return jobs.CheckOf(plane, check).Status != metav1.ConditionTrue }), nil
	})
	if err == nil && plane == nil {
		return nil, notReady("cluster %s is not registered", name).withFix("Register it: %s", q.commandFor("grant", name))
	}
	return plane, err
}

func reportChecks(r *report, plane *v1alpha1.DataPlane) {
	status := plane.Status
	r.check("registration is Active", status.Phase == v1alpha1.RegistrationActive, fmt.Sprintf("It is %s (%s).", status.Phase, status.Reason))
	r.check("ready for services", jobs.TakesServices(plane), "See: kubectl dataplane status "+r.Cluster+" -n "+r.Project)
	for _, check := range requiredChecks {
		c := jobs.CheckOf(plane, check)
		r.check(check, c.Status == metav1.ConditionTrue, fmt.Sprintf("It is %s (%s).", c.Status, c.Reason))
	}
}

func (q *qualifyOptions) checkCapability(ctx context.Context, r *report, view *v1alpha1.DataPlane) error {
	const name = "capability " + v1alpha1.CapabilityProjectObjectStore
	plane, err := q.project.Hub.ServiceDataPlanes().Get(ctx, view.Name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) {
		r.add(name, skipped, "Only operators see a plane's capabilities.", 0)
		return nil
	} else if err != nil {
		return err
	}
	r.check(name, slices.Contains(plane.Status.Capabilities, v1alpha1.CapabilityProjectObjectStore), "The plane has: "+jobs.List(plane.Status.Capabilities)+".")
	return nil
}

func (q *qualifyOptions) drill(ctx context.Context, r *report, plane *v1alpha1.DataPlane) error {
	offerings, err := q.project.Hub.ServiceOfferings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	offering, err := chooseOffering(offerings.Items, plane.Spec.Families, q.plan)
	if err != nil {
		return err
	}
	r.Plan = offering.Name
	d := newDrill(q, r, plane, offering)
	if _, err := q.project.Hub.ManagedServices(q.project.Name).Create(ctx, d.newService(d.name), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
		return jobs.NeedsRole(err, "The drill needs the rights of a developer in Project "+q.project.Name+". To go without it, add --checks-only.")
	}

	heading(r.to, "Drill on plan "+offering.Name)
	notice := "It creates and destroys services named " + d.name + "*, and writes backups to the Project's bucket."
	if slices.Contains(d.policies, v1alpha1.DeletionRetain) {
		notice += " The test of Retain leaves one instance running, for you to remove."
	}
	q.log.paragraph("  ", notice)
	if err := q.ask(q.session, "  Go on?"); err != nil {
		return err
	}
	// An interrupted drill still reports what it has left behind.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	d.run(ctx)
	return nil
}

func chooseOffering(offerings []v1alpha1.ServiceOffering, families []string, asked string) (*v1alpha1.ServiceOffering, error) {
	offerings = slices.DeleteFunc(offerings, func(o v1alpha1.ServiceOffering) bool { return !slices.Contains(families, o.Spec.Family) })
	slices.SortFunc(offerings, func(a, b v1alpha1.ServiceOffering) int {
		return cmp.Or(cmp.Compare(a.Spec.Topology.DefaultInstances, b.Spec.Topology.DefaultInstances), cmp.Compare(a.Name, b.Name))
	})
	var names []string
	for _, offering := range offerings {
		if asked == "" || offering.Name == asked {
			return &offering, nil
		}
		names = append(names, offering.Name)
	}
	if asked == "" {
		return nil, failure("no plan is published for %s", jobs.List(families)).
			withFix("Annotate one with %s=%s.", v1alpha1.AnnotationConsole, v1alpha1.Enabled)
	}
	return nil, failure("plan %q is not offered for this cluster", asked).withFix("These are: %s", jobs.List(names))
}
