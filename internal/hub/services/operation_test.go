package services_test

import (
	"fmt"
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func (h *hub) request(t *testing.T, name string, service *v1alpha1.ManagedService, kind v1alpha1.OperationType, parameters *v1alpha1.OperationParameters) {
	_, err := h.api.ServiceOperations(apitest.Project).Create(t.Context(), &v1alpha1.ServiceOperation{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.ServiceOperationSpec{
			ServiceRef: v1alpha1.NameReference{Name: service.Name}, ServiceUID: service.UID, Type: kind, IdempotencyKey: "key", Parameters: parameters,
		},
	}, metav1.CreateOptions{})
	check(t, err)
}

// operationsEnd holds once exactly these numbers of operations have each reason.
func (h *hub) operationsEnd(t *testing.T, want map[string]int) func() error {
	return func() error {
		list, err := h.api.ServiceOperations(apitest.Project).List(t.Context(), metav1.ListOptions{})
		check(t, err)
		got := map[string]int{}
		for _, o := range list.Items {
			got[o.Status.Reason]++
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the operations have the reasons %v, want %v", got, want)
		}
		return h.balanced(t)
	}
}

func TestRacingExpansionsNeverExceedTheBudget(t *testing.T) {
	h := newHub(t)
	var services []*v1alpha1.ManagedService
	for i := range 20 {
		services = append(services, h.create(t, fmt.Sprint("db-", i), v1alpha1.DeletionRetain))
	}
	h.converge(t, func() error {
		for _, service := range services {
			if err := h.isReady(t, service.Name, 1)(); err != nil {
				return err
			}
		}
		return nil
	})

	// Twenty services take 200Gi of 256Gi, which leaves room for three to grow by 15Gi.
	for _, service := range services {
		h.request(t, service.Name, service, v1alpha1.OperationExpandStorage, &v1alpha1.OperationParameters{Size: new(resource.MustParse("25Gi"))})
	}
	ended := h.operationsEnd(t, map[string]int{v1alpha1.ReasonCompleted: 3, v1alpha1.ReasonReservationRejected: 17})
	withinBudget := func() error {
		book, err := h.ledger.Of(t.Context(), apitest.ProjectUID)
		check(t, err)
		if reserved := book.Capacity(apitest.Plane).Reserved.Storage[0].Size; reserved.Value() > 256<<30 {
			t.Fatalf("%s is reserved", reserved.String())
		}
		return ended()
	}
	if !h.lead(t, enoughTerms, 3, withinBudget) {
		t.Fatal(ended())
	}
}

func TestARepeatedRequestRunsOnceThroughCrashesAfterEveryWrite(t *testing.T) {
	h := newHub(t)
	service := h.create(t, "db", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "db", 1))
	for _, name := range []string{"first", "second", "third"} {
		h.request(t, name, service, v1alpha1.OperationRotateCredentials, nil)
	}
	ended := h.operationsEnd(t, map[string]int{v1alpha1.ReasonCompleted: 1, v1alpha1.ReasonOperationConflict: 2})
	h.crashUntil(t, ended)
	if taken := h.tenant.get(service.UID).status.Credentials; len(taken) != 1 || taken[0].Version != 2 {
		t.Errorf("the passwords are at %+v, want one rotation", taken)
	}
}
