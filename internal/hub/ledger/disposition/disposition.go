// Package disposition is the state machine of a placement's outcome. It is pure:
// every transition is in Next.
package disposition

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Causes that the hub gives an outcome. A runner's receipt can add its own, from a closed set.
const (
	CausePlaced            = "Placed"
	CauseServiceDeleted    = "ServiceDeleted"
	CauseServiceVanished   = "ServiceVanished"
	CauseProjectDeleted    = v1alpha1.ReasonProjectDeleted
	CauseDataPlaneRetired  = v1alpha1.ReasonDataPlaneRetired
	CausePlaneLost         = "PlaneLost"
	CauseNamespaceAbsent   = "InstanceNamespaceAbsent"
	CauseClusterDeleted    = "ClusterDeleted"
	CauseOrphanReservation = "OrphanReservation"
	CauseRecordLost        = "RecordLost"
	CauseAdopted           = "Adopted"
)

// Event is something established about a placement.
type Event int

const (
	// Cancelled means that the hub no longer wants to dispatch it.
	Cancelled Event = iota + 1
	// NothingApplied is the runner's receipt that it never made the instance, and the hub's read of no namespace.
	NothingApplied
	// Detached is the runner's receipt that it fenced the instance and destroyed nothing.
	Detached
	// Deleted is the runner's receipt of a destruction, and the hub's read of no namespace.
	Deleted
	// NamespaceGone is the hub's read of no namespace, at a time when nothing could create it any more.
	NamespaceGone
	// SourceGone means that both bound objects of the cluster are gone.
	SourceGone
	// Lost means that no receipt can come any more.
	Lost
	// Adopted means that a Project admin has asked for the instance back, and that the hub has read its namespace.
	Adopted
)

// Next returns the outcome after an event, which is the current one if the event changes nothing.
func Next(status v1alpha1.ServiceDispositionStatus, event Event) v1alpha1.Outcome {
	switch {
	case !status.Held():
		// Final, or frozen by a resolution.
	case status.Unresolved():
		switch event {
		case NamespaceGone:
			return v1alpha1.OutcomeDestroyed
		case SourceGone:
			return v1alpha1.OutcomeSourceDestroyed
		case Adopted:
			return v1alpha1.OutcomeAdopted
		default: // Only evidence that the data is gone frees an unresolved disposition.
		}
	case status.DispatchedAt == nil:
		// Nothing was sent, and the write of this outcome beats any late attempt to mark it dispatched.
		if event == Cancelled || event == SourceGone || event == Lost {
			return v1alpha1.OutcomeWithdrawn
		}
	default:
		switch event {
		case NothingApplied:
			return v1alpha1.OutcomeWithdrawn
		case Detached:
			return v1alpha1.OutcomeRetained
		case Deleted:
			return v1alpha1.OutcomeDestroyed
		case SourceGone:
			return v1alpha1.OutcomeSourceDestroyed
		case Lost:
			return v1alpha1.OutcomeRemoteOutcomeUnknown
		case Cancelled, NamespaceGone, Adopted: // A dispatched placement ends only with a receipt, or with its cluster.
		}
	}
	return status.Outcome
}

// CollectableAt is when a released disposition may be deleted.
func CollectableAt(status v1alpha1.ServiceDispositionStatus, retention time.Duration) (time.Time, bool) {
	if handingOver := status.LastDeployment != nil; status.Held() || handingOver || status.OutcomeAt == nil {
		return time.Time{}, false
	}
	ended := status.OutcomeAt.Time
	if resolution := status.Resolution; resolution != nil && resolution.At.After(ended) {
		ended = resolution.At.Time
	}
	return ended.Add(retention), true
}

// Name is the name of a service's disposition and deployment. Being derived
// from the UID, it lets a service be placed only once.
func Name(service types.UID) string {
	digest := sha256.Sum256([]byte(service))
	return "disp-" + hex.EncodeToString(digest[:12])
}

// New returns the disposition of a placement.
func New(placement v1alpha1.ServiceDispositionSpec, outcome v1alpha1.Outcome, cause string, now time.Time) *v1alpha1.ServiceDisposition {
	return &v1alpha1.ServiceDisposition{
		ObjectMeta: metav1.ObjectMeta{Name: Name(placement.Service.UID)},
		Spec:       placement,
		Status:     v1alpha1.ServiceDispositionStatus{Outcome: outcome, Cause: cause, OutcomeAt: &metav1.Time{Time: now}},
	}
}

// Adopt returns the status of an unresolved disposition whose instance passes to a successor, which continues with the deployment.
func Adopt(status v1alpha1.ServiceDispositionStatus, successor v1alpha1.Successor, next v1alpha1.ServiceDeploymentSpec, now time.Time) v1alpha1.ServiceDispositionStatus {
	if outcome := Next(status, Adopted); outcome != status.Outcome {
		status.Outcome, status.Cause, status.OutcomeAt = outcome, CauseAdopted, &metav1.Time{Time: now}
		status.Successor, status.LastDeployment, status.NamespaceRelease = &successor, &next, nil
	}
	return status
}

// Successor returns the disposition that follows an Adopted one. Its instance exists, so it counts as dispatched from the start.
func Successor(adopted *v1alpha1.ServiceDisposition, reserved v1alpha1.ServiceSize, now time.Time) *v1alpha1.ServiceDisposition {
	placement := adopted.Spec
	placement.Predecessor = &v1alpha1.Predecessor{ServiceUID: placement.Service.UID, InstanceUID: placement.InstanceUID()}
	placement.Service.UID, placement.Generation = adopted.Status.Successor.ServiceUID, adopted.Status.Successor.Generation
	placement.Reserved, placement.Scratch = reserved, false
	d := New(placement, v1alpha1.OutcomeActive, CauseAdopted, now)
	d.Status.DispatchedAt = d.Status.OutcomeAt
	return d
}

// Forgotten returns the disposition of an instance that may run, and whose records a restore has lost.
func Forgotten(placement v1alpha1.ServiceDispositionSpec, now time.Time) *v1alpha1.ServiceDisposition {
	d := New(placement, v1alpha1.OutcomeRemoteOutcomeUnknown, v1alpha1.ReasonHubRestored, now)
	d.Status.DispatchedAt = d.Status.OutcomeAt
	return d
}
