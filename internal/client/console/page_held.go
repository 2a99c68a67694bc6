package console

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// mostEnded bounds the list of released databases.
const mostEnded = 20

type held struct {
	Project string
	// Unresolved hold a name and capacity. Ended are the last of each name that has been released, newest first.
	Unresolved, Ended []v1alpha1.Disposition
	// Reachable has the clusters that are Active. Only their instances can be adopted or freed.
	Reachable map[types.UID]bool
	MayAdopt  bool
}

func heldPage(ctx context.Context, v *visit) (*page, error) {
	project := v.project.Name
	list, err := v.Hub.Dispositions(project).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	may, err := v.may(ctx, project, createGrants)
	if err != nil {
		return nil, err
	}
	planes, err := v.Hub.DataPlanes(project).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	view := &held{Project: project, MayAdopt: may[createGrants], Reachable: map[types.UID]bool{}}
	for _, plane := range planes.Items {
		view.Reachable[plane.Spec.Cluster.UID] = plane.Status.Phase == v1alpha1.RegistrationActive
	}
	taken := sets.New[string]()
	for _, d := range list.Items {
		if d.Status.Held {
			taken.Insert(d.Spec.Service.Name)
		}
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.Disposition) int {
		return cmp.Or(endOf(b).Compare(endOf(a).Time), cmp.Compare(a.Name, b.Name))
	})
	for _, d := range list.Items {
		name, outcome := d.Spec.Service.Name, d.Status.Outcome
		switch {
		case jobs.Unresolved(d):
			view.Unresolved = append(view.Unresolved, d)
		case !taken.Has(name) && outcome != v1alpha1.OutcomeWithdrawn && len(view.Ended) < mostEnded:
			taken.Insert(name)
			view.Ended = append(view.Ended, d)
		}
	}
	return &page{Title: "Held in " + project, Section: "held", template: "held", data: view, watches: []watch{hubWatch("dispositions", project, "")}}, nil
}

func endOf(d v1alpha1.Disposition) *metav1.Time {
	return cmp.Or(d.Status.OutcomeAt, &d.CreationTimestamp)
}
