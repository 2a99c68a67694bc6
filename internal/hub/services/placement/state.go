package placement

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// State is one placement: its stored records, and what the hub has observed of its cluster.
type State struct {
	// Service is nil once it no longer exists. The other records are nil where there is none.
	Service     *v1alpha1.ManagedService
	Disposition *v1alpha1.ServiceDisposition
	Deployment  *v1alpha1.ServiceDeployment
	// Plane and its Profile are read only while the disposition is held.
	Plane   *v1alpha1.ServiceDataPlane
	Profile *v1alpha1.ProviderProfile
	// ProjectDeletedAt is when the service's namespace began to terminate.
	ProjectDeletedAt *time.Time

	// Watched means that the hub watches the cluster under the placement's binding,
	// and has read back its own instructions there in this term of leadership.
	Watched  bool
	Instance remote.InstanceObservation
	// Discovery is nil until the runner has reported the cluster's storage classes.
	Discovery *protocol.Discovery
	// OldRunner means that the runner has reported, without protocol.Report.Recovers.
	OldRunner bool
	Now       time.Time
}

// Held means that the placement holds its name and capacity.
func (s State) Held() bool {
	return s.Disposition != nil && s.Disposition.Status.Held()
}

// Active means that the placement has no outcome yet.
func (s State) Active() bool {
	return s.Disposition != nil && s.Disposition.Status.Outcome == v1alpha1.OutcomeActive
}

// Dispatched means that an instruction may have reached the cluster.
func (s State) Dispatched() bool {
	return s.Disposition != nil && s.Disposition.Status.DispatchedAt != nil
}

// Ending means that there is a cause to detach or destroy the instance.
func (s State) Ending() bool {
	return s.EndInputs().Cause() != ""
}

// Running means that the placement is dispatched and nothing is about to end it.
func (s State) Running() bool {
	return s.Active() && s.Dispatched() && s.Deployment != nil && s.Deployment.Spec.Deletion == nil && !s.Ending()
}

// TakesChanges means that an operation or a binding may change the deployment now.
func (s State) TakesChanges() bool {
	return s.Active() && s.Deployment != nil && s.Deployment.Spec.Deletion == nil && s.PlaneActive() && s.Watched && !s.Ending()
}

// TakesDeletionGrant means that the tenant has deleted the service, and that its cluster takes instructions.
func (s State) TakesDeletionGrant() bool {
	return s.EndInputs().Cause() == disposition.CauseServiceDeleted && s.PlaneActive() && s.Watched
}

// registrationOver means that the registration under which the service was placed has ended, so no receipt can come.
func (s State) registrationOver() bool {
	if s.Plane == nil {
		return true
	}
	registration := s.Plane.Status.Registration
	return registration.Generation != s.Disposition.Spec.Generation ||
		registration.Phase == v1alpha1.RegistrationRetired || registration.Phase == v1alpha1.RegistrationPlaneLost
}

// Retiring means that this registration is ending or over.
func (s State) Retiring() bool {
	return s.Held() && (s.registrationOver() || s.Plane.Status.Registration.Phase == v1alpha1.RegistrationRetiringHeld)
}

// PlaneActive means that this registration is in the phase Active.
func (s State) PlaneActive() bool {
	return s.Plane != nil && !s.Retiring() && s.Plane.Status.Registration.Phase == v1alpha1.RegistrationActive
}

// PlaneFails reports whether a condition of the plane is False.
func (s State) PlaneFails(condition string) bool {
	return s.Plane != nil && meta.IsStatusConditionFalse(s.Plane.Status.Conditions, condition)
}

// BackupAdmissionReady reports whether the plane, which may be nil, allows destruction and restores.
func BackupAdmissionReady(plane *v1alpha1.ServiceDataPlane) bool {
	return plane != nil && meta.IsStatusConditionTrue(plane.Status.Conditions, v1alpha1.ConditionBackupAdmissionReady)
}

// CanExpand reports whether both the provider profile and the cluster say that volumes of a class
// can grow. It asks both, because a size that the volumes cannot take can never be taken back.
func (s State) CanExpand(class string) bool {
	return s.ProviderClass(class).Expansion && s.Discovery != nil &&
		slices.Contains(s.Discovery.StorageClasses, protocol.StorageClass{Name: class, Expansion: true})
}

// ProviderClass returns what the provider profile says of a storage class. It is the zero value if that says nothing.
func (s State) ProviderClass(name string) v1alpha1.ProviderStorageClass {
	if s.Profile != nil {
		for _, class := range s.Profile.Spec.StorageClasses {
			if class.Name == name {
				return class
			}
		}
	}
	return v1alpha1.ProviderStorageClass{}
}

// EndInputs gathers what decides whether, and how, the placement ends.
func (s State) EndInputs() deployment.EndInputs {
	return deployment.EndInputs{
		Service:            s.Service,
		ProjectTerminating: s.ProjectDeletedAt != nil || (s.Plane != nil && s.Plane.Status.Registration.Reason == v1alpha1.ReasonProjectDeleting),
		Retiring:           s.Retiring(),
		PlaneActive:        s.PlaneActive(),
		Watched:            s.Watched,
		NoBackupAdmission:  !BackupAdmissionReady(s.Plane),
		Delivered:          s.Instance.Delivered,
	}
}

// Evidence gathers what is known about a held placement's outcome. source is about the bound cluster.
func (s State) Evidence(source observed.Presence) disposition.Evidence {
	evidence := disposition.Evidence{Cancelled: s.EndInputs().Cause(), Receipt: s.Instance.Status.Receipt, Source: source}
	if s.AbsenceIsFinal() {
		evidence.Namespace = s.Instance.Namespace
	}
	if s.Deployment != nil {
		evidence.Asked = s.Deployment.Spec.Deletion
	}
	switch {
	case s.registrationOver():
		evidence.Lost = disposition.CausePlaneLost
	case s.Dispatched() && s.Deployment == nil:
		evidence.Lost = disposition.CauseRecordLost
	}
	return evidence
}

// AbsenceIsFinal means that nothing can create the instance's namespace any more: the runner has fenced the instance,
// or has lost the hub's trust. Only then does setIntent ask the connector to read the namespace. The answer
// arrives in Instance.Namespace, for a later reconcile.
func (s State) AbsenceIsFinal() bool {
	switch s.Disposition.Status.Outcome {
	case v1alpha1.OutcomeRetained:
		return true
	case v1alpha1.OutcomeRemoteOutcomeUnknown:
		return s.Plane != nil && ptr.Deref(s.Plane.Status.Registration.RemoteRelease, v1alpha1.RemoteRelease{}).State == v1alpha1.RemoteReleaseReleased
	default:
		return s.Deployment != nil && s.Deployment.Spec.Deletion != nil && s.Instance.Status.Receipt != nil
	}
}
