package controller_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/features"
	featuretesting "k8s.io/client-go/features/testing"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// runCache returns a filled cache, which stops before the server does.
func runCache(t *testing.T, server *servertest.Server) *controller.Cache {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	cache := controller.NewCache(server.Stores)
	running.Go(func() { cache.Run(t.Context()) })
	<-cache.Synced()
	return cache
}

func TestTheCacheFollowsTheStoreWithCopiesOfItsOwn(t *testing.T) {
	// An informer starts with a stream, and lists if that fails.
	for name, streams := range map[string]bool{"streamed": true, "listed": false} {
		t.Run(name, func(t *testing.T) {
			featuretesting.SetFeatureDuringTest(t, features.WatchListClient, streams)
			server := servertest.Start(t)
			services := server.Client.ServicesV1alpha1().ManagedServices(apitest.Project)
			service := apitest.Service("db")
			service.Labels = map[string]string{"state": "created"}
			_, err := services.Create(t.Context(), service, metav1.CreateOptions{})
			apitest.Check(t, err)

			ctx, cache := t.Context(), runCache(t, server)

			expect := func(state string) {
				apitest.Eventually(t, "the cache has the service as "+state, func() error {
					if cached := cache.Services.Get(apitest.Project, "db"); cached == nil || cached.Labels["state"] != state || cached.ManagedFields != nil {
						return fmt.Errorf("it has %+v", cached)
					}
					return nil
				})
				cached := cache.Services.Get(apitest.Project, "db")
				if versions := cache.Stores.Versions(ctx, "managedservices"); len(versions) != 1 || versions[toolscache.MetaObjectToName(cached)] != cached.ResourceVersion {
					t.Errorf("the current versions are %v, and the cache has %s", versions, cached.ResourceVersion)
				}
				cached.Labels["state"] = "spoilt"
				served, err := services.Get(ctx, "db", metav1.GetOptions{ResourceVersion: "0"})
				if err != nil || served.Labels["state"] != state || len(served.ManagedFields) == 0 {
					t.Fatalf("the watch cache has %+v, %v", served, err)
				}
			}
			expect("created")
			_, err = services.Patch(ctx, "db", types.MergePatchType, []byte(`{"metadata":{"labels":{"state":"patched"}}}`), metav1.PatchOptions{})
			apitest.Check(t, err)
			expect("patched")

			apitest.Check(t, services.Delete(ctx, "db", metav1.DeleteOptions{}))
			apitest.Eventually(t, "the cache has lost the service", func() error {
				if left := cache.Services.By(controller.ByNamespace, apitest.Project); len(left) > 0 {
					return fmt.Errorf("it has %+v", left)
				}
				return nil
			})
		})
	}
}

func TestCachedDeploymentsShareEqualSchemasOnly(t *testing.T) {
	server := servertest.Start(t)
	ctx, cache := t.Context(), runCache(t, server)

	const common, other = `{"title":"a","type":"object"}`, `{"title":"b","type":"object"}`
	copies := map[string]sets.Set[*byte]{common: {}, other: {}}
	for name, schema := range map[string]string{"first": common, "second": common, "third": other} {
		spec := apitest.Deployment(t, name)
		spec.Catalog.Class.ParameterSchema = apitest.JSON(schema)
		created, err := server.Client.ServicesV1alpha1().ServiceDeployments(servertest.HubNamespace).Create(ctx,
			&v1alpha1.ServiceDeployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
		apitest.Check(t, err)
		apitest.Eventually(t, "the cache has the deployment", func() error {
			if cache.Deployments.Get(created.Namespace, created.Name) == nil {
				return errors.New("it has not")
			}
			return nil
		})
		inWatchCache, err := server.Stores["servicedeployments"].(rest.Getter).Get(request.WithNamespace(ctx, created.Namespace), created.Name, &metav1.GetOptions{ResourceVersion: "0"})
		apitest.Check(t, err)
		for _, d := range []*v1alpha1.ServiceDeployment{cache.Deployments.Get(created.Namespace, created.Name), inWatchCache.(*v1alpha1.ServiceDeployment)} {
			got := d.Spec.Catalog.Class.ParameterSchema.Raw
			if string(got) != schema {
				t.Fatalf("%s has the schema %s, want %s", name, got, schema)
			}
			copies[schema].Insert(&got[0])
		}
	}
	for schema, addresses := range copies {
		if addresses.Len() != 1 {
			t.Errorf("the caches hold %d copies of %s, want one", addresses.Len(), schema)
		}
	}
}
