package history

import (
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// EditsAnnotation counts a user's edits of an object, so it can never fall.
const EditsAnnotation = "chaos.example.com/edits"

const (
	planes       = "servicedataplanes"
	dispositions = "servicedispositions"
)

// object is what the rules need of any stored kind.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Source  struct{ ProjectUID types.UID }
		Project struct{ UID types.UID }
	}
	Status struct {
		Registration struct{ Phase v1alpha1.RegistrationPhase }
	}
}

// Stored takes the next change to the hub's etcd. The key is relative to the
// hub's prefix, and a nil value is a deletion.
func (h *History) Stored(revision int64, key string, value []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writes, h.lastWrite = h.writes+1, key
	if h.moving != "" && revision > h.movingAt {
		h.violate(AdoptionIsSingle, "%s stayed charged beside its successor", describe(h.reservations[h.moving]))
	}
	var err error
	switch parts := strings.Split(key, "/"); {
	case parts[0] == v1alpha1.GroupName:
		err = h.storeObject(revision, parts[1], key, value)
	case parts[0] == "ledger" && path.Base(path.Dir(key)) == "reservations":
		err = h.storeReservation(revision, types.UID(path.Base(key)), value)
	}
	if err != nil {
		return fmt.Errorf("key %s at revision %d: %w", key, revision, err)
	}
	return nil
}

func (h *History) storeObject(revision int64, resource, key string, value []byte) error {
	before := h.objects[key]
	if value == nil {
		delete(h.objects, key)
		h.recordEvent(resource, before, watch.Deleted, revision)
		if resource == dispositions {
			h.violate(WritesLast, "%s was deleted within its retention", key)
		}
		h.requireKept(before)
		return nil
	}

	after := &object{}
	if err := json.Unmarshal(value, after); err != nil {
		return err
	}
	h.objects[key], h.written[revision] = after, after.UID
	if after.DeletionTimestamp != nil {
		h.requireKept(after)
	}
	if before == nil {
		h.recordEvent(resource, after, watch.Added, revision)
	} else {
		h.recordEvent(resource, after, watch.Modified, revision)
		if edits(after) < edits(before) {
			h.violate(WritesLast, "revision %d undid edit %d of %s", revision, edits(before), key)
		}
	}
	switch resource {
	case dispositions:
		return h.storeDisposition(value)
	case "serviceoperations":
		return h.storeOperation(value)
	case "managedservices":
		return h.storeService(value)
	}
	return nil
}

func edits(o *object) int {
	count, _ := strconv.Atoi(o.Annotations[EditsAnnotation]) // Without the annotation there were none.
	return count
}

// Unfinished lists the work that is under way, which must end once nothing fails any more.
func (h *History) Unfinished() (work []Violation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, o := range h.objects {
		switch phase := o.Status.Registration.Phase; phase {
		case v1alpha1.RegistrationSuspended, v1alpha1.RegistrationRevoking, v1alpha1.RegistrationRetiringHeld:
			work = append(work, Violation{WorkEnds, fmt.Sprintf("%s is still %s", key, phase)})
		default: // A plane may stay in any other phase.
		}
		if o.DeletionTimestamp != nil {
			work = append(work, Violation{WorkEnds, key + " is still being deleted"})
		}
	}
	for service, r := range h.reservations {
		if d := h.dispositions[service]; d == nil || !holds(d) || !covers(d.Spec.Reserved, r.Reserved) {
			work = append(work, Violation{LedgerMatches, describe(r) + " is charged more than its disposition holds"})
		}
	}
	return append(work, h.undelivered()...)
}
