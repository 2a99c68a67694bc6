package integration

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/servicehub/servicehub/internal/hub/registrar/delivery"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// runnerRig is the real runner in a cluster that the hub never contacts. The
// test plays the hub, and so can say things that the hub would not.
type runnerRig struct {
	*cluster
	key   ed25519.PrivateKey
	trust protocol.Trust
}

func newSigningKey(t *testing.T) ed25519.PrivateKey {
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	return key
}

func newRunnerRig(t *testing.T, runnerFlags ...string) *runnerRig {
	c := sharedEnv(t).newProject(t).newCluster(t, "db")
	c.Runner.SetArgs(append(c.Runner.Spec().Args, runnerFlags...))
	_, operatorLabel := delivery.OperatorLabels(family)
	selected := kube.Fields{"metadata": kube.Fields{"labels": kube.Fields{delivery.RunnerLabel: "1", operatorLabel: "1"}}}
	check(t, c.project.env.objects.Merge(t.Context(), crds.CAPICluster.New(c.Project, c.Name, nil), selected))
	eventually(t, "the runner has started", func() error { return expectEqual(true, c.Runner.Running()) })

	r := &runnerRig{cluster: c, key: newSigningKey(t)}
	r.trust = protocol.Trust{
		Audience: protocol.Audience{Plane: "dp-rig", Generation: 2}, Keys: []ed25519.PublicKey{protocol.PublicKey(r.key)},
		Config: protocol.Config{Families: []string{family}}, HeartbeatTimeout: 4 * time.Second,
	}
	r.put(t, protocol.Ref{Kind: protocol.KindTrust}, protocol.Encode(r.trust))
	return r
}

func (r *runnerRig) put(t *testing.T, ref protocol.Ref, payload string) {
	t.Helper()
	configMaps := r.tenant.kube.CoreV1().ConfigMaps(protocol.Namespace)
	_, err := configMaps.Update(t.Context(), ref.ConfigMap(payload), metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = configMaps.Create(t.Context(), ref.ConfigMap(payload), metav1.CreateOptions{})
	}
	check(t, err)
}

