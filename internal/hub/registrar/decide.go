package registrar

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/registrar/delivery"
	"github.com/servicehub/servicehub/internal/hub/registrar/health"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// decision is what should be written for one observedState.
type decision struct {
	inputs lifecycle.Inputs
	record lifecycle.Record
	// plane is the plane as it should be; nil if there should be none yet.
	plane  *v1alpha1.ServiceDataPlane
	remove bool
	// conditions are the types of the plane's conditions that the registrar owns.
	conditions []string
	// labels are the families whose label must be added to the CAPI Cluster.
	labels []string
	// deliveries are the changes to its other labels, and nextDelivery the time until more may be due.
	deliveries   delivery.Changes
	nextDelivery time.Duration
	// grants has a status for each observed grant, in the same order.
	grants      []v1alpha1.ServiceDataPlaneGrantStatus
	observation remote.PlaneObservation
}

// decide does no I/O, and changes nothing that it is given.
func decide(s observedState, periods lifecycle.Periods, now time.Time) decision {
	d := decision{inputs: lifecycle.Inputs{
		Now:        now,
		Periods:    periods,
		Source:     s.source,
		Grants:     s.grants,
		Gate:       s.gate(),
		Bundles:    offeredFamilies(s.catalog.bundles, recordOf(s.plane)),
		Placements: s.placements,
	}}
	if s.plane != nil {
		d.plane = s.plane.DeepCopy()
	} else if s.other == nil && d.inputs.Gate == lifecycle.GateOpen && lifecycle.WantsPlane(d.inputs) {
		d.plane = newPlane(s)
	}
	if d.plane != nil {
		d.decidePlane(s)
	}

	var summary lifecycle.PlaneSummary
	// If the plane's Project is gone, the grants belong to a later Project of the same name, which must learn nothing of the plane.
	if d.plane != nil && s.source.Project.Presence != observed.Absent {
		summary = lifecycle.PlaneSummary{Record: d.record, Name: d.plane.Name, Ready: d.plane.Status.Ready}
	}
	d.grants = lifecycle.GrantStatuses(summary, d.inputs)
	return d
}

// decidePlane assesses health twice: for the stored record, as an input of the
// step, and then for the new record, which the status must describe.
func (d *decision) decidePlane(s observedState) {
	stored, in := recordOf(s.plane), &d.inputs
	profile := chooseProfile(s.catalog.profiles, stored, s.source)
	checks := health.Input{
		Stored:      d.plane.Status,
		Stage:       stageOf(stored),
		Needs:       s.catalog.needs(stored, profile),
		Observation: s.connection.PlaneObservation,
		Fault:       s.connection.fault,
		Inventory:   s.inventory.Inventory,
	}
	in.Requests = lifecycle.Requests{
		DeclareLost:    d.plane.Spec.DeclareLost != "",
		AbandonRelease: d.plane.Spec.AbandonRemoteRelease,
		Delete:         d.plane.DeletionTimestamp != nil,
	}
	if profile != nil {
		in.Profile = profile.Name
	}
	in.Connection = s.connection.summarize(s.grants)
	in.Unmet = health.Assess(checks).Unmet
	d.record = lifecycle.Step(stored, *in)

	// The connection follows the new record only in the next reconcile, so observations of the old record are dropped.
	checks.Stage, checks.Needs = stageOf(d.record), s.catalog.needs(d.record, profile)
	if d.record.Generation != stored.Generation {
		checks.Observation, checks.Fault = remote.PlaneObservation{}, nil
	} else if !slices.Equal(d.record.Families, stored.Families) {
		checks.Observation.Report, checks.Observation.ReportHealth = nil, remote.Health{}
	}
	if d.record.Grant != nil && d.record.Live() && checks.Fault == nil && (d.record.Binding == nil || s.source.Chain.Presence == observed.Absent) {
		checks.Fault = health.ChainFault(s.source.Chain)
	}
	assessment := health.Assess(checks)
	in.Unmet = assessment.Unmet

	d.observation = checks.Observation
	d.remove = lifecycle.Removable(d.record, *in)
	d.labels = lifecycle.Labels(d.record, *in)
	fillSpec(&d.plane.Spec, d.record, profile, s.source.Chain.Provider)
	fillStatus(d, assessment)
	if s.inventory.Presence != observed.Unreadable {
		d.plane.Status.Capacity = s.inventory.capacity
	}
	d.decideDelivery(stored)
}

