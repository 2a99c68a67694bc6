package integration

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// dataDir is that of the hub's embedded etcd.
func (e *env) dataDir() string {
	return strings.TrimPrefix(storeFlags(e.Hubs()[0])[0], "--data-dir=")
}

func (e *env) embeddedEtcd(t *testing.T) *clientv3.Client {
	t.Helper()
	endpoint, err := storage.EmbeddedEndpoint(e.dataDir())
	check(t, err)
	client, err := storage.Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{endpoint}})
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func objectKey(resource, namespace, name string) string {
	return "/servicehub/services.kube-dc.com/" + resource + "/" + namespace + "/" + name
}

func TestAnUnreadableRecordCostsOnlyItselfAndTheRunbookRemovesIt(t *testing.T) {
	t.Parallel()
	e := privateEnv(t)
	hub, damaged, other := e.Hubs()[0], e.newProject(t), e.newProject(t)
	c := damaged.activeCluster(t, "db")
	other.activeCluster(t, "db")
	orders, lost := damaged.readyService(t, "orders", "db"), damaged.readyService(t, "lost", "db")
	damaged.bind(t, "app", "orders", v1alpha1.RoleOwner, "default")
	damaged.awaitBinding(t, "app", v1alpha1.ReasonCredentialDelivered, 1)
	backup := damaged.backUp(t, orders)
	projectUID := c.awaitPhase(t, v1alpha1.RegistrationActive).Spec.Source.ProjectUID

	operation, charge := objectKey("serviceoperations", damaged.name, "latest"), fmt.Sprintf("/servicehub/ledger/%s/reservations/%s", projectUID, orders.UID)
	grant, record := objectKey("servicedataplanegrants", damaged.name, "db"), objectKey("servicedispositions", sandbox.HubNamespace, disposition.Name(lost.UID))
	store, original := e.embeddedEtcd(t), map[string]string{}
	for key, value := range map[string]string{
		// As release 0.1.0 stored the targetTime 9999-12-31T23:59:59-05:00.
		operation: `{"kind":"ServiceOperation","apiVersion":"services.kube-dc.com/v1alpha1","metadata":{"name":"latest","namespace":"` + damaged.name +
			`"},"spec":{"type":"RestoreToNew","restore":{"targetTime":"10000-01-01T04:59:59Z"}}}`,
		charge: `{"version":1,`,
		grant:  "damaged", record: "damaged", objectKey("servicebindings", damaged.name, "app"): "damaged",
		objectKey("servicebackups", damaged.name, backup.Name): "damaged",
	} {
		replaced, err := store.Put(t.Context(), key, value, clientv3.WithPrevKV())
		check(t, err)
		original[key] = string(replaced.PrevKv.GetValue())
	}
	check(t, e.RestartHub(deadline(t)))

	other.succeeds(t, newOperation(other.readyService(t, "orders", "db"), v1alpha1.OperationRotateCredentials, nil))
	damaged.succeeds(t, newOperation(orders, v1alpha1.OperationBackup, nil))
	damaged.awaitServiceCondition(t, "lost", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonReconcileFailed)
	damaged.createService(t, damaged.newService("waiting", "db"))
	damaged.awaitServiceCondition(t, "waiting", v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonReservationRejected)
	damaged.kubectl(sandbox.Developer).fails(t, "ServicehubRecordUnreadable", "get", "serviceoperation", "latest")
	awaitMetrics(t, hub, samples{`unreadable_record{key="` + operation + `"}`: 1, `ledger_unreadable_record{key="` + charge + `"}`: 1})
	// An unreadable grant is not withdrawn, and an unreadable binding is not deleted.
	c.awaitPhase(t, v1alpha1.RegistrationActive)
	c.tenant.secretTexts(t, "default", "app")

	store = e.embeddedEtcd(t)
	for _, key := range []string{grant, record} {
		_, err := store.Put(t.Context(), key, original[key])
		check(t, err)
	}
	remove := func(key string) (string, error) {
		return maintain(t, append([]string{"remove-record", key}, storeFlags(hub)...)...)
	}
	for _, key := range []string{grant, fmt.Sprintf("/servicehub/ledger/%s/reservations/%s", projectUID, lost.UID), "/servicehub/checkpoint"} {
		if output, err := remove(key); err == nil || !strings.Contains(output, "was not removed") {
			t.Errorf("removing %s gave %q, %v", key, output, err)
		}
	}
	for key, value := range map[string]string{operation: "10000-01-01", charge: `{"version":1,`} {
		if output, err := remove(key); err != nil || !strings.Contains(output, value) {
			t.Errorf("removing %s gave %q, %v", key, output, err)
		}
	}
	damaged.kubectl(sandbox.Developer).fails(t, "NotFound", "get", "serviceoperation", "latest")
	for _, name := range []string{"lost", "waiting"} {
		damaged.awaitServiceCondition(t, name, v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	}
	c.awaitCPU(t, "24", "3")
	eventually(t, "the removed records are no longer named", func() error {
		all, err := scrape(t, hub)
		return cmp.Or(err, expectEqual(false, all.has("kdc_services_ledger_unreadable_record") || all.has("kdc_services_unreadable_record", operation)))
	})
}
