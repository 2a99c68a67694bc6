package integration

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// faultEffects is everything that a failing check may change. Its zero value is
// a healthy plane, so a case lists all of its effects and proves that there are no others.
type faultEffects struct {
	// False maps each False check of the plane to its reason.
	False                map[string]string
	Suspended, NotReady  bool
	FamilyWithheld       bool
	ObjectStoreWithdrawn bool
	NoPlacement          bool
	// ServiceReady and ServiceBackup are the reasons of a running service's False conditions.
	ServiceReady, ServiceBackup string
	ServiceStale                bool
}

func degradedBy(condition, reason string) faultEffects {
	return faultEffects{False: map[string]string{condition: reason}, NotReady: true, NoPlacement: true, ServiceReady: v1alpha1.ReasonDataPlaneDegraded}
}

func reasonIfFalse(conditions []metav1.Condition, conditionType string) string {
	if meta.IsStatusConditionFalse(conditions, conditionType) {
		return meta.FindStatusCondition(conditions, conditionType).Reason
	}
	return ""
}

// awaitEffects looks at the plane, a dry-run placement and, if named, a service.
func (c *cluster) awaitEffects(t *testing.T, service string, want faultEffects) {
	t.Helper()
	c.awaitLastingEffects(t, service, want, 0)
}

// runnerResync is longer than the runner's period for checking everything, which is half the heartbeat
// timeout.
const runnerResync = 6 * time.Second

// awaitLastingEffects waits until the effects have held for the whole period.
func (c *cluster) awaitLastingEffects(t *testing.T, service string, want faultEffects, period time.Duration) {
	t.Helper()
	services := c.project.admin.hub.ManagedServices(c.Project)
	differed := time.Now()
	c.awaitPlane(t, "shows just the expected effects", func(plane *v1alpha1.ServiceDataPlane) error {
		trial, err := services.Create(t.Context(), c.project.newService("trial", c.Name), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return err
		}
		status := plane.Status
		got := faultEffects{
			Suspended:            status.Registration.Phase != v1alpha1.RegistrationActive,
			NotReady:             !status.Ready,
			FamilyWithheld:       !slices.Contains(status.ReadyFamilies, family),
			ObjectStoreWithdrawn: !slices.Contains(status.Capabilities, v1alpha1.CapabilityProjectObjectStore),
			NoPlacement:          meta.IsStatusConditionFalse(trial.Status.Conditions, v1alpha1.ConditionPlaced),
		}
		for _, condition := range status.Conditions {
			summary := condition.Type == v1alpha1.ConditionAcceptingPlacements || condition.Type == v1alpha1.ConditionRemoteReleasePending
			if condition.Status == metav1.ConditionFalse && !summary {
				if got.False == nil {
					got.False = map[string]string{}
				}
				got.False[condition.Type] = condition.Reason
			}
		}
		if service != "" {
			running, err := services.Get(t.Context(), service, metav1.GetOptions{})
			if err != nil {
				return err
			}
			got.ServiceReady = reasonIfFalse(running.Status.Conditions, v1alpha1.ConditionReady)
			got.ServiceBackup = reasonIfFalse(running.Status.Conditions, v1alpha1.ConditionBackupReady)
			got.ServiceStale = meta.IsStatusConditionTrue(running.Status.Conditions, v1alpha1.ConditionStale)
		}
		if err := expectEqual(want, got); err != nil {
			differed = time.Now()
			return err
		}
		if lasted := time.Since(differed); lasted < period {
			return fmt.Errorf("the effects have lasted only %s", lasted)
		}
		return nil
	})
}

type faultCase struct {
	// set causes the fault, or mends it.
	set  func(t *testing.T, c *cluster, broken bool)
	want faultEffects
}

func driveFaults(t *testing.T, cases map[string]faultCase) {
	p := sharedEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	p.readyService(t, "orders", c.Name)
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		if !t.Run(name, func(t *testing.T) {
			cases[name].set(t, c, true)
			c.awaitLastingEffects(t, "orders", cases[name].want, runnerResync)
			cases[name].set(t, c, false)
			c.awaitEffects(t, "orders", faultEffects{})
		}) {
			return // the cluster is still broken
		}
	}
}

