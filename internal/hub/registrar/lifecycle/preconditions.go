package lifecycle

import (
	"slices"

	"github.com/servicehub/servicehub/internal/program/observed"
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

// newGeneration checks the preconditions of a plane's first generation, and of the next one of an ended plane.
func (in Inputs) newGeneration(r Record) (*v1alpha1.ServiceDataPlaneGrant, unmet) {
	grant, u := in.consent(r)
	cluster := in.Source.Cluster
	if cluster.Presence == observed.Present {
		u.add(v1alpha1.ReasonSourceDeleting, cluster.Value.Deleting)
		u.add(reasonClusterAPIDisabled, !cluster.Value.ClusterAPI)
	}
	u.add(reasonNoCommonFamily, in.lacksBundle(grant))
	u = append(u, in.gate()...)
	u.add(reasonDeploymentsRemain, in.Placements.Deployments > 0)
	u.add(reasonPlaneDeleting, in.Requests.Delete)
	u.add(v1alpha1.ReasonProjectDeleting, in.projectEnding())
	u.add(v1alpha1.ReasonDeclaredLost, in.Requests.DeclareLost)
	if r.Phase == v1alpha1.RegistrationPlaneLost {
		u.add(reasonRemoteReleasePending, !r.releaseEnded())
		u.add(reasonDispositionsUnresolved, in.Placements.Active+in.Placements.Unresolved > 0)
	}
	return grant, u
}

func (r Record) releaseEnded() bool {
	return r.RemoteRelease != nil && r.RemoteRelease.State != v1alpha1.RemoteReleaseNotStarted && !r.ReleasePending()
}

// lacksBundle is true if some families are annotated and granted, but none of them has a bundle.
func (in Inputs) lacksBundle(grant *v1alpha1.ServiceDataPlaneGrant) bool {
	wanted := in.Source.Cluster.Value.Families
	if grant != nil {
		wanted = intersect(wanted, grant.Spec.Families)
	}
	return len(wanted) > 0 && len(intersect(wanted, in.Bundles)) == 0
}

// reinstatement checks the preconditions of a return from Revoking at the same generation.
func (in Inputs) reinstatement(r Record) (*v1alpha1.ServiceDataPlaneGrant, unmet) {
	grant, u := in.consent(r)
	u.add(v1alpha1.ReasonBindingUnverifiable, !in.bindingHolds(r))
	return grant, append(u, in.gate()...)
}

// consent checks the annotations, and that exactly one grant can be bound. It returns that grant.
func (in Inputs) consent(r Record) (*v1alpha1.ServiceDataPlaneGrant, unmet) {
	var u unmet
	cluster := in.Source.Cluster
	u.add(reasonSourceUnreadable, !in.SourceReadable())
	u.add(v1alpha1.ReasonSourceDeleted, in.clusterGone())
	u.add(reasonOptInMissing, in.optedOut())
	u.add(reasonNoFamilyAnnotated, cluster.Presence == observed.Present && len(cluster.Value.Families) == 0)

	candidates := in.candidates(r)
	if len(candidates) == 1 {
		return candidates[0], u
	}
	u.add(v1alpha1.ReasonAmbiguousGrants, len(candidates) > 1)
	if len(candidates) == 0 {
		u = append(u, v1alpha1.ReasonRegistrationAwaitingGrant)
		for _, refusal := range []string{v1alpha1.ReasonNotAfterWatermark, v1alpha1.ReasonFamiliesNarrower} {
			u.add(refusal, slices.ContainsFunc(in.Grants, func(g *v1alpha1.ServiceDataPlaneGrant) bool {
				return !r.served(g) && in.refusal(r, g) == refusal
			}))
		}
	}
	return nil, u
}

func (in Inputs) gate() unmet {
	switch in.Gate {
	case GateOpen:
		return nil
	case GateDisabled:
		return unmet{reasonRegistrarDisabled}
	default:
		return unmet{v1alpha1.ReasonPreflightFailed}
	}
}

// bootstrap checks what a Bootstrapping plane with a grant needs before its health checks count.
func (in Inputs) bootstrap(r Record) unmet {
	var u unmet
	u.add(v1alpha1.ReasonBindingUnverifiable, in.Source.Chain.Presence != observed.Present)
	u.add(v1alpha1.ReasonClusterAlreadyRegistered, in.Connection.ClaimedByOther)
	u.add(v1alpha1.ReasonProviderProfileMissing, in.Source.Chain.Presence == observed.Present && in.Profile == "")
	u.add(reasonNoCommonFamily, len(r.Families) == 0)
	u.add(reasonGrantUnconfirmed, r.GrantUnconfirmed && (in.Connection.NotEnrolled || len(in.missingLabels(r)) > 0))
	if len(in.missingLabels(r)) > 0 {
		u = append(u, in.gate()...)
	}
	return u
}

// missingLabels returns the plane's families whose label its CAPI Cluster lacks.
func (in Inputs) missingLabels(r Record) []string {
	if !in.bindingHolds(r) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Families), func(family string) bool {
		return slices.Contains(in.Source.Chain.Selected, family)
	})
}
