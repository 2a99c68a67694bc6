package registrar

import (
	"context"
	"fmt"
	"slices"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/registrar/health"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// inventoryState is what the ledger says of a plane. The zero value means that the ledger could not be read or written.
type inventoryState struct {
	health.Inventory
	capacity *v1alpha1.Capacity
}

// syncInventory hands the runner's report to the ledger, and returns what the plane's status should show of the result.
func (r *registrar) syncInventory(ctx context.Context, s observedState) (inventoryState, error) {
	absent := inventoryState{Inventory: health.Inventory{Presence: observed.Absent}}
	if s.plane == nil {
		return absent, nil
	}
	seen := s.connection.PlaneObservation
	seen.Unverified = r.withoutDisposition(seen.Unverified, s.plane.Name)
	book, err := r.Ledger.SyncInventory(ctx, s.plane, seen)
	if err != nil {
		return inventoryState{}, fmt.Errorf("recording the inventory: %w", err)
	}
	inventory, exists := book.Inventories[s.plane.Name]
	if !exists {
		return absent, nil
	}
	return inventoryState{health.Inventory{Presence: observed.Present, Unverified: inventory.UnverifiedCount}, book.Capacity(s.plane.Name)}, nil
}

// withoutDisposition leaves out what the hub knows, such as a retained instance whose instruction has a retired key.
func (r *registrar) withoutDisposition(instances []remote.UnverifiedInstance, plane string) []remote.UnverifiedInstance {
	return slices.DeleteFunc(slices.Clone(instances), func(instance remote.UnverifiedInstance) bool {
		return slices.ContainsFunc(r.Cache.Dispositions.By(controller.ByInstance, string(instance.UID)),
			func(d *v1alpha1.ServiceDisposition) bool { return d.Spec.DataPlane == plane })
	})
}
