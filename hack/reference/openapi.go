package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/server"
	"github.com/servicehub/servicehub/internal/hub/server/identity"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/registry"
)

// openAPIDocument asks the hub's own handler, assembled without storage or a listener.
func openAPIDocument() ([]byte, error) {
	klog.SetLogger(logr.Discard())
	config, err := server.NewAPIConfig()
	if err != nil {
		return nil, err
	}
	config.ExternalAddress = "servicehub.invalid:443"
	config.LoopbackClientConfig = &rest.Config{}
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.RESTOptionsGetter = generic.RESTOptions{StorageConfig: &storagebackend.ConfigForResource{}, ResourcePrefix: "/none", Decorator: noStorage}
	hub, _, err := server.NewAPIServer(config, registry.Config{}, nil, &identity.Loopback{})
	if err != nil {
		return nil, err
	}
	hub.PrepareRun()

	response := httptest.NewRecorder()
	hub.UnprotectedHandler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/openapi/v3/apis/"+v1alpha1.SchemeGroupVersion.String(), nil))
	if response.Code != http.StatusOK {
		return nil, fmt.Errorf("the hub answers %d for its OpenAPI document: %s", response.Code, response.Body)
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, response.Body.Bytes(), "", "  ")
	return append(indented.Bytes(), '\n'), err
}

func noStorage(*storagebackend.ConfigForResource, string, func(runtime.Object) (string, error), func() runtime.Object, func() runtime.Object,
	storage.AttrFunc, storage.IndexerFuncs, *cache.Indexers) (storage.Interface, factory.DestroyFunc, error) {
	return nil, func() {}, nil
}
