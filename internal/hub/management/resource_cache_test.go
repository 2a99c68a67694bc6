package management

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/kubedc"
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

	k := resourceCache[kubedc.CAPICluster]{resource: kubedc.CAPIClusters, discovery: discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL}).RESTClient()}
	if served, err := k.discover(t.Context()); err != nil || served.Version != "v1beta2" {
		t.Errorf("found %v, %v; want v1beta2", served, err)
	}
}

func TestOnlyTheObjectsOwnNotFoundIsAbsence(t *testing.T) {
	clusters := schema.GroupResource{Resource: "clusters"}
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"the object":   {apierrors.NewNotFound(clusters, "db"), true},
		"the resource": {apierrors.NewGenericServerResponse(http.StatusNotFound, "get", clusters, "db", "404 page not found", 0, true), false},
		"no details":   {&apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound}}, false},
		"forbidden":    {apierrors.NewForbidden(clusters, "db", nil), false},
	} {
		if got := isAbsent(c.err, "db"); got != c.want {
			t.Errorf("%s: absent is %t", name, got)
		}
	}
}
