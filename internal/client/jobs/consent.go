package jobs

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type grant = v1alpha1.ServiceDataPlaneGrant

// consentState is what has been read about a cluster's consent.
type consentState struct {
	cluster Cluster
	// grants are all of the Project's.
	grants []grant
	// plane is nil for a cluster without one.
	plane *v1alpha1.DataPlane
}

// consent is a grant and the annotations, and which of them are still to be written.
type consent struct {
	grant            *grant
	families         []string
	create, annotate bool
}

func (st consentState) grantsThat(match func(*grant) bool) []*grant {
	var found []*grant
	for i := range st.grants {
		if g := &st.grants[i]; g.Spec.KdcCluster.UID == st.cluster.UID && g.DeletionTimestamp == nil && match(g) {
			found = append(found, g)
		}
	}
	return found
}

// Bound is true of the grant that a plane runs under.
func Bound(g *grant) bool { return g.Status.Phase == v1alpha1.GrantBound }

// Open is true of a grant that may still be bound. FamiliesNarrower is the only refusal that can end, by a change of the annotation.
func Open(g *grant) bool {
	return g.Status.Phase == "" || g.Status.Phase == v1alpha1.GrantPending ||
		g.Status.Phase == v1alpha1.GrantRefused && g.Status.Reason == v1alpha1.ReasonFamiliesNarrower
}

// inForce returns the bound grant, or nil if its consent has ended. It also sees a withdrawal that the hub has not recorded yet.
func (st consentState) inForce() *grant {
	if found := st.grantsThat(Bound); len(found) > 0 && st.cluster.optedIn() && Live(PhaseOf(st.plane)) {
		return found[0]
	}
	return nil
}

// served are the families that a reinstating grant must cover.
func (st consentState) served() []string {
	if PhaseOf(st.plane) != v1alpha1.RegistrationRevoking {
		return nil
	}
	return st.plane.Spec.Families
}

// chooseFamilies keeps an earlier choice, so that repeating a command never widens a consent.
func (st consentState) chooseFamilies(asked, offered []string) ([]string, error) {
	if len(asked) > 0 {
		if len(offered) > 0 && len(without(asked, offered)) == len(asked) {
			return nil, failure("no plan is offered for %s", List(asked)).withFix("The families on offer are: %s", List(offered))
		}
		if missing := without(st.served(), asked); len(missing) > 0 {
			return nil, failure("a grant that reinstates %s must cover %s, which it serves", st.cluster.Name, List(missing)).
				withFix("Use --families %s", strings.Join(Union(asked, missing), ","))
		}
		return asked, nil
	}
	if earlier := Union(st.cluster.Families, st.served()); len(earlier) > 0 {
		return earlier, nil
	}
	if granted := append(st.grantsThat(Bound), st.grantsThat(Open)...); len(granted) > 0 {
		return Union(granted[0].Spec.Families), nil
	}
	if len(offered) == 0 {
		return nil, failure("no plan is published, so there is no family to grant by default").
			withFix("Name one, as in --families %s", v1alpha1.FamilyPostgreSQL)
	}
	return offered, nil
}

// decide returns the fewest writes that give the cluster a consent.
func (st consentState) decide(asked, offered []string) (consent, error) {
	c := st.cluster
	switch {
	case c.Deleting:
		return consent{}, failure("cluster %s is being deleted", c.Name)
	case !c.ClusterAPI:
		return consent{}, failure("cluster %s does not use Cluster API, and cannot be registered", c.Name).
			withFix("Use a KdcCluster with spec.enableClusterAPI: true.")
	}
	families, err := st.chooseFamilies(asked, offered)
	if err != nil {
		return consent{}, err
	}
	result := consent{families: families, annotate: !c.optedIn() || !slices.Equal(c.Families, families)}
	if result.grant, err = st.reusable(families, asked); result.grant == nil {
		result.grant, result.create = st.newGrant(families), true
	}
	return result, err
}

// reusable returns an existing grant that serves the purpose, or nil if a new one is needed.
func (st consentState) reusable(families, asked []string) (*grant, error) {
	project := st.cluster.source.GetNamespace()
	if g := st.inForce(); g != nil {
		if missing := without(asked, g.Spec.Families); len(missing) > 0 {
			return nil, failure("grant %s does not cover %s, and a grant cannot be changed", g.Name, List(missing)).
				withFix("Run kubectl dataplane withdraw %s -n %s, then reinstate it with --families %s. Instances keep running.",
					st.cluster.Name, project, strings.Join(Union(g.Spec.Families, asked), ","))
		}
		return g, nil
	}
	// If two grants could be bound, the hub binds neither. So reuse one instead of adding another.
	bindable := st.grantsThat(func(g *grant) bool {
		return Open(g) && len(without(families, g.Spec.Families)) < len(families) && len(without(st.served(), g.Spec.Families)) == 0
	})
	switch {
	case len(bindable) == 0:
		return nil, nil
	case len(bindable) > 1:
		return nil, failure("grants %s and %s both name cluster %s, and the hub binds neither", bindable[0].Name, bindable[1].Name, st.cluster.Name).
			withFix("Delete one: kubectl delete servicedataplanegrant %s -n %s", bindable[1].Name, project)
	case len(without(asked, bindable[0].Spec.Families)) > 0:
		return nil, failure("grant %s covers only %s, and a grant cannot be changed", bindable[0].Name, List(bindable[0].Spec.Families)).
			withFix("Delete it and try again: kubectl delete servicedataplanegrant %s -n %s", bindable[0].Name, project)
	}
	return bindable[0], nil
}

// newGrant takes the first free name, so that two runs at once collide instead of making two grants.
func (st consentState) newGrant(families []string) *grant {
	name := st.cluster.Name
	for n := 2; slices.ContainsFunc(st.grants, func(g grant) bool { return g.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", st.cluster.Name, n)
	}
	return &grant{
		ObjectMeta: metav1.ObjectMeta{Namespace: st.cluster.source.GetNamespace(), Name: name},
		Spec: v1alpha1.ServiceDataPlaneGrantSpec{
			KdcCluster: v1alpha1.Incarnation{Name: st.cluster.Name, UID: st.cluster.UID},
			Families:   families,
			Disclosure: v1alpha1.DisclosureProjectCredentials,
		},
	}
}
