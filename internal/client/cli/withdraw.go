package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type withdrawOptions struct {
	*session
	confirmation
	waitFlags
	output format
	dryRun dryRun
}

func withdrawCommand(s *session) *cobra.Command {
	w := &withdrawOptions{session: s}
	command := &cobra.Command{
		Use:   "withdraw CLUSTER",
		Short: "End a cluster's registration, after a grace period",
		Long: `Withdraw the consent for a cluster: delete its grant and remove its opt-in.
Instances keep running, and no data is deleted. Until the deadline, reinstate undoes it.`,
		Example: `  kubectl dataplane withdraw db-cluster --dry-run
  kubectl dataplane withdraw db-cluster -n acme-prod`,
		Args:              oneArgument("the name of a KdcCluster"),
		ValidArgsFunction: firstArgument(s.online(s.completeClusters)),
		RunE:              s.connected(func(ctx context.Context, args []string) error { return w.run(ctx, args[0]) }),
	}
	w.confirmation.addTo(command)
	w.waitFlags.addTo(command, time.Minute)
	w.dryRun.addTo(command)
	w.output.addTo(command, "the DataPlane")
	return command
}

func (w *withdrawOptions) run(ctx context.Context, name string) error {
	st, err := w.readConsentState(ctx, name)
	if err != nil {
		return err
	}
	// The open grants go first, or the hub could bind one in place of the bound grant.
	grants := append(st.grantsThat(open), st.grantsThat(bound)...)
	if len(grants) > 0 || st.cluster.OptIn != kubedc.OptInAbsent {
		if err := w.change(ctx, st, grants); err != nil {
			return err
		}
	}
	plane := st.plane
	if w.wait && w.dryRun == "" {
		if plane, err = w.awaitWithdrawal(ctx, st.cluster); err != nil {
			return err
		}
	}
	w.showResult(name, plane)
	if w.output != "" && plane != nil {
		return w.output.print(w.session, plane)
	}
	return nil
}

func (w *withdrawOptions) change(ctx context.Context, st consentState, grants []*grant) error {
	if w.dryRun != dryRunClient {
		if err := w.write(ctx, st.cluster, grants, []string{metav1.DryRunAll}); err != nil {
			return err
		}
	}
	if err := w.showConsequences(ctx, st); err != nil {
		return err
	}
	suffix := " (dry run)"
	if w.dryRun == "" {
		if err := w.ask(w.session, "Withdraw?"); err != nil {
			return err
		}
		if err := w.write(ctx, st.cluster, grants, nil); err != nil {
			return err
		}
		suffix = ""
	}
	to := w.output.statusScreen(w.session)
	for _, g := range grants {
		to.line("servicedataplanegrant/%s deleted%s", g.Name, suffix)
	}
	if st.cluster.OptIn != kubedc.OptInAbsent {
		to.line("kdccluster/%s opted out%s", st.cluster.Name, suffix)
	}
	return nil
}

// write keeps the families annotation. It is no consent by itself, and a later grant takes its default from it.
func (w *withdrawOptions) write(ctx context.Context, c cluster, grants []*grant, dryRun []string) error {
	for _, g := range grants {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &g.UID}, DryRun: dryRun}
		if err := w.hub.ServiceDataPlaneGrants(w.project).Delete(ctx, g.Name, options); err != nil && !absent(err) {
			return needsRole(err, "Only an admin of Project "+w.project+" can delete a grant.")
		}
	}
	if c.OptIn == kubedc.OptInAbsent {
		return nil
	}
	return w.annotate(ctx, c, map[string]*string{v1alpha1.AnnotationDataPlane: nil}, dryRun)
}

func (w *withdrawOptions) showConsequences(ctx context.Context, st consentState) error {
	var services []string
	if st.plane != nil {
		dispositions, err := w.hub.Dispositions(w.project).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, d := range heldOn(st.plane, dispositions.Items) {
			if d.Status.Outcome == v1alpha1.OutcomeActive {
				services = append(services, d.Spec.Service.Name)
			}
		}
	}
	w.log.line("%s", w.log.paint(bold, fmt.Sprintf("Withdraw cluster %s of Project %s", st.cluster.Name, w.project)))
	for _, consequence := range consequences(phaseOf(st.plane), services) {
		w.log.paragraph("  ", consequence)
	}
	w.log.line("")
	return nil
}

func consequences(phase v1alpha1.RegistrationPhase, services []string) []string {
	switch phase {
	case v1alpha1.RegistrationActive, v1alpha1.RegistrationSuspended:
		return []string{
			"Now: it takes no new services, changes or operations. Its instances keep running and backing up.",
			"At the end of the grace period (72 hours, unless your operator has set another): it retires, and its services are detached. " +
				"They keep their data, run on unmanaged, and hold their names and capacity. They cannot be taken back.",
			"Services on it: " + list(services) + ".",
		}
	case v1alpha1.RegistrationBootstrapping:
		return []string{"It is not Active yet, so there is no grace period: its registration ends at once."}
	default:
		return []string{"It has no consent in force. This removes what could give it one."}
	}
}

func (w *withdrawOptions) awaitWithdrawal(ctx context.Context, c cluster) (plane *v1alpha1.DataPlane, err error) {
	err = poll(ctx, w.timeout, func(ctx context.Context) (done bool, err error) {
		plane, err = w.readPlane(ctx, c.UID)
		return !live(phaseOf(plane)), err
	})
	if errors.Is(err, errTimedOut) {
		return nil, notReady("the consent is withdrawn, but after %s the hub has not recorded that", w.timeout).
			withFix("Follow it with: %s", w.commandFor("status", c.Name))
	}
	return plane, err
}

func (w *withdrawOptions) showResult(name string, plane *v1alpha1.DataPlane) {
	to := w.output.statusScreen(w.session)
	switch phase := phaseOf(plane); {
	case live(phase):
	case phase == "":
		to.line("Cluster %s is not registered.", name)
	case phase == v1alpha1.RegistrationRevoking && plane.Status.Revocation != nil:
		to.line("Cluster %s is %s, and retires at %s.", name, to.paint(yellow, string(phase)), moment(plane.Status.Revocation.Deadline.Time, time.Now()))
		to.line("To undo this before then: %s", w.commandFor("reinstate", name))
	default:
		to.line("Cluster %s is %s. See what it still holds: %s", name, phase, w.commandFor("status", name))
	}
}
