package integration

import (
	"cmp"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type serviceOperation = v1alpha1.ServiceOperation

// newOperation returns, without creating it, an operation with a name and a key of its own.
func newOperation(service *v1alpha1.ManagedService, kind v1alpha1.OperationType, parameters *v1alpha1.OperationParameters) *serviceOperation {
	name := fmt.Sprint("op-", nameCounter.Add(1))
	return &serviceOperation{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.ServiceOperationSpec{
			ServiceRef: v1alpha1.NameReference{Name: service.Name}, ServiceUID: service.UID, Type: kind, IdempotencyKey: name, Parameters: parameters,
		},
	}
}

// request creates an operation as the Project's admin.
func (p *project) request(t *testing.T, o *serviceOperation) *serviceOperation {
	t.Helper()
	created, err := p.admin.hub.ServiceOperations(p.name).Create(t.Context(), o, metav1.CreateOptions{})
	check(t, err)
	return created
}

// awaitOperation waits for a phase and a reason, and fails at once on another final phase.
func (p *project) awaitOperation(t *testing.T, o *serviceOperation, phase v1alpha1.OperationPhase, reason string) (seen *serviceOperation) {
	t.Helper()
	eventually(t, fmt.Sprintf("the %s is %s (%s)", o.Spec.Type, phase, reason), func() (err error) {
		if seen, err = p.admin.hub.ServiceOperations(p.name).Get(t.Context(), o.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		if got := seen.Status; got.Phase != phase || got.Reason != reason {
			if err = fmt.Errorf("the %s is %s (%s): %s", o.Spec.Type, got.Phase, got.Reason, got.Message); got.Phase.Final() {
				t.Fatalf("%v; want %s (%s)", err, phase, reason)
			}
		}
		return err
	})
	return seen
}

func (p *project) succeeds(t *testing.T, o *serviceOperation) *serviceOperation {
	t.Helper()
	return p.awaitOperation(t, p.request(t, o), v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
}

func (p *project) isRejected(t *testing.T, o *serviceOperation, reason string) {
	t.Helper()
	p.awaitOperation(t, p.request(t, o), v1alpha1.OperationRejected, reason)
}

func (p *project) starts(t *testing.T, o *serviceOperation) *serviceOperation {
	t.Helper()
	return p.awaitOperation(t, p.request(t, o), v1alpha1.OperationRunning, v1alpha1.ReasonInProgress)
}

// runOutOfTime moves a running operation's deadline into the past, as an operator may, and waits for it to fail.
func (p *project) runOutOfTime(t *testing.T, o *serviceOperation) {
	t.Helper()
	_, err := p.env.hub.ServiceOperations(p.name).Patch(t.Context(), o.Name, types.MergePatchType,
		[]byte(`{"status":{"deadline":"2020-01-01T00:00:00Z"}}`), metav1.PatchOptions{}, "status")
	check(t, err)
	p.awaitOperation(t, o, v1alpha1.OperationFailed, v1alpha1.ReasonDeadlineExceeded)
}

// awaitRestorable waits for the reason of a ServiceBackup's condition.
func (p *project) awaitRestorable(t *testing.T, name, reason string) (record *v1alpha1.ServiceBackup) {
	t.Helper()
	eventually(t, "the backup "+name+" has "+reason, func() (err error) {
		record, err = p.admin.hub.ServiceBackups(p.name).Get(t.Context(), name, metav1.GetOptions{})
		status := either(reason == v1alpha1.ReasonBackupAvailable, metav1.ConditionTrue, metav1.ConditionFalse)
		return cmp.Or(err, hasCondition(record.Status.Conditions, v1alpha1.ConditionRestorable, status, reason))
	})
	return record
}

func (p *project) expand(t *testing.T, service *v1alpha1.ManagedService, size string) {
	t.Helper()
	p.succeeds(t, newOperation(service, v1alpha1.OperationExpandStorage, &v1alpha1.OperationParameters{Size: new(resource.MustParse(size))}))
}

// backUp takes a backup, and returns its record.
func (p *project) backUp(t *testing.T, service *v1alpha1.ManagedService) *v1alpha1.ServiceBackup {
	t.Helper()
	done := p.succeeds(t, newOperation(service, v1alpha1.OperationBackup, nil))
	return p.awaitRestorable(t, done.Status.Result[v1alpha1.ResultBackupName], v1alpha1.ReasonBackupAvailable)
}

// deleteUnder deletes a service under a policy, confirmed. It does not wait.
func (p *project) deleteUnder(t *testing.T, name string, policy v1alpha1.DeletionPolicy) {
	t.Helper()
	services := p.admin.hub.ManagedServices(p.name)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}},"spec":{"deletionPolicy":%q}}`, v1alpha1.AnnotationConfirmDelete, name, policy)
	_, err := services.Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	check(t, err)
	check(t, services.Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// awaitObject returns an object of the tenant cluster once it exists.
func (c *cluster) awaitObject(t *testing.T, kind kube.Kind, namespace, name string) (object *kube.Object) {
	t.Helper()
	eventually(t, "the "+kind.Kind+" "+name+" exists", func() (err error) {
		object, err = c.tenant.objects.Get(t.Context(), kind, namespace, name)
		return err
	})
	return object
}

// engineOf returns a service's CloudNativePG Cluster.
func (c *cluster) engineOf(t *testing.T, service *v1alpha1.ManagedService) *kube.Object {
	t.Helper()
	return c.awaitObject(t, crds.PostgresCluster, service.Status.InstanceNamespace, service.Name)
}

// pauseEngine lets the test play the engine's operator until it ends, or calls resume.
func (c *cluster) pauseEngine(t *testing.T) (resume func()) {
	c.Engine.SetPaused(true)
	resume = func() { c.Engine.SetPaused(false) }
	t.Cleanup(resume)
	return resume
}
