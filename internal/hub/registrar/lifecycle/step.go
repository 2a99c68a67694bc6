package lifecycle

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Step returns the next record. It makes at most one change of phase, so that
// each phase is stored, and seen by the other controllers, before the next.
func Step(r Record, w World) Record {
	r = Record{Registration: *r.DeepCopy(), Families: slices.Clone(r.Families)}
	if w.Orders.AbandonRelease == "" {
		r.SpentAbandonment = ""
	}
	switch {
	case r.Phase == "":
		r.create(w)
	case r.Ended():
		r.stepEnded(w)
	case w.Orders.DeclareLost:
		r.end(w, v1alpha1.RegistrationPlaneLost, v1alpha1.ReasonDeclaredLost)
	case r.awaitingGrant():
		r.stepAwaitingGrant(w)
	case w.Link.Remembered > r.Generation:
		// The record comes from a snapshot. The runner serves only later generations, and this one's placements have ended.
		r.Generation = w.Link.Remembered + 1
	case r.Phase == v1alpha1.RegistrationRetiringHeld:
		r.stepRetiring(w)
	case w.clusterGone() && !w.projectEnding():
		r.end(w, v1alpha1.RegistrationPlaneLost, v1alpha1.ReasonSourceDeleted)
	case w.upheaval(r) != "":
		r.retire(w, w.upheaval(r))
	case r.Phase == v1alpha1.RegistrationRevoking:
		r.stepRevoking(w)
	case Withdrawal(r, w) != "":
		r.withdraw(w)
	default:
		r.stepLive(w)
	}
	r.followConfirmation(w)
	return r
}

// followConfirmation changes nothing once the consent has ended, so deleting a restored grant does not confirm it.
func (r *Record) followConfirmation(w World) {
	if r.Ended() {
		r.GrantUnconfirmed = false
	} else if r.Live() && r.Grant != nil && Withdrawal(*r, w) == "" {
		r.GrantUnconfirmed = metav1.HasLabel(w.grant(r.Grant.UID).ObjectMeta, v1alpha1.LabelConfirmAfterRestore)
	}
}

// upheaval is the weightiest cause, if any, that ends a registration whatever its consent says.
func (w World) upheaval(r Record) string {
	switch {
	case w.projectEnding():
		return v1alpha1.ReasonProjectDeleting
	case w.clusterDeleting():
		return v1alpha1.ReasonSourceDeleting
	case w.incarnationChanged(r):
		return v1alpha1.ReasonIncarnationChanged
	}
	return ""
}

// Withdrawal says how the consent of a live plane with a grant has ended, if it has.
func Withdrawal(r Record, w World) string {
	bound := w.grant(r.Grant.UID)
	switch {
	case bound == nil || bound.DeletionTimestamp != nil:
		return v1alpha1.ReasonGrantDeleted
	case w.optedOut():
		return v1alpha1.ReasonOptInRemoved
	case slices.ContainsFunc(w.Grants, r.followedBy):
		// Admission saw the opt-in gone, even if it was back before the registrar looked.
		return v1alpha1.ReasonOptInRemoved
	}
	return ""
}

func (r *Record) create(w World) {
	// The grants remember an earlier plane of this cluster that has been deleted.
	r.Generation = 1
	for _, grant := range w.Grants {
		r.Generation = max(r.Generation, grant.Status.ServedGeneration+1)
	}
	r.RemoteRelease = &v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseNotStarted}
	r.enter(w, v1alpha1.RegistrationBootstrapping, v1alpha1.ReasonRegistrationAwaitingGrant)
	r.stepAwaitingGrant(w)
}

func (r *Record) stepAwaitingGrant(w World) {
	grant, unmet := w.admission(*r)
	switch {
	case len(unmet) == 0:
		r.bind(w, grant)
		r.stepLive(w)
	case grant == nil:
		r.Reason = v1alpha1.ReasonRegistrationAwaitingGrant
	case unmet[0] == reasonClusterAPIDisabled || unmet[0] == reasonSourceUnreadable:
		r.Reason = v1alpha1.ReasonBindingUnverifiable
	default:
		r.Reason = unmet[0]
	}
}

