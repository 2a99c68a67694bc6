package integration

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestEachDeletionPolicyEndsInTheRightOutcome(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	c := p.activeCluster(t, "db")
	admin, operator := p.kubectl(sandbox.Admin), e.kubectl()
	place := func(t *testing.T, name string, policy v1alpha1.DeletionPolicy) *v1alpha1.ManagedService {
		service := p.newService(name, "db")
		service.Spec.DeletionPolicy = policy
		p.createService(t, service)
		return p.awaitServiceCondition(t, name, v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	}
	remove := func(name string) []string { return []string{"delete", "--wait=false", "managedservice", name} }
	edit := func(name, spec string) []string {
		return []string{"patch", "managedservice", name, "--type=merge", "-p", `{"spec":` + spec + "}"}
	}

	t.Run("Delete waits for its confirmation", func(t *testing.T) {
		service := place(t, "doomed", v1alpha1.DeletionDelete)
		admin.run(t, edit("doomed", `{"deletionProtection":true}`)...)
		admin.fails(t, "spec.deletionProtection", remove("doomed")...)
		if at := admin.run(t, "get", "managedservice/doomed", "-o", "jsonpath={.metadata.deletionTimestamp}"); at != "" {
			t.Fatalf("the refused delete was parked at %s", at)
		}
		admin.run(t, edit("doomed", `{"deletionProtection":false}`)...)
		admin.warns(t, v1alpha1.ReasonDeletionConfirmationNeeded, remove("doomed")...)
		p.awaitServiceCondition(t, "doomed", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDeletionConfirmationNeeded)
		admin.fails(t, "metadata.finalizers", "patch", "managedservice/doomed", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		if !c.holdsInstanceOf(t, service) {
			t.Fatal("the instance went without a confirmation")
		}

		admin.run(t, "annotate", "managedservice/doomed", v1alpha1.AnnotationConfirmDelete+"=doomed")
		p.awaitServiceRemoved(t, "doomed")
		if shown := p.awaitOutcomeOf(t, service, v1alpha1.OutcomeDestroyed); shown.Status.Held || c.holdsInstanceOf(t, service) {
			t.Errorf("the instance or its hold remains: %+v", shown.Status)
		}
		c.awaitCPU(t, "24", "0")
	})

	t.Run("SnapshotAndDelete records its final backup", func(t *testing.T) {
		service := place(t, "saved", v1alpha1.DeletionSnapshotAndDelete)
		admin.run(t, remove("saved")...)
		shown := p.awaitOutcomeOf(t, service, v1alpha1.OutcomeDestroyed)
		if operator.run(t, "get", "servicedisposition", shown.Name, "-n", "kube-dc-services", "-o", "jsonpath={.status.finalBackupID}") == "" {
			t.Error("the disposition names no final backup")
		}
	})

	var successor *v1alpha1.ManagedService
	t.Run("Retain holds the name until the hub sees the namespace gone", func(t *testing.T) {
		service := place(t, "kept", v1alpha1.DeletionRetain)
		check(t, c.SetNetworkFault(t.Context(), network.Refuse))
		c.awaitPhase(t, v1alpha1.RegistrationSuspended)
		admin.warns(t, v1alpha1.ReasonRetained, remove("kept")...)
		p.awaitServiceCondition(t, "kept", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDeletionBlocked)
		admin.fails(t, "can only change to Retain", edit("kept", `{"deletionPolicy":"Delete"}`)...)
		check(t, c.SetNetworkFault(t.Context(), network.Healthy))

		shown := p.awaitOutcomeOf(t, service, v1alpha1.OutcomeRetained)
		last := shown.Status.Blockers[len(shown.Status.Blockers)-1]
		if !shown.Status.Held || !c.holdsInstanceOf(t, service) || !strings.Contains(last.Hint, "kubectl delete namespace "+service.Status.InstanceNamespace) {
			t.Errorf("the instance must stay, and the view say how to free it: %+v", shown.Status)
		}
		p.awaitServiceRemoved(t, "kept")
		p.createService(t, p.newService("kept", "db"))
		p.awaitServiceCondition(t, "kept", v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonPredecessorUnresolved)
		c.awaitCPU(t, "24", "1")

		eventually(t, "the tenant may delete the namespace", func() error {
			return c.tenant.kube.CoreV1().Namespaces().Delete(t.Context(), service.Status.InstanceNamespace, metav1.DeleteOptions{})
		})
		p.awaitOutcomeOf(t, service, v1alpha1.OutcomeDestroyed)
		successor = p.awaitServiceCondition(t, "kept", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	})
	if successor == nil {
		return
	}

	t.Run("only an operator resolves, once", func(t *testing.T) {
		name := p.awaitOutcomeOf(t, successor, v1alpha1.OutcomeActive).Name
		resolve := func(kind string) []string {
			return []string{"patch", "servicedisposition", name, "-n", "kube-dc-services", "--subresource=status", "--type", "merge", "-p",
				`{"status":{"resolution":{"kind":"` + kind + `","actor":"on call","reason":"agreed with the tenant","at":"2026-01-02T03:04:05Z"}}}`}
		}
		operator.fails(t, "declareLost", resolve("AcceptedUnresolved")...)
		admin.run(t, remove("kept")...)
		p.awaitOutcomeOf(t, successor, v1alpha1.OutcomeRetained)
		admin.fails(t, "Forbidden", resolve("AcceptedUnresolved")...)
		operator.fails(t, "only the hub", "delete", "servicedisposition", name, "-n", "kube-dc-services")
		operator.fails(t, "only the hub", "patch", "servicedisposition", name, "-n", "kube-dc-services", "--subresource=status", "--type=merge",
			"-p", `{"status":{"outcome":"Destroyed"}}`)

		sender := operator.run(t, append(resolve("AcceptedUnresolved"), "-o", "jsonpath={.status.resolution.authenticatedUser}")...)
		if me := operator.run(t, "auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"); sender != me {
			t.Errorf("the resolution is from %q, want %q", sender, me)
		}
		operator.fails(t, "set once", resolve("ConfirmedDestroyed")...)
		c.awaitCPU(t, "24", "0")
		if shown := p.awaitOutcomeOf(t, successor, v1alpha1.OutcomeRetained); shown.Status.Held || !c.holdsInstanceOf(t, successor) {
			t.Errorf("a resolution must release the hold and leave the instance: %+v", shown.Status)
		}
	})

	t.Run("a revoking plane destroys nothing, and the cluster's end releases all", func(t *testing.T) {
		running, held := place(t, "running", v1alpha1.DeletionRetain), place(t, "held", v1alpha1.DeletionSnapshotAndDelete)
		admin.run(t, "delete", "servicedataplanegrant/db")
		c.awaitPhase(t, v1alpha1.RegistrationRevoking)
		admin.run(t, remove("held")...)
		p.awaitServiceCondition(t, "held", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDeletionBlocked)
		admin.run(t, edit("held", `{"deletionPolicy":"Retain"}`)...)
		p.awaitOutcomeOf(t, held, v1alpha1.OutcomeRetained)
		if !c.holdsInstanceOf(t, held) {
			t.Error("the instance was destroyed")
		}

		admin.run(t, "delete", "kdccluster/db")
		p.awaitOutcomeOf(t, running, v1alpha1.OutcomeSourceDestroyed)
		p.awaitOutcomeOf(t, held, v1alpha1.OutcomeSourceDestroyed)
		p.awaitOutcomeOf(t, successor, v1alpha1.OutcomeRetained)
		p.awaitServiceCondition(t, "running", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDataPlaneRetired)
	})
}
