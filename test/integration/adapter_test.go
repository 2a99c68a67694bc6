package integration

import (
	"errors"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func (i *rigInstance) deliverKeys(secret string) {
	i.t.Helper()
	_, err := i.rig.tenant.kube.CoreV1().Secrets(protocol.Namespace).Update(i.t.Context(), &corev1.Secret{
		ObjectMeta: i.ref(protocol.KindBackupKeys).ObjectMeta(),
		StringData: map[string]string{
			protocol.AccessKeyIDKey: "id", protocol.SecretAccessKeyKey: secret,
			protocol.RestoreAccessKeyIDKey: "id", protocol.RestoreSecretAccessKeyKey: secret,
		},
	}, metav1.UpdateOptions{})
	check(i.t, err)
}

// Every write of the adapter is strict. So with the upstream CRDs loaded, this fails on a field that they lack.
func testBothBackupMethods(t *testing.T, rig *runnerRig) {
	admission, err := protocol.SignBackupAdmission(rig.key, rig.trust.Audience, []string{"192.0.2.1:6443"})
	check(t, err)
	rig.put(t, protocol.Ref{Kind: protocol.KindBackupAdmission}, admission)

	for method, objectStores := range map[string]int{"barmanObjectStore": 0, "plugin": 2} {
		i, operation := rig.newInstance(t), uuid.NewUUID()
		i.deliverKeys("secret")
		revision := i.revision(1)
		revision.BackupPlugin, revision.BackupRequests, revision.Backup.RetentionDays = method == "plugin", []types.UID{operation}, 7
		revision.Restore = &protocol.Restore{
			Source:   protocol.Backup{Endpoint: "https://s3.example.com", Bucket: "backups", ArchiveName: "source"},
			BackupID: "20260102T030405", TargetTime: time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC),
		}
		i.send(revision)
		i.await("is restored, with a manual backup by "+method, func(s protocol.InstanceStatus) bool {
			return s.Engine != nil && s.Engine.Ready.OK && s.Engine.Backup.OK && !s.RestoreCredentialActive &&
				s.Publication.Find(protocol.ManualBackup(operation)).Phase == protocol.BackupCompleted
		})
		backups, err := rig.tenant.objects.In(crds.Backup, i.Namespace).List(t.Context(), metav1.ListOptions{})
		check(t, err)
		for _, backup := range backups.Items {
			check(t, expectEqual(method, kube.String(&backup, "spec", "method")))
		}
		stores, err := rig.tenant.objects.In(crds.ObjectStore, i.Namespace).List(t.Context(), metav1.ListOptions{})
		check(t, err)
		check(t, expectEqual(objectStores, len(stores.Items)))
	}
}

func testNewBucketKeys(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	before := i.engine()
	i.deliverKeys("rotated")
	eventually(t, "the Cluster has changed, so that its instances read the keys again", func() error {
		if maps.Equal(before.GetAnnotations(), i.engine().GetAnnotations()) {
			return errors.New("its annotations are as before")
		}
		return nil
	})
	check(t, expectEqual(before.GetGeneration(), i.engine().GetGeneration()))
}

func testUsedArchive(t *testing.T, rig *runnerRig) {
	first, second := rig.runningInstance(t), rig.newInstance(t)
	revision := second.revision(1)
	revision.Backup = first.revision(1).Backup
	second.send(revision)
	second.await("is ready, and says that archiving fails", func(s protocol.InstanceStatus) bool {
		return s.Engine != nil && s.Engine.Ready.OK && s.Engine.Backup.Reason == protocol.ReasonArchivingFailing
	})
}

// The hub ends an operation on the first record that has its revision and a ready engine.
func testNoStaleHealth(t *testing.T, rig *runnerRig) {
	i := rig.runningInstance(t)
	records, err := rig.tenant.kube.CoreV1().ConfigMaps(protocol.Namespace).Watch(deadline(t),
		metav1.SingleObject(metav1.ObjectMeta{Name: i.ref(protocol.KindStatus).Name()}))
	check(t, err)
	defer records.Stop()
	next := i.revision(3)
	next.Image = "postgresql:17.7"
	next.Bindings = []protocol.Binding{{UID: uuid.NewUUID(), Role: v1alpha1.RoleOwner, Namespace: metav1.NamespaceDefault, Secret: i.Namespace}}
	i.send(next)
	for event := range records.ResultChan() {
		record, ok := event.Object.(*corev1.ConfigMap)
		if !ok {
			t.Fatalf("the watch gave %v", event.Object)
		}
		status, err := protocol.ParseInstanceStatus(record.Data[protocol.PayloadKey])
		check(t, err)
		if status.AppliedRevision == next.Revision && status.Engine.Ready.OK {
			check(t, expectEqual("17.7", status.Engine.Version))
			return
		}
	}
	t.Fatal("the engine did not become ready under the new revision")
}
