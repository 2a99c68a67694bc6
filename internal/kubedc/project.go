package kubedc

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
)

// Project is a Project's namespace.
type Project struct {
	Name string
	UID  types.UID
	// Labels may be shared with the cache: do not change them.
	Labels    map[string]string
	CreatedAt time.Time
	// DeletedAt is when the namespace began to terminate.
	DeletedAt *time.Time
}

type projects struct {
	informer cache.SharedIndexInformer
}

func (p *projects) watch(factory informers.SharedInformerFactory, changes *subscribers) error {
	p.informer = factory.Core().V1().Namespaces().Informer()
	_, err := p.informer.AddEventHandler(onChange(projectOf, func(namespace *corev1.Namespace) { changes.notify(namespace.Name) }))
	return err
}

func projectOf(namespace *corev1.Namespace) Project {
	project := Project{Name: namespace.Name, UID: namespace.UID, Labels: namespace.Labels, CreatedAt: namespace.CreationTimestamp.Time}
	if namespace.DeletionTimestamp != nil {
		project.DeletedAt = new(namespace.DeletionTimestamp.Time)
	}
	return project
}

// Project returns the namespace of that name.
func (m *Management) Project(namespace string) (Project, observed.Presence) {
	// Asked first: a miss counts only if the cache was already filled.
	filled := m.projects.informer.HasSynced()
	obj, _, _ := m.projects.informer.GetStore().GetByKey(namespace)
	if found, ok := obj.(*corev1.Namespace); ok {
		return projectOf(found), observed.Present
	}
	if filled {
		return Project{}, observed.Absent
	}
	return Project{}, observed.Unreadable
}

// Namespaces returns the names of all known namespaces, in no order.
func (m *Management) Namespaces() []string {
	return m.projects.informer.GetStore().ListKeys()
}

// ReadProject is Project without the cache.
func (m *Management) ReadProject(ctx context.Context, namespace string) (Project, observed.Presence, error) {
	found, err := m.kube.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	switch {
	case err == nil:
		return projectOf(found), observed.Present, nil
	case isAbsent(err, namespace):
		return Project{}, observed.Absent, nil
	default:
		return Project{}, observed.Unreadable, fmt.Errorf("reading namespace %s: %w", namespace, err)
	}
}
