package integration

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	earlierImage = "ghcr.io/cloudnative-pg/postgresql:17.11-system-trixie"
	missingImage = "registry.invalid/postgresql:17.1"
)

// upgradablePlan is an unpublished copy of the HA plan, with two older images and a window that is three days off.
func upgradablePlan(t *testing.T, e *env) *v1alpha1.ManagedServicePlan {
	plans := e.hub.ManagedServicePlans()
	plan, err := plans.Get(t.Context(), haPlan, metav1.GetOptions{})
	check(t, err)
	plan.ObjectMeta = metav1.ObjectMeta{Name: uniqueName(t), Annotations: map[string]string{v1alpha1.AnnotationPostgreSQLMonitoring: "none"}}
	plan.Spec.AllowedImages, plan.Spec.Maintenance = append(plan.Spec.AllowedImages, earlierImage, missingImage), farWindow()
	plan, err = plans.Create(t.Context(), plan, metav1.CreateOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, plans.Delete(deadline(t), plan.Name, metav1.DeleteOptions{})) })
	return plan
}

func TestOperationsChangeARunningServiceThroughTheLedger(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p, plan := e.newProject(t), upgradablePlan(t, e)
	c := p.activeCluster(t, "db")
	admin := p.kubectl(sandbox.Admin)
	asked := p.newService("orders", "db")
	asked.Spec.PlanRef.Name = plan.Name
	p.createService(t, asked)
	service := p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "")

	type parameters = v1alpha1.OperationParameters
	expand := func(size string) *serviceOperation {
		return newOperation(service, v1alpha1.OperationExpandStorage, &parameters{Size: new(resource.MustParse(size))})
	}
	resize := func(cpu string) *serviceOperation {
		return newOperation(service, v1alpha1.OperationResize, &parameters{CPU: new(resource.MustParse(cpu))})
	}
	scale := func(instances int32) *serviceOperation {
		return newOperation(service, v1alpha1.OperationScale, &parameters{Instances: &instances})
	}
	engineHas := func(t *testing.T, want string, path ...string) {
		t.Helper()
		check(t, expectEqual(want, kube.String(c.engineOf(t, service), append([]string{"spec"}, path...)...)))
	}

	t.Run("another type is refused by name", func(t *testing.T) {
		_, requestErr := p.admin.hub.ServiceOperations(p.name).Create(t.Context(), newOperation(service, "Defragment", nil), metav1.CreateOptions{})
		offer := plan.DeepCopy()
		offer.Name, offer.ResourceVersion, offer.Spec.Operations.Allowed[0] = "never-stored", "", "Defragment"
		_, planErr := e.hub.ManagedServicePlans().Create(t.Context(), offer, metav1.CreateOptions{})
		for _, err := range []error{requestErr, planErr} {
			if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), `"Defragment"`) {
				t.Errorf("got %v", err)
			}
		}
	})

	t.Run("one of a group runs at a time, and a key once", func(t *testing.T) {
		resume := c.pauseEngine(t)
		scaling := p.starts(t, scale(3))
		c.awaitCPU(t, "24", "6")
		queued, dropped, repeat := p.request(t, resize("3")), p.request(t, resize("4")), scale(3)
		p.awaitOperation(t, queued, v1alpha1.OperationPending, v1alpha1.ReasonOperationConflict)
		repeat.Spec.IdempotencyKey = scaling.Spec.IdempotencyKey
		p.isRejected(t, repeat, v1alpha1.ReasonOperationConflict)
		admin.fails(t, "only a finished operation", "delete", "serviceoperation", dropped.Name)
		admin.run(t, "annotate", "serviceoperation", dropped.Name, v1alpha1.AnnotationCancel+"=true")
		p.awaitOperation(t, dropped, v1alpha1.OperationCancelled, v1alpha1.ReasonCancelled)

		resume()
		p.awaitOperation(t, scaling, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
		p.awaitOperation(t, queued, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
		engineHas(t, "3", "resources", "limits", "cpu")
		c.awaitCPU(t, "24", "9")
		p.succeeds(t, scale(2))
		c.awaitCPU(t, "24", "6")
	})

	t.Run("an upgrade waits for an operator, and a window for its time", func(t *testing.T) {
		upgrade := p.request(t, newOperation(service, v1alpha1.OperationMinorUpgrade, &parameters{ImageName: earlierImage}))
		p.awaitOperation(t, upgrade, v1alpha1.OperationAwaitingApproval, v1alpha1.ReasonApprovalRequired)
		approve := []string{"annotate", "serviceoperation", upgrade.Name, "-n", p.name, v1alpha1.AnnotationApproved + "=true"}
		admin.fails(t, v1alpha1.AnnotationApproved, approve...)
		e.kubectl().run(t, approve...)
		p.awaitOperation(t, upgrade, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
		engineHas(t, earlierImage, "imageName")

		later := resize("1")
		later.Spec.Execution.Window = v1alpha1.WindowNextPlanWindow
		p.awaitOperation(t, p.request(t, later), v1alpha1.OperationPending, v1alpha1.ReasonAwaitingMaintenanceWindow)
	})

	t.Run("an impossible expansion leaves the engine alone", func(t *testing.T) {
		p.isRejected(t, expand("10Gi"), v1alpha1.ReasonInvalidParameters)
		p.isRejected(t, expand("201Gi"), v1alpha1.ReasonPlanLimitExceeded)
		p.isRejected(t, expand("200Gi"), v1alpha1.ReasonReservationRejected)
		engineHas(t, "20Gi", "storage", "size")
	})

	t.Run("an expansion ends when the volumes have grown", func(t *testing.T) {
		resume := c.pauseEngine(t)
		expansion := p.starts(t, expand("30Gi"))
		p.awaitService(t, "orders", "has applied the new size", func(s *v1alpha1.ManagedService) error {
			return expectEqual("30Gi true", fmt.Sprint(s.Status.EffectiveConfiguration.Size.Storage.String(), " ", s.Status.AppliedRevision == s.Status.AcceptedRevision))
		})
		engineHas(t, "30Gi", "storage", "size")
		p.awaitOperation(t, expansion, v1alpha1.OperationRunning, v1alpha1.ReasonInProgress)
		resume()
		p.awaitOperation(t, expansion, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
	})

	t.Run("the spec is never rewritten, and may catch up", func(t *testing.T) {
		check(t, expectEqual(service.Spec, p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "").Spec))
		admin.run(t, "patch", "managedservice/orders", "--type=merge", "-p", `{"spec":{"storage":{"size":"30Gi"}}}`)
	})

	t.Run("an edit becomes an operation", func(t *testing.T) { editsTheSize(t, c, service) })
	t.Run("a create warns of every mistake", func(t *testing.T) { warnsOfMistakes(t, p) })
}

func TestAClassThatCannotGrowRefusesAnExpansion(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	// The provider profile says that the class expands, and the mock's runner that it does not.
	service := p.activeMock(t, "db").dispatch(t, "orders")
	p.isRejected(t, newOperation(service, v1alpha1.OperationExpandStorage, &v1alpha1.OperationParameters{Size: new(resource.MustParse("20Gi"))}),
		v1alpha1.ReasonStorageNotExpandable)
}
