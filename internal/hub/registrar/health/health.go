// Package health derives a plane's conditions from what the connector observed.
// It is pure. Its messages are the hub's own text: from the tenant's cluster they
// quote only reasons of a closed set, versions, counts and a few node names.
package health

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Input is what the conditions are derived from.
type Input struct {
	// Stored supplies the result of a check that has no new result yet. Without it, a failover
	// or a rotated credential would take a healthy plane out of service.
	Stored v1alpha1.ServiceDataPlaneStatus
	Stage  Stage
	// Fault, if set, is why the hub has no connection to observe.
	Fault       *Fault
	Observation remote.PlaneObservation
	Inventory   Inventory
	Needs       Needs
}

// Stage is how far a registration has come.
type Stage int

const (
	// StageWaiting means that the hub has not called the cluster yet.
	StageWaiting Stage = iota
	// StageManaged means that the hub keeps the runner enrolled.
	StageManaged
	// StageEnded is Retired or PlaneLost.
	StageEnded
)

// Needs are what the catalog asks of a plane.
type Needs struct {
	// Bundles has an entry for each of the plane's families.
	Bundles map[string]v1alpha1.ServiceFamilyBundleSpec
	// Profile is nil if the plane has none that it may use.
	Profile *v1alpha1.ProviderProfileSpec
	// ObjectStores are the different endpoints in the plans of those families.
	ObjectStores []string
}

// Assessment is the outcome of all checks. Its conditions carry no times.
type Assessment struct {
	Conditions    []metav1.Condition
	ReadyFamilies []string
	Capabilities  []string
	RunnerVersion string
	// EngineOperators has the families whose operator's version is known, sorted.
	EngineOperators []v1alpha1.EngineOperator
	// Fit means that no check withholds placement from the plane as a whole.
	Fit bool
	// Unmet are the checks that leave no family able to take a service.
	Unmet []v1alpha1.Blocker
}

// Assess runs every check.
func Assess(in Input) Assessment {
	a := Assessment{RunnerVersion: in.Stored.RunnerVersion, EngineOperators: in.Stored.EngineOperators}
	a.set(in, v1alpha1.ConditionConnectorHealthy, in.connection())
	a.set(in, v1alpha1.ConditionEnrolled, in.installed(in.Observation.Enrolment, trustBundle))
	a.set(in, v1alpha1.ConditionRunnerStateProtected, in.installed(in.Observation.StateGuard, runnerStateGuard))
	a.set(in, v1alpha1.ConditionRunnerHeartbeatFresh, in.heartbeat())
	a.set(in, v1alpha1.ConditionBackupAdmissionReady, in.backupAdmission())
	a.assessReport(in)
	a.set(in, v1alpha1.ConditionCapacityInventoryReady, in.Inventory.recorded())
	a.set(in, v1alpha1.ConditionInstructionsVerified, in.Inventory.instructionsVerified())
	a.findBlockers(in)
	return a
}

// verdict is a condition without its type.
type verdict struct {
	status  metav1.ConditionStatus
	reason  string
	message string
}

// notCheckedYet is the verdict of a check whose answer is on its way.
var notCheckedYet = verdict{metav1.ConditionUnknown, "NotCheckedYet", "The check has no result yet."}

func passed(reason, message string) verdict {
	return verdict{metav1.ConditionTrue, reason, message}
}

func failed[R ~string](reason R, message string) verdict {
	return verdict{metav1.ConditionFalse, string(reason), message}
}

func unknown[R ~string](reason R, message string) verdict {
	return verdict{metav1.ConditionUnknown, string(reason), message}
}

func (a *Assessment) set(in Input, conditionType string, v verdict) {
	if stored := meta.FindStatusCondition(in.Stored.Conditions, conditionType); v == notCheckedYet && stored != nil && stored.Reason != reasonNotContacted {
		v = verdict{stored.Status, stored.Reason, stored.Message}
	}
	a.Conditions = append(a.Conditions, metav1.Condition{Type: conditionType, Status: v.status, Reason: v.reason, Message: v.message})
}

// A placementCheck keeps new services off the plane while its condition is not True.
type placementCheck struct {
	condition string
	scope     scope
	blocker   v1alpha1.Blocker
}

type scope int

const (
	// wholePlane makes the plane unfit.
	wholePlane scope = iota
	// runnerFamily withholds a family, and makes the plane unfit if none is left.
	runnerFamily
	// familyOnly withholds a family and nothing else.
	familyOnly
)

