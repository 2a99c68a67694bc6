package inprocess

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func servicesOf(t *testing.T, handler http.HandlerFunc) typed.ManagedServiceInterface {
	client, err := NewClient(&Transport{Handler: handler}, "secret")
	apitest.Check(t, err)
	return client.ServicesV1alpha1().ManagedServices("acme")
}

func TestARequestCarriesItsTokenAndNothingOfItsCaller(t *testing.T) {
	services := servicesOf(t, func(w http.ResponseWriter, r *http.Request) {
		if leaked, ok := request.UserFrom(r.Context()); ok {
			t.Errorf("the handler sees the caller's user %s", leaked.GetName())
		}
		const want = "Bearer secret /apis/services.kube-dc.com/v1alpha1/namespaces/acme/managedservices?dryRun=All"
		if got := r.Header.Get("Authorization") + " " + r.RequestURI; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = io.Copy(w, r.Body)
	})
	ctx := request.WithUser(t.Context(), &user.DefaultInfo{Name: "tenant"})
	echoed, err := services.Create(ctx, apitest.Service("db"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil || echoed.Name != "db" {
		t.Errorf("got %+v, %v", echoed, err)
	}
}

func TestFailuresReachTheCallerAsErrors(t *testing.T) {
	get := func(ctx context.Context, handler http.HandlerFunc) error {
		_, err := servicesOf(t, handler).Get(ctx, "db", metav1.GetOptions{})
		return err
	}
	if err := get(t.Context(), http.NotFound); !apierrors.IsNotFound(err) {
		t.Errorf("a status: got %v", err)
	}
	if err := get(t.Context(), func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "{}")
		panic(http.ErrAbortHandler)
	}); err == nil || !strings.Contains(err.Error(), "aborted") {
		t.Errorf("an aborted response: got %v", err)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	if err := get(ctx, func(w http.ResponseWriter, r *http.Request) {
		giveUp()
		<-r.Context().Done()
		http.NotFound(w, r)
	}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled request: got %v", err)
	}
	if err := get(ctx, func(http.ResponseWriter, *http.Request) { t.Error("a request was served after its end") }); !errors.Is(err, context.Canceled) {
		t.Errorf("a request that had ended: got %v", err)
	}
}
