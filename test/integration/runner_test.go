package integration

import (
	"encoding/json"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	families "github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

func TestTheRunnerCarriesOutOnlyWhatIsSignedAndCurrent(t *testing.T) {
	t.Parallel()
	rig := newRunnerRig(t, "--final-backup-timeout=15s")
	// Parallel subtests would each take one of the few slots while they wait.
	var subtests sync.WaitGroup
	for name, test := range map[string]func(*testing.T, *runnerRig){
		"a revision makes a database that is backed up":      testRevisionMakesDatabase,
		"forged, foreign and old instructions are refused":   testRefusals,
		"a missing instruction destroys nothing":             testMissingInstruction,
		"a detach keeps the data and fences the instance":    testDetach,
		"a detach before any apply fences too":               testDetachBeforeApply,
		"a lost engine or namespace is not made again":       testLostInstance,
		"a stranger's namespace is neither used nor deleted": testForeignNamespace,
		"Destroyed waits until the namespace is gone":        testDestroyedWaits,
		"a final backup completes before the deletion":       testFinalBackup,
		"without its final backup an instance is retained":   testFinalBackupMissing,
		"a detach cancels a deletion that has not yet begun": testDetachCancels,
		"both backup methods restore and back up":            testBothBackupMethods,
		"new bucket keys reach a running instance":           testNewBucketKeys,
		"a new revision never has the old health":            testNoStaleHealth,
		"a healthy engine does not hide failing archiving":   testUsedArchive,
	} {
		subtests.Go(func() { t.Run(name, func(t *testing.T) { test(t, rig) }) })
	}
	subtests.Wait()
}

func testRevisionMakesDatabase(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	want := &protocol.Engine{
		Ready: protocol.Passed(), Connectivity: protocol.Passed(), Backup: protocol.Passed(),
		UID: i.engine().GetUID(), Version: "17.6", ReadyInstances: 1, Primary: 1, StorageBytes: 2 << 30, UsedPercent: 4,
		Replication: new(protocol.Failed(protocol.ReasonNoSynchronousStandby)), Drain: new(protocol.Failed(protocol.ReasonOnlyCopy)),
		Features: []protocol.Feature{protocol.FeaturePromote, protocol.FeatureRestart, protocol.FeatureHibernated, protocol.FeatureUpgrade},
	}
	i.await("is healthy", func(s protocol.InstanceStatus) bool { return expectEqual(want, s.Engine) == nil })
	schedule, err := rig.tenant.objects.Get(t.Context(), crds.ScheduledBackup, i.Namespace, i.EngineName())
	check(t, err)
	check(t, expectEqual("0 0 2 * * *", kube.String(schedule, "spec", "schedule")))
	keys, err := rig.tenant.kube.CoreV1().Secrets(i.Namespace).Get(t.Context(), families.BackupKeysSecret, metav1.GetOptions{})
	check(t, err)
	check(t, expectEqual("secret", string(keys.Data[protocol.SecretAccessKeyKey])))

	next := i.revision(3)
	next.Backup = nil
	i.send(next)
	i.await("has the next revision, without backups", func(s protocol.InstanceStatus) bool {
		return s.AppliedRevision == 3 && s.Engine.Backup.Reason == protocol.ReasonBackupDisabled
	})
	schedules, err := rig.tenant.objects.In(crds.ScheduledBackup, i.Namespace).List(t.Context(), metav1.ListOptions{})
	check(t, err)
	check(t, expectEqual(0, len(schedules.Items)))

	byHand := kube.Fields{"imageName": "postgresql:17.0", "storage": kube.Fields{"size": "99Gi"}}
	check(t, rig.tenant.objects.Merge(t.Context(), i.engine(), kube.Fields{"spec": byHand}))
	eventually(t, "the image is put back", func() error { return expectEqual(next.Image, kube.String(i.engine(), "spec", "imageName")) })
	check(t, expectEqual("99Gi", kube.String(i.engine(), "spec", "storage", "size")))
}

func testRefusals(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	grant := i.ending(protocol.ActionDelete, 9)
	unsigned, err := json.Marshal(grant)
	check(t, err)
	// Neighbours differ in their reason, so that each wait sees its own refusal.
	for _, step := range []struct {
		send func()
		want protocol.Reason
	}{
		{func() { i.sendAs(newSigningKey(t), rig.trust.Audience, grant) }, protocol.ReasonSignatureInvalid},
		{func() { i.sendAs(rig.key, protocol.Audience{Plane: "dp-other", Generation: 2}, grant) }, protocol.ReasonWrongAudience},
		{func() { i.sendAs(rig.key, protocol.Audience{Plane: "dp-rig", Generation: 1}, grant) }, protocol.ReasonEarlierGeneration},
		{func() { rig.put(t, i.ref(protocol.KindInstruction), string(unsigned)) }, protocol.ReasonSignatureInvalid},
		{func() { i.send(i.revision(1)) }, protocol.ReasonReplayed},
		{func() { i.send(i.revision(2)) }, ""},
	} {
		step.send()
		i.awaitRefusal(step.want)
		i.expectNamespace(corev1.NamespaceActive)
		check(t, expectEqual("2Gi", kube.String(i.engine(), "spec", "storage", "size")))
	}
}

func testMissingInstruction(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	check(t, rig.tenant.kube.CoreV1().ConfigMaps(protocol.Namespace).Delete(t.Context(), i.ref(protocol.KindInstruction).Name(), metav1.DeleteOptions{}))
	check(t, rig.tenant.objects.Annotate(t.Context(), i.engine(), "cnpg.io/hibernation", "on"))
	i.awaitEngine(protocol.ReasonHibernated)
	i.expectNamespace(corev1.NamespaceActive)
}

func testDetach(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	before := i.engine()
	i.send(i.ending(protocol.ActionDetach, 3))
	i.awaitReceipt(3, protocol.OutcomeRetained, protocol.ReasonDetached)
	i.send(i.revision(4))
	i.awaitRefusal(protocol.ReasonFenced)

	i.expectNamespace(corev1.NamespaceActive)
	check(t, expectEqual(before.GetUID(), i.engine().GetUID()))
	check(t, expectEqual(before.Object["spec"], i.engine().Object["spec"]))
	_, err := rig.tenant.kube.CoreV1().Secrets(i.Namespace).Get(t.Context(), families.BackupKeysSecret, metav1.GetOptions{})
	check(t, err)
}

func testDetachBeforeApply(t *testing.T, rig *runnerRig) {
	i := rig.newInstance(t)
	i.send(i.ending(protocol.ActionDetach, 2))
	i.awaitReceipt(2, protocol.OutcomeNothingApplied, protocol.ReasonNeverApplied)
	i.send(i.revision(1))
	i.awaitRefusal(protocol.ReasonFenced)
	i.expectNamespace("")
}

func testLostInstance(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	check(t, rig.tenant.objects.In(crds.PostgresCluster, i.Namespace).Delete(t.Context(), i.EngineName(), metav1.DeleteOptions{}))
	i.send(i.revision(3))
	i.awaitWaiting(protocol.ReasonEngineMissing)
	i.awaitEngine(protocol.ReasonEngineMissing)

	check(t, rig.tenant.kube.CoreV1().Namespaces().Delete(t.Context(), i.Namespace, metav1.DeleteOptions{}))
	i.awaitWaiting(protocol.ReasonNamespaceMissing)
	i.awaitEngine(protocol.ReasonNamespaceMissing)
	i.expectNamespace("")
}

func testForeignNamespace(t *testing.T, rig *runnerRig) {
	i := rig.newInstance(t)
	check(t, rig.tenant.objects.Ensure(t.Context(), kube.Core("Namespace").New("", i.Namespace, nil)))
	i.send(i.revision(1))
	i.awaitWaiting(protocol.ReasonNamespaceConflict)
	i.send(i.ending(protocol.ActionDelete, 2))
	i.awaitReceipt(2, protocol.OutcomeNothingApplied, protocol.ReasonNeverApplied)
	i.expectNamespace(corev1.NamespaceActive)
}

func testDestroyedWaits(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	engine := i.engine()
	setFinalizers := func(finalizers ...string) {
		check(t, rig.tenant.objects.Merge(t.Context(), engine, kube.Fields{"metadata": kube.Fields{"finalizers": finalizers}}))
	}
	setFinalizers("example.com/hold")
	i.send(i.ending(protocol.ActionDelete, 3))
	i.awaitWaiting(protocol.ReasonNamespaceTerminating)
	i.send(i.ending(protocol.ActionDetach, 4))
	i.await("has no receipt for a detach that came too late", func(s protocol.InstanceStatus) bool {
		return s.AcceptedSequence == 4 && s.Waiting == protocol.ReasonNamespaceTerminating && s.Receipt == nil
	})
	setFinalizers()
	i.awaitReceipt(4, protocol.OutcomeDestroyed, protocol.ReasonDeleted)
	i.expectNamespace("")
}

func testFinalBackup(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	i.send(i.snapshotAndDelete(3))
	if i.awaitReceipt(3, protocol.OutcomeDestroyed, protocol.ReasonDeleted).FinalBackupID == "" {
		t.Error("the receipt names no backup")
	}
	i.expectNamespace("")
}

func testFinalBackupMissing(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	i.holdFinalBackup(3, "failed")
	i.send(i.snapshotAndDelete(3))
	i.awaitReceipt(3, protocol.OutcomeRetained, protocol.ReasonFinalBackupFailed)

	i.holdFinalBackup(4, "walArchivingFailing")
	i.send(i.snapshotAndDelete(4))
	i.awaitReceipt(4, protocol.OutcomeRetained, protocol.ReasonFinalBackupTimedOut)
	i.expectNamespace(corev1.NamespaceActive)
}

func testDetachCancels(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	i.holdFinalBackup(3, "running")
	i.send(i.snapshotAndDelete(3))
	i.awaitWaiting(protocol.ReasonFinalBackupRunning)
	i.send(i.ending(protocol.ActionDetach, 4))
	i.awaitReceipt(4, protocol.OutcomeRetained, protocol.ReasonDetached)
	i.send(i.snapshotAndDelete(3))
	i.awaitRefusal(protocol.ReasonReplayed)
	i.expectNamespace(corev1.NamespaceActive)
}
