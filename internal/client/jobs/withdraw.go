package jobs

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// WithdrawalJob ends a cluster's consent.
type WithdrawalJob struct {
	Job
	Cluster Cluster
	// Plane is as it was before the job. It is nil for a cluster without one.
	Plane *v1alpha1.DataPlane
}

// Withdraw deletes a cluster's grants and removes its opt-in. It keeps the families annotation,
// which is no consent by itself, and from which a later grant takes its default.
func (p Project) Withdraw(ctx context.Context, cluster string) (*WithdrawalJob, error) {
	st, err := p.readConsentState(ctx, cluster)
	if err != nil {
		return nil, err
	}
	services, err := p.servicesOn(ctx, st.plane)
	if err != nil {
		return nil, err
	}
	job := &WithdrawalJob{Cluster: st.cluster, Plane: st.plane, Job: Job{
		Title:    fmt.Sprintf("Withdraw cluster %s of Project %s", cluster, p.Name),
		Effects:  consequences(PhaseOf(st.plane), services),
		Question: "Withdraw?",
		Name:     cluster,
	}}
	// The open grants go first, or the hub could bind one in place of the bound grant.
	for _, g := range append(st.grantsThat(Open), st.grantsThat(Bound)...) {
		job.Steps = append(job.Steps, Step{Object: "servicedataplanegrant/" + g.Name, Verb: "deleted", write: func(ctx context.Context, dryRun []string) error {
			if err := p.Hub.ServiceDataPlaneGrants(p.Name).Delete(ctx, g.Name, deleteOptions(g, dryRun)); !Absent(err) {
				return NeedsRole(err, "Only an admin of Project "+p.Name+" can delete a grant.")
			}
			return nil
		}})
	}
	if st.cluster.OptIn != kubedc.OptInAbsent {
		job.Steps = append(job.Steps, Step{Object: "kdccluster/" + cluster, Verb: "opted out", write: func(ctx context.Context, dryRun []string) error {
			return p.annotate(ctx, st.cluster, map[string]*string{v1alpha1.AnnotationDataPlane: nil}, dryRun)
		}})
	}
	return job, nil
}

func (p Project) servicesOn(ctx context.Context, plane *v1alpha1.DataPlane) (services []string, err error) {
	if plane == nil {
		return nil, nil
	}
	dispositions, err := p.Hub.Dispositions(p.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, d := range HeldOn(plane, dispositions.Items) {
		if d.Status.Outcome == v1alpha1.OutcomeActive {
			services = append(services, d.Spec.Service.Name)
		}
	}
	return services, nil
}

func consequences(phase v1alpha1.RegistrationPhase, services []string) []string {
	switch phase {
	case v1alpha1.RegistrationActive, v1alpha1.RegistrationSuspended:
		return []string{
			"Now: it takes no new services, changes or operations. Its instances keep running and backing up.",
			"At the end of the grace period (72 hours, unless your operator has set another): it retires, and its services are detached. " +
				"They keep their data, run on unmanaged, and hold their names and capacity. To manage one again, register the cluster anew and adopt it.",
			"Services on it: " + List(services) + ".",
		}
	case v1alpha1.RegistrationBootstrapping:
		return []string{"It is not Active yet, so there is no grace period: its registration ends at once."}
	default:
		return []string{"It has no consent in force. This removes what could give it one."}
	}
}
