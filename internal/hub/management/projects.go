package management

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/informing"
	"github.com/servicehub/servicehub/internal/program/observed"
)

// Projects looks up namespaces, for the controllers and for API requests.
type Projects struct {
	informer cache.SharedIndexInformer
	// API requests read through a client of their own, so that they cannot use up the controllers' rate limit.
	forControllers, forRequests typedcorev1.NamespaceInterface
	// changes hears of every change to a Project, and uidChanges only of creations and deletions.
	changes, uidChanges subscribers
}

// NewProjects registers an informer with the factory, which the caller starts.
func NewProjects(factory informers.SharedInformerFactory, forControllers, forRequests typedcorev1.NamespaceInterface) (*Projects, error) {
	p := &Projects{informer: factory.Core().V1().Namespaces().Informer(), forControllers: forControllers, forRequests: forRequests}
	_, err := p.informer.AddEventHandler(informing.OnUpdate(func(before, after *corev1.Namespace) {
		p.notify(kubedc.ParseProject(before), kubedc.ParseProject(after))
	}))
	return p, err
}

func (p *Projects) notify(before, after kubedc.Project) {
	name := cmp.Or(before.Name, after.Name)
	// Comparing UIDs also catches a recreated namespace, which the informer shows as an update after a gap in its watch.
	if before.UID != after.UID {
		p.uidChanges.notify(name)
		if before.HasProjectLabel() {
			p.uidChanges.notify(metav1.NamespaceAll)
		}
	}
	if !reflect.DeepEqual(before, after) {
		p.changes.notify(name)
	}
}

// Subscribe signals when the namespace has been created or deleted. With an
// empty name, it signals when any Project has been deleted.
func (p *Projects) Subscribe(namespace string) (signal <-chan struct{}, cancel func()) {
	pending := make(chan struct{}, 1)
	return pending, p.uidChanges.add(func(changed string) {
		if changed == namespace {
			select {
			case pending <- struct{}{}:
			default:
			}
		}
	})
}

// Namespaces returns the names of all cached namespaces, in no order.
func (p *Projects) Namespaces() []string {
	return p.informer.GetStore().ListKeys()
}

// Project returns the cached namespace of that name.
func (p *Projects) Project(namespace string) (kubedc.Project, observed.Presence) {
	// A miss means Absent only if the cache was filled before the lookup.
	filled := p.informer.HasSynced()
	obj, _, _ := p.informer.GetStore().GetByKey(namespace)
	if found, ok := obj.(*corev1.Namespace); ok {
		return kubedc.ParseProject(found), observed.Present
	}
	if filled {
		return kubedc.Project{}, observed.Absent
	}
	return kubedc.Project{}, observed.Unreadable
}

// ReadProject is Project without the cache.
func (p *Projects) ReadProject(ctx context.Context, namespace string) (kubedc.Project, observed.Presence, error) {
	return readProject(ctx, p.forControllers, namespace)
}

func readProject(ctx context.Context, client typedcorev1.NamespaceInterface, namespace string) (kubedc.Project, observed.Presence, error) {
	found, err := client.Get(ctx, namespace, metav1.GetOptions{})
	switch {
	case err == nil:
		return kubedc.ParseProject(found), observed.Present, nil
	case isAbsent(err, namespace):
		return kubedc.Project{}, observed.Absent, nil
	default:
		return kubedc.Project{}, observed.Unreadable, fmt.Errorf("reading namespace %s: %w", namespace, err)
	}
}

// Lookup returns the namespace of an API request, or a ServiceUnavailable error.
// It trusts the cache only for a Project that is not terminating. A namespace
// must terminate before its name is reused, so the cache's usual lag cannot
// make a new Project look like its predecessor.
func (p *Projects) Lookup(ctx context.Context, namespace string) (kubedc.Project, error) {
	if cached, _ := p.Project(namespace); cached.HasProjectLabel() && cached.DeletedAt == nil {
		return cached, nil
	}
	project, _, err := readProject(ctx, p.forRequests, namespace)
	if err != nil {
		return project, apierrors.NewServiceUnavailable(fmt.Sprintf("cannot read the namespace %q; try again: %v", namespace, errors.Unwrap(err)))
	}
	return project, nil
}

// UID returns the UID that Lookup finds. It is empty if the namespace does not exist.
func (p *Projects) UID(ctx context.Context, namespace string) (types.UID, error) {
	project, err := p.Lookup(ctx, namespace)
	return project.UID, err
}
