package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// withdrawnBefore reports whether the grant was created after the withdrawal of the last bound grant.
func (r Record) withdrawnBefore(grant *v1alpha1.ServiceDataPlaneGrant) bool {
	return r.Grant != nil && grant.Status.FollowsWithdrawalOf == r.Grant.UID
}

func (r Record) lastBound(grant *v1alpha1.ServiceDataPlaneGrant) bool {
	return r.Grant != nil && r.Grant.UID == grant.UID
}

func (r Record) served(grant *v1alpha1.ServiceDataPlaneGrant) bool {
	return r.lastBound(grant) || grant.Status.ServedGeneration > 0
}

// refusal says why a grant that has never served cannot be bound; empty if it can.
func (in Inputs) refusal(r Record, grant *v1alpha1.ServiceDataPlaneGrant) string {
	tooOld := grant.Status.Phase == v1alpha1.GrantRefused &&
		(grant.Status.Reason == v1alpha1.ReasonDuplicateGrant || grant.Status.Reason == v1alpha1.ReasonNotAfterWatermark)
	annotated := in.Source.Cluster.Value.Families
	switch {
	case grant.DeletionTimestamp != nil:
		return v1alpha1.ReasonTerminating
	case in.clusterGone():
		return v1alpha1.ReasonIncarnationMismatch
	case r.Grant != nil && r.Live():
		return v1alpha1.ReasonDuplicateGrant
	case r.Grant != nil && !r.withdrawnBefore(grant):
		return v1alpha1.ReasonNotAfterWatermark
	case r.Grant == nil && tooOld:
		// The plane that refused it has been deleted; the refusal stands.
		return v1alpha1.ReasonNotAfterWatermark
	case r.Phase == v1alpha1.RegistrationRevoking && !covers(grant, slices.Concat(r.Families, in.Placements.Families)):
		return v1alpha1.ReasonFamiliesNarrower
	case len(annotated) > 0 && len(intersect(annotated, grant.Spec.Families)) == 0:
		return v1alpha1.ReasonFamiliesNarrower
	}
	return ""
}

func covers(grant *v1alpha1.ServiceDataPlaneGrant, families []string) bool {
	return len(intersect(families, grant.Spec.Families)) == len(families)
}

func (in Inputs) candidates(r Record) []*v1alpha1.ServiceDataPlaneGrant {
	return slices.DeleteFunc(slices.Clone(in.Grants), func(grant *v1alpha1.ServiceDataPlaneGrant) bool {
		return r.served(grant) || in.refusal(r, grant) != ""
	})
}

// PlaneSummary is how a plane appears to its grants. It is zero for a cluster without a plane.
type PlaneSummary struct {
	Record
	Name string
	// Ready is the plane's status.ready.
	Ready bool
}

// GrantStatuses returns a status for each of in.Grants, in the same order.
func GrantStatuses(plane PlaneSummary, in Inputs) []v1alpha1.ServiceDataPlaneGrantStatus {
	blockers := Blockers(plane.Record, in)
	if plane.Phase == "" {
		_, u := in.newGeneration(plane.Record)
		blockers = u.blockers()
	}
	statuses := make([]v1alpha1.ServiceDataPlaneGrantStatus, len(in.Grants))
	for i, grant := range in.Grants {
		statuses[i] = in.grantStatus(plane, grant, blockers)
	}
	return statuses
}

func (in Inputs) grantStatus(plane PlaneSummary, grant *v1alpha1.ServiceDataPlaneGrant, blockers []v1alpha1.Blocker) v1alpha1.ServiceDataPlaneGrantStatus {
	status := *grant.Status.DeepCopy()
	status.ObservedGeneration = grant.Generation
	if plane.Name != "" {
		status.DataPlane = plane.Name
	}
	if plane.lastBound(grant) {
		status.ServedGeneration = plane.Generation
		if plane.Ended() {
			status.RemoteRelease = plane.RemoteRelease.DeepCopy()
		}
	} else if plane.Grant != nil && status.RemoteRelease != nil && status.RemoteRelease.State == v1alpha1.RemoteReleasePending {
		status.RemoteRelease = &v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseSuperseded}
	}

	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: grant.Generation, LastTransitionTime: storedTime(in.Now)}
	var stalled *refusal.Refusal
	switch refused := in.refusal(plane.Record, grant); {
	case plane.BoundTo(grant.UID):
		status.Phase, status.Reason = v1alpha1.GrantBound, ""
		ready.Status, ready.Reason, ready.Message = plane.readiness(blockers)
	case plane.served(grant):
		status.Phase, status.Reason = v1alpha1.GrantConsumed, ""
		ready.Reason, ready.Message = string(v1alpha1.GrantConsumed), "This grant has served a registration and cannot serve another. It can be deleted."
		if plane.lastBound(grant) {
			status.Reason = plane.Reason
			_, ready.Reason, ready.Message = plane.readiness(blockers)
		}
	case refused != "":
		status.Phase, status.Reason = v1alpha1.GrantRefused, refused
		ready.Reason, ready.Message = refused, hints[refused]
		stalled = refusal.New(refused, "%s", hints[refused])
	default:
		status.Phase, status.Reason = v1alpha1.GrantPending, v1alpha1.ReasonPending
		if len(blockers) > 0 {
			status.Reason = blockers[0].Reason
		}
		if len(in.candidates(plane.Record)) > 1 {
			status.Reason = v1alpha1.ReasonAmbiguousGrants
		}
		ready.Reason, ready.Message = status.Reason, withHints("The grant is not bound yet.", blockers)
	}
	if plane.Phase == v1alpha1.RegistrationRevoking && plane.Revocation != nil {
		ready.Message = fmt.Sprintf("Consent was withdrawn (%s): unless it is reinstated, the data plane retires at %s. %s",
			plane.Revocation.Cause, plane.Revocation.Deadline.UTC().Format(time.RFC3339), ready.Message)
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	refusal.SetStalled(&status.Conditions, stalled, grant.Generation, ready.LastTransitionTime.Time)
	return status
}

func (s PlaneSummary) readiness(blockers []v1alpha1.Blocker) (status metav1.ConditionStatus, reason, message string) {
	switch {
	case s.Phase != v1alpha1.RegistrationActive:
		return metav1.ConditionFalse, "DataPlane" + strings.TrimPrefix(string(s.Phase), "Plane"),
			withHints(fmt.Sprintf("The data plane is %s (%s).", s.Phase, s.Reason), blockers)
	case !s.Ready:
		return metav1.ConditionFalse, "DataPlaneDegraded", withHints("The data plane fails a check.", blockers)
	default:
		return metav1.ConditionTrue, "DataPlaneActive", "The data plane is Active."
	}
}

func withHints(message string, blockers []v1alpha1.Blocker) string {
	sentences := []string{message}
	for _, blocker := range blockers {
		sentences = append(sentences, blocker.Hint)
	}
	return strings.Join(sentences, " ")
}
