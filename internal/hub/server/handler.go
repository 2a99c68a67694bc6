package server

import (
	"fmt"
	"net/http"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
	"github.com/servicehub/servicehub/internal/hub/server/fieldcheck"
	"github.com/servicehub/servicehub/internal/hub/server/identity"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/registry"
)

// The headers carry the caller's groups, of which there can be thousands.
const maxURLBytes, maxHeaderBytes = 16 << 10, 256 << 10

// handlerChain puts the hub's own filters between the library's and the API. The controllers' requests pass none of the hub's.
func handlerChain(group *genericapiserver.APIGroupInfo, operatorGroups []string, controllers *identity.Loopback) func(http.Handler, *genericapiserver.Config) http.Handler {
	return func(api http.Handler, c *genericapiserver.Config) http.Handler {
		controllers.Serve(api, c)
		filtered := fairshare.NewFilter(operatorGroups, group.NegotiatedSerializer).Wrap(fieldFilter(group, c.MaxRequestBodyBytes).Wrap(api))
		return withDrain(withHeaderLimits(genericapiserver.DefaultBuildHandlerChain(filtered, c), c.Serializer), c.ShutdownInitiatedNotify())
	}
}

// withHeaderLimits bounds the URL and the headers before the library's filters parse them. A watch
// keeps its selectors and headers in memory, and a parsed selector is many times larger than its text.
func withHeaderLimits(next http.Handler, serializer runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		headerBytes := 0
		for name, values := range r.Header {
			for _, value := range values {
				headerBytes += len(name) + len(value)
			}
		}
		if len(r.RequestURI) <= maxURLBytes && headerBytes <= maxHeaderBytes {
			next.ServeHTTP(w, r)
			return
		}
		responsewriters.ErrorNegotiated(apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"a request's URL, with its selectors, may have %d KiB, and its headers %d KiB", maxURLBytes>>10, maxHeaderBytes>>10)),
			serializer, v1alpha1.SchemeGroupVersion, w, r)
	})
}

func fieldFilter(group *genericapiserver.APIGroupInfo, maxBodyBytes int64) fieldcheck.Filter {
	kinds := map[string]reflect.Type{}
	stores := group.VersionedResourcesStorageMap[v1alpha1.SchemeGroupVersion.Version]
	for resource, storage := range stores {
		kinds[resource] = reflect.TypeOf(storage.New()).Elem()
	}
	return fieldcheck.Filter{
		GroupVersion: v1alpha1.SchemeGroupVersion,
		TypeOf:       func(resource string) reflect.Type { return kinds[resource] },
		RefuseUpdate: func(resource string, err error) error {
			if refuser, ok := stores[resource].(registry.UpdateRefuser); ok {
				return refuser.RefuseUpdate(err)
			}
			return err
		},
		Serializer:   group.NegotiatedSerializer,
		MaxBodyBytes: int(maxBodyBytes),
	}
}

// withDrain asks each caller to close its connection once the shutdown has begun.
// Otherwise the aggregator keeps its connections to a replica that has left the
// Service. An availability check sent on one of them as --shutdown-delay-duration
// ends would be refused, and the aggregator would mark the whole API unavailable.
func withDrain(next http.Handler, shuttingDown <-chan struct{}) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-shuttingDown:
			// On HTTP/2 this is a GOAWAY, which lets open streams finish.
			w.Header().Set("Connection", "close")
		default:
		}
		next.ServeHTTP(w, r)
	})
}
