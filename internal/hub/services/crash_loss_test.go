package services_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// The tests in this file crash the hub while the Project or the cluster goes away.

func (h *hub) setPlanePhase(t *testing.T, phase v1alpha1.RegistrationPhase) {
	_, err := h.api.ServiceDataPlanes().Patch(t.Context(), apitest.Plane, types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"registration":{"phase":%q}}}`, phase), metav1.PatchOptions{}, "status")
	check(t, err)
}

func (h *hub) readyService(t *testing.T, name string, policy v1alpha1.DeletionPolicy) *v1alpha1.ManagedService {
	service := h.create(t, name, policy)
	h.converge(t, h.isReady(t, name, 1))
	return service
}

func TestADeletedProjectDestroysNothingThroughCrashes(t *testing.T) {
	h := newHub(t)
	for _, policy := range []v1alpha1.DeletionPolicy{v1alpha1.DeletionDelete, v1alpha1.DeletionSnapshotAndDelete} {
		name := strings.ToLower(string(policy))
		h.management = management{}
		service := h.readyService(t, name, policy)

		// The namespace's controller deletes the service before the hub's cache shows why.
		h.management = management{projectDeletedAt: new(time.Now())}
		check(t, h.services().Delete(t.Context(), name, metav1.DeleteOptions{}))
		h.crashUntil(t, h.isGone(t, name))

		d, err := h.disposition(t, service.UID)
		check(t, err)
		if exists := h.tenant.get(service.UID).exists; !exists || d.Status.Outcome != v1alpha1.OutcomeRetained || d.Status.Cause != disposition.CauseProjectDeleted {
			t.Errorf("%s: the instance exists: %t, with the disposition %+v", policy, exists, d.Status)
		}
	}
}

func TestAProjectDeletedBetweenAnyTwoWritesOfAPlacementLeaksNothing(t *testing.T) {
	h := newHub(t)
	for writes, placed := 1, false; !placed; writes++ {
		name := fmt.Sprint("db-", writes)
		h.management = management{}
		service := h.create(t, name, v1alpha1.DeletionDelete)
		placed = h.lead(t, 1, writes, h.isReady(t, name, 1))
		existed := h.tenant.get(service.UID).exists

		h.management = management{projectDeletedAt: new(time.Now()), cacheIsCurrent: true}
		check(t, h.services().Delete(t.Context(), name, metav1.DeleteOptions{}))
		h.crashUntil(t, h.isGone(t, name))
		d, err := h.disposition(t, service.UID)
		if exists := h.tenant.get(service.UID).exists; exists != (err == nil && d.Status.Held()) || (existed && !exists) {
			t.Errorf("after %d writes: the instance existed: %t, and exists: %t, with the disposition %+v", writes, existed, exists, d.Status)
		}
	}
}

func TestASilentRunnerHoldsADeletedProjectOnlyForTheReceiptWindow(t *testing.T) {
	h := newHub(t)
	service := h.readyService(t, "db", v1alpha1.DeletionDelete)
	h.tenant.change(func() { h.tenant.silent = true })
	h.management = management{projectDeletedAt: new(time.Now()), cacheIsCurrent: true}
	check(t, h.services().Delete(t.Context(), "db", metav1.DeleteOptions{}))
	h.crashUntil(t, func() error {
		if action := h.tenant.get(service.UID).held.Action; action != protocol.ActionDetach {
			return fmt.Errorf("the cluster holds a %s", action)
		}
		return h.isNotReady(t, "db", "Deleting")()
	})

	h.management = management{projectDeletedAt: new(time.Now().Add(-receiptWindow)), cacheIsCurrent: true}
	h.crashUntil(t, h.isGone(t, "db"))
	check(t, h.hasOutcome(t, service.UID, v1alpha1.OutcomeActive)())

	// The receipt comes after the Project has gone.
	h.management = management{projectGone: true, cacheIsCurrent: true}
	h.tenant.change(func() { h.tenant.silent = false })
	h.crashUntil(t, h.hasOutcome(t, service.UID, v1alpha1.OutcomeRetained))
}

func TestALostClusterReleasesNothingUntilItIsConfirmedGone(t *testing.T) {
	h := newHub(t)
	running, deleted := h.readyService(t, "running", v1alpha1.DeletionRetain), h.readyService(t, "deleted", v1alpha1.DeletionDelete)
	both := func(outcome v1alpha1.Outcome) func() error {
		return func() error {
			return cmp.Or(h.hasOutcome(t, running.UID, outcome)(), h.hasOutcome(t, deleted.UID, outcome)())
		}
	}

	// The grant is delivered and never answered, and the cache wrongly shows the cluster as gone.
	h.tenant.change(func() { h.tenant.silent = true })
	h.management = management{clusterGoneInCache: true}
	check(t, h.services().Delete(t.Context(), "deleted", metav1.DeleteOptions{}))
	h.crashUntil(t, func() error {
		if action := h.tenant.get(deleted.UID).held.Action; action != protocol.ActionDelete {
			return fmt.Errorf("the cluster holds a %s", action)
		}
		return both(v1alpha1.OutcomeActive)()
	})

	h.tenant.change(func() { h.tenant.unreachable = true })
	h.setPlanePhase(t, v1alpha1.RegistrationPlaneLost)
	h.crashUntil(t, func() error { return cmp.Or(h.isGone(t, "deleted")(), both(v1alpha1.OutcomeRemoteOutcomeUnknown)()) })

	h.tenant.destroy()
	h.management = management{clusterGoneInCache: true, clusterGone: true}
	h.crashUntil(t, both(v1alpha1.OutcomeSourceDestroyed))
}

func TestAClusterDeletedBetweenAnyTwoWritesOfAPlacementLeaksNothing(t *testing.T) {
	h := newHub(t)
	outcomes := map[v1alpha1.Outcome]bool{}
	for writes, placed := 1, false; !placed; writes++ {
		name := fmt.Sprint("db-", writes)
		h.management = management{}
		h.tenant.change(func() { h.tenant.silent, h.tenant.unreachable = false, false })
		h.setPlanePhase(t, v1alpha1.RegistrationActive)
		service := h.create(t, name, v1alpha1.DeletionRetain)
		placed = h.lead(t, 1, writes, h.isReady(t, name, 1))

		h.tenant.destroy()
		h.management = management{clusterGoneInCache: true, clusterGone: true}
		h.setPlanePhase(t, v1alpha1.RegistrationPlaneLost)
		h.crashUntil(t, func() error {
			if book, err := h.ledger.Of(t.Context(), apitest.ProjectUID); err != nil || len(book.Reservations) > 0 {
				return cmp.Or(err, errors.New("the service is still charged"))
			}
			return h.balanced(t)
		})
		d, _ := h.disposition(t, service.UID)
		outcomes[d.Status.Outcome] = true
		check(t, h.services().Delete(t.Context(), name, metav1.DeleteOptions{}))
		h.crashUntil(t, h.isGone(t, name))
	}
	if !outcomes[v1alpha1.OutcomeWithdrawn] || !outcomes[v1alpha1.OutcomeSourceDestroyed] {
		t.Errorf("the losses led only to %v", outcomes)
	}
}
