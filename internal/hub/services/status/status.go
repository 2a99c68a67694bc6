// Package status derives a service's status from what was decided and observed.
// It is pure. The hub writes every message itself. From the tenant cluster it
// takes only reasons of a closed set, counts and checked identifiers.
package status

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Reasons that are no refusal: those of healthy conditions, and of states that end by themselves.
const (
	reasonAccepted    = "Accepted"
	reasonNotAccepted = "NotAccepted"
	reasonPlaced      = "Placed"
	reasonApplied     = "Applied"
	reasonApplying    = "Applying"
	reasonAvailable   = "Available"
	reasonObserved    = "Observed"
	reasonNotObserved = "NotObserved"
	reasonCurrent     = "CatalogCurrent"
	reasonInSync      = "InSync"
	reasonDeleting    = "Deleting"
)

// Input is what one reconcile has observed and decided.
type Input struct {
	placement.State
	Decisions
	// BucketClaim is the Project's claim for backups.
	BucketClaim observed.Presence
	Backups     backup.Summary
	// Operations are the service's, oldest first.
	Operations []*operation.Operation
}

// Decisions are what the controller has made of the service's spec.
type Decisions struct {
	// Refused says why the service is not placed, or why its spec is not the newest revision.
	Refused *refusal.Refusal
	// Satisfied means that the deployment is the one that the service's spec asks for, its size and WaitingParameters aside.
	Satisfied bool
	// FitsStatedSize means that the refused spec would be accepted at the size that it states.
	FitsStatedSize bool
	// WaitingParameters are the paths of the edited parameters that wait for the maintenance window.
	WaitingParameters []string
	// CatalogUpdate is nil while the deployment follows the current catalog.
	CatalogUpdate *v1alpha1.CatalogUpdate
	// AdoptionOutdated means that the adoption was asked for another revision than the plan has now.
	AdoptionOutdated bool
	// AdoptionAt is the start of the maintenance window that the adoption waits for. It is zero if it waits for none.
	AdoptionAt time.Time
	// GrowthRefused says why the volumes do not grow by themselves although they should.
	GrowthRefused *refusal.Refusal
	// DeletionBlocked says what a requested destruction waits for.
	DeletionBlocked *refusal.Refusal
}

// Derive returns the service's next status. Time alone changes only the next backup and the next maintenance window.
func Derive(in Input) v1alpha1.ManagedServiceStatus {
	b := &builder{Input: in, status: *in.Service.Status.DeepCopy()}
	b.status.ObservedGeneration, b.status.PendingMaintenance, b.status.CatalogUpdate = in.Service.Generation, nil, in.CatalogUpdate
	switch {
	case in.Active():
		b.placed()
		b.running()
	case in.Disposition != nil:
		b.placed()
		b.ended()
	case b.status.DataPlane == "":
		b.waiting()
	}
	if in.Service.DeletionTimestamp != nil {
		b.deleting()
	}
	b.status.OperationSummary = summarize(in.Operations)
	b.signalTools()
	return b.status
}

// ReconcileFailed returns the status of a service that the hub cannot work on.
func ReconcileFailed(service *v1alpha1.ManagedService, now time.Time) v1alpha1.ManagedServiceStatus {
	b := &builder{Input: Input{State: placement.State{Service: service, Now: now}}, status: *service.Status.DeepCopy()}
	why := refusal.New(v1alpha1.ReasonReconcileFailed, "The hub cannot work on this service, so its status may be out of date. Ask an operator to check the hub's alerts and log.")
	b.set(fails(v1alpha1.ConditionReady, why))
	if b.get(v1alpha1.ConditionStale) != nil {
		b.set(isTrue(v1alpha1.ConditionStale, why.Reason, why.Message))
	}
	if b.status.Phase == v1alpha1.ServiceReady {
		b.status.Phase = v1alpha1.ServiceDegraded
	}
	return b.status
}

var accepted = isTrue(v1alpha1.ConditionAccepted, reasonAccepted, "The plan accepts the spec.")

// Placeable returns the Accepted and Placed conditions of a service that would be placed on the cluster.
func Placeable(cluster string) []metav1.Condition {
	return []metav1.Condition{accepted, isTrue(v1alpha1.ConditionPlaced, reasonPlaced, "Cluster "+cluster+" has room for the service.")}
}

// Unplaced returns the Accepted and Placed conditions of a service that was refused.
func Unplaced(refused *refusal.Refusal) []metav1.Condition {
	if placement.RefusesAcceptance(refused) {
		return []metav1.Condition{fails(v1alpha1.ConditionAccepted, refused), unknown(v1alpha1.ConditionPlaced, reasonNotAccepted, "The service is not accepted.")}
	}
	return []metav1.Condition{accepted, fails(v1alpha1.ConditionPlaced, refused)}
}

type builder struct {
	Input
	status v1alpha1.ManagedServiceStatus
	// edits is the state of the size, or of the parameters that wait for the window.
	edits operation.EditProgress
}

func (b *builder) waiting() {
	if b.Refused == nil {
		return
	}
	for _, condition := range Unplaced(b.Refused) {
		b.set(condition)
	}
	b.set(fails(v1alpha1.ConditionReady, b.Refused))
	b.status.Phase = v1alpha1.ServicePending
	if placement.RefusesAcceptance(b.Refused) {
		b.status.Phase = v1alpha1.ServiceRejected
	}
}

