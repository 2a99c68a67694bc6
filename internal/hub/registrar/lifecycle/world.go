// Package lifecycle decides the registration of a data plane. It is pure: a
// record, observations and the time go in, and the next record comes out.
package lifecycle

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Periods are the hub's settings for how long it waits.
type Periods struct {
	RevocationGrace time.Duration
	ReceiptWindow   time.Duration
	RetirementStall time.Duration
	RecordRetention time.Duration
}

// Record is what the registrar has decided about a plane so far.
type Record struct {
	v1alpha1.Registration
	// Families follow the annotation, the grant and the bundles until the consent ends.
	Families []string
}

// World is everything that a decision depends on, beside the record.
type World struct {
	Now     time.Time
	Periods Periods
	Source  kubedc.Source
	// Grants name the plane's KdcCluster by name and UID.
	Grants []*v1alpha1.ServiceDataPlaneGrant
	Gate   Gate
	// Bundles are the families that the installation offers this plane.
	Bundles []string
	// Profile is the ProviderProfile that the plane may use; empty if there is none.
	Profile  string
	Holdings Holdings
	Link     Link
	// Unmet are the checks that keep the plane from taking services.
	Unmet  []v1alpha1.Blocker
	Orders Orders
}

// Gate says whether registrations may begin. The zero value is closed.
type Gate int

// The states of the gate.
const (
	GatePreflightFailed Gate = iota
	GateDisabled
	GateOpen
)

// Holdings are the placements that a plane still answers for.
type Holdings struct {
	Active     int
	Unresolved int
	// Actions counts guard releases and restores, which need the cluster and hold nothing.
	Actions     int
	Deployments int
	// Families are those of the deployments.
	Families []string
}

// Orders are what operators have asked of a plane.
type Orders struct {
	DeclareLost bool
	// AbandonRelease is the operator's reason, which tells one order from the next.
	AbandonRelease string
	Delete         bool
}

// Link is what the connection to the bound control plane has shown.
type Link struct {
	State LinkState
	// KubeSystemUID identifies the cluster that answered.
	KubeSystemUID types.UID
	// Taken means that another live plane is bound to that cluster or control plane.
	Taken bool
	// Generation is the newest that the cluster's runner has served under this plane's name.
	Generation int64
	// Remembered is Generation, as far as it can be believed against a running registration.
	Remembered int64
	// NotEnrolled means that the cluster has no trust bundle, and gets none while the grant is unconfirmed.
	NotEnrolled bool
	// Release is how far the removal of the hub's objects has come.
	Release v1alpha1.RemoteRelease
}

// LinkState is the state of a connection.
type LinkState int

const (
	// LinkUnknown has had no answer yet, as after a change of leader. It changes no phase.
	LinkUnknown LinkState = iota
	// LinkDown has a credential that is missing, refused or gets no answer.
	LinkDown
	// LinkUp reaches the cluster.
	LinkUp
)

// Live reports whether the consent and the registration both stand.
func (r Record) Live() bool {
	return r.Phase == v1alpha1.RegistrationBootstrapping || r.Phase == v1alpha1.RegistrationActive || r.Phase == v1alpha1.RegistrationSuspended
}

// Ended reports whether the plane is Retired or PlaneLost.
func (r Record) Ended() bool {
	return r.Phase == v1alpha1.RegistrationRetired || r.Phase == v1alpha1.RegistrationPlaneLost
}

// ReleasePending reports whether the hub is still trying to remove its objects from the cluster.
func (r Record) ReleasePending() bool {
	return r.RemoteRelease != nil && r.RemoteRelease.State == v1alpha1.RemoteReleasePending
}

// BoundTo reports whether the grant backs the registration now.
func (r Record) BoundTo(grant types.UID) bool {
	return r.Live() && r.Grant != nil && r.Grant.UID == grant
}

func (r Record) awaitingGrant() bool {
	return r.Phase == v1alpha1.RegistrationBootstrapping && r.Grant == nil
}

func (r Record) everActive() bool {
	return r.Phase == v1alpha1.RegistrationActive || r.SuspendedFrom == v1alpha1.RegistrationActive
}

func (w World) clusterGone() bool {
	return w.Source.Cluster.Presence == observed.Absent
}

func (w World) clusterDeleting() bool {
	return w.Source.Cluster.Value.Deleting
}

func (w World) optedIn() bool {
	return w.Source.Cluster.Value.OptIn == kubedc.OptInEnabled
}

// optedOut is not the opposite of optedIn: a cluster that cannot be read is neither.
func (w World) optedOut() bool {
	return w.Source.Cluster.Presence == observed.Present && !w.optedIn()
}

func (w World) projectEnding() bool {
	return w.Source.Project.Presence == observed.Absent || w.Source.Project.Value.DeletedAt != nil
}

// SourceReadable reports whether the Project and the KdcCluster are known to exist or not to.
func (w World) SourceReadable() bool {
	return w.Source.Project.Presence != observed.Unreadable && w.Source.Cluster.Presence != observed.Unreadable
}

func (w World) grant(uid types.UID) *v1alpha1.ServiceDataPlaneGrant {
	for _, grant := range w.Grants {
		if grant.UID == uid {
			return grant
		}
	}
	return nil
}

// bindingHolds reports whether the owner chain leads to the recorded objects.
func (w World) bindingHolds(r Record) bool {
	chain := w.Source.Chain
	return r.Binding != nil && chain.Presence == observed.Present &&
		chain.Binding.Cluster == r.Binding.Cluster && chain.Binding.ControlPlane == r.Binding.ControlPlane
}

// incarnationChanged needs evidence: a chain that is merely broken or unreadable is none.
func (w World) incarnationChanged(r Record) bool {
	if r.Binding == nil {
		return false
	}
	bound := w.Source.Bound
	repointed := w.Source.Chain.Presence == observed.Present && !w.bindingHolds(r)
	return bound.Cluster == observed.Absent || bound.ControlPlane == observed.Absent || repointed || w.anotherClusterAnswers(r)
}

func (w World) anotherClusterAnswers(r Record) bool {
	return r.Binding.KubeSystemUID != "" && w.Link.KubeSystemUID != "" && w.Link.KubeSystemUID != r.Binding.KubeSystemUID
}

func (w World) controlPlaneGone(r Record) bool {
	return r.Binding != nil && w.Source.Bound.ControlPlane == observed.Absent
}

// commonFamilies keeps the annotation's sorted order.
func (w World) commonFamilies(grant *v1alpha1.ServiceDataPlaneGrant) []string {
	return intersect(intersect(w.Source.Cluster.Value.Families, grant.Spec.Families), w.Bundles)
}

func intersect(a, b []string) []string {
	var both []string
	for _, item := range a {
		if slices.Contains(b, item) {
			both = append(both, item)
		}
	}
	return both
}
