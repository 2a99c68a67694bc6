package operation

import (
	"cmp"
	"slices"
	"time"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Switchover and Failover both promote a standby. They differ in what they need of the old primary.

func membersOf(spec deployment.Spec) protocol.Instance {
	return protocol.Instance{Name: spec.Service.Name}
}

// askedOrdinal is 0 if the operation names no instance of the service.
func askedOrdinal(spec deployment.Spec, o *Operation) int32 {
	return membersOf(spec).Ordinal(parametersOf(o).TargetInstance)
}

func applyPromotion(spec *deployment.Spec, o *Operation, _ time.Time) {
	if !promotes(*spec, o) {
		spec.Promotion = &v1alpha1.Promotion{Operation: o.UID, Target: askedOrdinal(*spec, o), Forced: o.Spec.Type == v1alpha1.OperationFailover}
	}
}

func promotes(spec deployment.Spec, o *Operation) bool {
	return spec.Promotion != nil && spec.Promotion.Operation == o.UID
}

// proceedWithPromotion names the primary to replace. If the engine fails over by itself meanwhile, the runner then does not do so again.
func proceedWithPromotion(in Inputs, o *Operation) deployment.Spec {
	next := *in.Deployment.DeepCopy()
	if engine := in.Runner.Engine; promotes(next, o) && next.Promotion.From == 0 && engine != nil {
		next.Promotion.From = engine.Primary
	}
	return deployment.Numbered(*in.Deployment, next)
}

func checkPromotion(in Inputs, o *Operation, config v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	target, engine := askedOrdinal(*in.Deployment, o), in.Runner.Engine
	return refusal.All(
		refusal.Unless(config.Size.Instances > 1, v1alpha1.ReasonNoReplica, "The service has one instance, and so no standby to promote."),
		refusal.Unless(target > 0 || parametersOf(o).TargetInstance == "", v1alpha1.ReasonInvalidParameters,
			"spec.parameters.targetInstance must name an instance of the service, such as %s. Leave it out to have one chosen.", membersOf(*in.Deployment).MemberName(2)),
		refusal.Unless(target == 0 || engine == nil || engine.Primary != target, v1alpha1.ReasonNoChange,
			"That instance is the primary already; see the service's status.engineDetails.currentPrimary."),
	)
}

func switchoverReady(in Inputs, o *Operation) *transition {
	replication := in.Runner.Engine.Replication
	if deployment.Replication(*in.Deployment).SynchronousStandbys > 0 && replication != nil && !replication.OK {
		return reject(refusal.New(v1alpha1.ReasonClusterNotHealthy, "A standby may lack the newest writes. See the service's condition ReplicationReady."))
	}
	return promotionReady(in, o)
}

func promotionReady(in Inputs, o *Operation) *transition {
	if t := in.needs(protocol.FeaturePromote); t != nil {
		return t
	}
	engine, target := in.Runner.Engine, askedOrdinal(*in.Deployment, o)
	var names []string
	for _, ordinal := range engine.Standbys {
		names = append(names, membersOf(*in.Deployment).MemberName(ordinal))
	}
	return reject(cmp.Or(
		refusal.Unless(len(names) > 0, v1alpha1.ReasonNoReplica, "No standby is running. See the service's condition EngineReady."),
		refusal.Unless(target == 0 || slices.Contains(engine.Standbys, target), v1alpha1.ReasonNoReplica,
			"spec.parameters.targetInstance must be one of the running standbys, %v.", names),
	))
}

func promotionOutcome(in Inputs, o *Operation) *transition {
	engine := in.Runner.Engine
	if !promotes(*in.Deployment, o) {
		return fail(v1alpha1.ReasonSuperseded, "A Failover or a RestoreInPlace took the place of this operation before it had finished.")
	}
	if engine == nil || engine.Promotion.Operation != o.UID {
		return nil
	}
	primary := membersOf(*in.Deployment).MemberName(engine.Primary)
	switch promotion := engine.Promotion; {
	case promotion.Target == 0:
		return fail(v1alpha1.ReasonNoReplica, "No standby was fit to be promoted when the request reached the cluster, so nothing has changed.")
	case !promotion.Ended || !engine.Connectivity.OK:
		return nil
	case engine.Primary != promotion.Target:
		return fail(v1alpha1.ReasonAdapterFailed, "The chosen standby did not stay the primary. The primary is %s.", primary)
	// After a Failover the old primary may never come back.
	case !in.Deployment.Promotion.Forced && (!engine.Ready.OK || len(engine.Standbys) < int(engine.ReadyInstances)-1):
		return nil
	}
	return succeed("The primary is now " + primary + ".")
}