// runnerMessage returns a message in the cluster, or "" if there is none.
func (c *cluster) runnerMessage(t *testing.T, ref protocol.Ref) string {
	t.Helper()
	configMap, err := c.tenant.kube.CoreV1().ConfigMaps(protocol.Namespace).Get(t.Context(), ref.Name(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	check(t, err)
	return configMap.Data[protocol.PayloadKey]
}

// rigInstance is one instance, whose instructions the test signs.
type rigInstance struct {
	protocol.Instance
	t   *testing.T
	rig *runnerRig
}

func (r *runnerRig) newInstance(t *testing.T) *rigInstance {
	i := &rigInstance{protocol.Instance{UID: uuid.NewUUID(), Name: "orders", Namespace: uniqueName(t), Family: family}, t, r}
	_, err := r.tenant.kube.CoreV1().Secrets(protocol.Namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: i.ref(protocol.KindBackupKeys).ObjectMeta(),
		StringData: map[string]string{protocol.AccessKeyIDKey: "id", protocol.SecretAccessKeyKey: "secret"},
	}, metav1.CreateOptions{})
	check(t, err)
	return i
}

// runningInstance has revision 2 applied, which leaves an older one to replay.
func (r *runnerRig) runningInstance(t *testing.T) *rigInstance {
	i := r.newInstance(t)
	i.send(i.revision(2))
	i.awaitEngine("")
	return i
}

func (i *rigInstance) ref(kind protocol.Kind) protocol.Ref {
	return protocol.Ref{Kind: kind, Instance: i.UID}
}

// revision asks for as many GiB of storage as its sequence, to show which one is in force.
func (i *rigInstance) revision(sequence int64) protocol.Instruction {
	return protocol.Instruction{
		Action: protocol.ActionRevision, Sequence: sequence, Revision: sequence, Instance: i.Instance, Image: "postgresql:17.6",
		Size: protocol.Size{
			Instances: 1, CPU: resource.MustParse("1"), Memory: resource.MustParse("1Gi"),
			Storage: *resource.NewQuantity(sequence<<30, resource.BinarySI),
		},
		Backup: &protocol.Backup{Endpoint: "https://s3.example.com", Bucket: "backups", ArchiveName: string(i.UID), Schedule: "0 2 * * *"},
	}
}

func (i *rigInstance) ending(action protocol.Action, sequence int64) protocol.Instruction {
	return protocol.Instruction{Action: action, Sequence: sequence, Instance: i.Instance}
}

func (i *rigInstance) snapshotAndDelete(sequence int64) protocol.Instruction {
	grant := i.ending(protocol.ActionDelete, sequence)
	grant.FinalBackup = true
	return grant
}

func (i *rigInstance) send(instruction protocol.Instruction) {
	i.t.Helper()
	i.sendAs(i.rig.key, i.rig.trust.Audience, instruction)
}

func (i *rigInstance) sendAs(key ed25519.PrivateKey, audience protocol.Audience, instruction protocol.Instruction) {
	i.t.Helper()
	token, err := protocol.Sign(key, audience, instruction)
	check(i.t, err)
	i.rig.put(i.t, i.ref(protocol.KindInstruction), token)
}

func (i *rigInstance) await(what string, condition func(protocol.InstanceStatus) bool) (status protocol.InstanceStatus) {
	i.t.Helper()
	eventually(i.t, "the instance "+what, func() (err error) {
		payload := i.rig.runnerMessage(i.t, i.ref(protocol.KindStatus))
		if status, err = protocol.ParseInstanceStatus(payload); err != nil || !condition(status) {
			return errors.New("its status is " + payload)
		}
		return nil
	})
	return status
}

// awaitEngine waits for the engine to be not ready for a reason or, given none, to be ready.
func (i *rigInstance) awaitEngine(reason protocol.Reason) {
	i.t.Helper()
	i.await("has an engine with the reason "+string(reason), func(s protocol.InstanceStatus) bool {
		return s.Engine != nil && s.Engine.Ready.Reason == reason
	})
}

func (i *rigInstance) awaitRefusal(reason protocol.Reason) {
	i.t.Helper()
	i.await("is refused with "+string(reason), func(s protocol.InstanceStatus) bool { return s.Refused == reason })
}

func (i *rigInstance) awaitWaiting(reason protocol.Reason) {
	i.t.Helper()
	i.await("waits with "+string(reason), func(s protocol.InstanceStatus) bool { return s.Waiting == reason })
}

func (i *rigInstance) awaitReceipt(sequence int64, outcome protocol.Outcome, reason protocol.Reason) protocol.Receipt {
	i.t.Helper()
	receipt := *i.await("has a receipt", func(s protocol.InstanceStatus) bool { return s.Receipt != nil && s.Receipt.Sequence == sequence }).Receipt
	if receipt.Outcome != outcome || receipt.Reason != reason {
		i.t.Fatalf("the receipt is %+v, want %s with %s", receipt, outcome, reason)
	}
	return receipt
}

func (i *rigInstance) engine() *kube.Object {
	i.t.Helper()
	engine, err := i.rig.tenant.objects.Get(i.t.Context(), crds.PostgresCluster, i.Namespace, i.EngineName())
	check(i.t, err)
	return engine
}

// expectNamespace compares the namespace's phase, which is empty if it does not exist.
func (i *rigInstance) expectNamespace(want corev1.NamespacePhase) {
	i.t.Helper()
	namespace, err := i.rig.tenant.kube.CoreV1().Namespaces().Get(i.t.Context(), i.Namespace, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		check(i.t, err)
	}
	if namespace.Status.Phase != want {
		i.t.Fatalf("the namespace is %q, want %q", namespace.Status.Phase, want)
	}
}

// holdFinalBackup makes the Backup of a grant before the runner does, in a phase.
func (i *rigInstance) holdFinalBackup(sequence int64, phase string) {
	i.t.Helper()
	backup := crds.Backup.New(i.Namespace, fmt.Sprintf("%s-final-%d", i.EngineName(), sequence), kube.Fields{
		"spec": kube.Fields{"cluster": kube.Fields{"name": i.EngineName()}},
	})
	backup.SetAnnotations(map[string]string{"cnpg.io/reconciliationLoop": "disabled"})
	check(i.t, i.rig.tenant.objects.Ensure(i.t.Context(), backup))
	check(i.t, i.rig.tenant.objects.SetStatus(i.t.Context(), backup, kube.Fields{"phase": phase}))
}
