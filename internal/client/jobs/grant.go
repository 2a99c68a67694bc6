package jobs

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const disclosureText = "The cluster's administrators can read every credential that the platform delivers there. " +
	"That includes the key of this Project's backup bucket, which can read, overwrite and delete every object in it, " +
	"the backups of the Project's other services among them. They can also stop backups, and remove the guards on a service's data."

// GrantRequest asks for a cluster's consent.
type GrantRequest struct {
	Cluster string
	// Families default to the cluster's earlier choice, or else to all that are offered.
	Families []string
	// Reinstate refuses the request unless the plane can keep its generation.
	Reinstate bool
}

// GrantJob is the job of a GrantRequest.
type GrantJob struct {
	Job
	Cluster Cluster
	// Grant is the name of the grant that the hub is to bind.
	Grant string
}

// Grant works out the fewest writes that give a cluster a consent.
func (p Project) Grant(ctx context.Context, r GrantRequest) (*GrantJob, error) {
	st, err := p.readConsentState(ctx, r.Cluster)
	if err != nil {
		return nil, err
	}
	if r.Reinstate {
		if err := p.checkReinstatable(st); err != nil {
			return nil, err
		}
	}
	offered, err := p.OfferedFamilies(ctx)
	if err != nil {
		return nil, err
	}
	c, err := st.decide(r.Families, offered)
	if err != nil {
		return nil, err
	}

	// The grant comes before the opt-in. The hub accepts a new grant only if the earlier consent had ended when the grant was created.
	grantStep := Step{Object: "servicedataplanegrant/" + c.grant.Name, Verb: "unchanged",
		manifest: &grant{ObjectMeta: metav1.ObjectMeta{Namespace: p.Name, Name: c.grant.Name}, Spec: c.grant.Spec}}
	if c.create {
		grantStep.Verb, grantStep.write = "created", func(ctx context.Context, dryRun []string) error {
			_, err := p.Hub.ServiceDataPlaneGrants(p.Name).Create(ctx, c.grant, createOptions(dryRun))
			return NeedsRole(err, "Only an admin of Project "+p.Name+" can give a grant.")
		}
	}
	optInStep := Step{Object: "kdccluster/" + st.cluster.Name, Verb: "unchanged", manifest: st.cluster.withOptIn(c.families)}
	if c.annotate {
		optInStep.Verb, optInStep.write = "annotated", func(ctx context.Context, dryRun []string) error {
			return p.annotate(ctx, st.cluster, optInAnnotations(c.families), dryRun)
		}
	}

	job := &GrantJob{Cluster: st.cluster, Grant: c.grant.Name, Job: Job{
		Title:    fmt.Sprintf("Let cluster %s of Project %s run %s", st.cluster.Name, p.Name, List(c.families)),
		Effects:  []string{disclosureText},
		Question: "Do you accept this?",
		Steps:    []Step{grantStep, optInStep},
	}}
	if Ended(PhaseOf(st.plane)) {
		job.Effects = append(job.Effects, "Its earlier registration has ended. Instances that were retained then stay unmanaged until you adopt them.")
	}
	return job, nil
}

func (p Project) checkReinstatable(st consentState) error {
	name, phase := st.cluster.Name, PhaseOf(st.plane)
	command := "kubectl dataplane grant " + name + " -n " + p.Name
	switch {
	case phase == "" || st.plane.Status.Reason == v1alpha1.ReasonRegistrationAwaitingGrant:
		return failure("cluster %s has no withdrawal to undo: it is not registered", name).withFix("Register it: %s", command)
	case Ended(phase):
		return failure("it is too late to reinstate cluster %s: it is %s", name, phase).withFix("Register it afresh, without its retained instances: %s", command)
	}
	return nil
}

func (p Project) readConsentState(ctx context.Context, name string) (st consentState, err error) {
	if st.cluster, err = p.Cluster(ctx, name); err != nil {
		return st, err
	}
	// The hub writes a plane before its grants. Reading in the opposite order ensures that the plane is not older than the grants.
	grants, err := p.Hub.ServiceDataPlaneGrants(p.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return st, err
	}
	st.grants = grants.Items
	st.plane, err = p.Plane(ctx, st.cluster.UID)
	return st, err
}

// OfferedFamilies returns the families that have a published plan.
func (c *Client) OfferedFamilies(ctx context.Context) ([]string, error) {
	offerings, err := c.Offerings(ctx)
	return Union(namesOf(offerings, func(o v1alpha1.ServiceOffering) string { return o.Spec.Family })), err
}
