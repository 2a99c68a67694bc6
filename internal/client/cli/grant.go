package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const disclosureText = "The cluster's administrators can read every credential that the platform delivers there. " +
	"That includes the key of this Project's backup bucket, which can read, overwrite and delete every object in it, " +
	"the backups of the Project's other services among them. They can also stop backups, and remove the guards on a service's data."

// grantOptions serves both grant and reinstate. Reinstate also fails unless the plane can keep its generation.
type grantOptions struct {
	*session
	confirmation
	waitFlags
	output    format
	dryRun    dryRun
	families  []string
	reinstate bool
}

func grantCommand(s *session) *cobra.Command {
	return (&grantOptions{session: s}).attach(&cobra.Command{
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
	return (&grantOptions{session: s, reinstate: true}).attach(&cobra.Command{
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
	completeFlag(command, "families", g.online(g.offeredFamilies))
	g.confirmation.addTo(command)
	g.waitFlags.addTo(command, 10*time.Minute)
	g.dryRun.addTo(command)
	g.output.addTo(command, "the DataPlane, or with --dry-run the manifests,")
	return command
}

func (g *grantOptions) normalizeFamilies() error {
	for i, given := range g.families {
		g.families[i] = strings.ToLower(strings.TrimSpace(given))
		if len(validation.IsDNS1123Label(g.families[i])) > 0 {
			return misuse("--families: %q is not the name of a family, such as %s", given, v1alpha1.FamilyPostgreSQL)
		}
	}
	g.families = union(g.families)
	return nil
}

func (g *grantOptions) run(ctx context.Context, name string) error {
	st, err := g.readConsentState(ctx, name)
	if err != nil {
		return err
	}
	if err := g.checkReinstatable(st); err != nil {
		return err
	}
	offered, err := g.offeredFamilies(ctx)
	if err != nil {
		return err
	}
	c, err := st.decide(g.families, offered)
	if err != nil {
		return err
	}
	// A dry run finds a missing permission before the user is asked, and before only one of the two writes has happened.
	if g.dryRun != dryRunClient {
		if err := g.write(ctx, st.cluster, c, []string{metav1.DryRunAll}); err != nil {
			return err
		}
	}
	if c.create || c.annotate {
		g.showDisclosure(st, c)
	}
	if g.dryRun != "" {
		return g.show(st.cluster, c)
	}
	if c.create || c.annotate {
		if err := g.ask(g.session, "Do you accept this?"); err != nil {
			return err
		}
	}
	if err := g.write(ctx, st.cluster, c, nil); err != nil {
		return err
	}
	g.showChanges(st.cluster, c, "")
	return g.finish(ctx, st.cluster, c.grant)
}

func (g *grantOptions) checkReinstatable(st consentState) error {
	name, phase := st.cluster.Name, phaseOf(st.plane)
	switch {
	case !g.reinstate:
		return nil
	case phase == "" || st.plane.Status.Reason == v1alpha1.ReasonRegistrationAwaitingGrant:
		return failure("cluster %s has no withdrawal to undo: it is not registered", name).withFix("Register it: %s", g.commandFor("grant", name))
	case ended(phase):
		return failure("it is too late to reinstate cluster %s: it is %s", name, phase).
			withFix("Register it afresh, without its retained instances: %s", g.commandFor("grant", name))
	}
	return nil
}

func (g *grantOptions) showDisclosure(st consentState, c consent) {
	g.log.line("%s", g.log.paint(bold, fmt.Sprintf("Let cluster %s of Project %s run %s", st.cluster.Name, g.project, list(c.families))))
	g.log.paragraph("  ", disclosureText)
	if ended(phaseOf(st.plane)) {
		g.log.paragraph("  ", "Its earlier registration has ended. Instances that were retained then are not taken back under management.")
	}
	g.log.line("")
}

// write creates the grant before it adds the opt-in. The hub accepts a new grant only
// if the earlier consent had ended when the grant was created.
func (g *grantOptions) write(ctx context.Context, target cluster, c consent, dryRun []string) error {
	if c.create {
		_, err := g.hub.ServiceDataPlaneGrants(g.project).Create(ctx, c.grant, metav1.CreateOptions{FieldManager: fieldManager, DryRun: dryRun})
		if err != nil {
			return needsRole(err, "Only an admin of Project "+g.project+" can give a grant.")
		}
	}
	if c.annotate {
		return g.annotate(ctx, target, optInAnnotations(c.families), dryRun)
	}
	return nil
}

func (g *grantOptions) showChanges(target cluster, c consent, suffix string) {
	done := func(changed bool, how string) string {
		if changed {
			return how + suffix
		}
		return "unchanged" + suffix
	}
	to := g.output.statusScreen(g.session)
	to.line("servicedataplanegrant/%s %s", c.grant.Name, done(c.create, "created"))
	to.line("kdccluster/%s %s", target.Name, done(c.annotate, "annotated"))
}

func (g *grantOptions) show(target cluster, c consent) error {
	if g.output == "" {
		g.showChanges(target, c, " (dry run)")
		return nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(complete(&grant{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.project, Name: c.grant.Name}, Spec: c.grant.Spec,
	}))
	if err != nil {
		return err
	}
	delete(fields, "status")
	manifests := []runtime.Object{&unstructured.Unstructured{Object: fields}, target.manifest(c.families)}
	if g.output == formatJSON {
		return g.output.printList(g.session, manifests)
	}
	return g.output.print(g.session, manifests...)
}

func (g *grantOptions) finish(ctx context.Context, target cluster, given *grant) error {
	if !g.wait {
		if g.output == "" {
			return nil
		}
		stored, err := g.hub.ServiceDataPlaneGrants(g.project).Get(ctx, given.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return g.output.print(g.session, stored)
	}
	plane, err := g.follow(ctx, target, given.Name)
	if err != nil {
		return err
	}
	to := g.output.statusScreen(g.session)
	to.line("Cluster %s is %s and takes services: %s.", target.Name, to.paint(green, string(plane.Status.Phase)), list(plane.Spec.Families))
	if g.output != "" {
		return g.output.print(g.session, plane)
	}
	to.line("See what you can run on it: kubectl get serviceofferings")
	return nil
}

// dryRun is kubectl's flag of that name. Empty is a real run.
type dryRun string

const (
	dryRunClient dryRun = "client"
	dryRunServer dryRun = "server"
)

func (d *dryRun) String() string { return string(*d) }
func (d *dryRun) Type() string   { return "mode" }

func (d *dryRun) Set(value string) error {
	switch *d = dryRun(value); *d {
	case dryRunClient, dryRunServer:
	case "none":
		*d = ""
	default:
		return errors.New("use client, server or none")
	}
	return nil
}

func (d *dryRun) addTo(command *cobra.Command) {
	command.Flags().Var(d, "dry-run", "Change nothing. With server, the writes are also tried against your rights and the cluster's policies.")
	command.Flags().Lookup("dry-run").NoOptDefVal = string(dryRunClient)
	completeFlag(command, "dry-run", choices(string(dryRunClient), string(dryRunServer), "none"))
}