func refusing(broken bool) network.Fault { return either(broken, network.Refuse, network.Healthy) }

func TestEachProbeHasItsStatedEffectAndNoOther(t *testing.T) {
	t.Parallel()
	driveFaults(t, map[string]faultCase{
		"egress": {
			func(_ *testing.T, c *cluster, broken bool) { c.SetEgressFault(refusing(broken)) },
			degradedBy(v1alpha1.ConditionEgressReady, "Unreachable"),
		},
		"in-cluster API": {
			func(_ *testing.T, c *cluster, broken bool) { c.SetInClusterAPIFault(refusing(broken)) },
			degradedBy(v1alpha1.ConditionInClusterAPIHealthy, "Unreachable"),
		},
		"object store": {
			func(_ *testing.T, c *cluster, broken bool) { c.SetObjectStoreFault(refusing(broken)) },
			faultEffects{ // the plan requires the capability, and Ready requires BackupReady
				False: map[string]string{v1alpha1.ConditionObjectStoreReachable: "Unreachable"}, ObjectStoreWithdrawn: true, NoPlacement: true,
				ServiceReady: v1alpha1.ReasonBackupStoreUnreachable, ServiceBackup: v1alpha1.ReasonBackupStoreUnreachable,
			},
		},
		"family admission": {
			func(_ *testing.T, c *cluster, broken bool) { c.Engine.SetWebhookBroken(broken) },
			faultEffects{False: map[string]string{v1alpha1.ConditionFamilyAdmissionReady: "WebhookUnreachable"}, FamilyWithheld: true, NoPlacement: true},
		},
	})
}

func setNodeStatus(t *testing.T, c *cluster, status kube.Fields, nodes ...string) {
	for _, name := range nodes {
		check(t, c.tenant.objects.SetStatus(t.Context(), kube.Core("Node").New("", name, nil), status))
	}
}

// renameRunnerResource takes a right from the runner's role, or gives it back.
func renameRunnerResource(resource string) func(*testing.T, *cluster, bool) {
	return func(t *testing.T, c *cluster, broken bool) {
		roles := c.tenant.kube.RbacV1().ClusterRoles()
		role, err := roles.Get(t.Context(), protocol.Namespace, metav1.GetOptions{})
		check(t, err)
		for _, rule := range role.Rules {
			if i := slices.Index(rule.Resources, either(broken, resource, "no-"+resource)); i >= 0 {
				rule.Resources[i] = either(broken, "no-"+resource, resource)
			}
		}
		_, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
		check(t, err)
	}
}

func TestEachCheckOfTheClusterHasItsStatedEffectAndNoOther(t *testing.T) {
	t.Parallel()
	driveFaults(t, map[string]faultCase{
		"a node is not ready": {
			func(t *testing.T, c *cluster, broken bool) {
				setNodeStatus(t, c, kube.Fields{"conditions": []kube.Fields{{"type": "Ready", "status": either(broken, "False", "True")}}}, "worker-1")
			},
			faultEffects{False: map[string]string{v1alpha1.ConditionNodesReady: "NodesNotReady"}},
		},
		"small workers": {
			func(t *testing.T, c *cluster, broken bool) {
				setNodeStatus(t, c, kube.Fields{"allocatable": kube.Fields{"cpu": either(broken, "2", "8")}}, "worker-1", "worker-2", "worker-3")
			},
			degradedBy(v1alpha1.ConditionWorkerShapeQualified, "WorkersTooSmall"),
		},
		"no discovery": {renameRunnerResource("storageclasses"), degradedBy(v1alpha1.ConditionCapabilitiesDiscovered, "ReadFailed")},
		"no inventory": {
			renameRunnerResource("nodes"),
			faultEffects{False: map[string]string{v1alpha1.ConditionCapacityInventoryReady: "InventoryMissing"}, NotReady: true, NoPlacement: true},
		},
		"no inventory, and no sight of the engine's pods": {
			renameRunnerResource("pods"),
			faultEffects{
				False:    map[string]string{v1alpha1.ConditionCapacityInventoryReady: "InventoryMissing", v1alpha1.ConditionFamilyAdmissionReady: "ReadFailed"},
				NotReady: true, NoPlacement: true, FamilyWithheld: true, ServiceReady: "ReadFailed", ServiceBackup: "ReadFailed",
			},
		},
	})
}

