package management

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/informing"
	"github.com/servicehub/servicehub/internal/program/observed"
)

const discoveryInterval = 2 * time.Second

// resourceCache watches one resource, whenever its CRD is installed, and keeps the parsed value of each object.
type resourceCache[T any] struct {
	resource  kubedc.Resource[T]
	discovery rest.Interface
	dynamic   dynamic.Interface
	changes   *subscribers

	// served is nil while the API server offers none of the versions.
	served atomic.Pointer[schema.GroupVersionResource]
	// missing is set while discovery does not find the resource.
	missing atomic.Bool
	// store is nil until it is filled.
	store atomic.Pointer[cache.Indexer]
}

// entry is what the cache keeps of an object.
type entry[T any] struct {
	metav1.ObjectMeta
	value T
}

func addCache[T any](m *Client, resource kubedc.Resource[T], changes *subscribers) *resourceCache[T] {
	c := &resourceCache[T]{resource: resource, discovery: m.kube.Discovery().RESTClient(), dynamic: m.dynamic, changes: changes}
	m.caches = append(m.caches, c)
	return c
}

func (c *resourceCache[T]) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		served, err := c.discover(ctx)
		if err != nil {
			if !c.missing.Swap(true) && ctx.Err() == nil {
				klog.InfoS("Waiting for the management cluster to serve a resource", "resource", c.resource.String(), "err", err)
			}
			return
		}
		c.missing.Store(false)
		c.watchVersion(ctx, served)
	}, discoveryInterval)
}

func (c *resourceCache[T]) hasSynced() bool {
	return c.missing.Load() || c.store.Load() != nil
}

func (c *resourceCache[T]) discover(ctx context.Context) (schema.GroupVersionResource, error) {
	root := "/apis"
	if c.resource.Group == "" {
		root = "/api"
	}
	// The preferred version is asked for last. If it were asked for first, a CRD that
	// arrived between two requests would be read in an older version.
	var best string
	for _, version := range slices.Backward(c.resource.Versions) {
		var list metav1.APIResourceList
		err := c.discovery.Get().AbsPath(path.Join(root, c.resource.Group, version)).Timeout(10 * time.Second).Do(ctx).Into(&list)
		if err != nil && !apierrors.IsNotFound(err) {
			return schema.GroupVersionResource{}, err
		}
		if slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == c.resource.Resource }) {
			best = version
		}
	}
	if best == "" {
		return schema.GroupVersionResource{}, c.notServed()
	}
	return c.resource.WithVersion(best), nil
}

func (c *resourceCache[T]) notServed() error {
	return fmt.Errorf("%s is not served in any of the versions %v", c.resource.String(), c.resource.Versions)
}

// watchVersion fills the cache from one version, and returns when that version is no longer served.
func (c *resourceCache[T]) watchVersion(ctx context.Context, served schema.GroupVersionResource) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	informer := cache.NewSharedIndexInformerWithOptions(c.listWatch(served), &unstructured.Unstructured{}, cache.SharedIndexInformerOptions{
		Indexers:          cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		ObjectDescription: served.String(),
	})
	// These calls fail only on an informer that has been started.
	utilruntime.Must(informer.SetTransform(c.toEntry))
	utilruntime.Must(informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if apierrors.IsNotFound(err) {
			stop()
			return
		}
		cache.DefaultWatchErrorHandler(ctx, r, err)
	}))
	_, err := informer.AddEventHandler(informing.OnUpdate(func(before, after *entry[T]) {
		if before == nil || after == nil || !reflect.DeepEqual(before.value, after.value) {
			c.changes.notify(cmp.Or(before, after).Namespace)
		}
	}))
	utilruntime.Must(err)

	c.served.Store(&served)
	var running wait.Group
	running.StartWithContext(ctx, informer.RunWithContext)
	if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		c.store.Store(new(informer.GetIndexer()))
		c.changes.notify(metav1.NamespaceAll)
	}
	running.Wait()
	c.served.Store(nil)
	c.store.Store(nil)
	c.changes.notify(metav1.NamespaceAll)
}

func (c *resourceCache[T]) listWatch(served schema.GroupVersionResource) *cache.ListWatch {
	client := c.dynamic.Resource(served)
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = c.resource.Labels.String()
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = c.resource.Labels.String()
			return client.Watch(ctx, options)
		},
	}
}

func (c *resourceCache[T]) toEntry(obj any) (any, error) {
	object, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return obj, nil
	}
	return &entry[T]{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()},
		value:      c.resource.Parse(object),
	}, nil
}

func (c *resourceCache[T]) cached(namespace, name string) kubedc.Seen[T] {
	store := c.store.Load()
	if store == nil {
		return kubedc.Seen[T]{}
	}
	obj, _, _ := (*store).GetByKey(cache.NewObjectName(namespace, name).String())
	if e, ok := obj.(*entry[T]); ok {
		return kubedc.Seen[T]{Value: e.value, Presence: observed.Present}
	}
	return kubedc.Seen[T]{Presence: observed.Absent}
}

// in returns the cached objects of a namespace, and whether the cache is filled.
func (c *resourceCache[T]) in(namespace string) ([]T, bool) {
	store := c.store.Load()
	if store == nil {
		return nil, false
	}
	objs, err := (*store).ByIndex(cache.NamespaceIndex, namespace)
	utilruntime.Must(err)
	values := make([]T, 0, len(objs))
	for _, obj := range objs {
		values = append(values, obj.(*entry[T]).value)
	}
	return values, true
}

func (c *resourceCache[T]) client(namespace string) (dynamic.ResourceInterface, error) {
	served := c.served.Load()
	if served == nil {
		return nil, c.notServed()
	}
	return c.dynamic.Resource(*served).Namespace(namespace), nil
}

func (c *resourceCache[T]) read(ctx context.Context, namespace, name string) (kubedc.Seen[T], error) {
	client, err := c.client(namespace)
	if err != nil {
		return kubedc.Seen[T]{}, err
	}
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	switch {
	case err == nil && labels.SelectorFromSet(c.resource.Labels).Matches(labels.Set(object.GetLabels())):
		return kubedc.Seen[T]{Value: c.resource.Parse(object), Presence: observed.Present}, nil
	case err == nil || isAbsent(err, name):
		return kubedc.Seen[T]{Presence: observed.Absent}, nil
	default:
		return kubedc.Seen[T]{}, fmt.Errorf("reading %s %s/%s: %w", c.resource.String(), namespace, name, err)
	}
}

// isAbsent is true for the 404 of a missing object, and false for the 404 of a resource that is not served.
func isAbsent(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}
