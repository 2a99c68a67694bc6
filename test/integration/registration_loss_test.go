package integration

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func (r *registration) deletionHeldBy(t *testing.T, reasons ...string) {
	t.Helper()
	r.awaitPlane(t, fmt.Sprintf("is held by %v", reasons), func(plane *v1alpha1.ServiceDataPlane) error {
		held := meta.FindStatusCondition(plane.Status.Conditions, v1alpha1.ConditionPlaneDeletion)
		if held == nil || held.Reason != v1alpha1.ReasonDeletionHeld || strings.Count(held.Message, ": ") != len(reasons) {
			return fmt.Errorf("the condition is %+v", held)
		}
		for _, reason := range reasons {
			if !strings.Contains(held.Message, reason+": ") {
				return fmt.Errorf("the condition says %q", held.Message)
			}
		}
		return nil
	})
}

func TestPlaneOfADeadClusterIsDeletedWithoutEditingAFinalizer(t *testing.T) {
	t.Parallel()
	r := registered(t, sharedEnv(t).newProject(t))
	r.project.readyService(t, "orders", r.Name)
	r.APIServer.Stop()
	r.enters(t, "Suspended", v1alpha1.ReasonCredentialUnusable)

	r.env.kubectl().run(t, "delete", "servicedataplane", r.planeName(), "--wait=false")
	r.deletionHeldBy(t, "RegistrationNotEnded", "DispositionsActive", "DeploymentsRemain")
	r.setSpecField(t, "declareLost", "the datastore is gone")
	r.enters(t, "PlaneLost", v1alpha1.ReasonDeclaredLost)
	r.deletionHeldBy(t, "DispositionsUnresolved", "RemoteReleasePending")
	r.resolve(t, r.dispositionIs(t, v1alpha1.OutcomeRemoteOutcomeUnknown))
	r.deletionHeldBy(t, "RemoteReleasePending")
	r.setSpecField(t, "abandonRemoteRelease", "the datastore is gone")
	r.planeIsGone(t)
	r.grantShowsRemoteRelease(t, "first", "Abandoned ConfigMap/")
}

func TestLostPlaneIsReleasedAndRegistersAgainOnceDeclareLostIsCleared(t *testing.T) {
	t.Parallel()
	r := registered(t, sharedEnv(t).newProject(t))
	r.refusesEditsFromNonOperators(t)
	r.setSpecField(t, "declareLost", "a drill")
	r.enters(t, "PlaneLost", v1alpha1.ReasonDeclaredLost)
	r.remoteReleaseIs(t, v1alpha1.RemoteReleaseReleased)
	r.grantShowsRemoteRelease(t, "first", "Released")
	r.grant(t, "second")
	r.blockedBy(t, v1alpha1.ReasonDeclaredLost)
	r.setSpecField(t, "declareLost", "")
	r.isActiveIn(t, 2)

	r.deleteGrant(t, "second")
	r.enters(t, "Revoking", v1alpha1.ReasonGrantDeleted)
	check(t, r.SetNetworkFault(t.Context(), network.Refuse))
	r.setSpecField(t, "declareLost", "another drill")
	r.enters(t, "PlaneLost", v1alpha1.ReasonDeclaredLost)
	r.setSpecField(t, "declareLost", "")
	r.blockedBy(t, v1alpha1.ReasonRegistrationAwaitingGrant, "RemoteReleasePending")
	check(t, r.SetNetworkFault(t.Context(), network.Healthy))
	r.remoteReleaseIs(t, v1alpha1.RemoteReleaseReleased)
}

// refusesEditsFromNonOperators asks as a user whom RBAC allows everything, but who is no operator.
func (r *registration) refusesEditsFromNonOperators(t *testing.T) {
	t.Helper()
	user, operator := uniqueName(t), r.env.kubectl()
	operator.run(t, "create", "clusterrolebinding", user, "--clusterrole=cluster-admin", "--user="+user)
	for _, field := range []string{"declareLost", "abandonRemoteRelease"} {
		policyDenies(t, operator, "servicedataplane-registration-protection",
			"--as="+user, "patch", "servicedataplane", r.planeName(), "--type", "merge", "-p", `{"spec":{"`+field+`":"because"}}`)
	}
}

func TestProjectWithAProtectedServiceEndsAfterTheReceiptWindow(t *testing.T) {
	t.Parallel()
	r := registered(t, sharedEnv(t).newProject(t))
	service := r.project.newService("orders", r.Name)
	service.Spec.DeletionProtection = true
	r.project.createService(t, service)
	r.project.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	r.deleteSecret(t)
	r.enters(t, "Suspended", v1alpha1.ReasonCredentialUnusable)
	// The control plane outlasts the window, so only the window can end the wait.
	controlPlane := crds.TenantControlPlane.New(r.Project, r.ControlPlane(), nil)
	r.hold(t, controlPlane, true)

	check(t, r.env.kube.CoreV1().Namespaces().Delete(t.Context(), r.Project, metav1.DeleteOptions{}))
	lostAt := r.enters(t, "RetiringHeld PlaneLost", v1alpha1.ReasonProjectDeleting).Status.Registration.TerminalAt
	namespace, err := r.env.kube.CoreV1().Namespaces().Get(t.Context(), r.Project, metav1.GetOptions{})
	check(t, err)
	if waited := lostAt.Sub(namespace.DeletionTimestamp.Time); waited < 10*time.Second {
		t.Errorf("the plane was lost after %s, within the receipt window", waited)
	}
	r.dispositionIs(t, v1alpha1.OutcomeRemoteOutcomeUnknown)

	r.hold(t, controlPlane, false)
	eventually(t, "the namespace is gone", func() error {
		if _, err := r.env.kube.CoreV1().Namespaces().Get(t.Context(), r.Project, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is still there: %w", err)
		}
		return nil
	})
	r.remoteReleaseIs(t, v1alpha1.RemoteReleaseIncarnationGone)
	r.dispositionIs(t, v1alpha1.OutcomeSourceDestroyed)
}

