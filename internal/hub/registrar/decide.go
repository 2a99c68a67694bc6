package registrar

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/registrar/health"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// decision is what one snapshot calls for.
type decision struct {
	world  lifecycle.World
	record lifecycle.Record
	// plane is the plane as it should be; nil if there should be none yet.
	plane  *v1alpha1.ServiceDataPlane
	remove bool
	// conditions are the types of the plane's conditions that the registrar owns.
	conditions []string
	// labels are the families to select the CAPI Cluster for.
	labels []string
	// grants has a status for each of the snapshot's grants.
	grants      []v1alpha1.ServiceDataPlaneGrantStatus
	observation remote.PlaneObservation
}

func (r *registrar) decide(s snapshot, memo *memo) decision {
	stored := recordOf(s.plane)
	d := decision{world: lifecycle.World{
		Now:      time.Now(),
		Periods:  lifecycle.Periods{RevocationGrace: r.RevocationGrace, ReceiptWindow: r.ReceiptWindow, RetirementStall: r.RetirementStall, RecordRetention: r.RecordRetention},
		Source:   s.source,
		Grants:   s.grants,
		Gate:     r.gate(s),
		Bundles:  offeredFamilies(r.Cache.Bundles.List(), stored),
		Holdings: s.holdings,
	}}
	switch {
	case s.plane != nil:
		d.plane = s.plane.DeepCopy()
	case s.other == nil && d.world.Gate == lifecycle.GateOpen && lifecycle.WantsPlane(d.world):
		d.plane = newPlane(s)
	default:
		if s.other == nil || clusterOfPlane(s.other) == s.cluster {
			r.Connector.RemovePlane(s.planeName())
		}
		d.grants = lifecycle.GrantStatuses(lifecycle.Standing{}, d.world)
		return d
	}
	r.decidePlane(&d, s, memo)

	standing := lifecycle.Standing{Record: d.record, Name: d.plane.Name, Ready: d.plane.Status.Ready}
	if s.source.Project.Presence == observed.Absent {
		// Any grant here is in a later Project of the same name, which must learn nothing of the plane.
		standing = lifecycle.Standing{}
	}
	d.grants = lifecycle.GrantStatuses(standing, d.world)
	return d
}

func (r *registrar) decidePlane(d *decision, s snapshot, memo *memo) {
	stored := recordOf(s.plane)
	profile := chooseProfile(r.Cache.Profiles.List(), stored, s.source)
	input := health.Input{Stored: d.plane.Status, Stage: stageOf(stored), Needs: r.needs(stored, profile)}
	input.Observation, input.Fault = r.connect(s, stored, input.Needs, memo)
	assessment := health.Assess(input)

	w := &d.world
	w.Orders = lifecycle.Orders{
		DeclareLost:    d.plane.Spec.DeclareLost != "",
		AbandonRelease: d.plane.Spec.AbandonRemoteRelease,
		Delete:         d.plane.DeletionTimestamp != nil,
	}
	if profile != nil {
		w.Profile = profile.Name
	}
	w.Link = r.link(s, stored, input)
	w.Unmet = assessment.Unmet
	d.record = lifecycle.Step(stored, *w)

	// The status describes the new record. The next pass brings the connection in line with it.
	input.Stage, input.Needs = stageOf(d.record), r.needs(d.record, profile)
	if d.record.Generation != stored.Generation {
		input.Observation, input.Fault = remote.PlaneObservation{}, nil
	} else if !slices.Equal(d.record.Families, stored.Families) {
		input.Observation.Report, input.Observation.ReportHealth = nil, remote.Health{}
	}
	if d.record.Grant != nil && d.record.Live() && input.Fault == nil && (d.record.Binding == nil || s.source.Chain.Presence == observed.Absent) {
		input.Fault = health.ChainFault(s.source.Chain)
	}
	assessment = health.Assess(input)
	w.Unmet = assessment.Unmet

	d.observation = input.Observation
	d.remove = lifecycle.Removable(d.record, *w)
	d.labels = lifecycle.Labels(d.record, *w)
	fillSpec(&d.plane.Spec, d.record, profile, s.source.Chain.Provider)
	fillStatus(d, assessment)
}

func (r *registrar) gate(s snapshot) lifecycle.Gate {
	switch {
	case !r.Enabled:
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
	case record.Contacts():
		return health.StageManaged
	default:
		return health.StageWaiting
	}
}

func newPlane(s snapshot) *v1alpha1.ServiceDataPlane {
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

// needsConfirmation reports whether the decision does more than describe the plane.
func (d decision) needsConfirmation(s snapshot) bool {
	if d.remove || len(d.labels) > 0 {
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
