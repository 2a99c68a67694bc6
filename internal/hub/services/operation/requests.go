package operation

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A request asks the runner for something that happens once. It names its operation, and is in the deployment only while that is under way.

// HasRequests reports whether WithoutFinishedRequests could change the deployment.
func HasRequests(spec deployment.Spec) bool {
	return len(spec.BackupRequests) > 0 || spec.Replacement != nil || spec.Upgrade != nil || spec.Promotion != nil || spec.Restart != ""
}

// WithoutFinishedRequests returns the deployment without the requests whose operation has finished or is gone.
// A replacement and an upgrade are only withdrawn, because the runner may have started them.
func WithoutFinishedRequests(spec deployment.Spec, operations []*Operation) deployment.Spec {
	finished := func(uid types.UID) bool {
		return !slices.ContainsFunc(operations, func(o *Operation) bool { return o.UID == uid && underWay(o) })
	}
	spec.BackupRequests = slices.DeleteFunc(slices.Clone(spec.BackupRequests), finished)
	if spec.Promotion != nil && finished(spec.Promotion.Operation) {
		spec.Promotion = nil
	}
	if finished(spec.Restart) {
		spec.Restart = ""
	}
	if grant := spec.Replacement; grant != nil && finished(grant.Source.Operation.UID) {
		deployment.WithdrawReplacement(&spec)
	}
	if spec.Upgrade != nil && finished(spec.Upgrade.Operation) {
		deployment.WithdrawUpgrade(&spec)
	}
	return spec
}

// needs holds up an operation whose request the runner would ignore.
func (in Inputs) needs(feature protocol.Feature) *transition {
	switch engine := in.Runner.Engine; {
	case engine.Has(feature):
		return nil
	case engine == nil || engine.Ready.Reason == protocol.ReasonReadFailed:
		return wait(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The operation starts when the runner has reported on the engine."))
	case engine.UID == "":
		return reject(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The engine is not there (%s). See the service's condition EngineReady.", engine.Ready.Reason))
	default:
		return wait(refusal.New(v1alpha1.ReasonDataPlaneDegraded, "The cluster's runner cannot do this. The operation starts when that has been upgraded. Ask an operator."))
	}
}

// noEngineChange waits for a replacement or an upgrade that has outlived its operation.
func (in Inputs) noEngineChange() *transition {
	return wait(refusal.Unless(in.Deployment.Replacement == nil && in.Deployment.Upgrade == nil, v1alpha1.ReasonOperationConflict,
		"The operation starts when the runner has finished or dropped an earlier RestoreInPlace or MajorUpgrade."))
}
