// Package management answers, while a request waits, which Project holds a namespace.
package management

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// Label marks a namespace as a Kube-DC Project, whatever its value.
const Label = "kube-dc.com/project"

// Namespace is the zero value when the namespace does not exist.
type Namespace struct {
	UID         types.UID
	IsProject   bool
	Terminating bool
}

// Directory looks namespaces up, and tells subscribers when one comes or goes.
type Directory struct {
	cached corelisters.NamespaceLister
	live   typedcorev1.NamespaceInterface

	mu          sync.Mutex
	subscribers map[string]map[chan struct{}]bool
}

// NewDirectory uses an informer that the caller starts.
func NewDirectory(informer coreinformers.NamespaceInformer, live typedcorev1.NamespaceInterface) (*Directory, error) {
	d := &Directory{cached: informer.Lister(), live: live, subscribers: map[string]map[chan struct{}]bool{}}
	_, err := informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { d.signal(namespaceOf(obj).Name) },
		// After a gap in its watch, the informer shows a recreated namespace as an update.
		UpdateFunc: func(old, obj any) {
			if namespaceOf(old).UID != namespaceOf(obj).UID {
				d.deleted(old)
			}
		},
		DeleteFunc: d.deleted,
	})
	return d, err
}

// Lookup trusts the cache only for a Project that is not terminating. A name
// passes to another Project only through that state, so the cache's usual lag
// cannot show a new Project as its predecessor.
func (d *Directory) Lookup(ctx context.Context, name string) (Namespace, error) {
	if cached, err := d.cached.Get(name); err == nil {
		if namespace := describe(cached); namespace.IsProject && !namespace.Terminating {
			return namespace, nil
		}
	}
	live, err := d.live.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Namespace{}, nil
	} else if err != nil {
		return Namespace{}, apierrors.NewServiceUnavailable(fmt.Sprintf("cannot read the namespace %q; try again: %v", name, err))
	}
	return describe(live), nil
}

// UID returns the namespace's UID, or an empty one when it does not exist.
func (d *Directory) UID(ctx context.Context, name string) (types.UID, error) {
	namespace, err := d.Lookup(ctx, name)
	return namespace.UID, err
}

// Subscribe signals when the namespace has been created or deleted. With an
// empty name, it signals when any Project has been deleted.
func (d *Directory) Subscribe(name string) (signal <-chan struct{}, cancel func()) {
	subscriber := make(chan struct{}, 1)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.subscribers[name] == nil {
		d.subscribers[name] = map[chan struct{}]bool{}
	}
	d.subscribers[name][subscriber] = true

	return subscriber, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.subscribers[name], subscriber)
		if len(d.subscribers[name]) == 0 {
			delete(d.subscribers, name)
		}
	}
}

func (d *Directory) deleted(obj any) {
	namespace := namespaceOf(obj)
	d.signal(namespace.Name)
	if describe(namespace).IsProject {
		d.signal(metav1.NamespaceAll)
	}
}

func (d *Directory) signal(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for subscriber := range d.subscribers[name] {
		select {
		case subscriber <- struct{}{}:
		default:
		}
	}
}

func describe(namespace *corev1.Namespace) Namespace {
	return Namespace{
		UID:         namespace.UID,
		IsProject:   metav1.HasLabel(namespace.ObjectMeta, Label),
		Terminating: namespace.DeletionTimestamp != nil,
	}
}

func namespaceOf(obj any) *corev1.Namespace {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	if namespace, ok := obj.(*corev1.Namespace); ok {
		return namespace
	}
	return &corev1.Namespace{}
}
