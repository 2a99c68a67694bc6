package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The steps share one real cluster, and each starts where the one before ended.
func TestRegistrationFollowsConsentAndCredential(t *testing.T) {
	t.Parallel()
	r := followRegistration(t, sharedEnv(t).newProject(t).newCluster(t, "db"))
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"an opt-in as people type it waits for a grant, untouched", r.waitsForAGrant},
		{"a grant binds the owner chain and the plane turns Active", r.turnsActive},
		{"an idle plane is not written", r.staysUnwritten},
		{"a missing Secret suspends the plane until it is back", r.suspendsAndResumes},
		{"an opt-out shows on the grant, and only a newer grant reinstates", r.revokesAndReinstates},
		{"a grant replaced within a second reinstates", r.survivesAReplacedGrant},
		{"a Suspended plane has its grace too", r.revokesWhileSuspended},
		{"a replaced control plane loses the plane", r.losesItsControlPlane},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (r *registration) waitsForAGrant(t *testing.T) {
	r.annotate(t, kube.Fields{v1alpha1.AnnotationDataPlane: " Enabled", v1alpha1.AnnotationFamilies: "PostgreSQL, "})
	r.enters(t, "Bootstrapping", v1alpha1.ReasonRegistrationAwaitingGrant)
	r.blockedBy(t, v1alpha1.ReasonRegistrationAwaitingGrant)
	if r.selected(t) || r.audience(t) != "" {
		t.Error("the cluster was stamped or enrolled without a grant")
	}
}

func (r *registration) turnsActive(t *testing.T) {
	source, err := r.env.objects.Get(t.Context(), crds.KdcCluster, r.Project, r.Name)
	check(t, err)
	controlPlane, err := r.env.objects.Get(t.Context(), crds.TenantControlPlane, r.Project, r.ControlPlane())
	check(t, err)
	kubeSystem, err := r.tenant.kube.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	check(t, err)

	r.grant(t, "first")
	plane := r.enters(t, "Active", v1alpha1.ReasonRegistered)
	want := &v1alpha1.ClusterBinding{
		Cluster:       v1alpha1.Incarnation{Name: r.Name, UID: r.capiCluster(t).GetUID()},
		ControlPlane:  v1alpha1.Incarnation{Name: r.ControlPlane(), UID: controlPlane.GetUID()},
		KubeSystemUID: kubeSystem.UID,
	}
	if diff := cmp.Diff(want, plane.Status.Registration.Binding); diff != "" {
		t.Errorf("binding (-want +got):\n%s", diff)
	}
	if !plane.Status.Ready || !r.selected(t) || r.audience(t) != r.planeName()+"/g1" || !slices.Equal(plane.Spec.Families, []string{family}) {
		t.Errorf("selected is %t and the audience %q, with %+v", r.selected(t), r.audience(t), plane)
	}
	r.blockedBy(t)
	r.project.kubectl(sandbox.Admin).run(t, "wait", "--for=condition=Ready", "servicedataplanegrant/first", "--timeout=60s")
	if grant := r.grantIs(t, "first", v1alpha1.GrantBound, ""); !slices.Contains(grant.Finalizers, v1alpha1.FinalizerRegistration) || grant.Status.DataPlane != plane.Name {
		t.Errorf("the bound grant is %+v", grant)
	}
	after, err := r.env.objects.Get(t.Context(), crds.KdcCluster, r.Project, r.Name)
	check(t, err)
	if after.GetResourceVersion() != source.GetResourceVersion() {
		t.Error("the KdcCluster was written")
	}
}

func (r *registration) staysUnwritten(t *testing.T) {
	// A plane turns Active without waiting for the checks that do not withhold placement.
	r.awaitPlane(t, "has passed every check", func(plane *v1alpha1.ServiceDataPlane) error {
		for _, c := range plane.Status.Conditions {
			if c.Status != metav1.ConditionTrue && c.Type != v1alpha1.ConditionRemoteReleasePending {
				return fmt.Errorf("%s is %s", c.Type, c.Status)
			}
		}
		return nil
	})
	version := func() string {
		plane := r.awaitCondition(t, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionTrue, "")
		return plane.ResourceVersion + "/" + r.grantIs(t, "first", v1alpha1.GrantBound, "").ResourceVersion
	}
	before := version()
	consistently(t, "heartbeats and probes cause no write", 6*time.Second, func() error {
		if now := version(); now != before {
			return fmt.Errorf("the versions went from %s to %s", before, now)
		}
		return nil
	})
}

func (r *registration) deleteSecret(t *testing.T) {
	t.Helper()
	check(t, r.project.admin.kube.CoreV1().Secrets(r.Project).Delete(t.Context(), r.SecretName(), metav1.DeleteOptions{}))
}

func (r *registration) suspendsAndResumes(t *testing.T) {
	r.deleteSecret(t)
	plane := r.enters(t, "Suspended", v1alpha1.ReasonCredentialUnusable)
	check(t, hasCondition(plane.Status.Conditions, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionFalse, v1alpha1.ReasonRegistrationNotActive))
	r.blockedBy(t, v1alpha1.ReasonCredentialUnusable)
	check(t, r.PublishKubeconfig(t.Context()))
	r.enters(t, "Active", v1alpha1.ReasonResumed)
}

