package server

import (
	"net/http"
	"reflect"

	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/servicehub/servicehub/internal/fairshare"
	"github.com/servicehub/servicehub/internal/fieldcheck"
	"github.com/servicehub/servicehub/internal/inprocess"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// handlerChain puts the hub's own filters between the library's and the API. The
// controllers get a chain without limits on requests in flight, so that no client can keep them waiting.
func handlerChain(group *genericapiserver.APIGroupInfo, operatorGroups []string) func(http.Handler, *genericapiserver.Config) http.Handler {
	return func(api http.Handler, c *genericapiserver.Config) http.Handler {
		filtered := fairshare.NewFilter(operatorGroups, group.NegotiatedSerializer).Wrap(fieldFilter(group, c.MaxRequestBodyBytes).Wrap(api))
		forClients := withDrain(genericapiserver.DefaultBuildHandlerChain(filtered, c), c.ShutdownInitiatedNotify())

		unlimited := *c
		unlimited.FlowControl, unlimited.MaxRequestsInFlight, unlimited.MaxMutatingRequestsInFlight = nil, 0, 0
		forControllers := genericapiserver.DefaultBuildHandlerChain(api, &unlimited)

		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if inprocess.Sent(r) {
				forControllers.ServeHTTP(w, r)
			} else {
				forClients.ServeHTTP(w, r)
			}
		})
	}
}

func fieldFilter(group *genericapiserver.APIGroupInfo, maxBodyBytes int64) fieldcheck.Filter {
	kinds := map[string]reflect.Type{}
	for resource, storage := range group.VersionedResourcesStorageMap[v1alpha1.SchemeGroupVersion.Version] {
		kinds[resource] = reflect.TypeOf(storage.New()).Elem()
	}
	return fieldcheck.Filter{
		GroupVersion: v1alpha1.SchemeGroupVersion,
		TypeOf:       func(resource string) reflect.Type { return kinds[resource] },
		Serializer:   group.NegotiatedSerializer,
		MaxBodyBytes: int(maxBodyBytes),
	}
}
