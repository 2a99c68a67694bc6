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

// Requests wait on some of the calls to the management cluster, so client-go's five a second would be felt.
const (
	managementQPS   = 500
	managementBurst = 1000
)

func init() {
	// The library compares each watch cache with etcd by decoding every object.
	// At its own five minutes, that work sets the slowest percent of requests on a large hub.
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
	// The serving scheme would publish its internal version too.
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
