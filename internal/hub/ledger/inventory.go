package ledger

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// SyncInventory records what a plane has, according to its spec and to what has been seen of its cluster.
// It returns the Project's Book with that inventory, on the terms of Cached.
func (l *Ledger) SyncInventory(ctx context.Context, plane *v1alpha1.ServiceDataPlane, seen remote.PlaneObservation) (accounting.Book, error) {
	project := v1alpha1.Incarnation{Name: plane.Spec.Source.Namespace, UID: plane.Spec.Source.ProjectUID}
	book, err := l.Cached(ctx, project.UID)
	if err != nil {
		return book, err
	}
	var recorded *accounting.Inventory
	if inventory, exists := book.Inventories[plane.Name]; exists {
		recorded = &inventory
	}
	next := nextInventory(recorded, plane, seen)
	if equality.Semantic.DeepEqual(next, recorded) {
		return book, nil
	}
	if err := l.SetInventory(ctx, project, plane.Name, next); err != nil {
		return book, err
	}
	return l.Cached(ctx, project.UID)
}

// nextInventory keeps the recorded workers while nothing is known, as after a
// change of leader, and drops them when the runner's report is known to lack them.
func nextInventory(recorded *accounting.Inventory, plane *v1alpha1.ServiceDataPlane, seen remote.PlaneObservation) *accounting.Inventory {
	next := &accounting.Inventory{StorageBudgets: map[string]int64{}}
	for _, budget := range plane.Spec.Budgets() {
		next.StorageBudgets[budget.Class] = budget.Size.Value()
	}

	unusable := seen.ReportHealth.State == remote.Failed && seen.ReportHealth.Reason != remote.ReasonReportOutdated
	switch {
	case seen.Report != nil && seen.Report.Nodes != nil:
		for _, shape := range seen.Report.Nodes.Inventory {
			next.Workers = append(next.Workers, accounting.Workers{Count: shape.Count, CPUMillis: shape.CPUMillis, MemoryBytes: shape.MemoryBytes})
		}
		next.UnverifiedCount = int32(len(seen.Unverified))
		for _, instance := range seen.Unverified[:min(len(seen.Unverified), accounting.MaxUnverified)] {
			// A class name that no budget has is tenant-supplied text, and must not be stored.
			if _, budgeted := next.StorageBudgets[instance.Size.StorageClass]; !budgeted {
				instance.Size.StorageClass = ""
			}
			next.Unverified = append(next.Unverified, v1alpha1.ServiceSize(instance.Size))
		}
	case seen.Report != nil, unusable, recorded == nil:
		return nil
	default:
		next.Workers, next.UnverifiedCount, next.Unverified = recorded.Workers, recorded.UnverifiedCount, recorded.Unverified
	}
	return next
}