// hold keeps an object from going, as its own controller would during a teardown.
func (r *registration) hold(t *testing.T, object *kube.Object, held bool) {
	t.Helper()
	var finalizers []string
	if held {
		finalizers = []string{"example.com/teardown"}
	}
	check(t, r.env.objects.Merge(t.Context(), object, kube.Fields{"metadata": kube.Fields{"finalizers": finalizers}}))
}

func TestDeletingClusterRetiresItsPlaneAndAVanishedOneLosesIt(t *testing.T) {
	t.Parallel()
	r := suspendedPlane(t, sharedEnv(t).newProject(t), "db")
	source := crds.KdcCluster.New(r.Project, r.Name, nil)
	r.hold(t, source, true)
	check(t, r.project.admin.objects.Of(source).Delete(t.Context(), r.Name, metav1.DeleteOptions{}))
	r.enters(t, "RetiringHeld Retired", v1alpha1.ReasonSourceDeleting)
	r.hold(t, source, false)
	r.enters(t, "PlaneLost", v1alpha1.ReasonSourceDeleted)
}

// recreate replaces the cluster with a namesake at the same address, and counts the requests that reach it.
func (r *registration) recreate(t *testing.T) (*registration, *atomic.Int32) {
	t.Helper()
	check(t, r.env.objects.In(crds.KdcCluster, r.Project).Delete(t.Context(), r.Name, metav1.DeleteOptions{}))
	next := &registration{cluster: r.project.hollowCluster(t, r.Name), env: r.env}
	var requests atomic.Int32
	next.answerWith(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	next.optIn(t)
	return next, &requests
}

func (r *registration) needsItsOwnGrant(t *testing.T, earlier *registration, requests *atomic.Int32) {
	t.Helper()
	earlier.awaitPhase(t, v1alpha1.RegistrationPlaneLost)
	r.blockedBy(t, v1alpha1.ReasonRegistrationAwaitingGrant)
	earlier.grant(t, "outdated-"+string(earlier.UID))
	earlier.grantIs(t, "outdated-"+string(earlier.UID), v1alpha1.GrantRefused, v1alpha1.ReasonIncarnationMismatch)
	if requests.Load() > 0 || r.selected(t) {
		t.Errorf("the new cluster got %d requests, and selected is %t", requests.Load(), r.selected(t))
	}

	r.grant(t, string(r.UID))
	r.awaitCondition(t, v1alpha1.ConditionConnectorHealthy, metav1.ConditionFalse, "ServerError")
	if requests.Load() == 0 {
		t.Error("the new cluster got no request after its own grant")
	}
}

func TestRecreatedClusterIsNeverRegisteredByAnOldGrant(t *testing.T) {
	t.Parallel()
	e := privateEnv(t)
	first := registered(t, e.newProject(t))
	second, requests := first.recreate(t)
	second.needsItsOwnGrant(t, first, requests)

	e.Hubs()[0].Stop()
	third, requests := second.recreate(t)
	check(t, e.RestartHub(deadline(t)))
	third.needsItsOwnGrant(t, second, requests)
}

func TestSecondSourceOfOneClusterIsRefusedAndLeavesTheFirstAlone(t *testing.T) {
	t.Parallel()
	first := registered(t, sharedEnv(t).newProject(t))
	second := followRegistration(t, first.project.hollowCluster(t, "alias"))
	target, err := url.Parse(first.Config().Host)
	check(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(first.Config())
	check(t, err)
	var writes atomic.Int32
	second.answerWith(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodGet {
			writes.Add(1)
		}
		forward.ServeHTTP(w, request)
	}))

	second.grant(t, "alias")
	second.optIn(t)
	if plane := second.enters(t, "Bootstrapping", v1alpha1.ReasonClusterAlreadyRegistered); plane.Status.Capacity != nil && !plane.Status.Capacity.Total.CPU.IsZero() {
		t.Errorf("the cluster's capacity counts twice: %+v", plane.Status.Capacity)
	}
	second.blockedBy(t, v1alpha1.ReasonClusterAlreadyRegistered)
	second.deleteGrant(t, "alias")
	second.enters(t, "RetiringHeld Retired", v1alpha1.ReasonGrantDeleted)
	second.remoteReleaseIs(t, v1alpha1.RemoteReleaseReleased)

	first.project.readyService(t, "orders", first.Name)
	first.enters(t, "", v1alpha1.ReasonRegistered)
	if writes.Load() > 0 || first.audience(t) != first.planeName()+"/g1" {
		t.Errorf("the second plane made %d writes, and the audience is %q", writes.Load(), first.audience(t))
	}
}
