package services_test

import (
	"cmp"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// completesThroughCrashes approves an operation, and crashes the hub after every write until that has succeeded.
func (h *hub) completesThroughCrashes(t *testing.T, service *v1alpha1.ManagedService, kind v1alpha1.OperationType, parameters *v1alpha1.OperationParameters) *v1alpha1.ServiceOperation {
	t.Helper()
	operations := h.api.ServiceOperations(apitest.Project)
	o, err := operations.Create(t.Context(), &v1alpha1.ServiceOperation{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "op-", Annotations: map[string]string{v1alpha1.AnnotationApproved: "true"}},
		Spec: v1alpha1.ServiceOperationSpec{
			ServiceRef: v1alpha1.NameReference{Name: service.Name}, ServiceUID: service.UID, Type: kind, IdempotencyKey: string(kind), Parameters: parameters,
		},
	}, metav1.CreateOptions{})
	check(t, err)
	h.crashUntil(t, func() error {
		if o, err = operations.Get(t.Context(), o.Name, metav1.GetOptions{}); err != nil || o.Status.Phase != v1alpha1.OperationSucceeded {
			return cmp.Or(err, fmt.Errorf("the %s is %s: %s", kind, o.Status.Phase, o.Status.Message))
		}
		return nil
	})
	return o
}

// The tenant checks that each instruction which runs the instance is covered by its charge.
func TestAHibernatedServiceIsChargedAgainBeforeItsFinalBackupThroughCrashes(t *testing.T) {
	h := newHub(t)
	service := h.create(t, "db", v1alpha1.DeletionSnapshotAndDelete)
	h.converge(t, h.isReady(t, "db", 1))
	h.completesThroughCrashes(t, service, v1alpha1.OperationHibernate, nil)
	h.crashUntil(t, func() error {
		book, err := h.ledger.Of(t.Context(), apitest.ProjectUID)
		if charge := book.Reservations[service.UID].Reserved; err != nil || !charge.CPU.IsZero() || charge.Storage.IsZero() {
			return cmp.Or(err, fmt.Errorf("the charge is %+v", charge))
		}
		return h.balanced(t)
	})
	check(t, h.services().Delete(t.Context(), "db", metav1.DeleteOptions{}))
	h.crashUntil(t, h.isGone(t, "db"))
	check(t, h.hasOutcome(t, service.UID, v1alpha1.OutcomeDestroyed)())
}

func TestAMajorUpgradeRunsOnceAndKeepsEachBackupsVersionThroughCrashes(t *testing.T) {
	h := newHub(t)
	service := h.create(t, "db", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "db", 1))
	image := catalog.NewestImage(apitest.Deployment(t, "db").Catalog, "18")
	result := h.completesThroughCrashes(t, service, v1alpha1.OperationMajorUpgrade, &v1alpha1.OperationParameters{ImageName: image}).Status.Result
	if conversions := h.tenant.get(service.UID).conversions; conversions != 1 {
		t.Errorf("the data was converted %d times", conversions)
	}
	archives := map[string]bool{}
	for key, major := range map[string]string{v1alpha1.ResultSafetyBackupName: "17", v1alpha1.ResultBackupName: "18"} {
		record, err := h.api.ServiceBackups(apitest.Project).Get(t.Context(), result[key], metav1.GetOptions{})
		check(t, err)
		if path := record.Status.Recovery.ArchivePath; record.Status.Backup.EngineMajor != major || archives[path] {
			t.Errorf("the %s is of version %s, in %s", key, record.Status.Backup.EngineMajor, path)
		}
		archives[record.Status.Recovery.ArchivePath] = true
	}
}