func newPlacementCheck(condition string, s scope, reason, hint string) placementCheck {
	return placementCheck{condition, s, v1alpha1.Blocker{Reason: reason, Hint: hint}}
}

// NodesReady, ObjectStoreReachable, BackupAdmissionReady and InstructionsVerified are not here: none withholds placement.
var placementChecks = []placementCheck{
	newPlacementCheck(v1alpha1.ConditionConnectorHealthy, wholePlane, "ConnectorUnhealthy",
		"The hub has no working connection to the cluster. Check that its API server runs."),
	newPlacementCheck(v1alpha1.ConditionEnrolled, wholePlane, "NotEnrolled",
		"The hub has not installed runner trust. Check that nothing in the cluster refuses ConfigMaps in kube-dc-service-runner."),
	newPlacementCheck(v1alpha1.ConditionRunnerStateProtected, wholePlane, "RunnerStateUnprotected",
		"The hub has not installed the runner-state guard. Check that nothing in the cluster refuses ValidatingAdmissionPolicies."),
	newPlacementCheck(v1alpha1.ConditionRunnerHeartbeatFresh, wholePlane, "RunnerSilent",
		"The runner is not reporting. "+checkRunner),
	newPlacementCheck(v1alpha1.ConditionBundleReady, runnerFamily, "RunnerOutdated",
		"The runner is not known to be new enough for the family. "+checkRunner),
	newPlacementCheck(v1alpha1.ConditionAdapterCoverage, runnerFamily, "AdapterMissing",
		"The runner is not known to carry the family's adapter. "+checkRunner),
	newPlacementCheck(v1alpha1.ConditionEgressReady, wholePlane, "EgressUnproven",
		"The workers have not reached the provider's image registry. Check the cluster's DNS, network policies and egress."),
	newPlacementCheck(v1alpha1.ConditionCapabilitiesDiscovered, wholePlane, "CapabilitiesUnknown",
		"The runner has not reported the cluster's storage classes. "+checkRunner),
	newPlacementCheck(v1alpha1.ConditionWorkerShapeQualified, wholePlane, "WorkersUnqualified",
		"The workers are not known to meet the provider's minimum of CPU and memory. Add larger workers, and remove small ones."),
	newPlacementCheck(v1alpha1.ConditionInClusterAPIHealthy, wholePlane, "InClusterAPIUnproven",
		"Pods have not reached the API server. "+checkEndpointSlice),
	newPlacementCheck(v1alpha1.ConditionFamilyAdmissionReady, familyOnly, "EngineOperatorNotReady",
		"The engine's operator has not admitted a trial create. "+checkOperator),
	newPlacementCheck(v1alpha1.ConditionCapacityInventoryReady, wholePlane, "InventoryMissing",
		"The hub has no inventory of the workers yet. "+checkRunner),
}

// Commands for the tenant's own cluster.
const (
	checkRunner        = "In the cluster, run: kubectl get pods -n kube-dc-service-runner"
	checkEndpointSlice = "In the cluster, run: kubectl get endpointslice kubernetes -n default"
	checkOperator      = "In the cluster, check the operator's pods, and the konnectivity agent that carries webhook calls."
)

func (a *Assessment) findBlockers(in Input) {
	a.Fit = true
	noFamilyLeft := len(in.Needs.Bundles) > 0 && len(a.ReadyFamilies) == 0
	for _, check := range placementChecks {
		if meta.IsStatusConditionTrue(a.Conditions, check.condition) || (check.scope != wholePlane && !noFamilyLeft) {
			continue
		}
		if c := meta.FindStatusCondition(a.Conditions, check.condition); c != nil && c.Reason == string(protocol.ReasonOperatorUnsuitable) {
			// The Project does not see a condition's message, and only the Project can mend this.
			check.blocker = v1alpha1.Blocker{Reason: c.Reason, Hint: c.Message}
		}
		a.Unmet = append(a.Unmet, check.blocker)
		a.Fit = a.Fit && check.scope == familyOnly
	}
	if noFamilyLeft && len(a.Unmet) == 0 {
		// The stored conditions are about other families than those wanted now.
		a.Unmet = []v1alpha1.Blocker{{Reason: "FamilyNotChecked", Hint: "The runner has not reported on the family yet. " + checkRunner}}
	}
}
