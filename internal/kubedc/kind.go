package kubedc

import (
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

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
)

const discoveryInterval = 2 * time.Second

// resource names a foreign kind and the versions that we understand, best first.
type resource struct {
	schema.GroupResource
	versions []string
	// only holds the labels that an object must have to count, cached or not.
	only labels.Set
}

// kind reads one foreign kind, and keeps a T of each object.
type kind[T any] struct {
	resource
	discovery rest.Interface
	dynamic   dynamic.Interface
	parse     func(*unstructured.Unstructured) T
	changes   *subscribers

	// served is nil while the API server offers none of the versions.
	served atomic.Pointer[schema.GroupVersionResource]
	// missing is set once discovery has found that.
	missing atomic.Bool
	// store is nil until it is filled.
	store atomic.Pointer[cache.Indexer]
}

// entry is what the cache keeps of an object.
type entry[T any] struct {
	metav1.ObjectMeta
	value T
}

func newKind[T any](m *Management, r resource, parse func(*unstructured.Unstructured) T, changes *subscribers) *kind[T] {
	return &kind[T]{resource: r, discovery: m.kube.Discovery().RESTClient(), dynamic: m.dynamic, parse: parse, changes: changes}
}

func (k *kind[T]) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		served, err := k.discover(ctx)
		if err != nil {
			if !k.missing.Swap(true) && ctx.Err() == nil {
				klog.InfoS("Waiting for the management cluster to serve a resource", "resource", k.String(), "err", err)
			}
			return
		}
		k.missing.Store(false)
		k.follow(ctx, served)
	}, discoveryInterval)
}

func (k *kind[T]) settled() bool {
	return k.missing.Load() || k.store.Load() != nil
}

func (k *kind[T]) discover(ctx context.Context) (schema.GroupVersionResource, error) {
	root := "/apis"
	if k.Group == "" {
		root = "/api"
	}
	// The best version is asked for last. Asked first, it would be missed if the CRD arrived between two requests.
	var best string
	for _, version := range slices.Backward(k.versions) {
		var list metav1.APIResourceList
		err := k.discovery.Get().AbsPath(path.Join(root, k.Group, version)).Timeout(10 * time.Second).Do(ctx).Into(&list)
		if err != nil && !apierrors.IsNotFound(err) {
			return schema.GroupVersionResource{}, err
		}
		if slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == k.Resource }) {
			best = version
		}
	}
	if best == "" {
		return schema.GroupVersionResource{}, k.notServed()
	}
	return k.WithVersion(best), nil
}

func (k *kind[T]) notServed() error {
	return fmt.Errorf("%s is not served in any of the versions %v", k.String(), k.versions)
}

// follow fills the cache from one version, and returns when that version is no longer served.
func (k *kind[T]) follow(ctx context.Context, served schema.GroupVersionResource) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	informer := cache.NewSharedIndexInformerWithOptions(k.listWatch(served), &unstructured.Unstructured{}, cache.SharedIndexInformerOptions{
		Indexers:          cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		ObjectDescription: served.String(),
	})
	// These calls fail only on an informer that has been started.
	utilruntime.Must(informer.SetTransform(k.shrink))
	utilruntime.Must(informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if apierrors.IsNotFound(err) {
			stop()
			return
		}
		cache.DefaultWatchErrorHandler(ctx, r, err)
	}))
	_, err := informer.AddEventHandler(onChange(
		func(e *entry[T]) T { return e.value },
		func(e *entry[T]) { k.changes.notify(e.Namespace) },
	))
	utilruntime.Must(err)

	k.served.Store(&served)
	var running wait.Group
	running.StartWithContext(ctx, informer.RunWithContext)
	if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		k.store.Store(new(informer.GetIndexer()))
		k.changes.notify(allNamespaces)
	}
	running.Wait()
	k.served.Store(nil)
	k.store.Store(nil)
	k.changes.notify(allNamespaces)
}

func (k *kind[T]) listWatch(served schema.GroupVersionResource) *cache.ListWatch {
	client := k.dynamic.Resource(served)
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = k.only.String()
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = k.only.String()
			return client.Watch(ctx, options)
		},
	}
}

func (k *kind[T]) shrink(obj any) (any, error) {
	object, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return obj, nil
	}
	return &entry[T]{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()},
		value:      k.parse(object),
	}, nil
}

// onChange calls changed for each addition and deletion, and for each update that alters what is recorded.
func onChange[O, R any](recorded func(O) R, changed func(O)) cache.ResourceEventHandler {
	notify := func(obj any) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		if typed, ok := obj.(O); ok {
			changed(typed)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		DeleteFunc: notify,
		UpdateFunc: func(oldObj, newObj any) {
			before, isOld := oldObj.(O)
			after, isNew := newObj.(O)
			if isOld && isNew && !reflect.DeepEqual(recorded(before), recorded(after)) {
				changed(after)
			}
		},
	}
}

func (k *kind[T]) cached(namespace, name string) Seen[T] {
	store := k.store.Load()
	if store == nil {
		return Seen[T]{}
	}
	obj, _, _ := (*store).GetByKey(cache.NewObjectName(namespace, name).String())
	if e, ok := obj.(*entry[T]); ok {
		return Seen[T]{e.value, observed.Present}
	}
	return Seen[T]{Presence: observed.Absent}
}

// in returns the cached objects of a namespace, and whether the cache is filled.
func (k *kind[T]) in(namespace string) ([]T, bool) {
	store := k.store.Load()
	if store == nil {
		return nil, false
	}
	objs, err := (*store).ByIndex(cache.NamespaceIndex, namespace)
	utilruntime.Must(err)
	values := make([]T, 0, len(objs))
	for _, obj := range objs {
		if e, ok := obj.(*entry[T]); ok {
			values = append(values, e.value)
		}
	}
	return values, true
}

func (k *kind[T]) client(namespace string) (dynamic.ResourceInterface, error) {
	served := k.served.Load()
	if served == nil {
		return nil, k.notServed()
	}
	return k.dynamic.Resource(*served).Namespace(namespace), nil
}

func (k *kind[T]) read(ctx context.Context, namespace, name string) (Seen[T], error) {
	client, err := k.client(namespace)
	if err != nil {
		return Seen[T]{}, err
	}
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	switch {
	case err == nil && labels.SelectorFromSet(k.only).Matches(labels.Set(object.GetLabels())):
		return Seen[T]{k.parse(object), observed.Present}, nil
	case err == nil || isAbsent(err, name):
		return Seen[T]{Presence: observed.Absent}, nil
	default:
		return Seen[T]{}, fmt.Errorf("reading %s %s/%s: %w", k.String(), namespace, name, err)
	}
}

// isAbsent tells "this object does not exist" from the 404 of a resource that is not served.
func isAbsent(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}

func stringAt(object *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, fields...)
	return value
}
