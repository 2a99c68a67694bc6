package identity

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestTheClientSendsItsOwnTokenAndChargesOnlyWrites(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !FromHub(r) {
			t.Errorf("a %s came without the controllers' token", r.Method)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(apitest.Service("db"))
	}))
	defer server.Close()
	client, err := NewClient(&rest.Config{Host: server.URL, BearerToken: "the library's loopback token"})
	apitest.Check(t, err)
	services, budgets := client.ServicesV1alpha1().ManagedServices("acme"), fairshare.NewBudgets(1, 1)

	for range 3 {
		_, err = services.Get(budgets.Paying(t.Context(), "reader"), "db", metav1.GetOptions{})
		apitest.Check(t, err)
		_, err = services.Create(budgets.Paying(t.Context(), "writer"), apitest.Service("db"), metav1.CreateOptions{})
		apitest.Check(t, err)
	}
	if reader, writer := budgets.Wait("reader"), budgets.Wait("writer"); reader != 0 || writer == 0 {
		t.Errorf("the reader must wait %s and the writer %s; want only the writer in debt", reader, writer)
	}
}
