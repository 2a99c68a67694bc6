package status

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// running describes a service whose disposition is Active.
func (b *builder) running() {
	if b.Deployment != nil && b.Dispatched() {
		b.observeEdits()
	}
	if b.Refused != nil && placement.RefusesAcceptance(b.Refused) {
		b.set(fails(v1alpha1.ConditionAccepted, b.Refused))
	} else {
		b.set(accepted)
	}
	if b.Deployment == nil || b.Disposition.Status.DispatchedAt == nil {
		b.status.Phase = v1alpha1.ServicePlacing
		b.set(fails(v1alpha1.ConditionReady, cmp.Or(b.planeTrouble(), b.Refused, refusal.New(reasonApplying, "The service is about to be dispatched."))))
		return
	}

	b.observeInstance()
	b.revisions()
	b.set(b.reconciled())
	b.set(b.stale())
	b.set(b.catalogPinned())
	b.status.PendingMaintenance = b.pendingMaintenance()

	why := cmp.Or(b.planeTrouble(), b.ownTrouble())
	b.status.Phase = phaseOf(why)
	passed := "The service passes every check."
	if b.onlyEditOutstanding() {
		passed = "The service passes every check, but has not taken on its last edit. The condition Reconciled says why."
	}
	b.set(why.Condition(v1alpha1.ConditionReady, reasonAvailable, passed))
}

func (b *builder) revisions() {
	b.status.AcceptedRevision, b.status.PlanRevision = b.Deployment.Spec.Revision, b.Deployment.Spec.Catalog.Plan.Revision
	b.status.EffectiveConfiguration = b.Deployment.Spec.Configuration.DeepCopy()
	if b.Satisfied && b.edits.State < operation.Deferred {
		b.status.AcceptedGeneration = b.Service.Generation
	}
	if b.status.AppliedRevision == b.status.AcceptedRevision {
		b.status.AppliedGeneration = b.status.AcceptedGeneration
	}
}

func (b *builder) reconciled() metav1.Condition {
	const name = v1alpha1.ConditionReconciled
	runner := b.Instance.Status
	switch {
	case b.Refused != nil:
		return fails(name, b.Refused)
	case runner.Engine != nil && runner.Engine.Ready.Reason == protocol.ReasonExtensionFailing:
		return fails(name, b.explain(protocol.ReasonExtensionFailing))
	case b.onlyEditOutstanding():
		return fails(name, b.edits.Why)
	case b.status.AppliedGeneration == b.Service.Generation && b.status.AppliedRevision == b.status.AcceptedRevision:
		return isTrue(name, reasonApplied, "The runner has applied the spec.")
	case b.Instance.DeliveryFailure != "":
		return fails(name, refusal.New(string(b.Instance.DeliveryFailure),
			"The hub cannot write its instruction. In the cluster, check the quotas and policies of namespace %s.", protocol.Namespace))
	case runner.Refused != "" || runner.Waiting != "":
		return fails(name, b.explain(cmp.Or(runner.Refused, runner.Waiting)))
	default:
		return isFalse(name, reasonApplying, "The newest spec has not been applied in the cluster yet.")
	}
}

// stale uses the plane's stored conditions and not the connection, so that a change of leader alone does not make a service stale.
func (b *builder) stale() metav1.Condition {
	const name, outdated = v1alpha1.ConditionStale, " What the status says of the instance may be out of date."
	switch {
	case b.PlaneFails(v1alpha1.ConditionConnectorHealthy):
		return isTrue(name, "ClusterUnreachable", "The hub cannot read the cluster."+outdated)
	case b.PlaneFails(v1alpha1.ConditionRunnerHeartbeatFresh):
		return isTrue(name, "RunnerSilent", "The runner has stopped reporting."+outdated)
	case b.Watched && b.Instance.StatusPresence != observed.Present && b.status.AppliedRevision > 0:
		return isTrue(name, "StatusUnreadable", "The runner's record of the instance is missing or damaged."+outdated)
	default:
		return isFalse(name, reasonObserved, "The hub watches the instance.")
	}
}

// degrading are the plane's conditions whose failure also reaches its running services.
// The others only withhold a family or a capability from new ones, or only report.
var degrading = []string{
	v1alpha1.ConditionConnectorHealthy, v1alpha1.ConditionEnrolled, v1alpha1.ConditionRunnerStateProtected,
	v1alpha1.ConditionRunnerHeartbeatFresh, v1alpha1.ConditionBundleReady, v1alpha1.ConditionAdapterCoverage,
	v1alpha1.ConditionEgressReady, v1alpha1.ConditionCapabilitiesDiscovered, v1alpha1.ConditionWorkerShapeQualified,
	v1alpha1.ConditionInClusterAPIHealthy,
}

