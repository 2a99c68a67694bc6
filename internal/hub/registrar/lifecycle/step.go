package lifecycle

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Step returns the next record. It makes at most one change of phase, so that
// each phase is stored, and seen by the other controllers, before the next.
func Step(r Record, in Inputs) Record {
	r = Record{Registration: *r.DeepCopy(), Families: slices.Clone(r.Families)}
	if in.Requests.AbandonRelease == "" {
		r.SpentAbandonment = ""
	}
	switch {
	case r.Phase == "":
		r.create(in)
	case r.Ended():
		r.stepEnded(in)
	case in.Requests.DeclareLost:
		r.end(in, v1alpha1.RegistrationPlaneLost, v1alpha1.ReasonDeclaredLost)
	case r.awaitingGrant():
		r.stepAwaitingGrant(in)
	case in.Connection.TrustedGeneration > r.Generation:
		// The record was restored from a snapshot, and its generation has ended since. The runner accepts only later ones.
		r.Generation = in.Connection.TrustedGeneration + 1
	case r.Phase == v1alpha1.RegistrationRetiringHeld:
		r.stepRetiring(in)
	case in.clusterGone() && !in.projectEnding():
		r.end(in, v1alpha1.RegistrationPlaneLost, v1alpha1.ReasonSourceDeleted)
	case in.forcedRetirementReason(r) != "":
		r.retire(in, in.forcedRetirementReason(r))
	case r.Phase == v1alpha1.RegistrationRevoking:
		r.stepRevoking(in)
	case Withdrawal(r, in) != "":
		r.withdraw(in)
	default:
		r.stepLive(in)
	}
	r.updateGrantConfirmation(in)
	return r
}

// updateGrantConfirmation does nothing after a withdrawal, so that deleting a restored grant does not count as confirming it.
func (r *Record) updateGrantConfirmation(in Inputs) {
	if r.Ended() {
		r.GrantUnconfirmed = false
	} else if r.Live() && r.Grant != nil && Withdrawal(*r, in) == "" {
		r.GrantUnconfirmed = metav1.HasLabel(in.grant(r.Grant.UID).ObjectMeta, v1alpha1.LabelConfirmAfterRestore)
	}
}

// forcedRetirementReason returns the reason to retire the plane even though its consent may stand,
// or "" if there is none. The cases are in order of precedence.
func (in Inputs) forcedRetirementReason(r Record) string {
	switch {
	case in.projectEnding():
		return v1alpha1.ReasonProjectDeleting
	case in.clusterDeleting():
		return v1alpha1.ReasonSourceDeleting
	case in.incarnationChanged(r):
		return v1alpha1.ReasonIncarnationChanged
	}
	return ""
}

// Withdrawal returns the reason why the consent has ended, or "" if it stands. The record must be Live and have a grant.
func Withdrawal(r Record, in Inputs) string {
	bound := in.grant(r.Grant.UID)
	switch {
	case bound == nil || bound.DeletionTimestamp != nil:
		return v1alpha1.ReasonGrantDeleted
	case in.optedOut():
		return v1alpha1.ReasonOptInRemoved
	case slices.ContainsFunc(in.Grants, r.withdrawnBefore):
		// The opt-in was gone when that grant was created, although it is back now.
		return v1alpha1.ReasonOptInRemoved
	}
	return ""
}

func (r *Record) create(in Inputs) {
	// If an earlier plane of this cluster was deleted, its grants still record the generations that it used.
	r.Generation = 1
	for _, grant := range in.Grants {
		r.Generation = max(r.Generation, grant.Status.ServedGeneration+1)
	}
	r.RemoteRelease = &v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseNotStarted}
	r.enter(in, v1alpha1.RegistrationBootstrapping, v1alpha1.ReasonRegistrationAwaitingGrant)
	r.stepAwaitingGrant(in)
}

func (r *Record) stepAwaitingGrant(in Inputs) {
	grant, unmet := in.newGeneration(*r)
	switch {
	case len(unmet) == 0:
		r.bind(in, grant)
		r.stepLive(in)
	case grant == nil:
		r.Reason = v1alpha1.ReasonRegistrationAwaitingGrant
	case unmet[0] == reasonClusterAPIDisabled || unmet[0] == reasonSourceUnreadable:
		r.Reason = v1alpha1.ReasonBindingUnverifiable
	default:
		r.Reason = unmet[0]
	}
}

