package integration

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// cluster is a tenant cluster that belongs to one test. It is deleted with its Project.
type cluster struct {
	*sandbox.Cluster
	project *project
	// tenant holds the clients of the cluster's own administrator.
	tenant clients
}

// newCluster starts a cluster that is neither opted in nor granted.
func (p *project) newCluster(t *testing.T, name string) *cluster {
	t.Helper()
	defer acquireStartSlot()()
	started, err := p.env.AddCluster(deadline(t), p.name, name)
	check(t, err)
	tailOnFailure(t, started.Runner.Spec().Log)
	return &cluster{Cluster: started, project: p, tenant: newClients(t, started.Config())}
}

// hollowCluster is newCluster with no API server behind the Secret.
func (p *project) hollowCluster(t *testing.T, name string) *cluster {
	t.Helper()
	started, err := p.env.AddHollowCluster(deadline(t), p.name, name)
	check(t, err)
	return &cluster{Cluster: started, project: p}
}

// activeCluster returns a cluster with a grant of the same name, whose plane is
// Active and accepts placements.
func (p *project) activeCluster(t *testing.T, name string) *cluster {
	t.Helper()
	c := p.newCluster(t, name)
	c.grant(t, name)
	c.optIn(t)
	c.awaitPhase(t, v1alpha1.RegistrationActive)
	c.awaitCondition(t, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionTrue, "")
	return c
}

// annotate edits the KdcCluster as the Project's admin. A nil value removes a key.
func (c *cluster) annotate(t *testing.T, annotations kube.Fields) {
	t.Helper()
	patch := kube.Fields{"metadata": kube.Fields{"annotations": annotations}}
	check(t, c.project.admin.objects.Merge(t.Context(), sandbox.NewKdcCluster(c.Project, c.Name), patch))
}

func (c *cluster) optIn(t *testing.T) {
	t.Helper()
	c.annotate(t, kube.Fields{"services.kube-dc.com/data-plane": "enabled", "services.kube-dc.com/families": family})
}

// newGrant returns, without creating it, a grant for this cluster.
func (c *cluster) newGrant(name string) *v1alpha1.ServiceDataPlaneGrant {
	return &v1alpha1.ServiceDataPlaneGrant{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Project, Name: name},
		Spec: v1alpha1.ServiceDataPlaneGrantSpec{
			KdcCluster: v1alpha1.Incarnation{Name: c.Name, UID: c.UID},
			Families:   []string{family},
			Disclosure: v1alpha1.DisclosureProjectCredentials,
		},
	}
}

// grant creates a grant as the Project's admin.
func (c *cluster) grant(t *testing.T, name string) *v1alpha1.ServiceDataPlaneGrant {
	t.Helper()
	grant, err := c.project.admin.hub.ServiceDataPlaneGrants(c.Project).Create(t.Context(), c.newGrant(name), metav1.CreateOptions{})
	check(t, err)
	return grant
}

func (c *cluster) planeName() string { return "dp-" + string(c.UID) }

// awaitPlane returns the operator's plane once condition holds for it.
func (c *cluster) awaitPlane(t *testing.T, what string, condition func(*v1alpha1.ServiceDataPlane) error) (plane *v1alpha1.ServiceDataPlane) {
	t.Helper()
	eventually(t, "the plane of "+c.Name+" "+what, func() (err error) {
		if plane, err = c.project.env.hub.ServiceDataPlanes().Get(t.Context(), c.planeName(), metav1.GetOptions{}); err != nil {
			return err
		}
		return condition(plane)
	})
	return plane
}

func (c *cluster) awaitPhase(t *testing.T, phase v1alpha1.RegistrationPhase) *v1alpha1.ServiceDataPlane {
	t.Helper()
	return c.awaitPlane(t, "is "+string(phase), func(plane *v1alpha1.ServiceDataPlane) error {
		if got := plane.Status.Registration; got.Phase != phase {
			return fmt.Errorf("it is %s (%s), with blockers %v", got.Phase, got.Reason, plane.Status.Blockers)
		}
		return nil
	})
}

// awaitCondition waits for a condition of the plane; an empty reason matches any.
func (c *cluster) awaitCondition(t *testing.T, conditionType string, status metav1.ConditionStatus, reason string) *v1alpha1.ServiceDataPlane {
	t.Helper()
	return c.awaitPlane(t, fmt.Sprintf("has %s=%s %s", conditionType, status, reason), func(plane *v1alpha1.ServiceDataPlane) error {
		return hasCondition(plane.Status.Conditions, conditionType, status, reason)
	})
}
