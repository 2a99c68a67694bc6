package identity_test

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestTheLoopback(t *testing.T) {
	server := servertest.Start(t)
	client, err := server.Loopback.Client()
	apitest.Check(t, err)
	services, budgets := client.ServicesV1alpha1().ManagedServices(apitest.Project), fairshare.NewBudgets(100, 1)
	var created *v1alpha1.ManagedService
	for _, name := range []string{"other", "db"} {
		created, err = services.Create(budgets.Paying(t.Context(), "writer"), apitest.Service(name), metav1.CreateOptions{})
		apitest.Check(t, err)
	}

	t.Run("answers as a connection does", func(t *testing.T) {
		want, err := server.Client.ServicesV1alpha1().ManagedServices(apitest.Project).Get(t.Context(), "db", metav1.GetOptions{})
		apitest.Check(t, err)
		if diff := cmp.Diff(want, created); diff != "" {
			t.Error(diff)
		}
		if _, err := services.Create(t.Context(), apitest.Service("db"), metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			t.Errorf("a second create gave %v", err)
		}
	})
	t.Run("charges only writes", func(t *testing.T) {
		for range 2 {
			_, err := services.Get(budgets.Paying(t.Context(), "reader"), "db", metav1.GetOptions{})
			apitest.Check(t, err)
		}
		if reader, writer := budgets.Wait("reader"), budgets.Wait("writer"); reader != 0 || writer == 0 {
			t.Errorf("the reader must wait %s and the writer %s; want only the writer in debt", reader, writer)
		}
	})
	t.Run("takes no value from the caller's request", func(t *testing.T) {
		all, err := client.ServicesV1alpha1().ManagedServices("").List(request.WithNamespace(t.Context(), "elsewhere"), metav1.ListOptions{})
		if err != nil || len(all.Items) != 2 {
			t.Errorf("listed %d services: %v", len(all.Items), err)
		}
	})
	t.Run("ends with its context", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := services.Update(ctx, created, metav1.UpdateOptions{}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}
