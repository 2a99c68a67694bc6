package console

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type clusters struct {
	Project  string
	Clusters []clusterView
	// Unlisted means that the user may not list the KdcClusters, so only the registered ones are shown.
	Unlisted bool
}

type clusterView struct {
	Name  string
	Badge badge
	// Plane is nil for a cluster that is not registered.
	Plane *v1alpha1.DataPlane
	// Note says why the cluster cannot be granted.
	Note          string
	Checks        []check
	Passed        int
	Meters        []jobs.Meter
	BlockersTitle string
	// Blockers leave out those that the grant form clears.
	Blockers []v1alpha1.Blocker
	// SettingUp means that the blockers are those of every new registration, and are expected to clear.
	SettingUp bool
	Held      []v1alpha1.Disposition
	// Deadline is set while a withdrawal can be undone.
	Deadline *metav1.Time

	MayGrant, MayReinstate, MayWithdraw bool
}

// A check is one line of a checklist.
type check struct {
	Tone                  tone
	Name, Result, Message string
}

func clustersPage(ctx context.Context, v *visit) (*page, error) {
	project := v.project.Name
	var planes *v1alpha1.DataPlaneList
	var dispositions *v1alpha1.DispositionList
	var existing []jobs.Cluster
	var may rights
	view := &clusters{Project: project}
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		planes, err = v.Hub.DataPlanes(project).List(ctx, metav1.ListOptions{})
		return err
	})
	reads.Go(func() (err error) {
		dispositions, err = v.Hub.Dispositions(project).List(ctx, metav1.ListOptions{})
		return err
	})
	reads.Go(func() (err error) { may, err = v.may(ctx, project, createGrants, deleteGrants); return err })
	reads.Go(func() (err error) {
		existing, err = v.project.Clusters(ctx)
		if view.Unlisted = apierrors.IsForbidden(err); view.Unlisted {
			return nil
		}
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}

	for _, cluster := range existing {
		c := clusterView{Name: cluster.Name, Badge: planeBadge("", false)}
		if i := slices.IndexFunc(planes.Items, func(p v1alpha1.DataPlane) bool { return p.Spec.Cluster.UID == cluster.UID }); i >= 0 {
			c = describePlane(planes.Items[i], dispositions.Items)
			planes.Items = slices.Delete(planes.Items, i, i+1)
		}
		c.offerControls(cluster, may)
		view.Clusters = append(view.Clusters, c)
	}
	// A plane outlives its cluster. It is worth showing while it has not ended, or holds something.
	for _, plane := range planes.Items {
		if c := describePlane(plane, dispositions.Items); view.Unlisted || !jobs.Ended(plane.Status.Phase) || len(c.Held) > 0 {
			if !view.Unlisted {
				c.Note = "This cluster no longer exists."
			}
			view.Clusters = append(view.Clusters, c)
		}
	}
	slices.SortStableFunc(view.Clusters, func(a, b clusterView) int { return cmp.Compare(a.Name, b.Name) })
	return &page{Title: "Clusters of " + project, Section: "clusters", template: "clusters", data: view, watches: []watch{
		hubWatch("dataplanes", project, ""), hubWatch("dispositions", project, ""), {resource: jobs.ClusterResource, namespace: project},
	}}, nil
}

func describePlane(plane v1alpha1.DataPlane, dispositions []v1alpha1.Disposition) clusterView {
	status := plane.Status
	c := clusterView{
		Name: plane.Spec.Cluster.Name, Plane: &plane, Badge: planeBadge(status.Phase, jobs.TakesServices(&plane)),
		BlockersTitle: jobs.BlockersTitle(status.Phase), Held: jobs.HeldOn(&plane, dispositions),
	}
	c.Blockers = slices.DeleteFunc(slices.Clone(status.Blockers), func(b v1alpha1.Blocker) bool {
		return b.Reason == "OptInMissing" || b.Reason == v1alpha1.ReasonRegistrationAwaitingGrant
	})
	c.SettingUp = status.Reason == v1alpha1.ReasonChecksPending
	if status.Reason == v1alpha1.ReasonRegistrationAwaitingGrant {
		c.Badge = badge{warn, "Awaiting a grant"}
	}
	if status.Phase == v1alpha1.RegistrationRevoking && status.Revocation != nil {
		c.Deadline = &status.Revocation.Deadline
	}
	if jobs.Ended(status.Phase) {
		return c
	}
	if status.Capacity != nil {
		c.Meters = jobs.Meters(*status.Capacity)
	}
	for _, condition := range jobs.ChecksOf(&plane) {
		line := check{Tone: busy, Name: words(condition.Type)}
		// While a cluster is being set up, its checks fail one after the other until they pass.
		if condition.Status == metav1.ConditionTrue {
			line.Tone = good
			c.Passed++
		} else if condition.Status == metav1.ConditionFalse && status.Phase != v1alpha1.RegistrationBootstrapping {
			line.Tone, line.Result = bad, words(condition.Reason)
		}
		c.Checks = append(c.Checks, line)
	}
	return c
}

func (c *clusterView) offerControls(cluster jobs.Cluster, may rights) {
	phase := jobs.PhaseOf(c.Plane)
	ungranted := phase == "" || jobs.Ended(phase) || c.Plane.Status.Reason == v1alpha1.ReasonRegistrationAwaitingGrant
	switch {
	case cluster.Deleting:
		c.Note = "This cluster is being deleted."
	case !cluster.ClusterAPI:
		c.Note = "This cluster does not use Cluster API, so it cannot run databases."
	case ungranted && !may[createGrants]:
		c.Note = "An admin of the Project can grant this cluster."
	default:
		c.MayGrant = ungranted
		c.MayReinstate = phase == v1alpha1.RegistrationRevoking && may[createGrants]
		c.MayWithdraw = !ungranted && jobs.Live(phase) && may[deleteGrants]
	}
}
