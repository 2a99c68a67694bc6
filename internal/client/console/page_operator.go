package console

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// mostOperatorRows bounds each list of the operator's page.
const mostOperatorRows = 200

type operatorView struct {
	Approvals  capped[v1alpha1.ServiceOperation]
	Unresolved capped[v1alpha1.ServiceDisposition]
	Phases     []phaseCount
	// Phase is the one whose planes are listed. If it is empty, those that are not ready are.
	Phase  string
	Planes capped[planeRow]
}

// capped is the start of a list.
type capped[T any] struct {
	Items []T
	Total int
}

func capAt[T any](items []T) capped[T] {
	return capped[T]{items[:min(len(items), mostOperatorRows)], len(items)}
}

type phaseCount struct {
	Phase string
	Badge badge
	Count int
}

type planeRow struct {
	Name, Project, Cluster, Reason, Lifecycle, Operators string
	Badge                                                badge
}

var phases = []v1alpha1.RegistrationPhase{
	v1alpha1.RegistrationActive, v1alpha1.RegistrationBootstrapping, v1alpha1.RegistrationSuspended, v1alpha1.RegistrationRevoking,
	v1alpha1.RegistrationRetiringHeld, v1alpha1.RegistrationRetired, v1alpha1.RegistrationPlaneLost,
}

func operatorPage(ctx context.Context, v *visit) (*page, error) {
	const (
		awaiting = "status.phase=" + string(v1alpha1.OperationAwaitingApproval)
		retained = "status.outcome=" + string(v1alpha1.OutcomeRetained)
		unknown  = "status.outcome=" + string(v1alpha1.OutcomeRemoteOutcomeUnknown)
	)
	view := &operatorView{Phase: v.request.URL.Query().Get("phase")}
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error {
		list, err := v.Hub.ServiceOperations(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: awaiting})
		if err == nil {
			slices.SortStableFunc(list.Items, func(a, b v1alpha1.ServiceOperation) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
			view.Approvals = capAt(list.Items)
		}
		return err
	})
	reads.Go(func() error {
		// A lost instance needs an operator, and a retained one seldom does.
		var unresolved []v1alpha1.ServiceDisposition
		for _, selector := range []string{unknown, retained} {
			list, err := v.Hub.ServiceDispositions(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: selector})
			if err != nil {
				return err
			}
			unresolved = append(unresolved, slices.DeleteFunc(list.Items, func(d v1alpha1.ServiceDisposition) bool { return !d.Status.Unresolved() })...)
		}
		view.Unresolved = capAt(unresolved)
		return nil
	})
	reads.Go(func() error {
		rows, err := v.listRows(ctx, "servicedataplanes", "")
		view.addPlanes(rows)
		return err
	})
	return &page{Title: "Operator", Section: "operator", template: "operator", data: view, watches: []watch{
		hubWatch("serviceoperations", "", awaiting), hubWatch("servicedispositions", "", retained), hubWatch("servicedispositions", "", unknown), hubWatch("servicedataplanes", "", ""),
	}}, reads.Wait()
}

func (view *operatorView) addPlanes(rows []tableRow) {
	counts := map[v1alpha1.RegistrationPhase]int{}
	var listed []planeRow
	for _, row := range rows {
		phase, ready := v1alpha1.RegistrationPhase(row.cell("Phase")), row.cell("Ready") == "true"
		counts[phase]++
		if string(phase) == view.Phase || view.Phase == "" && !ready && phase != v1alpha1.RegistrationRetired {
			listed = append(listed, planeRow{
				Name: row.cell("Name"), Project: row.cell("Project"), Cluster: row.cell("Cluster"), Badge: planeBadge(phase, ready),
				Reason: row.cell("Reason"), Lifecycle: row.cell("Lifecycle"), Operators: row.cell("Operators"),
			})
		}
	}
	slices.SortFunc(listed, func(a, b planeRow) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Cluster, b.Cluster))
	})
	view.Planes = capAt(listed)
	for _, phase := range phases {
		view.Phases = append(view.Phases, phaseCount{string(phase), planeBadge(phase, true), counts[phase]})
	}
}
