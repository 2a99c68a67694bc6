package deployment

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// EndInputs are what decides whether, and how, a placement ends.
type EndInputs struct {
	// Service is nil when it has vanished.
	Service            *v1alpha1.ManagedService
	ProjectTerminating bool
	// Retiring means that the registration which the placement was made under is ending or over.
	Retiring bool
	// PlaneActive and Watched are those of placement.State.
	PlaneActive, Watched bool
	// NoBackupAdmission means that the plane's condition BackupAdmissionReady is not True.
	NoBackupAdmission bool
	// Delivered is the sequence of the instruction that the cluster is known to hold.
	Delivered int64
	// NoFinalBackup says why a final backup could not be taken or recorded now.
	NoFinalBackup *refusal.Refusal
}

// OrRetain ends each message about a destruction that waits.
const OrRetain = "or set spec.deletionPolicy to Retain to keep the data."

// AwaitsFinalBackup is true of a deletion grant that lets the runner take the final backup, and not yet destroy.
func AwaitsFinalBackup(spec Spec) bool {
	return spec.Deletion != nil && spec.Deletion.Policy == v1alpha1.DeletionSnapshotAndDelete && spec.Deletion.FinalBackup == ""
}

// Cause is why the placement must end, or empty while it goes on.
func (in EndInputs) Cause() string {
	switch {
	case in.ProjectTerminating:
		return disposition.CauseProjectDeleted
	case in.Retiring:
		return disposition.CauseDataPlaneRetired
	case in.Service == nil:
		return disposition.CauseServiceVanished
	case in.Service.DeletionTimestamp != nil:
		return disposition.CauseServiceDeleted
	default:
		return ""
	}
}

// End returns the deployment with its detach or deletion grant, if one is due.
// A refusal says what a requested destruction waits for.
func End(current Spec, in EndInputs, now time.Time) (Spec, *refusal.Refusal) {
	cause := in.Cause()
	if cause == "" || (current.Deletion != nil && !takesBackGrant(current, in)) {
		return current, nil
	}

	// Only a tenant's own request, on a live registration, can destroy.
	policy := v1alpha1.DeletionRetain
	if cause == disposition.CauseServiceDeleted {
		policy = in.Service.Spec.DeletionPolicy
	}
	if policy != v1alpha1.DeletionRetain {
		if blocked := destructionBlocked(current, in); blocked != nil {
			return current, blocked
		}
	}
	current.Deletion = &v1alpha1.DeploymentDeletion{Policy: policy, Cause: cause, At: metav1.Time{Time: now}}
	hasArchived := current.Bucket != "" && (current.Configuration.Backup != nil || current.ArchiveBreak != nil)
	current.Deletion.RemovesArchive = policy != v1alpha1.DeletionRetain && hasArchived
	current.Sequence++
	return current, nil
}

// takesBackGrant is true when the tenant asks for Retain after all, or the grant
// can no longer be delivered, or its final backup can no longer be recorded.
func takesBackGrant(current Spec, in EndInputs) bool {
	if current.Deletion.Policy == v1alpha1.DeletionRetain {
		return false
	}
	wantsRetain := in.Service != nil && in.Service.Spec.DeletionPolicy == v1alpha1.DeletionRetain
	neverRecorded := AwaitsFinalBackup(current) && in.Cause() != disposition.CauseServiceDeleted
	return wantsRetain || neverRecorded || (in.Retiring && in.Delivered < current.Sequence)
}

func destructionBlocked(current Spec, in EndInputs) *refusal.Refusal {
	service, policy := in.Service, in.Service.Spec.DeletionPolicy
	switch {
	case !slices.Contains(current.Catalog.Plan.AllowedDeletionPolicies, policy):
		return refusal.New(v1alpha1.ReasonDeletionBlocked, "The plan does not offer %s. Ask an operator, %s", policy, OrRetain)
	case policy == v1alpha1.DeletionDelete && service.Annotations[v1alpha1.AnnotationConfirmDelete] != service.Name:
		return refusal.New(v1alpha1.ReasonDeletionConfirmationNeeded,
			"To destroy the data, run: kubectl annotate managedservice %s -n %s --overwrite %s=%[1]s; %[4]s",
			service.Name, service.Namespace, v1alpha1.AnnotationConfirmDelete, OrRetain)
	case !in.PlaneActive || !in.Watched:
		return refusal.New(v1alpha1.ReasonDeletionBlocked,
			"Destroying needs an Active data plane and a cluster that answers. See kubectl get dataplanes, %s", OrRetain)
	case in.NoBackupAdmission:
		return refusal.New(v1alpha1.ReasonDeletionBlocked,
			"Destroying waits for the data plane's condition %s. See kubectl get dataplanes -o yaml, %s", v1alpha1.ConditionBackupAdmissionReady, OrRetain)
	default:
		return in.NoFinalBackup
	}
}