// decideDelivery reads the conditions that have just been decided.
func (d *decision) decideDelivery(stored lifecycle.Record) {
	if !lifecycle.MayRelabel(d.record, d.inputs) {
		return
	}
	status, labels := &d.plane.Status, d.inputs.Source.Chain.Labels
	if _, selected := labels[delivery.RunnerLabel]; selected {
		status.RunnerSelected = true
	}
	failingSince := func(condition string) time.Time {
		if c := meta.FindStatusCondition(status.Conditions, condition); c != nil && c.Status == metav1.ConditionFalse {
			return c.LastTransitionTime.Time
		}
		return time.Time{}
	}
	in := delivery.Input{
		Cluster: d.record.Binding.Cluster.UID, Labels: labels, Families: d.record.Families,
		Consented: lifecycle.MaySelect(d.record, d.inputs), Ended: d.record.Ended(),
		Inherits:     !status.RunnerSelected && stored.Generation == d.record.Generation && stored.Phase != v1alpha1.RegistrationBootstrapping,
		FailingSince: failingSince(v1alpha1.ConditionFamilyAdmissionReady), Now: d.inputs.Now,
	}
	switch seen := d.observation; {
	case seen.Connection.State != remote.Healthy:
	case seen.Heartbeat == remote.HeartbeatStale:
		in.SilentSince = failingSince(v1alpha1.ConditionRunnerHeartbeatFresh)
	case seen.Heartbeat == remote.HeartbeatFresh && seen.Report != nil:
		in.Reported = seen.Report.Families
	}
	d.deliveries, d.nextDelivery = delivery.Decide(in)
}

func (s observedState) gate() lifecycle.Gate {
	switch {
	case !s.enabled:
		return lifecycle.GateDisabled
	case s.preflight.Holds():
		return lifecycle.GateOpen
	default:
		return lifecycle.GatePreflightFailed
	}
}

func stageOf(record lifecycle.Record) health.Stage {
	switch {
	case record.Ended():
		return health.StageEnded
	case record.MayConnect():
		return health.StageManaged
	default:
		return health.StageWaiting
	}
}

func newPlane(s observedState) *v1alpha1.ServiceDataPlane {
	return &v1alpha1.ServiceDataPlane{
		ObjectMeta: metav1.ObjectMeta{Name: s.planeName(), Finalizers: []string{v1alpha1.FinalizerRegistration}},
		Spec: v1alpha1.ServiceDataPlaneSpec{
			Source:          s.id,
			Isolation:       v1alpha1.IsolationTenantCluster,
			Connectivity:    v1alpha1.ConnectivityTenantNative,
			AllowedProjects: []string{s.Namespace},
		},
	}
}

// needsConfirmation reports whether the decision changes a registration, a grant's phase or
// finalizer, or a label. A change to conditions or reasons alone needs no uncached reads.
func (d decision) needsConfirmation(s observedState) bool {
	if d.remove || len(d.labels) > 0 || d.deliveries.Removes() {
		return true
	}
	for i, grant := range s.grants {
		if d.grants[i].Phase != grant.Status.Phase || d.record.BoundTo(grant.UID) != slices.Contains(grant.Finalizers, v1alpha1.FinalizerRegistration) {
			return true
		}
	}
	before, after := recordOf(s.plane).Registration, d.record.Registration
	before.Reason = after.Reason
	return !equality.Semantic.DeepEqual(before, after)
}
