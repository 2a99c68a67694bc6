package services_test

import (
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestAFinalBackupIsRecordedThroughCrashesAndPrunedWhenItExpires(t *testing.T) {
	h := newHub(t)
	ctx, backups := t.Context(), h.api.ServiceBackups(apitest.Project)
	service := h.create(t, "db", v1alpha1.DeletionSnapshotAndDelete)
	h.request(t, "rotate", service, v1alpha1.OperationRotateCredentials, nil)
	h.converge(t, h.operationsEnd(t, map[string]int{v1alpha1.ReasonCompleted: 1}))
	check(t, h.services().Delete(ctx, "db", metav1.DeleteOptions{}))
	h.crashUntil(t, h.isGone(t, "db"))
	records, err := backups.List(ctx, metav1.ListOptions{})
	if err != nil || len(records.Items) != 1 || records.Items[0].Spec.Origin != v1alpha1.BackupFinal {
		t.Fatalf("want the final backup's record, got %+v, %v", records, err)
	}

	_, err = backups.Patch(ctx, records.Items[0].Name, types.MergePatchType,
		[]byte(`{"status":{"recovery":{"retainUntil":"2020-01-01T00:00:00Z"}}}`), metav1.PatchOptions{}, "status")
	check(t, err)
	h.operationRetention = 0
	h.converge(t, func() error {
		if records, err := backups.List(ctx, metav1.ListOptions{}); err != nil || len(records.Items) > 0 {
			return errors.Join(err, errors.New("the expired record is still there"))
		}
		return h.operationsEnd(t, nil)()
	})
}

func TestAServiceKeepsItsBackupMethodUntilItAdoptsTheCatalog(t *testing.T) {
	h := newHub(t)
	earlier := h.create(t, "earlier", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "earlier", 1))
	_, err := h.api.ServiceFamilyBundles().Patch(t.Context(), v1alpha1.FamilyPostgreSQL, types.MergePatchType,
		[]byte(`{"spec":{"backupMethod":"Plugin"}}`), metav1.PatchOptions{})
	check(t, err)
	apitest.Eventually(t, "the hub has seen the bundle", func() error {
		if method := h.cache.Bundles.Get("", v1alpha1.FamilyPostgreSQL).Spec.BackupMethod; method != v1alpha1.BackupMethodPlugin {
			return fmt.Errorf("it has %s", method)
		}
		return nil
	})
	later := h.create(t, "later", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "later", 1))
	if h.tenant.get(earlier.UID).plugin || !h.tenant.get(later.UID).plugin {
		t.Error("only the new service must use the plugin")
	}

	h.adoptNow(t, "earlier")
	h.converge(t, h.isReady(t, "earlier", 2))
	if !h.tenant.get(earlier.UID).plugin {
		t.Error("the adoption left the method as it was")
	}
}