func TestSilenceDegradesServicesAndMarksThemStale(t *testing.T) {
	t.Parallel()
	silent := degradedBy(v1alpha1.ConditionRunnerHeartbeatFresh, "HeartbeatStale")
	silent.ServiceStale = true
	cutOff := silent
	cutOff.False = map[string]string{v1alpha1.ConditionConnectorHealthy: "Unreachable", v1alpha1.ConditionRunnerHeartbeatFresh: "HeartbeatStale"}
	cutOff.Suspended, cutOff.FamilyWithheld, cutOff.ObjectStoreWithdrawn = true, true, true
	driveFaults(t, map[string]faultCase{
		"the runner hangs": {
			func(t *testing.T, c *cluster, broken bool) {
				check(t, either(broken, c.Runner.Pause, c.Runner.Resume)())
			},
			silent,
		},
		"the cluster is cut off": {
			func(t *testing.T, c *cluster, broken bool) {
				check(t, c.SetNetworkFault(t.Context(), refusing(broken)))
			},
			cutOff,
		},
	})
}

func TestEachCheckOfTheInstallationHasItsStatedEffectAndNoOther(t *testing.T) {
	t.Parallel()
	m := sharedEnv(t).newProject(t).activeMock(t, "db")
	unfit := func(condition, reason string, familyWithheld bool) faultEffects {
		return faultEffects{False: map[string]string{condition: reason}, NotReady: true, NoPlacement: true, FamilyWithheld: familyWithheld}
	}
	trust := protocol.Ref{Kind: protocol.KindTrust}
	for _, c := range []struct {
		cause func()
		want  faultEffects
	}{
		{func() { m.editReports(func(r *protocol.Report) { r.RunnerVersion = "0.0.1" }) }, unfit(v1alpha1.ConditionBundleReady, "RunnerOutdated", true)},
		{func() { m.editReports(func(r *protocol.Report) { r.Families[0].AdapterVersion = 0 }) }, unfit(v1alpha1.ConditionAdapterCoverage, "AdapterMissing", true)},
		{func() {
			m.refuseWrites("/configmaps", "no")
			m.Put(trust, m.Payload(trust)+" ")
		}, unfit(v1alpha1.ConditionEnrolled, "WriteRefused", false)},
		{func() {
			m.refuseWrites("/validatingadmissionpolicybindings", "no")
			m.Remove("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/kube-dc-service-runner-state")
		}, unfit(v1alpha1.ConditionRunnerStateProtected, "WriteRefused", false)},
	} {
		c.cause()
		m.awaitEffects(t, "", c.want)
		m.Intercept(nil)
		m.editReports(func(*protocol.Report) {})
		m.awaitEffects(t, "", faultEffects{})
	}
}

func TestRetiredOutranksRevokingAndRevokingOutranksDegraded(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	m := p.activeMock(t, "db")
	p.createService(t, p.newService("orders", m.Name))
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionPlaced, metav1.ConditionTrue, "")

	m.editReports(func(r *protocol.Report) { r.Egress[0] = protocol.Failed(protocol.ReasonUnreachable) })
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDataPlaneDegraded)
	check(t, p.admin.hub.ServiceDataPlaneGrants(p.name).Delete(t.Context(), m.Name, metav1.DeleteOptions{}))
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDataPlaneRevoking)
	m.awaitCondition(t, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionFalse, v1alpha1.ReasonRegistrationNotActive)
	p.env.kubectl().run(t, "patch", "servicedataplane", m.planeName(), "--type=merge", "-p", `{"spec":{"declareLost":"a test"}}`)
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDataPlaneRetired)
	m.awaitCondition(t, v1alpha1.ConditionRunnerStateProtected, metav1.ConditionFalse, v1alpha1.ReasonInstallGated)
}
