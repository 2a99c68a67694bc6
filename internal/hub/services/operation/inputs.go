package operation

import (
	"time"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Inputs are what is known about an operation's service.
type Inputs struct {
	// Gone says why the service can never take an operation again.
	Gone *refusal.Refusal
	// Unavailable says why it takes none for now.
	Unavailable *refusal.Refusal
	// Plan is the one that the service is pinned to, or else the current one. For a RestoreToNew it is the target's. It is nil if there is none.
	Plan *v1alpha1.ManagedServicePlanSpec
	// Service is nil if it is gone.
	Service *v1alpha1.ManagedService
	// Deployment is nil unless the service is placed.
	Deployment *deployment.Spec
	// Runner is the zero value while its record cannot be read.
	Runner protocol.InstanceStatus
	// RecordedBackups are the keys of the published backups that have a ServiceBackup.
	RecordedBackups []string
	// StoreTrouble says why the bucket cannot be used.
	StoreTrouble *refusal.Refusal
	// Expands means that the provider and the cluster both say that the service's storage class can grow.
	Expands bool
	// Operations are all those on the service.
	Operations []*Operation
	// Pruned are the deleted operations that had this one's idempotency key. They are read only for a new operation.
	Pruned []accounting.PrunedOperation
	// Restore is filled for an operation that Restores.
	Restore Restore
	Now     time.Time
}

// InputsOf describes a placement. bucketClaim is the Project's claim for backups.
func InputsOf(s placement.State, plan *v1alpha1.ManagedServicePlanSpec, bucketClaim observed.Presence) Inputs {
	in := Inputs{Plan: plan, Service: s.Service, Runner: s.Instance.Status, Now: s.Now}
	switch {
	case s.Service == nil || s.Service.DeletionTimestamp != nil || s.ProjectDeletedAt != nil:
		in.Gone = refusal.New(v1alpha1.ReasonServiceIdentityChanged, "No service has this name and UID, or it is being deleted.")
	case s.Disposition != nil && (!s.Active() || s.Ending()):
		in.Gone = refusal.New(v1alpha1.ReasonDataPlaneRetired, "The service's placement has ended.")
	case s.Deployment == nil || !s.Dispatched():
		in.Unavailable = refusal.New(v1alpha1.ReasonServiceNotPlaced, "The operation starts when the service has been placed.")
	case s.Plane.Status.Registration.Phase == v1alpha1.RegistrationRevoking:
		in.Unavailable = refusal.New(v1alpha1.ReasonDataPlaneRevoking, "No operation starts while the cluster's consent is withdrawn.")
	case !s.PlaneActive() || !s.Watched || s.PlaneFails(v1alpha1.ConditionRunnerHeartbeatFresh):
		in.Unavailable = refusal.New(v1alpha1.ReasonDataPlaneDegraded, "The operation starts when the cluster and its runner answer. See: kubectl get dataplanes")
	case s.Discovery == nil:
		in.Unavailable = refusal.New(v1alpha1.ReasonDataPlaneDegraded, "The operation starts when the runner has reported on the cluster.")
	}
	if s.Deployment == nil || s.Plane == nil {
		return in
	}
	in.Deployment, in.Expands = &s.Deployment.Spec, s.CanExpand(s.Deployment.Spec.Configuration.Size.StorageClass)
	in.RecordedBackups = s.Deployment.Status.AcknowledgedBackups
	switch {
	case bucketClaim == observed.Absent || in.Deployment.Bucket == "":
		in.StoreTrouble = refusal.New(v1alpha1.ReasonBucketClaimMissing, "The Project's bucket claim is missing or not Bound.")
	case s.PlaneFails(v1alpha1.ConditionObjectStoreReachable):
		in.StoreTrouble = refusal.New(v1alpha1.ReasonBackupStoreUnreachable, "The cluster cannot reach the backup store.")
	}
	return in
}

// gone says why the operation's service can never take it, or is nil.
func (in Inputs) gone(o *Operation) *refusal.Refusal {
	switch {
	case o.Spec.ServiceUID == "":
		return refusal.New(v1alpha1.ReasonServiceNotFound, "The Project has no service %s. See: kubectl get managedservices", o.Spec.ServiceRef.Name)
	case ChangesService(o):
		return in.Gone
	default:
		return nil
	}
}

// ChangesService is false for an operation that only reads its service's backups.
func ChangesService(o *Operation) bool { return definitions[o.Spec.Type].changesService() }
