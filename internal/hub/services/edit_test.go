package services_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func (h *hub) patch(t *testing.T, name, patch string) {
	_, err := h.services().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	check(t, err)
}

// adoptNow lets a service adopt the catalog without waiting for its window.
func (h *hub) adoptNow(t *testing.T, name string) {
	h.patch(t, name, fmt.Sprintf(`{"metadata":{"annotations":{%q:"true",%q:"Immediate"}}}`, v1alpha1.AnnotationAdoptCatalog, v1alpha1.AnnotationAdoptWindow))
}

func TestEditsMakeOneOperationEachAndWaitForRoomThroughCrashes(t *testing.T) {
	h := newHub(t)
	h.create(t, "db", v1alpha1.DeletionRetain)
	h.create(t, "other", v1alpha1.DeletionRetain)
	h.create(t, "third", v1alpha1.DeletionRetain)
	h.converge(t, func() error {
		return cmp.Or(h.isReady(t, "db", 1)(), h.isReady(t, "other", 1)(), h.isReady(t, "third", 1)())
	})

	farOff := time.Now().UTC().AddDate(0, 0, 3).Weekday()
	h.patch(t, "db", fmt.Sprintf(`{"spec":{"storage":{"size":"100Gi"},"compute":{"cpu":"2"},"maintenance":{"window":{"day":"%s","durationMinutes":60}}}}`, farOff))
	h.crashUntil(t, h.operationsEnd(t, map[string]int{v1alpha1.ReasonCompleted: 1, v1alpha1.ReasonAwaitingMaintenanceWindow: 1}))

	// The budget of 256Gi has room for only two volumes of 100Gi.
	h.patch(t, "db", `{"spec":{"compute":{"cpu":null}}}`)
	h.patch(t, "other", `{"spec":{"storage":{"size":"100Gi"}}}`)
	h.patch(t, "third", `{"spec":{"storage":{"size":"100Gi"}}}`)
	h.crashUntil(t, h.operationsEnd(t, map[string]int{v1alpha1.ReasonCompleted: 2, v1alpha1.ReasonSuperseded: 1, v1alpha1.ReasonReservationRejected: 1}))
	waiting, err := h.api.ServiceOperations(apitest.Project).List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Pending"})
	if err != nil || len(waiting.Items) != 1 {
		t.Errorf("got %d waiting operations, %v", len(waiting.Items), err)
	}
}

func TestAnOperationWithoutAUIDWaitsForItsService(t *testing.T) {
	h := newHub(t)
	h.request(t, "early", &v1alpha1.ManagedService{ObjectMeta: metav1.ObjectMeta{Name: "db"}}, v1alpha1.OperationRotateCredentials, nil)
	h.create(t, "other", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "other", 1))
	check(t, h.operationsEnd(t, map[string]int{v1alpha1.ReasonPending: 1})())

	h.create(t, "db", v1alpha1.DeletionRetain)
	h.converge(t, h.operationsEnd(t, map[string]int{v1alpha1.ReasonCompleted: 1}))
}
