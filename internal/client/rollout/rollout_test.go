package rollout

import (
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/servicehub/servicehub/internal/client/rollout/rules"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned/fake"
	"github.com/servicehub/servicehub/test/apitest"
)

// surveyed returns a job that is to upgrade one service.
func surveyed(t *testing.T) (*Job, *fake.Clientset) {
	plan, service := apitest.Plan(t), apitest.Service("db")
	service.Status = v1alpha1.ManagedServiceStatus{
		PlanRevision: plan.Spec.Revision, EffectiveConfiguration: &v1alpha1.EffectiveConfiguration{Image: "example.com/postgresql:17.1"},
		Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}},
	}
	hub := fake.NewSimpleClientset(plan, apitest.Class(t), service)
	job := &Job{Hub: hub.ServicesV1alpha1(), Options: rules.Options{ReadyTimeout: time.Hour}}
	fleet, err := job.Read(t.Context())
	apitest.Check(t, err)
	job.Survey(fleet)
	return job, hub
}

func expectStop(t *testing.T, job *Job, cause string) {
	t.Helper()
	for range 3 {
		_, err := job.Advance(t.Context())
		apitest.Check(t, err)
	}
	service, err := job.Hub.ManagedServices(apitest.Project).Get(t.Context(), "db", metav1.GetOptions{})
	apitest.Check(t, err)
	if job.Stopped == nil || !strings.Contains(job.Stopped.Error(), cause) || len(service.Annotations) > 0 {
		t.Errorf("it has stopped for %v, and left the annotations %v", job.Stopped, service.Annotations)
	}
}

func TestAnUpgradeThatWouldLoseItsApprovalIsNotCreated(t *testing.T) {
	job, hub := surveyed(t)
	hub.PrependReactor("create", "serviceoperations", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if len(action.(clienttesting.CreateActionImpl).CreateOptions.DryRun) == 0 {
			t.Error("the operation was stored")
		}
		return true, &v1alpha1.ServiceOperation{}, nil
	})
	expectStop(t, job, "only operators")
}

func TestOnlyARefusalThatConcernsEveryProjectStopsTheJob(t *testing.T) {
	forbidden := func(text string) *apierrors.StatusError {
		return apierrors.NewForbidden(v1alpha1.Resource("serviceoperations"), "", errors.New(text))
	}
	full := forbidden("a Project may have at most 1000 serviceoperations")
	full.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: v1alpha1.CauseProjectLimit}}
	for refusal, stops := range map[error]bool{full: false, forbidden("exceeded quota: objects"): false, forbidden(`User "u" cannot create resource`): true} {
		job, hub := surveyed(t)
		hub.PrependReactor("create", "serviceoperations", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, refusal })
		for range 3 {
			_, err := job.Advance(t.Context())
			apitest.Check(t, err)
		}
		if (job.Stopped != nil) != stops || strings.Contains(job.Moves[0].Skip, refusal.Error()) == stops {
			t.Errorf("%v: it has stopped for %v, and skipped for %q", refusal, job.Stopped, job.Moves[0].Skip)
		}
	}
}

func TestAnEditOfThePlanAfterThePreviewStopsTheJob(t *testing.T) {
	job, _ := surveyed(t)
	edited := apitest.Plan(t)
	edited.Generation++
	_, err := job.Hub.ManagedServicePlans().Update(t.Context(), edited, metav1.UpdateOptions{})
	apitest.Check(t, err)
	expectStop(t, job, "has changed since the preview")
}
