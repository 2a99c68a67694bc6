package operation

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	// preflightTimeout is how long the hub tries to read the keys of the backup's bucket.
	preflightTimeout = 10 * time.Minute
	// windowPatience is how long a restore waits for the runner's news of a transaction that has just been archived.
	windowPatience = 30 * time.Second
)

// Restore is what is known about a restore's source and target.
type Restore struct {
	// Refused says why the request can never be met, and Waiting why it cannot yet.
	Refused, Waiting *refusal.Refusal
	// KeysRead means that the hub has read the keys of the bucket that holds the backup.
	KeysRead bool
	// Target is the service that has the target's name, or nil.
	Target *v1alpha1.ManagedService

	// Source is what a RestoreInPlace restores, and SafetyBackup its own backup, once that is on record and can be restored.
	Source       *v1alpha1.RestoreSource
	SafetyBackup string
}

// RequestOf returns the point in its source's history that the operation asks for.
func RequestOf(o *Operation) backup.Request {
	if restore := o.Spec.Restore; restore != nil {
		return backup.Request{Ref: restore.BackupRef, Time: restore.TargetTime, AwaitsSource: restore.Target.Name == o.Spec.ServiceRef.Name, Field: "spec.restore"}
	}
	asked := parametersOf(o)
	return backup.Request{ID: asked.BackupID, Time: asked.TargetTime, Reverifies: o.Spec.Type == v1alpha1.OperationVerifyBackup, Field: "spec.parameters"}
}

// AwaitsWindow reports whether a time just past the recovery window is not yet a reason to refuse the operation.
func AwaitsWindow(o *Operation, point backup.Point, now time.Time) bool {
	source := point.Source.Disposition
	return point.Ahead && source != nil && source.Status.Outcome == v1alpha1.OutcomeActive && now.Sub(o.CreationTimestamp.Time) < windowPatience
}

func sourceOf(o *Operation, point backup.Point, image string) *v1alpha1.RestoreSource {
	record := point.Record
	return &v1alpha1.RestoreSource{
		Operation: v1alpha1.Incarnation{Name: o.Name, UID: o.UID},
		Backup:    v1alpha1.Incarnation{Name: record.Name, UID: record.UID},
		Service:   v1alpha1.Incarnation{Name: o.Spec.ServiceRef.Name, UID: o.Spec.ServiceUID},
		DataPlane: record.Spec.DataPlane, Endpoint: record.Status.Recovery.Endpoint, ArchivePath: record.Status.Recovery.ArchivePath,
		BucketClaimName: point.Source.ClaimName, BackupID: record.Status.Backup.ID, TargetTime: point.Time, Image: image,
	}
}

func checkRestore(in Inputs, _ *Operation, _ v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	return in.Restore.Refused
}

// restoreReady holds the operation in Preflight until the hub has read the bucket's keys.
func restoreReady(in Inputs, o *Operation) *transition {
	switch {
	case in.Restore.Waiting != nil:
		return wait(in.Restore.Waiting)
	case in.Restore.KeysRead:
		return nil
	case o.Status.Phase == v1alpha1.OperationPreflight && pastDeadline(o, in.Now):
		return fail(v1alpha1.ReasonPreflightFailed, "The hub could not read the keys of the backup's bucket. Check that the Project's bucket claim is Bound and has its Secret, and try again.")
	default:
		return to(v1alpha1.OperationPreflight, v1alpha1.ReasonPendingCommit, "The hub is reading the keys of the backup's bucket from the Project's bucket claim.")
	}
}

func restoreOutcome(in Inputs, o *Operation) *transition {
	target := in.Restore.Target
	if !MadeBy(o, target) || target.DeletionTimestamp != nil {
		return fail(v1alpha1.ReasonAdapterFailed, "The new service was deleted before the restore had finished.")
	}
	switch phase := target.Status.Phase; {
	case opened(target):
		return succeed("The new service runs with the restored data.")
	case restoreFails(target):
		return fail(v1alpha1.ReasonAdapterFailed, "The restore keeps failing. See the service %s, and delete it under the policy Delete.", target.Name)
	case phase == v1alpha1.ServiceFailed || phase == v1alpha1.ServiceRetained || phase == v1alpha1.ServiceRejected:
		return fail(v1alpha1.ReasonAdapterFailed, "The service %s became %s before the restore had finished.", target.Name, phase)
	default:
		return nil
	}
}

func opened(target *v1alpha1.ManagedService) bool {
	conditions := target.Status.Conditions
	return meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionEngineReady) && meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionConnectivityReady)
}

func restoreFails(target *v1alpha1.ManagedService) bool {
	engine := meta.FindStatusCondition(target.Status.Conditions, v1alpha1.ConditionEngineReady)
	return engine != nil && engine.Reason == string(protocol.ReasonRestoreFailing)
}

// MadeBy reports whether the service, which may be nil, is the restore's own target.
func MadeBy(o *Operation, service *v1alpha1.ManagedService) bool {
	return service != nil && service.Spec.RestoreFrom != nil && service.Spec.RestoreFrom.Operation.UID == o.UID
}
