package kubedc

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

func TestACRDThatAppearsDuringDiscoveryIsReadInItsBestVersion(t *testing.T) {
	var installed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !installed.Swap(true) {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "clusters"}}}); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()

	k := kind[capiCluster]{resource: capiClusters, discovery: discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL}).RESTClient()}
	if served, err := k.discover(t.Context()); err != nil || served.Version != "v1beta2" {
		t.Errorf("found %v, %v; want v1beta2", served, err)
	}
}
