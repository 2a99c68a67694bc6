package console

import (
	"context"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type heldInstance struct {
	*v1alpha1.Disposition
	// offering is nil if the plan is not published.
	offering *v1alpha1.ServiceOffering
	// protected means that a service of the instance's name exists, with deletion protection.
	protected bool
}

// onHeld reads the unresolved instance that holds the name in the path.
func onHeld(build func(*visit, *form, heldInstance)) formBuilder {
	return func(ctx context.Context, v *visit, f *form) error {
		d, err := v.project.Held(ctx, v.name)
		if err != nil {
			return err
		} else if d == nil {
			return &Notice{Status: http.StatusNotFound, Title: "Nothing is held", Text: "No retained instance holds the name " + v.name + ".", Link: "Go to your Projects"}
		}
		offering, err := v.Offering(ctx, d.Spec.Plan)
		if err != nil {
			return err
		}
		service, err := v.project.FindService(ctx, v.name)
		if err != nil {
			return err
		}
		f.Back, f.section, f.Identity, f.needs = v.projectURL("held"), "held", string(d.UID), createGrants
		f.Intro = "It is in namespace " + d.Spec.InstanceNamespace + " of cluster " + d.Spec.Cluster.Name + ", and holds " + sizeText(d.Spec.Reserved) + "."
		f.next = func() string { return v.projectURL("databases", v.name) }
		build(v, f, heldInstance{d, offering, service != nil && service.Spec.DeletionProtection})
		return nil
	}
}

func addInstanceParameters(f *form) *field {
	g := f.group("If the parameters are refused")
	g.Folded = true
	return g.add(field{Kind: longTextField, Name: "parameters", Label: "Parameters", Help: "The JSON that the refusal shows. Without it, those of the last backup are used."})
}

func adoptForm(v *visit, f *form, h heldInstance) {
	f.Title, f.Submit = "Adopt "+v.name, "Adopt"
	parameters := addInstanceParameters(f)
	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		return v.project.Adopt(ctx, h.Disposition, parameters.Value)
	}
}

func freeForm(v *visit, f *form, h heldInstance) {
	f.Title, f.Submit, f.Danger = "Free "+v.name, "Destroy and free", true
	destroying := slices.DeleteFunc(slices.Clone(policiesOf(h.offering)), func(p v1alpha1.DeletionPolicy) bool { return p == v1alpha1.DeletionRetain })
	policy := f.group("").add(policyField("policy", "What happens to the data", destroying, v1alpha1.DeletionSnapshotAndDelete))
	lift := &field{}
	if h.protected {
		lift = f.group("").add(liftField())
	}
	parameters := addInstanceParameters(f)
	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		return v.project.Free(ctx, h.Disposition, jobs.DeleteRequest{Policy: v1alpha1.DeletionPolicy(policy.Value), LiftProtection: lift.Value == on}, parameters.Value)
	}
}

func resolveForm(ctx context.Context, v *visit, f *form) error {
	d, err := v.Hub.ServiceDispositions(v.request.PathValue("namespace")).Get(ctx, v.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	f.Title, f.Submit, f.Danger = "Resolve "+d.Spec.Project.Name+"/"+d.Spec.Service.Name, "Record the ruling", true
	f.Intro = "Resolve a disposition only if its cluster cannot report the outcome. The ruling deletes nothing."
	f.Back, f.section, f.needs, f.Identity = v.server.url("operator"), "operator", resolveDispositions, string(d.UID)+"/"+string(d.Status.Outcome)
	ruling := field{Kind: cardsField, Name: "kind", Label: "Ruling", Required: true}
	for _, kind := range []v1alpha1.ResolutionKind{v1alpha1.ResolutionConfirmedDestroyed, v1alpha1.ResolutionAcceptedUnresolved} {
		ruling.Options = append(ruling.Options, option{Value: string(kind), Label: words(string(kind)), Text: jobs.ResolutionMeanings[kind]})
	}
	g := f.group("")
	kind, reason := g.add(ruling), g.add(field{Kind: longTextField, Name: "reason", Label: "Reason", Required: true, Help: "Your evidence. The Project does not see it."})
	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		job, err := v.Resolve(ctx, d, v1alpha1.Resolution{Kind: v1alpha1.ResolutionKind(kind.Value), Reason: reason.Value})
		if err != nil {
			return nil, err
		}
		return &job.Job, nil
	}
	return nil
}
