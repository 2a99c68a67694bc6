package server

import (
	"bytes"
	"fmt"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage/cacher/consistency"
	"k8s.io/client-go/kubernetes"

	"github.com/servicehub/servicehub/internal/hub/server/openapi"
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
	// Without this, each comparison of a deployment walks its parameter schema byte by byte, by reflection.
	utilruntime.Must(equality.Semantic.AddFunc(bytes.Equal))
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
	config := genericapiserver.NewRecommendedConfig(registry.Codecs)
	return config, openapi.Configure(&config.Config)
}
