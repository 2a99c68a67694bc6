// Package accounting holds the ledger's rules for names, plan slots and capacity. It is pure.
//
// A plane belongs to one Project, so everything that a reservation competes for
// is in that Project's Book.
package accounting

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Reservation is the charge for one placement. It holds all that its
// disposition does, so that either can be rebuilt from the other.
type Reservation = v1alpha1.ServiceDispositionSpec

// Book is one Project's part of the ledger.
type Book struct {
	// Reservations are keyed by the service's UID.
	Reservations map[types.UID]Reservation
	// Inventories are keyed by the plane's name.
	Inventories map[string]Inventory
	// Unreadable are the etcd keys of the records that cannot be read. Such a record
	// may hold any amount, so no reservation is made or grown while there is one.
	Unreadable []string
}

// Admit says whether a new reservation can be charged. A planLimit of 0 is no limit.
func (b Book) Admit(r Reservation, planLimit int32) *refusal.Refusal {
	return cmp.Or(b.NameFree(r.Service), b.SlotFree(r.Service, r.Plan, planLimit), b.HasRoom(r))
}

// NameFree refuses a name that an earlier service still holds.
func (b Book) NameFree(service v1alpha1.Incarnation) *refusal.Refusal {
	for uid, other := range b.Reservations {
		if uid != service.UID && other.Service.Name == service.Name {
			return refusal.New(v1alpha1.ReasonPredecessorUnresolved,
				"An earlier service named %s may still have data, and holds the name. To take its instance back, a Project admin runs: "+
					"kubectl annotate managedservice %[1]s -n %s %s=%s. If the name is freed instead, this service starts empty. "+
					"The steps for that are in: kubectl get disposition %[4]s -n %[2]s -o yaml",
				service.Name, other.Project.Name, v1alpha1.AnnotationAdopt, disposition.Name(uid))
		}
	}
	return nil
}

// PredecessorOf returns the charge that an adopting placement has yet to take over.
func (b Book) PredecessorOf(r Reservation) (Reservation, bool) {
	if r.Predecessor == nil {
		return Reservation{}, false
	}
	charge, exists := b.Reservations[r.Predecessor.ServiceUID]
	return charge, exists
}

// Adopted reports whether a service's charge has moved to a successor.
func (b Book) Adopted(service types.UID) bool {
	if _, charged := b.Reservations[service]; charged {
		return false
	}
	for _, other := range b.Reservations {
		if other.Predecessor != nil && other.Predecessor.ServiceUID == service {
			return true
		}
	}
	return false
}

// SlotFree refuses a service beyond its plan's limit.
func (b Book) SlotFree(service v1alpha1.Incarnation, plan string, limit int32) *refusal.Refusal {
	var taken int32
	for uid, other := range b.Reservations {
		if uid != service.UID && other.Plan == plan && !other.Scratch {
			taken++
		}
	}
	if limit > 0 && taken >= limit {
		return refusal.New(v1alpha1.ReasonPlanQuotaExceeded,
			"Plan %s allows a Project %d services, retained ones included. Free one, or choose another plan; kubectl get dispositions shows which are held.",
			plan, limit)
	}
	return nil
}

// HasRoom says whether the plane can carry the reservation, in place of the
// service's current one if it has any. What does not grow always fits.
func (b Book) HasRoom(r Reservation) *refusal.Refusal {
	current := b.Reservations[r.Service.UID].Reserved
	if Covers(current, r.Reserved) {
		return nil
	}
	inventory, known := b.Inventories[r.DataPlane]
	switch {
	case len(b.Unreadable) > 0:
		return Unreadable()
	case !known:
		return refusal.New(v1alpha1.ReasonReservationRejected, "The hub has no inventory of cluster %s yet.", r.Cluster.Name)
	case inventory.UnverifiedCount > MaxUnverified:
		return refusal.New(v1alpha1.ReasonReservationRejected,
			"Cluster %s holds more instances that the hub cannot verify than it can count. See its condition %s.", r.Cluster.Name, v1alpha1.ConditionInstructionsVerified)
	}

	others := slices.Clone(inventory.Unverified)
	for uid, other := range b.Reservations {
		if uid != r.Service.UID && other.DataPlane == r.DataPlane {
			others = append(others, other.Reserved)
		}
	}
	if problem := inventory.shortage(others, current, r.Reserved); problem != "" {
		return refusal.New(v1alpha1.ReasonReservationRejected, "Cluster %s %s", r.Cluster.Name, problem)
	}
	return nil
}

// Unreadable refuses growth in a Book that has an unreadable record.
func Unreadable() *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonReservationRejected, "A record in the Project's ledger is unreadable, so the hub cannot tell what is free. Ask an operator.")
}

// Covers reports whether a charge for held is enough for wanted.
func Covers(held, wanted v1alpha1.ServiceSize) bool {
	return coversCompute(held, wanted) && coversStorage(held, wanted)
}

func coversCompute(held, wanted v1alpha1.ServiceSize) bool {
	return held.Instances >= wanted.Instances && held.CPU.Cmp(wanted.CPU) >= 0 && held.Memory.Cmp(wanted.Memory) >= 0
}

func coversStorage(held, wanted v1alpha1.ServiceSize) bool {
	return held.Instances >= wanted.Instances && held.Storage.Cmp(wanted.Storage) >= 0 && held.StorageClass == wanted.StorageClass
}

// Envelope is the larger of each amount. It is the charge while a service changes from one size to the other.
func Envelope(from, to v1alpha1.ServiceSize) v1alpha1.ServiceSize {
	to.Instances = max(from.Instances, to.Instances)
	if from.CPU.Cmp(to.CPU) > 0 {
		to.CPU = from.CPU
	}
	if from.Memory.Cmp(to.Memory) > 0 {
		to.Memory = from.Memory
	}
	if from.Storage.Cmp(to.Storage) > 0 {
		to.Storage = from.Storage
	}
	return to
}
