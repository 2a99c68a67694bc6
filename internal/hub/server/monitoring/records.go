package monitoring

import (
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

var (
	planes           = describe("planes", "Data planes, by registration phase.", "phase")
	planesDegraded   = describe("planes_degraded", "Active planes that fail a check.")
	planesUnverified = describe("planes_with_unverifiable_instructions", "Planes whose cluster holds instances that the hub has no record of and cannot verify.")
	planesStalled    = describe("planes_retirement_stalled", "Retiring planes whose dispositions are still Active after --retirement-stall.")
	planesReleasing  = describe("planes_release_pending", "Ended planes whose cluster may still hold the hub's trust bundle or guard.")
	planesAtRisk     = describe("planes_revoking_with_instances", "Revoking planes that hold instances, which their deadline will detach.")
	revocationLeft   = describe("revocation_remaining_seconds", "Time to the first deadline of a Revoking plane that holds instances; +Inf if there is none.")

	dispositions    = describe("dispositions", "Dispositions, by outcome.", "outcome")
	unresolved      = describe("dispositions_unresolved", "Dispositions that hold a name and capacity until they are resolved, by outcome.", "outcome")
	grantsToConfirm = describe("grants_to_confirm", "Grants that came back with a restore, and that nobody has confirmed.")
)

var (
	phases = []v1alpha1.RegistrationPhase{
		v1alpha1.RegistrationBootstrapping, v1alpha1.RegistrationActive, v1alpha1.RegistrationSuspended, v1alpha1.RegistrationRevoking,
		v1alpha1.RegistrationRetiringHeld, v1alpha1.RegistrationRetired, v1alpha1.RegistrationPlaneLost,
	}
	unresolvedOutcomes = []v1alpha1.Outcome{v1alpha1.OutcomeRetained, v1alpha1.OutcomeRemoteOutcomeUnknown}
	otherOutcomes      = []v1alpha1.Outcome{v1alpha1.OutcomeActive, v1alpha1.OutcomeWithdrawn, v1alpha1.OutcomeDestroyed, v1alpha1.OutcomeSourceDestroyed, v1alpha1.OutcomeAdopted}
)

func (c Collector) collectPlanes(out sink, now time.Time) {
	byPhase := map[v1alpha1.RegistrationPhase]float64{}
	var degraded, unverified, stalled, releasing, atRisk float64
	left := math.Inf(1)
	for _, plane := range c.Cache.Planes.List() {
		r := plane.Status.Registration
		byPhase[r.Phase]++
		degraded += oneIf(r.Phase == v1alpha1.RegistrationActive && !plane.Status.Ready)
		unverified += oneIf(meta.IsStatusConditionFalse(plane.Status.Conditions, v1alpha1.ConditionInstructionsVerified))
		stalled += oneIf(r.Phase == v1alpha1.RegistrationRetiringHeld && r.Reason == v1alpha1.ReasonRetirementStalled)
		releasing += oneIf(r.RemoteRelease != nil && r.RemoteRelease.State == v1alpha1.RemoteReleasePending)
		if r.Phase == v1alpha1.RegistrationRevoking && r.Revocation != nil && c.holdsInstances(plane.Name) {
			atRisk++
			left = min(left, max(r.Revocation.Deadline.Sub(now).Seconds(), 0))
		}
	}
	for _, phase := range phases {
		out.gauge(planes, byPhase[phase], string(phase))
	}
	out.gauge(planesDegraded, degraded)
	out.gauge(planesUnverified, unverified)
	out.gauge(planesStalled, stalled)
	out.gauge(planesReleasing, releasing)
	out.gauge(planesAtRisk, atRisk)
	out.gauge(revocationLeft, left)
}

func (c Collector) holdsInstances(plane string) bool {
	return slices.ContainsFunc(c.Cache.Dispositions.By(controller.ByPlane, plane), func(d *v1alpha1.ServiceDisposition) bool {
		return d.Status.Outcome == v1alpha1.OutcomeActive
	})
}

func (c Collector) collectRecords(out sink) {
	all, open := map[v1alpha1.Outcome]float64{}, map[v1alpha1.Outcome]float64{}
	for _, d := range c.Cache.Dispositions.List() {
		all[d.Status.Outcome]++
		open[d.Status.Outcome] += oneIf(d.Status.Unresolved())
	}
	for _, outcome := range slices.Concat(unresolvedOutcomes, otherOutcomes) {
		out.gauge(dispositions, all[outcome], string(outcome))
	}
	for _, outcome := range unresolvedOutcomes {
		out.gauge(unresolved, open[outcome], string(outcome))
	}

	var unconfirmed float64
	for _, grant := range c.Cache.Grants.List() {
		unconfirmed += oneIf(metav1.HasLabel(grant.ObjectMeta, v1alpha1.LabelConfirmAfterRestore) && grant.Status.Phase != v1alpha1.GrantConsumed)
	}
	out.gauge(grantsToConfirm, unconfirmed)
}
