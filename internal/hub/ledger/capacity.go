package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// enqueue skips a plane that the registrar does not manage, unless the plane is being deleted and may leave an inventory behind.
func (r *reconciler) enqueue(plane *v1alpha1.ServiceDataPlane) {
	if plane == nil || (!slices.Contains(plane.Finalizers, v1alpha1.FinalizerRegistration) && plane.DeletionTimestamp == nil) {
		return
	}
	source := plane.Spec.Source
	r.planes.Add(planeKey{project: v1alpha1.Incarnation{Name: source.Namespace, UID: source.ProjectUID}, name: plane.Name})
}

func (r *reconciler) reconcilePlane(ctx context.Context, key planeKey) (time.Duration, error) {
	plane := r.Cache.Planes.Get("", key.name)
	if plane == nil {
		return 0, r.Ledger.SetInventory(ctx, key.project, key.name, nil)
	}
	book, err := r.Ledger.Cached(ctx, key.project.UID)
	if err != nil {
		return 0, err
	}

	var recorded *accounting.Inventory
	if inventory, exists := book.Inventories[key.name]; exists {
		recorded = &inventory
	}
	seen := r.Connector.Plane(key.name)
	seen.Unverified = r.withoutDisposition(seen.Unverified, key.name)
	if next := nextInventory(recorded, plane, seen); !equality.Semantic.DeepEqual(next, recorded) {
		// The write enqueues this plane again, and that reconcile shows the new capacity.
		return 0, r.Ledger.SetInventory(ctx, key.project, key.name, next)
	}
	return 0, r.showCapacity(ctx, plane, book.Capacity(key.name), recorded)
}

// withoutDisposition leaves out what the hub knows, such as a retained instance whose instruction has a retired key.
func (r *reconciler) withoutDisposition(instances []remote.UnverifiedInstance, plane string) []remote.UnverifiedInstance {
	return slices.DeleteFunc(slices.Clone(instances), func(instance remote.UnverifiedInstance) bool {
		return slices.ContainsFunc(r.Cache.Dispositions.By(controller.ByInstance, string(instance.UID)),
			func(d *v1alpha1.ServiceDisposition) bool { return d.Spec.DataPlane == plane })
	})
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

// showCapacity writes the parts of a plane's status that are the ledger's.
func (r *reconciler) showCapacity(ctx context.Context, cached *v1alpha1.ServiceDataPlane, capacity *v1alpha1.Capacity, inventory *accounting.Inventory) error {
	// Wait for the registrar's first write, or the view would show a status without a phase.
	if cached.Status.Registration.Phase == "" {
		return nil
	}
	recorded := refusal.Unless(capacity != nil, v1alpha1.ReasonInventoryMissing, "The runner has not reported the workers. Check that it runs, and that it may list nodes and pods.").
		Condition(v1alpha1.ConditionCapacityInventoryReady, v1alpha1.ReasonInventoryRecorded, "The ledger has an inventory of the workers.")
	recorded.ObservedGeneration = cached.Generation
	return apiresult.IgnoreNotFound(apiresult.Update(ctx, &cached, r.Client.ServicesV1alpha1().ServiceDataPlanes().UpdateStatus, func(plane *v1alpha1.ServiceDataPlane) {
		plane.Status.Capacity = capacity
		meta.SetStatusCondition(&plane.Status.Conditions, recorded)
		meta.SetStatusCondition(&plane.Status.Conditions, instructionsVerified(inventory, plane.Generation))
	}))
}

func instructionsVerified(inventory *accounting.Inventory, generation int64) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionInstructionsVerified, ObservedGeneration: generation}
	switch {
	case inventory == nil:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionUnknown, v1alpha1.ReasonInventoryMissing, "The check comes with the inventory."
	case inventory.UnverifiedCount == 0:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, v1alpha1.ReasonInstructionsVerified, "The hub can account for every instance."
	default:
		condition.Status, condition.Reason = metav1.ConditionFalse, v1alpha1.ReasonUnverifiableInstructions
		condition.Message = fmt.Sprintf("The cluster holds %d instance(s) that the hub has no record of, and whose instructions no current key has signed. "+
			"They are not managed, and count as reserved. In the cluster, run: kubectl get namespaces -l %s", inventory.UnverifiedCount, protocol.InstanceLabel)
	}
	return condition
}
