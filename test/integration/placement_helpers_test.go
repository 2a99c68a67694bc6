package integration

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// haPlan has no limit per Project.
const haPlan = "postgresql-tenant-ha"

// applying returns the Project admin's kubectl, with the service as its input.
func (p *project) applying(t *testing.T, service *v1alpha1.ManagedService) kubectl {
	t.Helper()
	service = service.DeepCopy()
	service.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("ManagedService"))
	manifest, err := yaml.Marshal(service)
	check(t, err)
	return p.kubectl(sandbox.Admin).stdin(string(manifest))
}

// warns runs a command that must succeed with a warning that starts with reason.
func (k kubectl) warns(t *testing.T, reason string, args ...string) (stdout string) {
	t.Helper()
	stdout, stderr, err := k.try(t, args...)
	check(t, err)
	if !strings.Contains(stderr, "Warning: "+reason) {
		t.Errorf("kubectl %s: want the warning %s, got %q", strings.Join(args, " "), reason, stderr)
	}
	return stdout
}

// awaitOutcomeOf waits on the Project's own view.
func (p *project) awaitOutcomeOf(t *testing.T, service *v1alpha1.ManagedService, outcome v1alpha1.Outcome) (shown *v1alpha1.Disposition) {
	t.Helper()
	eventually(t, service.Name+" is "+string(outcome), func() (err error) {
		shown, err = p.admin.hub.Dispositions(p.name).Get(t.Context(), disposition.Name(service.UID), metav1.GetOptions{})
		if err != nil || shown.Status.Outcome != outcome {
			return cmp.Or(err, fmt.Errorf("it is %s (%s)", shown.Status.Outcome, shown.Status.Cause))
		}
		return nil
	})
	return shown
}

func (p *project) awaitServiceRemoved(t *testing.T, name string) {
	t.Helper()
	eventually(t, name+" is gone", func() error {
		service, err := p.admin.hub.ManagedServices(p.name).Get(t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return cmp.Or(err, fmt.Errorf("its conditions are %v", service.Status.Conditions))
	})
}

// awaitCPU waits until the Project's view of the plane shows that much CPU in all, and reserved.
func (c *cluster) awaitCPU(t *testing.T, total, reserved string) {
	t.Helper()
	eventually(t, reserved+" of "+total+" CPU is reserved", func() error {
		plane, err := c.project.admin.hub.DataPlanes(c.Project).Get(t.Context(), c.planeName(), metav1.GetOptions{})
		if err != nil || plane.Status.Capacity == nil {
			return cmp.Or(err, errors.New("there is no capacity"))
		}
		got := plane.Status.Capacity
		if !got.Total.CPU.Equal(resource.MustParse(total)) || !got.Reserved.CPU.Equal(resource.MustParse(reserved)) {
			return fmt.Errorf("it is %s of %s", got.Reserved.CPU.String(), got.Total.CPU.String())
		}
		return nil
	})
}

// holdsInstanceOf asks the tenant cluster itself.
func (c *cluster) holdsInstanceOf(t *testing.T, service *v1alpha1.ManagedService) bool {
	t.Helper()
	namespace, err := c.tenant.kube.CoreV1().Namespaces().Get(t.Context(), service.Status.InstanceNamespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false
	}
	check(t, err)
	return namespace.DeletionTimestamp == nil
}

func withCPU(service *v1alpha1.ManagedService, cpu string) *v1alpha1.ManagedService {
	service.Spec.Compute = &v1alpha1.Compute{CPU: new(resource.MustParse(cpu))}
	return service
}
