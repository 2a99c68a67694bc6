package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The steps share one hub and one real cluster, and each starts where the one before ended.
func TestRetirementOutlivesRestartsAndTheClusterRegistersAgain(t *testing.T) {
	t.Parallel()
	e := privateEnv(t, withHubFlags("--revocation-grace=15s", "--retirement-stall=2s"))
	r := registered(t, e.newProject(t))
	r.project.readyService(t, "orders", r.Name)
	for _, step := range []struct {
		name string
		run  func(*testing.T, *registration)
	}{
		{"the deadline outlives a restart with a longer grace", keepsItsDeadline},
		{"a silent runner stalls the retirement", stallsAndRetires},
		{"a new grant begins the next generation", beginsGenerationTwo},
		{"no grace retires at once, and a new generation supersedes the remote release", supersedesARemoteRelease},
		{"a disabled registrar still retires, and begins nothing", retiresWhileDisabled},
		{"an old plane is collected, and its successor skips the used generations", isCollectedAndReturns},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, r.during(t)) }) {
			return
		}
	}
}

// during returns a follower that lasts as long as t and has seen no phase yet.
func (r *registration) during(t *testing.T) *registration {
	t.Helper()
	return followRegistration(t, r.cluster)
}

// restarted restarts the hub with more flags, and follows the plane from then on.
func (r *registration) restarted(t *testing.T, flags ...string) *registration {
	t.Helper()
	check(t, r.env.RestartHub(deadline(t), flags...))
	return r.during(t)
}

func keepsItsDeadline(t *testing.T, r *registration) {
	r.Runner.Stop()
	r.deleteGrant(t, "first")
	due := r.enters(t, "Revoking", v1alpha1.ReasonGrantDeleted).Status.Registration.Revocation.Deadline
	r = r.restarted(t, "--revocation-grace=1h")
	got := r.awaitPhase(t, v1alpha1.RegistrationRetiringHeld).Status.Registration
	if !got.Revocation.Deadline.Equal(&due) || got.Since.Before(&due) {
		t.Errorf("the deadline was %s; the plane retires from %s with %+v", due, got.Since, got.Revocation)
	}
}

func stallsAndRetires(t *testing.T, r *registration) {
	r.enters(t, "", v1alpha1.ReasonRetirementStalled)
	r.blockedBy(t, "DispositionsActive")
	check(t, r.Runner.Start())
	r.enters(t, "Retired", v1alpha1.ReasonGrantDeleted)
	r.dispositionIs(t, v1alpha1.OutcomeRetained)

	plane := r.remoteReleaseIs(t, v1alpha1.RemoteReleaseReleased)
	check(t, hasCondition(plane.Status.Conditions, v1alpha1.ConditionRunnerStateProtected, metav1.ConditionFalse, v1alpha1.ReasonInstallGated))
	check(t, hasCondition(plane.Status.Conditions, v1alpha1.ConditionRemoteReleasePending, metav1.ConditionFalse, ""))
	_, err := r.tenant.kube.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(t.Context(), "kube-dc-service-runner-state", metav1.GetOptions{})
	if !apierrors.IsNotFound(err) || r.audience(t) != "" || !r.selected(t) {
		t.Errorf("reading the runner-state guard gives %v, the audience is %q, and selected is %t", err, r.audience(t), r.selected(t))
	}
	r.blockedBy(t, v1alpha1.ReasonRegistrationAwaitingGrant)
}

func (r *registration) isActiveIn(t *testing.T, generation int64) {
	t.Helper()
	plane := r.enters(t, "Bootstrapping Active", v1alpha1.ReasonRegistered)
	if got, want := r.audience(t), fmt.Sprintf("%s/g%d", plane.Name, generation); got != want || plane.Status.Registration.Generation != generation {
		t.Errorf("generation %d has audience %q, want %q", plane.Status.Registration.Generation, got, want)
	}
}

func beginsGenerationTwo(t *testing.T, r *registration) {
	r.grant(t, "second")
	r.isActiveIn(t, 2)
	r.dispositionIs(t, v1alpha1.OutcomeRetained)
}

func supersedesARemoteRelease(t *testing.T, r *registration) {
	r = r.restarted(t, "--revocation-grace=0s")
	check(t, r.SetNetworkFault(t.Context(), network.Refuse))
	r.enters(t, "Suspended", v1alpha1.ReasonCredentialUnusable)
	r.optOut(t)
	plane := r.enters(t, "RetiringHeld Retired", v1alpha1.ReasonOptInRemoved)
	check(t, hasCondition(plane.Status.Conditions, v1alpha1.ConditionRemoteReleasePending, metav1.ConditionTrue, ""))
	r.grantShowsRemoteRelease(t, "second", "Pending ConfigMap/kube-dc-service-runner/runner-trust")

	r.grant(t, "third")
	r.optIn(t)
	r.enters(t, "Bootstrapping Suspended", v1alpha1.ReasonCredentialUnusable)
	r.grantShowsRemoteRelease(t, "second", "Superseded")
	check(t, r.SetNetworkFault(t.Context(), network.Healthy))
	r.isActiveIn(t, 3)
}

func (r *registration) grantShowsRemoteRelease(t *testing.T, name, prefix string) {
	t.Helper()
	eventually(t, "the grant shows "+prefix, func() error {
		grant, err := r.project.admin.hub.ServiceDataPlaneGrants(r.Project).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		release := grant.Status.RemoteRelease
		if release == nil || !strings.HasPrefix(string(release.State)+" "+strings.Join(release.RemainingObjects, " "), prefix) {
			return fmt.Errorf("it shows %+v", release)
		}
		return nil
	})
}

func retiresWhileDisabled(t *testing.T, r *registration) {
	r = r.restarted(t, "--registrar=false", "--revocation-grace=2s")
	r.deleteGrant(t, "third")
	r.grant(t, "fourth")
	r.enters(t, "Revoking RetiringHeld Retired", v1alpha1.ReasonGrantDeleted)
	r.remoteReleaseIs(t, v1alpha1.RemoteReleaseReleased)
	r.blockedBy(t, "RegistrarDisabled")
	r.grantIs(t, "fourth", v1alpha1.GrantPending, "RegistrarDisabled")
	r.deleteGrant(t, "fourth")
	r.deleteGrant(t, "second")
	r.optOut(t)
}

func isCollectedAndReturns(t *testing.T, r *registration) {
	r = r.restarted(t, "--record-retention=1s")
	consistently(t, "an unresolved disposition keeps the plane", 2*time.Second, func() error {
		_, err := r.env.hub.ServiceDataPlanes().Get(t.Context(), r.planeName(), metav1.GetOptions{})
		return err
	})
	r.resolve(t, r.dispositionIs(t, v1alpha1.OutcomeRetained))
	r.planeIsGone(t)

	r = r.during(t)
	r.grant(t, "fifth")
	r.optIn(t)
	r.isActiveIn(t, 4)
}

func (r *registration) resolve(t *testing.T, disposition v1alpha1.ServiceDisposition) {
	t.Helper()
	r.env.kubectl().run(t, "patch", "servicedisposition", disposition.Name, "-n", disposition.Namespace, "--subresource=status", "--type", "merge",
		"-p", `{"status":{"resolution":{"kind":"AcceptedUnresolved","actor":"operator","reason":"agreed with the tenant"}}}`)
}
