package recovery_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/recovery"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

var (
	check  = apitest.Check
	create = metav1.CreateOptions{}
	get    = metav1.GetOptions{}
)

// projects fails every read if it is nil.
type projects map[string]kubedc.Project

func (p projects) ReadProject(_ context.Context, name string) (kubedc.Project, observed.Presence, error) {
	if p == nil {
		return kubedc.Project{}, observed.Unreadable, errors.New("no answer")
	}
	if project, exists := p[name]; exists {
		return project, observed.Present, nil
	}
	return kubedc.Project{}, observed.Absent, nil
}

func newRecovery(t *testing.T) (recovery.Recovery, typed.ServicesV1alpha1Interface) {
	server := servertest.Start(t)
	return recovery.Recovery{
		Store: recovery.Store{
			Etcd: server.Etcd, Prefix: servertest.Prefix, Client: server.Client,
			Projects: projects{apitest.Project: {UID: apitest.ProjectUID}},
		},
		Leadership: server.Leadership(t),
		Books:      ledger.NewBooks(server.Etcd, "/ledger"), Events: &record.FakeRecorder{},
		HubNamespace: servertest.HubNamespace, RevocationGrace: time.Hour,
	}, server.Client.ServicesV1alpha1()
}

func TestWorkInProgressIsRepairedOnlyAfterARestore(t *testing.T) {
	r, api := newRecovery(t)
	ctx, now := t.Context(), time.Now().Truncate(time.Second)
	services, operations := api.ManagedServices(apitest.Project), api.ServiceOperations(apitest.Project)
	dispositions := api.ServiceDispositions(servertest.HubNamespace)

	plane, err := api.ServiceDataPlanes().Create(ctx, apitest.ActivePlane(), create)
	check(t, err)
	plane.Status = apitest.ActivePlane().Status
	plane.Status.Registration.Phase = v1alpha1.RegistrationRevoking
	plane.Status.Registration.Revocation = &v1alpha1.Revocation{Cause: v1alpha1.ReasonGrantDeleted, Deadline: metav1.NewTime(now.Add(-time.Minute))}
	_, err = api.ServiceDataPlanes().UpdateStatus(ctx, plane, metav1.UpdateOptions{})
	check(t, err)
	for _, name := range []string{"running", "deleting"} {
		service := apitest.Service(name)
		service.Spec.DeletionPolicy, service.Finalizers = v1alpha1.DeletionDelete, []string{v1alpha1.FinalizerPlacement}
		_, err = services.Create(ctx, service, create)
		check(t, err)
	}
	_, operationErr := operations.Create(ctx, &v1alpha1.ServiceOperation{
		ObjectMeta: metav1.ObjectMeta{Name: "backup"},
		Spec: v1alpha1.ServiceOperationSpec{
			Type: v1alpha1.OperationBackup, ServiceRef: v1alpha1.NameReference{Name: "running"}, ServiceUID: "running-uid", IdempotencyKey: "backup",
		},
	}, create)
	_, err = dispositions.Create(ctx, disposition.New(apitest.Placement("unmarked"), v1alpha1.OutcomeActive, disposition.CausePlaced, now), create)
	check(t, errors.Join(err, operationErr,
		services.Delete(ctx, "deleting", metav1.DeleteOptions{}), ledger.New(r.Books, r.Leadership).Restore(ctx, apitest.Placement("bare"))))

	type state struct {
		Grace             time.Duration
		Running, Deleting v1alpha1.DeletionPolicy
		OperationFailed   bool
		Dispatched        bool
		BareReservation   v1alpha1.Outcome
	}
	expect := func(want state) {
		t.Helper()
		plane, planeErr := api.ServiceDataPlanes().Get(ctx, apitest.Plane, get)
		running, runningErr := services.Get(ctx, "running", get)
		deleting, deletingErr := services.Get(ctx, "deleting", get)
		operation, operationErr := operations.Get(ctx, "backup", get)
		unmarked, unmarkedErr := dispositions.Get(ctx, disposition.Name("unmarked-uid"), get)
		check(t, errors.Join(planeErr, runningErr, deletingErr, operationErr, unmarkedErr))
		bare, _ := dispositions.Get(ctx, disposition.Name("bare-uid"), get)
		if diff := cmp.Diff(want, state{
			plane.Status.Registration.Revocation.Deadline.Sub(now), running.Spec.DeletionPolicy, deleting.Spec.DeletionPolicy,
			operation.Status.Phase == v1alpha1.OperationFailed, unmarked.Status.DispatchedAt != nil, bare.Status.Outcome,
		}); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}

	check(t, r.Await(ctx))
	expect(state{Grace: -time.Minute, Running: v1alpha1.DeletionDelete, Deleting: v1alpha1.DeletionDelete})
	for range 2 {
		check(t, recovery.Repair(r, ctx, now))
		expect(state{time.Hour, v1alpha1.DeletionDelete, v1alpha1.DeletionRetain, true, true, v1alpha1.OutcomeRemoteOutcomeUnknown})
	}
}

func TestOnlyTheObjectsOfAProjectThatIsKnownToBeGoneAreRemoved(t *testing.T) {
	r, api := newRecovery(t)
	ctx, later := t.Context(), time.Now().Add(time.Hour)
	_, err := api.ServiceDataPlanes().Create(ctx, apitest.ActivePlane(), create)
	check(t, err)
	for _, namespace := range []string{apitest.Project, "deleted", "recreated", "without-plane"} {
		service := apitest.Service("db")
		service.Namespace, service.Finalizers = namespace, []string{v1alpha1.FinalizerPlacement}
		_, err := api.ManagedServices(namespace).Create(ctx, service, create)
		check(t, err)
	}
	expect := func(want ...string) {
		t.Helper()
		list, err := api.ManagedServices(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		check(t, err)
		var got []string
		for _, service := range list.Items {
			got = append(got, service.Namespace)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("namespaces with a service (-want +got):\n%s", diff)
		}
	}

	r.Projects = projects(nil)
	if recovery.Repair(r, ctx, time.Now()) == nil {
		t.Error("the repair completed without the management cluster")
	}
	expect(apitest.Project, "deleted", "recreated", "without-plane")

	r.Projects = projects{
		// A Project that has a plane keeps its objects, even if its creation time is later than theirs.
		apitest.Project: {UID: apitest.ProjectUID, CreatedAt: later},
		"recreated":     {UID: "successor", CreatedAt: later},
		"without-plane": {UID: "original", CreatedAt: time.Now().Add(-time.Hour)},
	}
	check(t, recovery.Repair(r, ctx, time.Now()))
	expect(apitest.Project, "without-plane")
}