// stepLive moves between Bootstrapping, Active and Suspended, with the consent in place.
func (r *Record) stepLive(w World) {
	if !w.SourceReadable() {
		return
	}
	r.Families = w.commonFamilies(w.grant(r.Grant.UID))
	switch {
	case r.Phase == v1alpha1.RegistrationBootstrapping:
		r.stepBootstrapping(w)
	case r.Phase == v1alpha1.RegistrationActive && w.suspension() != "":
		r.suspend(w)
	case r.Phase == v1alpha1.RegistrationSuspended && w.suspension() != "":
		r.Reason = w.suspension()
	case r.Phase == v1alpha1.RegistrationSuspended && w.Link.State == LinkUp && w.bindingHolds(*r):
		r.enter(w, r.SuspendedFrom, v1alpha1.ReasonResumed)
	}
}

func (w World) suspension() string {
	switch {
	case w.Link.State == LinkDown:
		return v1alpha1.ReasonCredentialUnusable
	case w.Source.Chain.Presence == observed.Absent:
		return v1alpha1.ReasonBindingUnverifiable
	}
	return ""
}

func (r *Record) suspend(w World) {
	from := r.Phase
	r.enter(w, v1alpha1.RegistrationSuspended, w.suspension())
	r.SuspendedFrom = from
}

func (r *Record) stepBootstrapping(w World) {
	if w.Source.Chain.Presence == observed.Present && r.Binding == nil && !w.Link.Taken {
		r.Binding = new(w.Source.Chain.Binding)
	}
	if w.bindingHolds(*r) {
		if r.ProviderProfile == "" {
			r.ProviderProfile = w.Profile
		}
		if r.Binding.KubeSystemUID == "" && w.Link.State == LinkUp && !w.Link.Taken {
			r.Binding.KubeSystemUID = w.Link.KubeSystemUID
		}
	}

	unmet := w.setup(*r)
	switch {
	case r.Contacts() && w.Link.State == LinkDown:
		r.suspend(w)
	case len(unmet) > 0:
		r.Reason = unmet[0]
	case r.Binding.KubeSystemUID != "" && w.Link.Generation > r.Generation:
		// The runner refuses earlier generations, and outlives a plane that was deleted.
		r.Generation = w.Link.Generation + 1
	case w.Link.State != LinkUp || r.Binding.KubeSystemUID == "" || len(w.Unmet) > 0:
		r.Reason = v1alpha1.ReasonChecksPending
	default:
		r.enter(w, v1alpha1.RegistrationActive, v1alpha1.ReasonRegistered)
	}
}

// Contacts reports whether the registration has come far enough for the hub to call the cluster.
func (r Record) Contacts() bool {
	return r.Binding != nil && r.ProviderProfile != ""
}

func (r *Record) withdraw(w World) {
	cause, grace := Withdrawal(*r, w), w.Periods.RevocationGrace
	if !r.everActive() {
		grace = 0
	}
	r.Revocation = &v1alpha1.Revocation{Cause: cause, Deadline: stamp(w.Now.Add(grace))}
	if grace <= 0 {
		r.retire(w, cause)
		return
	}
	r.raiseWatermark(w)
	r.enter(w, v1alpha1.RegistrationRevoking, cause)
}

func (r *Record) stepRevoking(w World) {
	if r.Revocation == nil || !w.Now.Before(r.Revocation.Deadline.Time) {
		r.retire(w, r.Reason)
		return
	}
	if grant, unmet := w.reinstatement(*r); len(unmet) == 0 {
		r.bind(w, grant)
		r.Revocation = nil
		r.enter(w, v1alpha1.RegistrationActive, v1alpha1.ReasonReinstated)
	}
}

func (r *Record) retire(w World, cause string) {
	r.raiseWatermark(w)
	r.enter(w, v1alpha1.RegistrationRetiringHeld, cause)
	r.limitWaitForReceipts(w)
}

