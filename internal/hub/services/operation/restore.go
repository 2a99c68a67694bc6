package operation

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// preflightTimeout is how long the hub tries to read the source's recovery credential.
const preflightTimeout = 10 * time.Minute

// Restore is what is known about a restore's source and target.
type Restore struct {
	// Refused says why the request can never be met, and Waiting why it cannot yet.
	Refused, Waiting *refusal.Refusal
	Credential       observed.Presence
	// Target is the service that has the target's name, or nil.
	Target *v1alpha1.ManagedService
}

func checkRestore(in Inputs, _ *Operation, _ v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	return in.Restore.Refused
}

// restoreReady holds the operation in Preflight until the hub has read the recovery credential.
func restoreReady(in Inputs, o *Operation) *transition {
	switch reading := o.Status.Phase == v1alpha1.OperationPreflight; {
	case in.Restore.Waiting != nil:
		return wait(in.Restore.Waiting)
	case reading && in.Restore.Credential == observed.Present:
		return nil
	case reading && in.Restore.Credential == observed.Absent:
		return fail(v1alpha1.ReasonPreflightFailed, "The source's cluster no longer holds its recovery credential. The backup's status.recovery has what a restore by hand needs.")
	case reading && pastDeadline(o, in.Now):
		return fail(v1alpha1.ReasonPreflightFailed, "The hub could not read the recovery credential. Make the source's cluster reachable, and try again.")
	default:
		return to(v1alpha1.OperationPreflight, v1alpha1.ReasonPendingCommit, "The hub is reading the recovery credential from the source's cluster.")
	}
}

func restoreOutcome(in Inputs, o *Operation) *transition {
	target := in.Restore.Target
	if !MadeBy(o, target) || target.DeletionTimestamp != nil {
		return fail(v1alpha1.ReasonAdapterFailed, "The new service was deleted before the restore had finished.")
	}
	conditions := target.Status.Conditions
	engine := meta.FindStatusCondition(conditions, v1alpha1.ConditionEngineReady)
	switch phase := target.Status.Phase; {
	case meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionEngineReady):
		return succeed("The new service runs with the restored data.")
	case engine != nil && engine.Reason == string(protocol.ReasonRestoreFailing):
		return fail(v1alpha1.ReasonAdapterFailed, "The restore keeps failing, as it does for a targetTime after the last archived transaction. "+
			"See the service %s, and delete it under the policy Delete.", target.Name)
	case phase == v1alpha1.ServiceFailed || phase == v1alpha1.ServiceRetained || phase == v1alpha1.ServiceRejected:
		return fail(v1alpha1.ReasonAdapterFailed, "The service %s became %s before the restore had finished.", target.Name, phase)
	default:
		return nil
	}
}

// MadeBy reports whether the service, which may be nil, is the restore's own target.
func MadeBy(o *Operation, service *v1alpha1.ManagedService) bool {
	return service != nil && service.Spec.RestoreFrom != nil && service.Spec.RestoreFrom.Operation.UID == o.UID
}