// stepLive moves between Bootstrapping, Active and Suspended, with the consent in place.
func (r *Record) stepLive(in Inputs) {
	if !in.SourceReadable() {
		return
	}
	r.Families = in.commonFamilies(in.grant(r.Grant.UID))
	switch {
	case r.Phase == v1alpha1.RegistrationBootstrapping:
		r.stepBootstrapping(in)
	case r.Phase == v1alpha1.RegistrationActive && in.suspensionReason() != "":
		r.suspend(in)
	case r.Phase == v1alpha1.RegistrationSuspended && in.suspensionReason() != "":
		r.Reason = in.suspensionReason()
	case r.Phase == v1alpha1.RegistrationSuspended && in.Connection.State == ConnectionUp && in.bindingHolds(*r):
		r.enter(in, r.SuspendedFrom, v1alpha1.ReasonResumed)
	}
}

func (in Inputs) suspensionReason() string {
	switch {
	case in.Connection.State == ConnectionDown:
		return v1alpha1.ReasonCredentialUnusable
	case in.Source.Chain.Presence == observed.Absent:
		return v1alpha1.ReasonBindingUnverifiable
	}
	return ""
}

func (r *Record) suspend(in Inputs) {
	from := r.Phase
	r.enter(in, v1alpha1.RegistrationSuspended, in.suspensionReason())
	r.SuspendedFrom = from
}

func (r *Record) stepBootstrapping(in Inputs) {
	if in.Source.Chain.Presence == observed.Present && r.Binding == nil && !in.Connection.ClaimedByOther {
		r.Binding = new(in.Source.Chain.Binding)
	}
	if in.bindingHolds(*r) {
		if r.ProviderProfile == "" {
			r.ProviderProfile = in.Profile
		}
		if r.Binding.KubeSystemUID == "" && in.Connection.State == ConnectionUp && !in.Connection.ClaimedByOther {
			r.Binding.KubeSystemUID = in.Connection.KubeSystemUID
		}
	}

	unmet := in.bootstrap(*r)
	switch {
	case r.MayConnect() && in.Connection.State == ConnectionDown:
		r.suspend(in)
	case len(unmet) > 0:
		r.Reason = unmet[0]
	case r.Binding.KubeSystemUID != "" && in.Connection.Generation > r.Generation:
		// The runner has served an earlier plane of this cluster, and refuses generations below that plane's.
		r.Generation = in.Connection.Generation + 1
	case in.Connection.State != ConnectionUp || r.Binding.KubeSystemUID == "" || len(in.Unmet) > 0:
		r.Reason = v1alpha1.ReasonChecksPending
	default:
		r.enter(in, v1alpha1.RegistrationActive, v1alpha1.ReasonRegistered)
	}
}

// MayConnect reports whether the registration has come far enough for the hub to call the cluster.
func (r Record) MayConnect() bool {
	return r.Binding != nil && r.ProviderProfile != ""
}

func (r *Record) withdraw(in Inputs) {
	cause, grace := Withdrawal(*r, in), in.Periods.RevocationGrace
	if !r.everActive() {
		grace = 0
	}
	r.Revocation = &v1alpha1.Revocation{Cause: cause, Deadline: storedTime(in.Now.Add(grace))}
	if grace <= 0 {
		r.retire(in, cause)
		return
	}
	r.raiseWatermark(in)
	r.enter(in, v1alpha1.RegistrationRevoking, cause)
}

func (r *Record) stepRevoking(in Inputs) {
	if r.Revocation == nil || !in.Now.Before(r.Revocation.Deadline.Time) {
		r.retire(in, r.Reason)
		return
	}
	if grant, unmet := in.reinstatement(*r); len(unmet) == 0 {
		r.bind(in, grant)
		r.Revocation = nil
		r.enter(in, v1alpha1.RegistrationActive, v1alpha1.ReasonReinstated)
	}
}

func (r *Record) retire(in Inputs, cause string) {
	r.raiseWatermark(in)
	r.enter(in, v1alpha1.RegistrationRetiringHeld, cause)
	r.startReceiptWindow(in)
}

