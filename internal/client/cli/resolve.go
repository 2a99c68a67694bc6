package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/util/retry"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const operatorsOnly = "Only a platform operator can resolve a disposition."

var resolutionMeanings = map[v1alpha1.ResolutionKind]string{
	v1alpha1.ResolutionConfirmedDestroyed: "You state that the instance and its data no longer exist.",
	v1alpha1.ResolutionAcceptedUnresolved: "You accept that the instance may still run, beside a new service of the same name.",
}

type resolveOptions struct {
	*session
	confirmation
	output     format
	dryRun     dryRun
	resolution v1alpha1.Resolution
}

func resolveCommand(s *session) *cobra.Command {
	r := &resolveOptions{session: s}
	command := &cobra.Command{
		Use:   "resolve (DISPOSITION | PROJECT/SERVICE) --kind KIND --reason EVIDENCE",
		Short: "Rule on an unresolved instance, and release what it holds",
		Long: `Record an operator's ruling on an instance whose cluster cannot report what became of it.
The ruling is final, and releases the name, plan slot and capacity. It deletes nothing.`,
		Example:           `  kubectl dataplane resolve acme-prod/orders-db --kind ConfirmedDestroyed --reason "volumes wiped, ticket 4711"`,
		Args:              oneArgument("a disposition's name or PROJECT/SERVICE"),
		ValidArgsFunction: firstArgument(s.online(s.completeUnresolved)),
		PreRunE:           func(*cobra.Command, []string) error { return r.validate() },
		RunE:              s.connected(func(ctx context.Context, args []string) error { return r.run(ctx, args[0]) }),
	}
	flags := command.Flags()
	flags.StringVar((*string)(&r.resolution.Kind), "kind", "", "ConfirmedDestroyed, if you have verified that the data is gone; else AcceptedUnresolved.")
	flags.StringVar(&r.resolution.Reason, "reason", "", "The evidence for the ruling.")
	flags.StringVar(&r.resolution.Actor, "actor", "", "Who made the ruling. By default, your user name.")
	completeFlag(command, "kind", choices(string(v1alpha1.ResolutionConfirmedDestroyed), string(v1alpha1.ResolutionAcceptedUnresolved)))
	r.addTo(command)
	r.dryRun.addTo(command)
	r.output.addTo(command, "the ServiceDisposition")
	return command
}

func (r *resolveOptions) validate() error {
	switch {
	case resolutionMeanings[r.resolution.Kind] == "":
		return misuse("--kind must be %s or %s", v1alpha1.ResolutionConfirmedDestroyed, v1alpha1.ResolutionAcceptedUnresolved)
	case strings.TrimSpace(r.resolution.Reason) == "":
		return misuse("--reason must give the evidence for the ruling")
	}
	return nil
}

func (r *resolveOptions) run(ctx context.Context, name string) error {
	all, err := r.serviceDispositions(ctx)
	if err != nil {
		return needsRole(err, operatorsOnly)
	}
	d, err := pick(all, name)
	if err != nil {
		return err
	}
	outcome := "unchanged"
	if earlier := d.Status.Resolution; earlier == nil || earlier.Kind != r.resolution.Kind {
		if d, err = r.resolve(ctx, d); err != nil {
			return err
		}
		outcome = "resolved as " + string(r.resolution.Kind)
	}
	if r.dryRun != "" {
		outcome += " (dry run)"
	}
	r.output.statusScreen(r.session).line("servicedisposition/%s %s", d.Name, outcome)
	if r.output != "" {
		return r.output.print(r.session, d)
	}
	return nil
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
	return nil, failure("%s has several dispositions", name).withFix("Name one of: %s", list(names))
}

func (r *resolveOptions) resolve(ctx context.Context, d *v1alpha1.ServiceDisposition) (resolved *v1alpha1.ServiceDisposition, err error) {
	if r.resolution.Actor == "" {
		if r.resolution.Actor, err = r.whoAmI(ctx); err != nil {
			return nil, failure("cannot learn your user name: %v", err).withFix("Give it with --actor.")
		}
	}
	// A dry run lets the server say whether this disposition can be resolved, before the user is asked.
	if resolved, err = r.write(ctx, d, []string{metav1.DryRunAll}); err != nil {
		return nil, err
	}
	r.log.line("%s", r.log.paint(bold, fmt.Sprintf("Resolve %s/%s as %s", d.Spec.Project.Name, d.Spec.Service.Name, r.resolution.Kind)))
	r.log.paragraph("  ", fmt.Sprintf("It is %s, in namespace %s of cluster %s, and holds %s.",
		d.Status.Outcome, d.Spec.InstanceNamespace, d.Spec.Cluster.Name, sizeText(d.Spec.Reserved)))
	r.log.paragraph("  ", resolutionMeanings[r.resolution.Kind]+" Its name, plan slot and capacity are released. This cannot be undone.")
	r.log.line("")
	if r.dryRun != "" {
		return resolved, nil
	}
	if err := r.ask(r.session, "Record this ruling?"); err != nil {
		return nil, err
	}
	return r.write(ctx, d, nil)
}

// write fails if the disposition no longer says what was shown. The hub's other writes to it do not matter.
func (r *resolveOptions) write(ctx context.Context, shown *v1alpha1.ServiceDisposition, dryRun []string) (resolved *v1alpha1.ServiceDisposition, err error) {
	client := r.hub.ServiceDispositions(shown.Namespace)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		d, err := client.Get(ctx, shown.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if d.UID != shown.UID || d.Status.Outcome != shown.Status.Outcome || !equality.Semantic.DeepEqual(d.Spec, shown.Spec) {
			return failure("disposition %s has changed meanwhile; nothing was recorded", d.Name).withFix("Run this again to see how it stands.")
		}
		patch, err := json.Marshal(map[string]any{
			"metadata": map[string]any{"resourceVersion": d.ResourceVersion},
			"status":   map[string]any{"resolution": r.resolution},
		})
		if err != nil {
			return err
		}
		resolved, err = client.Patch(ctx, d.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRun}, "status")
		return err
	})
	return resolved, needsRole(err, operatorsOnly)
}

func (s *session) whoAmI(ctx context.Context) (string, error) {
	client, err := authenticationclient.NewForConfig(s.config)
	if err != nil {
		return "", err
	}
	review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}