func (r *registration) revokesAndReinstates(t *testing.T) {
	r.grant(t, "spare")
	r.grantIs(t, "spare", v1alpha1.GrantRefused, v1alpha1.ReasonDuplicateGrant)

	r.optOut(t)
	revocation := r.enters(t, "Revoking", v1alpha1.ReasonOptInRemoved).Status.Registration.Revocation
	first := r.grantIs(t, "first", v1alpha1.GrantConsumed, v1alpha1.ReasonOptInRemoved)
	check(t, hasCondition(first.Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, "DataPlaneRevoking"))
	if message := first.Status.Conditions[0].Message; !strings.Contains(message, revocation.Deadline.UTC().Format(time.RFC3339)) {
		t.Errorf("the grant says %q, without the deadline", message)
	}
	r.grantIs(t, "spare", v1alpha1.GrantRefused, v1alpha1.ReasonNotAfterWatermark)
	r.blockedBy(t, "OptInMissing", v1alpha1.ReasonRegistrationAwaitingGrant, v1alpha1.ReasonNotAfterWatermark)

	narrower := r.newGrant("narrower")
	narrower.Spec.Families = []string{"valkey"}
	_, err := r.project.admin.hub.ServiceDataPlaneGrants(r.Project).Create(t.Context(), narrower, metav1.CreateOptions{})
	check(t, err)
	r.grantIs(t, "narrower", v1alpha1.GrantRefused, v1alpha1.ReasonFamiliesNarrower)
	r.grant(t, "second")
	r.grant(t, "rival")
	r.optIn(t)
	r.blockedBy(t, v1alpha1.ReasonAmbiguousGrants)
	r.grantIs(t, "second", v1alpha1.GrantPending, v1alpha1.ReasonAmbiguousGrants)

	r.deleteGrant(t, "rival")
	if got := r.enters(t, "Active", v1alpha1.ReasonReinstated).Status.Registration; got.Generation != 1 || got.Grant.Name != "second" {
		t.Errorf("reinstated as %+v", got)
	}
	r.hasEvents(t, r.UID, "Bootstrapping", "Active", "Suspended", "Revoking")
	r.hasEvents(t, first.UID, "Active", "Suspended", "Revoking")
}

func (r *registration) survivesAReplacedGrant(t *testing.T) {
	bound := "second"
	for i := range 3 {
		r.grantIs(t, bound, v1alpha1.GrantBound, "")
		r.deleteGrant(t, bound)
		bound = fmt.Sprint("replacement-", i)
		r.grant(t, bound)
		r.enters(t, "Revoking Active", v1alpha1.ReasonReinstated)
	}
	eventually(t, "the withdrawn grant has lost its finalizer", func() error {
		if _, err := r.env.hub.ServiceDataPlaneGrants(r.Project).Get(t.Context(), "second", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is still there: %w", err)
		}
		return nil
	})
}

func (r *registration) revokesWhileSuspended(t *testing.T) {
	r.deleteSecret(t)
	r.enters(t, "Suspended", v1alpha1.ReasonCredentialUnusable)
	r.optOut(t)
	r.enters(t, "Revoking", v1alpha1.ReasonOptInRemoved)
	check(t, r.PublishKubeconfig(t.Context()))
	r.awaitCondition(t, v1alpha1.ConditionConnectorHealthy, metav1.ConditionTrue, "")
	r.grant(t, "last")
	r.optIn(t)
	r.enters(t, "Active", v1alpha1.ReasonReinstated)
}

func (r *registration) losesItsControlPlane(t *testing.T) {
	check(t, r.env.objects.In(crds.TenantControlPlane, r.Project).Delete(t.Context(), r.ControlPlane(), metav1.DeleteOptions{}))
	r.enters(t, "RetiringHeld PlaneLost", v1alpha1.ReasonIncarnationChanged)
	r.remoteReleaseIs(t, v1alpha1.RemoteReleaseIncarnationGone)
	r.grantIs(t, "last", v1alpha1.GrantConsumed, v1alpha1.ReasonIncarnationChanged)
}

func TestPlaneThatNeverHadAGrantGoesWithItsOptIn(t *testing.T) {
	t.Parallel()
	r := followRegistration(t, sharedEnv(t).newProject(t).hollowCluster(t, "db"))
	r.annotate(t, kube.Fields{v1alpha1.AnnotationDataPlane: "enabled"})
	r.enters(t, "Bootstrapping", v1alpha1.ReasonRegistrationAwaitingGrant)
	r.blockedBy(t, "NoFamilyAnnotated", v1alpha1.ReasonRegistrationAwaitingGrant)

	r.annotate(t, kube.Fields{v1alpha1.AnnotationDataPlane: "true"})
	r.planeIsGone(t)
	if event := r.hasEvents(t, r.UID, "OptInUnrecognized"); event.Type != corev1.EventTypeWarning || !strings.Contains(event.Message, `"enabled"`) {
		t.Errorf("the Event is %s: %s", event.Type, event.Message)
	}
	r.grant(t, "early")
	r.grantIs(t, "early", v1alpha1.GrantPending, "OptInMissing")
}

func TestGrantThatCopiesAnotherProjectsClusterLearnsAndChangesNothing(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	victim := suspendedPlane(t, e.newProject(t), "db")
	victim.optOut(t)
	victim.enters(t, "RetiringHeld Retired", v1alpha1.ReasonOptInRemoved)
	victim.optIn(t)

	other := followRegistration(t, e.newProject(t).hollowCluster(t, "db"))
	copied := victim.newGrant("copied")
	copied.Namespace = other.Project
	_, err := other.project.admin.hub.ServiceDataPlaneGrants(other.Project).Create(t.Context(), copied, metav1.CreateOptions{})
	check(t, err)
	status := other.grantIs(t, "copied", v1alpha1.GrantRefused, v1alpha1.ReasonIncarnationMismatch).Status
	if status.DataPlane != "" || status.FollowsWithdrawalOf != "" || status.RemoteRelease != nil {
		t.Errorf("the grant shows another Project's plane: %+v", status)
	}
	victim.blockedBy(t, v1alpha1.ReasonRegistrationAwaitingGrant)
}
