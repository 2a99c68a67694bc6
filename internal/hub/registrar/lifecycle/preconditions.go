package lifecycle

import (
	"slices"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The functions here return the reasons of every unmet precondition. Step moves
// when there are none, and Blockers shows them, so the two cannot disagree.

type unmet []string

func (u *unmet) add(reason string, failing bool) {
	if failing {
		*u = append(*u, reason)
	}
}

// admission is what it takes to begin a generation: the first, or the next one of an ended plane.
func (w World) admission(r Record) (*v1alpha1.ServiceDataPlaneGrant, unmet) {
	grant, u := w.consent(r)
	cluster := w.Source.Cluster
	if cluster.Presence == observed.Present {
		u.add(v1alpha1.ReasonSourceDeleting, cluster.Value.Deleting)
		u.add(reasonClusterAPIDisabled, !cluster.Value.ClusterAPI)
	}
	u.add(reasonNoCommonFamily, w.lacksBundle(grant))
	u = append(u, w.gate()...)
	u.add(reasonDeploymentsRemain, w.Holdings.Deployments > 0)
	u.add(reasonPlaneDeleting, w.Orders.Delete)
	u.add(v1alpha1.ReasonProjectDeleting, w.projectEnding())
	u.add(v1alpha1.ReasonDeclaredLost, w.Orders.DeclareLost)
	if r.Phase == v1alpha1.RegistrationPlaneLost {
		u.add(reasonRemoteReleasePending, !r.releaseEnded())
		u.add(reasonDispositionsUnresolved, w.Holdings.Active+w.Holdings.Unresolved > 0)
	}
	return grant, u
}

func (r Record) releaseEnded() bool {
	return r.RemoteRelease != nil && r.RemoteRelease.State != v1alpha1.RemoteReleaseNotStarted && !r.ReleasePending()
}

// lacksBundle reports whether bundles are what keeps the families apart.
func (w World) lacksBundle(grant *v1alpha1.ServiceDataPlaneGrant) bool {
	wanted := w.Source.Cluster.Value.Families
	if grant != nil {
		wanted = intersect(wanted, grant.Spec.Families)
	}
	return len(wanted) > 0 && len(intersect(wanted, w.Bundles)) == 0
}

// reinstatement is what it takes to return from Revoking at the same generation.
func (w World) reinstatement(r Record) (*v1alpha1.ServiceDataPlaneGrant, unmet) {
	grant, u := w.consent(r)
	u.add(v1alpha1.ReasonBindingUnverifiable, !w.bindingHolds(r))
	return grant, append(u, w.gate()...)
}

// consent is the annotations, and exactly one grant that can be bound.
func (w World) consent(r Record) (*v1alpha1.ServiceDataPlaneGrant, unmet) {
	var u unmet
	cluster := w.Source.Cluster
	u.add(reasonSourceUnreadable, !w.SourceReadable())
	u.add(v1alpha1.ReasonSourceDeleted, w.clusterGone())
	u.add(reasonOptInMissing, w.optedOut())
	u.add(reasonNoFamilyAnnotated, cluster.Presence == observed.Present && len(cluster.Value.Families) == 0)

	candidates := w.candidates(r)
	if len(candidates) == 1 {
		return candidates[0], u
	}
	u.add(v1alpha1.ReasonAmbiguousGrants, len(candidates) > 1)
	if len(candidates) == 0 {
		u = append(u, v1alpha1.ReasonRegistrationAwaitingGrant)
		for _, refusal := range []string{v1alpha1.ReasonNotAfterWatermark, v1alpha1.ReasonFamiliesNarrower} {
			u.add(refusal, slices.ContainsFunc(w.Grants, func(g *v1alpha1.ServiceDataPlaneGrant) bool {
				return !r.served(g) && w.refusal(r, g) == refusal
			}))
		}
	}
	return nil, u
}

func (w World) gate() unmet {
	switch w.Gate {
	case GateOpen:
		return nil
	case GateDisabled:
		return unmet{reasonRegistrarDisabled}
	default:
		return unmet{v1alpha1.ReasonPreflightFailed}
	}
}

// setup is what a Bootstrapping plane with a grant needs before its checks count.
func (w World) setup(r Record) unmet {
	var u unmet
	u.add(v1alpha1.ReasonBindingUnverifiable, w.Source.Chain.Presence != observed.Present)
	u.add(v1alpha1.ReasonClusterAlreadyRegistered, w.Link.Taken)
	u.add(v1alpha1.ReasonProviderProfileMissing, w.Source.Chain.Presence == observed.Present && w.Profile == "")
	u.add(reasonNoCommonFamily, len(r.Families) == 0)
	u.add(reasonGrantUnconfirmed, r.GrantUnconfirmed && (w.Link.NotEnrolled || len(w.unselected(r)) > 0))
	if len(w.unselected(r)) > 0 {
		u = append(u, w.gate()...)
	}
	return u
}

// unselected are the plane's families whose label its CAPI Cluster lacks.
func (w World) unselected(r Record) []string {
	if !w.bindingHolds(r) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Families), func(family string) bool {
		return slices.Contains(w.Source.Chain.Selected, family)
	})
}
