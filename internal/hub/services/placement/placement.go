// Package placement decides whether a new service is accepted and where it goes, and
// describes the State of a placed one. It is pure. Decide serves both the controller
// and the warnings of a create.
package placement

import (
	"crypto/sha256"
	"encoding/hex"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// MaxDispositions bounds what a Project can make the hub remember by creating and deleting services.
const MaxDispositions = 5000

// maxPlaneObjects is a little below the number of messages at which the hub stops reading a cluster.
// The margin is for the plane's own messages, and for placements that the cache has yet to show.
const maxPlaneObjects = protocol.MaxObjects - 96

// RoomForObjects refuses a placement in a cluster that holds, or is about to hold, that many messages.
func RoomForObjects(count int, cluster string) *refusal.Refusal {
	return refusal.Unless(count < maxPlaneObjects, v1alpha1.ReasonDispositionLimitReached,
		"Cluster %s holds the records of as many services, retained and recently deleted ones included, as the hub can follow. Free retained ones, or use another cluster.", cluster)
}

// Input is all that a placement depends on.
type Input struct {
	Service *v1alpha1.ManagedService
	Project v1alpha1.Incarnation
	Catalog catalog.Entries
	// HasConnectivityClass says whether the class that the service names exists.
	HasConnectivityClass bool
	// Cluster and ClusterUID are about the KdcCluster that the service names, if it names one.
	Cluster    observed.Presence
	ClusterUID types.UID
	// Planes, Dispositions and Book are the Project's own.
	Planes       []*v1alpha1.ServiceDataPlane
	Dispositions int
	Book         accounting.Book
	// PlaneObjects counts the messages of the held placements on each plane.
	PlaneObjects map[string]int
}

// Decide returns the reservation to ask the ledger for, or why there is none.
// With the reason ReservationRejected it returns both.
func Decide(in Input) (accounting.Reservation, *refusal.Refusal) {
	spec := in.Service.Spec
	service := v1alpha1.Incarnation{Name: in.Service.Name, UID: in.Service.UID}
	if refused := in.Catalog.Usable(spec.PlanRef.Name); refused != nil {
		return accounting.Reservation{}, refused
	}

	pinned := in.Catalog.Pinned()
	config, unresolved := catalog.Resolve(spec, pinned)
	plane, noPlane := choosePlane(in, pinned)
	if refused := refusal.All(
		refusal.Unless(in.HasConnectivityClass, v1alpha1.ReasonConnectivityClassAbsent,
			"The connectivity class %s does not exist. The plan allows %v; if that is the one, ask an operator to publish it.",
			spec.Connectivity.ClassRef.Name, pinned.Plan.AllowedConnectivityClasses),
		unresolved,
		catalog.Unsupported(spec, pinned.Class),
		in.Book.NameFree(service),
		in.Book.SlotFree(service, spec.PlanRef.Name, pinned.Plan.MaxInstancesPerProject),
		noPlane,
		knownFamily(pinned.Class.Family),
		BelowDispositionLimit(in.Dispositions),
	); refused != nil {
		return accounting.Reservation{}, refused
	}
	if refused := RoomForObjects(in.PlaneObjects[plane.Name], plane.Spec.Source.Name); refused != nil {
		return accounting.Reservation{}, refused
	}
	reservation := accounting.Reservation{
		Project:           in.Project,
		Service:           service,
		Plan:              spec.PlanRef.Name,
		DataPlane:         plane.Name,
		Cluster:           v1alpha1.Incarnation{Name: plane.Spec.Source.Name, UID: plane.Spec.Source.UID},
		Generation:        plane.Status.Registration.Generation,
		Binding:           *plane.Status.Registration.Binding,
		InstanceNamespace: instanceNamespace(service),
		Reserved:          config.Size,
		Scratch:           spec.Scratch(),
	}
	return reservation, in.Book.HasRoom(reservation)
}

// RefusesAcceptance reports whether a refusal belongs to the condition Accepted. Any other belongs to Placed.
func RefusesAcceptance(refused *refusal.Refusal) bool {
	switch refused.Reason {
	case v1alpha1.ReasonPlanNotEntitled, v1alpha1.ReasonClassNotVerified, v1alpha1.ReasonConnectivityClassAbsent,
		v1alpha1.ReasonParameterSchemaRejected, v1alpha1.ReasonPlanQuotaExceeded:
		return true
	default:
		return false
	}
}

// knownFamily matters only when a runner is newer than the hub, and has an adapter for a family that the hub cannot describe.
func knownFamily(name string) *refusal.Refusal {
	return refusal.Unless(family.Known(name), v1alpha1.ReasonFamilyNotQualified, "This hub does not know the family %s. Ask an operator to upgrade it.", name)
}

// BelowDispositionLimit refuses another disposition in a Project that has so many.
func BelowDispositionLimit(count int) *refusal.Refusal {
	return refusal.Unless(count < MaxDispositions, v1alpha1.ReasonDispositionLimitReached,
		"The Project has %d dispositions, the most that the hub keeps. Released ones are collected when their retention ends.", MaxDispositions)
}

// instanceNamespace differs for each incarnation of a name, so a new service never meets a predecessor's data.
func instanceNamespace(service v1alpha1.Incarnation) string {
	digest := sha256.Sum256([]byte(service.UID))
	return "svc-" + service.Name + "-" + hex.EncodeToString(digest[:4])
}
