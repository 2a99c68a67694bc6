// Package lifecycle decides the registration of a data plane. It is pure: a
// record, observations and the time go in, and the next record comes out.
package lifecycle

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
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
	// Families are those that are annotated, granted and bundled. They stop changing when the consent is withdrawn.
	Families []string
}

// Inputs are everything that a decision depends on, apart from the record.
type Inputs struct {
	Now     time.Time
	Periods Periods
	Source  kubedc.Source
	// Grants name the plane's KdcCluster by name and UID.
	Grants []*v1alpha1.ServiceDataPlaneGrant
	Gate   Gate
	// Bundles are the families that the installation offers this plane.
	Bundles []string
	// Profile is the ProviderProfile that the plane may use; empty if there is none.
	Profile    string
	Placements Placements
	Connection Connection
	// Unmet are the checks that keep the plane from taking services.
	Unmet    []v1alpha1.Blocker
	Requests Requests
}

// Gate says whether --registrar and the preflight let registrations begin. The zero value is closed.
type Gate int

// The states of the gate.
const (
	GatePreflightFailed Gate = iota
	GateDisabled
	GateOpen
)

// Placements counts a plane's Active and unresolved dispositions, and its deployments.
type Placements struct {
	Active      int
	Unresolved  int
	Deployments int
	// Families are those of the deployments.
	Families []string
}

// Requests are what operators have asked of a plane.
type Requests struct {
	DeclareLost bool
	// AbandonRelease is the text of spec.abandonRemoteRelease. A different text is a new request.
	AbandonRelease string
	Delete         bool
}

// Connection is what the connection to the bound control plane has shown.
type Connection struct {
	State ConnectionState
	// KubeSystemUID identifies the cluster that answered.
	KubeSystemUID types.UID
	// ClaimedByOther means that another live plane is bound to that cluster or control plane.
	ClaimedByOther bool
	// Generation is the highest that the cluster claims to have served for this plane. The tenant can forge it.
	Generation int64
	// TrustedGeneration is the highest for which there is enough evidence to end running placements.
	TrustedGeneration int64
	// NotEnrolled means that the cluster has no trust bundle, and gets none while the grant is unconfirmed.
	NotEnrolled bool
	// Release is the progress of the remote release.
	Release v1alpha1.RemoteRelease
}

// ConnectionState is the state of a connection.
type ConnectionState int

const (
	// ConnectionUnknown means that the cluster has not answered yet, as after a failover. It changes no phase.
	ConnectionUnknown ConnectionState = iota
	// ConnectionDown means that the credential is missing or refused, or that the cluster is unreachable.
	ConnectionDown
	// ConnectionUp means that the cluster answers.
	ConnectionUp
)

// Live reports whether the plane is Bootstrapping, Active or Suspended: no withdrawal or end is recorded.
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

func (in Inputs) clusterGone() bool {
	return in.Source.Cluster.Presence == observed.Absent
}

func (in Inputs) clusterDeleting() bool {
	return in.Source.Cluster.Value.Deleting
}

func (in Inputs) optedIn() bool {
	return in.Source.Cluster.Value.OptIn == kubedc.OptInEnabled
}

// optedOut is not the opposite of optedIn: a cluster that cannot be read is neither.
func (in Inputs) optedOut() bool {
	return in.Source.Cluster.Presence == observed.Present && !in.optedIn()
}

func (in Inputs) projectEnding() bool {
	return in.Source.Project.Presence == observed.Absent || in.Source.Project.Value.DeletedAt != nil
}

// SourceReadable reports whether the Project and the KdcCluster are known to exist or not to.
func (in Inputs) SourceReadable() bool {
	return in.Source.Project.Presence != observed.Unreadable && in.Source.Cluster.Presence != observed.Unreadable
}

func (in Inputs) grant(uid types.UID) *v1alpha1.ServiceDataPlaneGrant {
	for _, grant := range in.Grants {
		if grant.UID == uid {
			return grant
		}
	}
	return nil
}

// bindingHolds reports whether the owner chain leads to the recorded objects.
func (in Inputs) bindingHolds(r Record) bool {
	chain := in.Source.Chain
	return r.Binding != nil && chain.Presence == observed.Present &&
		chain.Binding.Cluster == r.Binding.Cluster && chain.Binding.ControlPlane == r.Binding.ControlPlane
}

// incarnationChanged needs evidence of another cluster. A broken or unreadable owner chain is not enough.
func (in Inputs) incarnationChanged(r Record) bool {
	if r.Binding == nil {
		return false
	}
	bound := in.Source.Bound
	repointed := in.Source.Chain.Presence == observed.Present && !in.bindingHolds(r)
	return bound.Cluster == observed.Absent || bound.ControlPlane == observed.Absent || repointed || in.anotherClusterAnswers(r)
}

func (in Inputs) anotherClusterAnswers(r Record) bool {
	return r.Binding.KubeSystemUID != "" && in.Connection.KubeSystemUID != "" && in.Connection.KubeSystemUID != r.Binding.KubeSystemUID
}

func (in Inputs) controlPlaneGone(r Record) bool {
	return r.Binding != nil && in.Source.Bound.ControlPlane == observed.Absent
}

// commonFamilies keeps the annotation's sorted order.
func (in Inputs) commonFamilies(grant *v1alpha1.ServiceDataPlaneGrant) []string {
	return intersect(intersect(in.Source.Cluster.Value.Families, grant.Spec.Families), in.Bundles)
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