func (b *builder) placed() {
	spec := b.Disposition.Spec
	b.status.DataPlane, b.status.Cluster, b.status.InstanceNamespace = spec.DataPlane, spec.Cluster.Name, spec.InstanceNamespace
	b.set(isTrue(v1alpha1.ConditionPlaced, reasonPlaced, "Placed on cluster "+spec.Cluster.Name+"."))
	if b.status.Backup = nil; b.Backups.Window != nil {
		b.status.Backup = &v1alpha1.ServiceRecovery{RecoveryWindow: *b.Backups.Window}
	}
}

// ended makes every condition about the instance Unknown, because the hub no longer watches it.
func (b *builder) ended() {
	outcome := b.Disposition.Status.Outcome
	wayBack := "Restore one of its backups with the operation RestoreToNew, or create another"
	if b.Disposition.Status.Unresolved() {
		wayBack = "To manage its instance again, delete it, which destroys nothing, and create it anew with the annotation " + v1alpha1.AnnotationAdopt + "=" + b.Disposition.Name
	}
	why := refusal.New(v1alpha1.ReasonDataPlaneRetired,
		"The placement has ended as %s, and the service is not placed again. %s; see: kubectl get disposition %s -o yaml", outcome, wayBack, b.Disposition.Name)
	for _, name := range []string{v1alpha1.ConditionReconciled, v1alpha1.ConditionEngineReady, v1alpha1.ConditionConnectivityReady, v1alpha1.ConditionBackupReady} {
		b.set(unknown(name, why.Reason, "The hub no longer manages the instance."))
	}
	for _, name := range []string{
		v1alpha1.ConditionReplicationReady, v1alpha1.ConditionStorageReady, v1alpha1.ConditionDrainable, v1alpha1.ConditionSizeInSync, v1alpha1.ConditionCatalogPinned,
	} {
		meta.RemoveStatusCondition(&b.status.Conditions, name)
	}
	b.set(isTrue(v1alpha1.ConditionStale, why.Reason, "The hub no longer watches the instance."))
	b.set(fails(v1alpha1.ConditionReady, why))
	delete(b.status.EngineDetails, detailNextBackup)
	for i := range b.status.Endpoints {
		b.status.Endpoints[i].Verification = v1alpha1.EndpointUnverified
	}

	b.status.Phase = v1alpha1.ServiceFailed
	if outcome == v1alpha1.OutcomeRetained || outcome == v1alpha1.OutcomeRemoteOutcomeUnknown {
		b.status.Phase = v1alpha1.ServiceRetained
	}
}

func (b *builder) deleting() {
	why := b.DeletionBlocked
	if why == nil {
		why = b.deletionProgress()
	}
	b.status.Phase = v1alpha1.ServiceDeleting
	b.set(fails(v1alpha1.ConditionReady, why))
}

func (b *builder) deletionProgress() *refusal.Refusal {
	switch {
	case b.Disposition != nil && b.Disposition.Status.Unresolved():
		return refusal.New(v1alpha1.ReasonRetained, "The instance may still run, unmanaged. See: kubectl get disposition %s -o yaml", b.Disposition.Name)
	case b.Deployment == nil || b.Deployment.Spec.Deletion == nil:
		return refusal.New(reasonDeleting, "The service is being deleted.")
	case !b.Watched && b.planeTrouble() != nil:
		return refusal.New(v1alpha1.ReasonDeletionBlocked,
			"The cluster does not answer, so the hub cannot learn what became of the instance. Restore access, or ask an operator to declare the plane lost.")
	case b.Instance.Status.Waiting != "":
		return refusal.New(reasonDeleting, "The runner is carrying out %s: %s.", b.Deployment.Spec.Deletion.Policy, b.Instance.Status.Waiting)
	default:
		return refusal.New(reasonDeleting, "Waiting for the runner's receipt of %s.", b.Deployment.Spec.Deletion.Policy)
	}
}

// set keeps the transition time of a condition whose status ends up as it was stored.
func (b *builder) set(condition metav1.Condition) {
	condition.ObservedGeneration = b.Service.Generation
	condition.LastTransitionTime = metav1.Time{Time: b.Now}
	if stored := meta.FindStatusCondition(b.Service.Status.Conditions, condition.Type); stored != nil && stored.Status == condition.Status {
		condition.LastTransitionTime = stored.LastTransitionTime
	}
	if current := b.get(condition.Type); current != nil {
		*current = condition
	} else {
		b.status.Conditions = append(b.status.Conditions, condition)
	}
}

func (b *builder) get(name string) *metav1.Condition {
	return meta.FindStatusCondition(b.status.Conditions, name)
}

func isTrue(name, reason, message string) metav1.Condition {
	return metav1.Condition{Type: name, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

func isFalse(name, reason, message string) metav1.Condition {
	return metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

func fails(name string, why *refusal.Refusal) metav1.Condition {
	return isFalse(name, why.Reason, why.Text())
}

func unknown(name, reason, message string) metav1.Condition {
	return metav1.Condition{Type: name, Status: metav1.ConditionUnknown, Reason: reason, Message: message}
}
