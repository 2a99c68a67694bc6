package server

import (
	"fmt"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage/cacher/consistency"
	"k8s.io/client-go/kubernetes"

	"github.com/servicehub/servicehub/internal/program/version"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	generatedopenapi "github.com/servicehub/servicehub/pkg/generated/openapi"
	"github.com/servicehub/servicehub/pkg/registry"
)

// API requests wait for some calls to the management cluster, so client-go's default of five a second is too low.
const (
	managementQPS   = 500
	managementBurst = 1000
)

func init() {
	// The library compares each watch cache with etcd by decoding every object. At its
	// default period of five minutes, that work determines the p99 latency of a large hub.
	consistency.CheckPeriod = time.Hour
}

// genericConfig applies the library's options, and returns a client of the management cluster.
func (o *options) genericConfig() (*genericapiserver.RecommendedConfig, kubernetes.Interface, error) {
	config, err := NewAPIConfig()
	if err != nil {
		return nil, nil, err
	}
	if err := o.serving.ApplyTo(&config.Config); err != nil {
		return nil, nil, err
	}
	if err := o.generic.SecureServing.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)}); err != nil {
		return nil, nil, fmt.Errorf("cannot make a serving certificate: %w", err)
	}

	// The management cluster comes first, because it decides which admission plugins can run.
	if err := o.generic.CoreAPI.ApplyTo(config); err != nil {
		return nil, nil, err
	}
	config.ClientConfig.QPS, config.ClientConfig.Burst = managementQPS, managementBurst
	management, err := kubernetes.NewForConfig(config.ClientConfig)
	if err != nil {
		return nil, nil, err
	}
	if err := disableUnservedPolicies(o.generic.Admission, management.Discovery()); err != nil {
		return nil, nil, err
	}
	rest := *o.generic
	rest.CoreAPI = nil
	return config, management, rest.ApplyTo(config)
}

// NewAPIConfig returns the library's defaults with the API group's codecs and OpenAPI.
func NewAPIConfig() (*genericapiserver.RecommendedConfig, error) {
	// The OpenAPI gets a scheme of its own, because the serving scheme would publish its internal version too.
	published := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(published); err != nil {
		return nil, err
	}
	namer := openapi.NewDefinitionNamer(published)

	config := genericapiserver.NewRecommendedConfig(registry.Codecs)
	config.OpenAPIConfig = genericapiserver.DefaultOpenAPIConfig(generatedopenapi.GetOpenAPIDefinitions, namer)
	config.OpenAPIConfig.Info.Title, config.OpenAPIConfig.Info.Version = "servicehub", version.Version
	config.OpenAPIV3Config = genericapiserver.DefaultOpenAPIV3Config(generatedopenapi.GetOpenAPIDefinitions, namer)
	config.OpenAPIV3Config.Info.Title, config.OpenAPIV3Config.Info.Version = "servicehub", version.Version
	return config, nil
}
