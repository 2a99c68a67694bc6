package services_test

import (
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/hub/services"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestAPlacementIsUrgentUntilItsUserHasAnAnswer(t *testing.T) {
	h := newHub(t)
	ctx := t.Context()
	bind := func(project, service string) {
		_, err := h.api.ServiceBindings(project).Create(ctx, &v1alpha1.ServiceBinding{
			ObjectMeta: metav1.ObjectMeta{Name: service},
			Spec: v1alpha1.ServiceBindingSpec{
				ServiceRef: v1alpha1.NameReference{Name: service}, Role: "owner", Consumer: v1alpha1.BindingConsumer{Namespace: "shop"},
			},
		}, metav1.CreateOptions{})
		check(t, err)
	}
	service := h.create(t, "db", v1alpha1.DeletionRetain)
	urgentIs := func(want bool) func() error {
		return func() error {
			if got := services.IsUrgent(h.cache, service); got != want {
				return fmt.Errorf("urgent is %t", got)
			}
			return nil
		}
	}

	for _, request := range []struct {
		name string
		make func()
	}{
		{"the create", func() {}},
		{"an edit", func() {
			_, err := h.services().Patch(ctx, "db", types.MergePatchType, []byte(`{"spec":{"deletionPolicy":"Delete"}}`), metav1.PatchOptions{})
			check(t, err)
		}},
		{"a binding", func() { bind(apitest.Project, "db") }},
		{"an operation", func() { h.request(t, "rotate", service, v1alpha1.OperationRotateCredentials, nil) }},
	} {
		request.make()
		apitest.Eventually(t, request.name+" makes it urgent", urgentIs(true))
		h.converge(t, urgentIs(false))
	}

	bind("other", "db")
	bind(apitest.Project, "other")
	apitest.Eventually(t, "others' bindings leave it as it is", func() error {
		if cached := h.cache.Bindings.List(); len(cached) < 3 {
			return fmt.Errorf("%d bindings are cached", len(cached))
		}
		return urgentIs(false)()
	})
	check(t, h.services().Delete(ctx, "db", metav1.DeleteOptions{}))
	apitest.Eventually(t, "the deletion makes it urgent", urgentIs(true))
}

func TestANewTermLeavesOnlyAQuietPlacementForItsReadBack(t *testing.T) {
	h := newHub(t)
	h.create(t, "quiet", v1alpha1.DeletionRetain)
	h.create(t, "deleted", v1alpha1.DeletionRetain)
	h.converge(t, func() error { return errors.Join(h.isReady(t, "quiet", 1)(), h.isReady(t, "deleted", 1)()) })
	expect := func(name string, readBackDone, want bool) {
		t.Helper()
		apitest.Eventually(t, fmt.Sprintf("whether %s can wait is %t", name, want), func() error {
			service := h.cache.Services.Get(apitest.Project, name)
			if service == nil || service.Status.DataPlane == "" ||
				services.CanAwaitReadBack(services.Config{Cache: h.cache, HubNamespace: servertest.HubNamespace}, service, readBackDone) != want {
				return errors.New("it is not")
			}
			return nil
		})
	}
	expect("quiet", false, true)
	expect("quiet", true, false)

	expect("deleted", false, true)
	check(t, h.services().Delete(t.Context(), "deleted", metav1.DeleteOptions{}))
	expect("deleted", false, false)

	_, err := h.api.ServiceDataPlanes().Patch(t.Context(), apitest.ActivePlane().Name, types.MergePatchType,
		[]byte(`{"status":{"registration":{"phase":"Suspended"}}}`), metav1.PatchOptions{}, "status")
	check(t, err)
	expect("quiet", false, false)
}
