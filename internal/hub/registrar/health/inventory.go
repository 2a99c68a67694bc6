package health

import (
	"fmt"

	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Inventory is what the ledger has recorded of the plane.
type Inventory struct {
	Presence observed.Presence
	// Unverified counts the cluster's instances that the hub cannot account for.
	Unverified int32
}

func (i Inventory) recorded() verdict {
	switch i.Presence {
	case observed.Present:
		return passed(v1alpha1.ReasonInventoryRecorded, "The ledger has an inventory of the workers.")
	case observed.Absent:
		return failed(v1alpha1.ReasonInventoryMissing, "The runner has not reported the workers. Check that it runs, and that it may list nodes and pods.")
	default:
		return notCheckedYet
	}
}

func (i Inventory) instructionsVerified() verdict {
	switch {
	case i.Presence == observed.Unreadable:
		return notCheckedYet
	case i.Presence == observed.Absent:
		return unknown(v1alpha1.ReasonInventoryMissing, "The check comes with the inventory.")
	case i.Unverified == 0:
		return passed(v1alpha1.ReasonInstructionsVerified, "The hub can account for every instance.")
	default:
		return failed(v1alpha1.ReasonUnverifiableInstructions, fmt.Sprintf(
			"The cluster holds %d instance(s) that the hub has no record of, and whose instructions no current key has signed. "+
				"They are not managed, and count as reserved. In the cluster, run: kubectl get namespaces -l %s", i.Unverified, protocol.InstanceLabel))
	}
}