func (b *builder) planeTrouble() *refusal.Refusal {
	see := "See: kubectl get dataplane " + b.status.DataPlane + " -o yaml"
	if b.Retiring() {
		return refusal.New(v1alpha1.ReasonDataPlaneRetired, "The cluster's registration is ending; the instance is detached and keeps its data. %s", see)
	}
	if registration := b.Plane.Status.Registration; registration.Phase == v1alpha1.RegistrationRevoking {
		return refusal.New(v1alpha1.ReasonDataPlaneRevoking,
			"The cluster's grant or opt-in was withdrawn. The instance keeps running, and is detached at the deadline unless a new grant comes. %s", see)
	}
	for _, check := range degrading {
		if b.PlaneFails(check) && !b.aboutOtherFamily(check) {
			return refusal.New(v1alpha1.ReasonDataPlaneDegraded, "The cluster fails the check %s. %s", check, see)
		}
	}
	if b.Plane.Status.Registration.Phase != v1alpha1.RegistrationActive {
		return refusal.New(v1alpha1.ReasonDataPlaneDegraded, "The cluster's data plane is %s. %s", b.Plane.Status.Registration.Phase, see)
	}
	return nil
}

// aboutOtherFamily reports whether a failing condition of the plane is one that each family passes or
// fails by itself, and the service's own family is not the one that fails it.
func (b *builder) aboutOtherFamily(check string) bool {
	if b.Deployment == nil || (check != v1alpha1.ConditionBundleReady && check != v1alpha1.ConditionAdapterCoverage) {
		return false
	}
	own := b.family().Name
	return slices.Contains(b.Plane.Status.ReadyFamilies, own) || !slices.Contains(b.Plane.Spec.Families, own)
}

// ownTrouble is the first of the service's own conditions that stands in the way of Ready.
func (b *builder) ownTrouble() *refusal.Refusal {
	for _, name := range []string{
		v1alpha1.ConditionAccepted, v1alpha1.ConditionReconciled, v1alpha1.ConditionEngineReady, v1alpha1.ConditionConnectivityReady,
		v1alpha1.ConditionReplicationReady, v1alpha1.ConditionStorageReady, v1alpha1.ConditionBackupReady,
	} {
		if condition := b.get(name); condition.Status != metav1.ConditionTrue && b.blocksReady(*condition) {
			return &refusal.Refusal{Reason: condition.Reason, Message: condition.Message}
		}
	}
	if stale := b.get(v1alpha1.ConditionStale); stale.Status == metav1.ConditionTrue {
		return &refusal.Refusal{Reason: stale.Reason, Message: stale.Message}
	}
	return nil
}

// blocksReady takes a condition that is not True.
func (b *builder) blocksReady(condition metav1.Condition) bool {
	switch condition.Type {
	case v1alpha1.ConditionAccepted, v1alpha1.ConditionReconciled:
		return !b.onlyEditOutstanding()
	case v1alpha1.ConditionReplicationReady:
		return condition.Status == metav1.ConditionFalse && condition.Reason != v1alpha1.ReasonNotReplicated
	case v1alpha1.ConditionStorageReady:
		return condition.Reason == string(protocol.ReasonDiskFull)
	case v1alpha1.ConditionBackupReady:
		return b.Deployment.Spec.Configuration.Backup != nil
	default:
		return true
	}
}

func phaseOf(notReady *refusal.Refusal) v1alpha1.ServicePhase {
	if notReady == nil {
		return v1alpha1.ServiceReady
	}
	switch protocol.Reason(notReady.Reason) {
	case reasonApplying, reasonNotObserved, protocol.ReasonProvisioning, protocol.ReasonUpdating, protocol.ReasonArchivingPending, protocol.ReasonBaseBackupPending,
		protocol.ReasonReplacingEngine, protocol.ReasonUpgrading:
		return v1alpha1.ServiceProvisioning
	case protocol.ReasonHibernated:
		return v1alpha1.ServiceHibernated
	case protocol.ReasonNamespaceMissing, protocol.ReasonEngineMissing:
		return v1alpha1.ServiceFailed
	default:
		return v1alpha1.ServiceDegraded
	}
}
