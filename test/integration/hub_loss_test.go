package integration

import (
	"cmp"
	"os"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/signing"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestAHubThatLostItsEtcdAndItsKeyCountsWhatItCannotVerify(t *testing.T) {
	t.Parallel()
	e := privateEnv(t)
	p, hub, operator := e.newProject(t), e.Hubs()[0], e.kubectl()
	c := p.activeCluster(t, "db")
	kept, dropped := p.readyService(t, "kept", "db"), p.readyService(t, "dropped", "db")
	c.awaitCondition(t, v1alpha1.ConditionInstructionsVerified, metav1.ConditionTrue, "")
	catalog := operator.run(t, "get", "providerprofiles,servicefamilybundles,managedserviceclasses,managedserviceplans,connectivityclasses", "-o=yaml")
	oldKey := operator.run(t, "get", "secret", signing.SecretName, "-n", sandbox.HubNamespace, `-o=jsonpath={.data.initial\.pem}`)

	hub.Stop()
	check(t, os.RemoveAll(e.dataDir()))
	check(t, e.kube.CoreV1().Secrets(sandbox.HubNamespace).Delete(t.Context(), signing.SecretName, metav1.DeleteOptions{}))
	check(t, hub.Start())
	check(t, e.AwaitHub(deadline(t)))
	operator.stdin(catalog).run(t, "create", "-f", "-")
	c.grant(t, "again")
	c.awaitCondition(t, v1alpha1.ConditionInstructionsVerified, metav1.ConditionFalse, v1alpha1.ReasonUnverifiableInstructions)
	c.awaitCPU(t, "24", "2")
	awaitMetrics(t, hub, samples{"planes_with_unverifiable_instructions": 1})
	p.readyService(t, "new", "db")
	c.awaitCPU(t, "24", "3")

	// The two ways out that the runbook gives.
	c.asRunner(t, "delete", "namespace", dropped.Status.InstanceNamespace)
	c.awaitCPU(t, "24", "2")
	operator.run(t, "patch", "secret", signing.SecretName, "-n", sandbox.HubNamespace, "--type=merge", "-p", `{"data":{"old.pem":"`+oldKey+`"}}`)
	p.awaitOutcomeOf(t, kept, v1alpha1.OutcomeRemoteOutcomeUnknown)
	c.awaitCondition(t, v1alpha1.ConditionInstructionsVerified, metav1.ConditionTrue, "")
	if !c.holdsInstanceOf(t, kept) {
		t.Error("the instance is gone")
	}
}

func TestARestoredHubRemovesNothingAndStaysOutOfAClusterThatItHadLeft(t *testing.T) {
	t.Parallel()
	d := newRestoreDrill(t, 0)
	check(t, d.RestartHub(deadline(t), "--revocation-grace=0s"))
	p := d.newProject(t)
	c, left := p.activeCluster(t, "db"), followRegistration(t, p.activeCluster(t, "left"))
	service, admin := p.readyService(t, "orders", "db"), p.kubectl(sandbox.Admin)
	snapshot := d.nextSnapshot(t)

	const edit = `{"spec":{"parameters":{"postgresql":{"parameters":{"work_mem":"8MB"}}}}}`
	admin.run(t, "patch", "managedservice", "orders", "--type=merge", "-p", edit)
	p.bind(t, "app", "orders", v1alpha1.RoleOwner, "default")
	p.awaitBinding(t, "app", v1alpha1.ReasonCredentialDelivered, 1)
	secret := func() string {
		return d.kubectl().as(c.Context()).run(t, "get", "secret", "app", "-n", "default", "-o=jsonpath={.metadata.uid} {.data}")
	}
	delivered := secret()
	left.deleteGrant(t, "left")
	left.remoteReleaseIs(t, v1alpha1.RemoteReleaseReleased)
	d.restore(t, snapshot)

	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReconciled, metav1.ConditionFalse, v1alpha1.ReasonHubRestored)
	// Once a later binding is delivered, the runner has acted on all that the restored hub has to say.
	p.bind(t, "later", "orders", v1alpha1.RoleReadonly, "default")
	p.awaitBinding(t, "later", v1alpha1.ReasonCredentialDelivered, 1)
	check(t, expectEqual(delivered, secret()))
	check(t, expectEqual("8MB", d.kubectl().as(c.Context()).run(t, "get", "clusters.postgresql.cnpg.io", "orders", "-n", service.Status.InstanceNamespace,
		"-o=jsonpath={.spec.postgresql.parameters.work_mem}")))

	admin.run(t, "patch", "managedservice", "orders", "--type=merge", "-p", edit)
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	p.bind(t, "app", "orders", v1alpha1.RoleReadonly, "default")
	p.awaitBinding(t, "app", v1alpha1.ReasonSecretConflict, 0)
	admin.run(t, "delete", "servicebinding", "app")
	p.bind(t, "app", "orders", v1alpha1.RoleOwner, "default")
	p.awaitBinding(t, "app", v1alpha1.ReasonCredentialDelivered, 1)
	check(t, expectEqual(delivered, secret()))
	admin.run(t, "delete", "servicebinding", "app")
	eventually(t, "the Secret goes with the binding that took it over", func() error {
		_, err := c.tenant.kube.CoreV1().Secrets("default").Get(t.Context(), "app", metav1.GetOptions{})
		return expectEqual(true, apierrors.IsNotFound(err))
	})

	plane := left.awaitCondition(t, v1alpha1.ConditionEnrolled, metav1.ConditionFalse, "GrantUnconfirmed")
	check(t, cmp.Or(expectEqual("", left.runnerMessage(t, protocol.Ref{Kind: protocol.KindTrust})), expectEqual(false, plane.Status.Ready)))
	check(t, expectEqual("GrantUnconfirmed", plane.Status.Blockers[0].Reason))
	admin.run(t, "label", "servicedataplanegrant/left", v1alpha1.LabelConfirmAfterRestore+"-")
	left.awaitCondition(t, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionTrue, "")
}