// startReceiptWindow starts the receipt window, and never extends it.
func (r *Record) startReceiptWindow(in Inputs) {
	from := in.Now
	if deletedAt := in.Source.Project.Value.DeletedAt; deletedAt != nil {
		from = *deletedAt
	} else if !in.projectEnding() && !in.incarnationChanged(*r) {
		return
	}
	if deadline := storedTime(from.Add(in.Periods.ReceiptWindow)); r.ReceiptDeadline == nil || deadline.Before(r.ReceiptDeadline) {
		r.ReceiptDeadline = &deadline
	}
}

func (r *Record) stepRetiring(in Inputs) {
	r.startReceiptWindow(in)
	cause := in.forcedRetirementReason(*r)
	switch {
	case cause != "":
	case r.Reason == v1alpha1.ReasonRetirementStalled && r.Revocation != nil:
		cause = r.Revocation.Cause
	default:
		cause = r.Reason
	}

	switch {
	case in.clusterGone() && !in.projectEnding():
		r.end(in, v1alpha1.RegistrationPlaneLost, v1alpha1.ReasonSourceDeleted)
	case in.controlPlaneGone(*r):
		r.end(in, v1alpha1.RegistrationPlaneLost, cause)
	case in.Placements.Active == 0:
		r.end(in, v1alpha1.RegistrationRetired, cause)
	case r.ReceiptDeadline != nil && !in.Now.Before(r.ReceiptDeadline.Time):
		r.end(in, v1alpha1.RegistrationPlaneLost, cause)
	case r.Since != nil && !in.Now.Before(r.Since.Add(in.Periods.RetirementStall)):
		r.Reason = v1alpha1.ReasonRetirementStalled
	default:
		r.Reason = cause
	}
}

func (r *Record) end(in Inputs, phase v1alpha1.RegistrationPhase, reason string) {
	r.raiseWatermark(in)
	r.enter(in, phase, reason)
	r.TerminalAt = new(storedTime(in.Now))
	r.ReceiptDeadline = nil
	r.startRelease(in)
}

func (r *Record) stepEnded(in Inputs) {
	r.stepRelease(in)
	if r.Phase == v1alpha1.RegistrationRetired && r.Reason == v1alpha1.ReasonSourceDeleting && in.clusterGone() {
		// A deleted cluster always ends as PlaneLost, even if its plane retired before the deletion finished.
		r.enter(in, v1alpha1.RegistrationPlaneLost, v1alpha1.ReasonSourceDeleted)
		return
	}
	grant, unmet := in.newGeneration(*r)
	if len(unmet) > 0 {
		return
	}
	release := v1alpha1.RemoteReleaseNotStarted
	if r.ReleasePending() {
		release = v1alpha1.RemoteReleaseSuperseded
	}
	r.Registration = v1alpha1.Registration{
		Generation:       r.Generation + 1,
		GrantWatermark:   r.GrantWatermark,
		RemoteRelease:    &v1alpha1.RemoteRelease{State: release},
		SpentAbandonment: in.Requests.AbandonRelease,
	}
	r.bind(in, grant)
	r.enter(in, v1alpha1.RegistrationBootstrapping, v1alpha1.ReasonChecksPending)
}

func (r *Record) bind(in Inputs, grant *v1alpha1.ServiceDataPlaneGrant) {
	r.Grant = &v1alpha1.Incarnation{Name: grant.Name, UID: grant.UID}
	r.Families = in.commonFamilies(grant)
	r.raiseWatermark(in)
}

// raiseWatermark moves the watermark to the newest grant that cannot be bound again. The watermark
// only informs people. Timestamps in seconds are too coarse for a decision, which uses withdrawnBefore.
func (r *Record) raiseWatermark(in Inputs) {
	for _, grant := range in.Grants {
		if r.Grant != nil && !r.withdrawnBefore(grant) && (r.GrantWatermark == nil || r.GrantWatermark.Before(&grant.CreationTimestamp)) {
			r.GrantWatermark = new(grant.CreationTimestamp)
		}
	}
}

func (r *Record) enter(in Inputs, phase v1alpha1.RegistrationPhase, reason string) {
	r.Phase, r.Reason, r.Since, r.SuspendedFrom = phase, reason, new(storedTime(in.Now)), ""
}

// storedTime truncates to seconds, as storage does, so that a stored record equals the decided one.
func storedTime(t time.Time) metav1.Time {
	return metav1.NewTime(t.Truncate(time.Second))
}
