package integration

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	family  = "postgresql"
	devPlan = "postgresql-tenant-dev"
)

var (
	nameCounter atomic.Int32
	notInName   = regexp.MustCompile(`[^a-z0-9]+`)
)

// uniqueName returns a DNS label that starts with the test's name.
func uniqueName(t *testing.T) string {
	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "")
	return fmt.Sprintf("%.24s-%d", name, nameCounter.Add(1))
}

// project is a Project that belongs to one test.
type project struct {
	env  *env
	name string
	// admin holds the clients of the Project's admin.
	admin clients
}

// newProject creates a Project. In the shared sandbox, its deletion starts when the test ends.
func (e *env) newProject(t *testing.T) *project {
	t.Helper()
	p := &project{env: e, name: uniqueName(t)}
	check(t, e.AddProject(deadline(t), p.name))
	t.Cleanup(func() {
		if e.private {
			return // The whole sandbox is about to stop.
		}
		err := e.kube.CoreV1().Namespaces().Delete(deadline(t), p.name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			t.Errorf("delete Project %s: %v", p.name, err)
		}
	})
	p.admin = p.as(t, sandbox.Admin)
	// RoleBindings reach the authorizer's cache in the order of their creation, so check the last one.
	last := p.as(t, sandbox.Roles[len(sandbox.Roles)-1])
	eventually(t, "the Project's roles are in force", func() error {
		_, err := last.hub.ManagedServices(p.name).List(t.Context(), metav1.ListOptions{})
		return err
	})
	return p
}

// as returns the clients of one of the Project's roles.
func (p *project) as(t *testing.T, role sandbox.Role) clients {
	t.Helper()
	config, err := p.env.Config(role.Context(p.name))
	check(t, err)
	return newClients(t, config)
}

// newService returns, without creating it, a service on the dev plan.
func (p *project) newService(name, cluster string) *v1alpha1.ManagedService {
	return &v1alpha1.ManagedService{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.name, Name: name},
		Spec: v1alpha1.ManagedServiceSpec{
			ClassRef:  v1alpha1.NameReference{Name: family},
			PlanRef:   v1alpha1.NameReference{Name: devPlan},
			Placement: v1alpha1.Placement{ClusterRef: &v1alpha1.NameReference{Name: cluster}},
		},
	}
}

// createService creates a service as the Project's admin.
func (p *project) createService(t *testing.T, service *v1alpha1.ManagedService) *v1alpha1.ManagedService {
	t.Helper()
	created, err := p.admin.hub.ManagedServices(p.name).Create(t.Context(), service, metav1.CreateOptions{})
	check(t, err)
	return created
}

// awaitService returns the service once condition holds for it.
func (p *project) awaitService(t *testing.T, name, what string, condition func(*v1alpha1.ManagedService) error) (service *v1alpha1.ManagedService) {
	t.Helper()
	eventually(t, "service "+name+" "+what, func() (err error) {
		if service, err = p.env.hub.ManagedServices(p.name).Get(t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		return condition(service)
	})
	return service
}

// awaitServiceCondition waits for a condition; an empty reason matches any.
func (p *project) awaitServiceCondition(t *testing.T, name, conditionType string, status metav1.ConditionStatus, reason string) *v1alpha1.ManagedService {
	t.Helper()
	return p.awaitService(t, name, fmt.Sprintf("has %s=%s %s", conditionType, status, reason), func(service *v1alpha1.ManagedService) error {
		return hasCondition(service.Status.Conditions, conditionType, status, reason)
	})
}

// readyService creates a service on the dev plan and waits until it is Ready.
func (p *project) readyService(t *testing.T, name, cluster string) *v1alpha1.ManagedService {
	t.Helper()
	p.createService(t, p.newService(name, cluster))
	return p.awaitServiceCondition(t, name, v1alpha1.ConditionReady, metav1.ConditionTrue, "")
}
