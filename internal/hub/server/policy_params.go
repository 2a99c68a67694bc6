package server

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

const paramTimeout = 10 * time.Second

// paramsOnDemand makes the policy plugins read a policy's parameters only when a request
// matches that policy. The library would start an informer for the parameters of every
// policy in the cluster. If the hub may not list one of them, it would never become ready.
type paramsOnDemand struct {
	informers.SharedInformerFactory
	client dynamic.Interface
}

// Initialize runs after the library's initializer, and replaces the factory that it gave.
func (p paramsOnDemand) Initialize(plugin admission.Interface) {
	switch policies := plugin.(type) {
	case *validatingpolicy.Plugin:
		policies.SetExternalKubeInformerFactory(p)
	case *mutatingpolicy.Plugin:
		policies.SetExternalKubeInformerFactory(p)
	}
}

// ForResource is called by the plugins only to get parameters.
func (p paramsOnDemand) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	return paramReader{client: p.client.Resource(resource)}, nil
}

// Start does nothing, because the server starts the shared informers. If the plugins did, they would stop them when a policy is deleted.
func (paramsOnDemand) Start(<-chan struct{}) {}

// paramReader is an informer and a lister with no cache.
type paramReader struct {
	client    dynamic.NamespaceableResourceInterface
	namespace string
}

// alwaysSynced has the one method that the plugins call.
type alwaysSynced struct{ cache.SharedIndexInformer }

func (alwaysSynced) HasSynced() bool { return true }

func (paramReader) Informer() cache.SharedIndexInformer { return alwaysSynced{} }
func (r paramReader) Lister() cache.GenericLister       { return r }

func (r paramReader) ByNamespace(namespace string) cache.GenericNamespaceLister {
	return paramReader{client: r.client, namespace: namespace}
}

func (r paramReader) Get(name string) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(context.Background(), paramTimeout)
	defer cancel()
	param, err := r.client.Namespace(r.namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, paramError(err)
	}
	return param, nil
}

func (r paramReader) List(selector labels.Selector) ([]runtime.Object, error) {
	ctx, cancel := context.WithTimeout(context.Background(), paramTimeout)
	defer cancel()
	params, err := r.client.Namespace(r.namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, paramError(err)
	}
	return meta.ExtractList(params)
}

func paramError(err error) error {
	return fmt.Errorf("servicehub cannot read the policy's parameters; an operator must let its ServiceAccount get and list them: %w", err)
}