// limitWaitForReceipts starts the receipt window, and never extends it.
func (r *Record) limitWaitForReceipts(w World) {
	from := w.Now
	if deletedAt := w.Source.Project.Value.DeletedAt; deletedAt != nil {
		from = *deletedAt
	} else if !w.projectEnding() && !w.incarnationChanged(*r) {
		return
	}
	if deadline := stamp(from.Add(w.Periods.ReceiptWindow)); r.ReceiptDeadline == nil || deadline.Before(r.ReceiptDeadline) {
		r.ReceiptDeadline = &deadline
	}
}

func (r *Record) stepRetiring(w World) {
	r.limitWaitForReceipts(w)
	cause := w.upheaval(*r)
	switch {
	case cause != "":
	case r.Reason == v1alpha1.ReasonRetirementStalled && r.Revocation != nil:
		cause = r.Revocation.Cause
	default:
		cause = r.Reason
	}

	switch {
	case w.clusterGone() && !w.projectEnding():
		r.end(w, v1alpha1.RegistrationPlaneLost, v1alpha1.ReasonSourceDeleted)
	case w.controlPlaneGone(*r):
		r.end(w, v1alpha1.RegistrationPlaneLost, cause)
	case w.Holdings.Active == 0:
		r.end(w, v1alpha1.RegistrationRetired, cause)
	case r.ReceiptDeadline != nil && !w.Now.Before(r.ReceiptDeadline.Time):
		r.end(w, v1alpha1.RegistrationPlaneLost, cause)
	case r.Since != nil && !w.Now.Before(r.Since.Add(w.Periods.RetirementStall)):
		r.Reason = v1alpha1.ReasonRetirementStalled
	default:
		r.Reason = cause
	}
}

func (r *Record) end(w World, phase v1alpha1.RegistrationPhase, reason string) {
	r.raiseWatermark(w)
	r.enter(w, phase, reason)
	r.TerminalAt = new(stamp(w.Now))
	r.ReceiptDeadline = nil
	r.startRelease(w)
}

func (r *Record) stepEnded(w World) {
	r.stepRelease(w)
	if r.Phase == v1alpha1.RegistrationRetired && r.Reason == v1alpha1.ReasonSourceDeleting && w.clusterGone() {
		// A deleted cluster ends the same way, however long its deletion took.
		r.enter(w, v1alpha1.RegistrationPlaneLost, v1alpha1.ReasonSourceDeleted)
		return
	}
	grant, unmet := w.admission(*r)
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
		SpentAbandonment: w.Orders.AbandonRelease,
	}
	r.bind(w, grant)
	r.enter(w, v1alpha1.RegistrationBootstrapping, v1alpha1.ReasonChecksPending)
}

func (r *Record) bind(w World, grant *v1alpha1.ServiceDataPlaneGrant) {
	r.Grant = &v1alpha1.Incarnation{Name: grant.Name, UID: grant.UID}
	r.Families = w.commonFamilies(grant)
	r.raiseWatermark(w)
}

// raiseWatermark covers the grants that can no longer be bound. It is a record
// for people: a second is too coarse to decide by, so followedBy decides.
func (r *Record) raiseWatermark(w World) {
	for _, grant := range w.Grants {
		if r.Grant != nil && !r.followedBy(grant) && (r.GrantWatermark == nil || r.GrantWatermark.Before(&grant.CreationTimestamp)) {
			r.GrantWatermark = new(grant.CreationTimestamp)
		}
	}
}

func (r *Record) enter(w World, phase v1alpha1.RegistrationPhase, reason string) {
	r.Phase, r.Reason, r.Since, r.SuspendedFrom = phase, reason, new(stamp(w.Now)), ""
}

// stamp drops what storage would, so that a stored record equals the decided one.
func stamp(t time.Time) metav1.Time {
	return metav1.NewTime(t.Truncate(time.Second))
}
