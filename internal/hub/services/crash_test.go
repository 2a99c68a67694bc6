package services_test

import (
	"cmp"
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// enoughTerms is well above the number of writes that any change needs.
const enoughTerms = 100

func (h *hub) isReady(t *testing.T, name string, revision int64) func() error {
	return func() error {
		service, err := h.services().Get(t.Context(), name, metav1.GetOptions{})
		check(t, err)
		if service.Status.Phase != v1alpha1.ServiceReady || service.Status.AppliedRevision != revision {
			return fmt.Errorf("%s is %s at revision %d: %v", name, service.Status.Phase, service.Status.AppliedRevision, service.Status.Conditions)
		}
		return h.balanced(t)
	}
}

func (h *hub) isGone(t *testing.T, name string) func() error {
	return func() error {
		if _, err := h.services().Get(t.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return cmp.Or(err, errors.New(name+" still exists"))
		}
		return h.balanced(t)
	}
}

func (h *hub) hasOutcome(t *testing.T, service types.UID, want v1alpha1.Outcome) func() error {
	return func() error {
		d, err := h.disposition(t, service)
		if err != nil || d.Status.Outcome != want {
			return cmp.Or(err, fmt.Errorf("the outcome is %s, want %s", d.Status.Outcome, want))
		}
		return h.balanced(t)
	}
}

func TestCrashesAfterEveryWriteConverge(t *testing.T) {
	h := newHub(t)
	for name, c := range map[string]struct {
		policy v1alpha1.DeletionPolicy
		want   v1alpha1.Outcome
	}{
		"retain":   {v1alpha1.DeletionRetain, v1alpha1.OutcomeRetained},
		"snapshot": {v1alpha1.DeletionSnapshotAndDelete, v1alpha1.OutcomeDestroyed},
		"delete":   {v1alpha1.DeletionDelete, v1alpha1.OutcomeDestroyed},
	} {
		service := h.create(t, name, c.policy)
		h.crashUntil(t, h.isReady(t, name, 1))
		check(t, h.services().Delete(t.Context(), name, metav1.DeleteOptions{}))
		h.crashUntil(t, h.isGone(t, name))
		check(t, h.hasOutcome(t, service.UID, c.want)())
		if exists := h.tenant.get(service.UID).exists; exists != (c.want == v1alpha1.OutcomeRetained) {
			t.Errorf("%s: the instance exists: %t", name, exists)
		}
	}
}

func TestAServiceThatGoesBetweenAnyTwoWritesLeaksNothing(t *testing.T) {
	h := newHub(t)
	outcomes := map[v1alpha1.Outcome]bool{}
	for _, vanishes := range []bool{false, true} {
		for writes, placed := 1, false; !placed; writes++ {
			name := fmt.Sprintf("db-%t-%d", vanishes, writes)
			service := h.create(t, name, v1alpha1.DeletionRetain)
			placed = h.lead(t, 1, writes, h.isReady(t, name, 1))
			if vanishes {
				_, err := h.services().Patch(t.Context(), name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
				check(t, err)
			}
			check(t, h.services().Delete(t.Context(), name, metav1.DeleteOptions{}))

			h.converge(t, func() error {
				d, err := h.disposition(t, service.UID)
				exists := h.tenant.get(service.UID).exists
				if d.Status.Outcome == v1alpha1.OutcomeActive || exists != (err == nil && d.Status.Held()) {
					return fmt.Errorf("the instance exists: %t, with the disposition %+v", exists, d.Status)
				}
				outcomes[d.Status.Outcome] = true
				return h.isGone(t, name)()
			})
		}
	}
	if !outcomes[v1alpha1.OutcomeWithdrawn] || !outcomes[v1alpha1.OutcomeRetained] {
		t.Errorf("the crashes led only to %v", outcomes)
	}
}

func TestGrowthIsChargedBeforeItIsSentAndShrinkingAfter(t *testing.T) {
	h := newHub(t)
	service := h.create(t, "db", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "db", 1))

	for i, cpu := range []string{"3", "500m"} {
		if i == 0 {
			_, err := h.api.ManagedServicePlans().Patch(t.Context(), service.Spec.PlanRef.Name, types.MergePatchType,
				fmt.Appendf(nil, `{"spec":{"capacity":{"cpu":%q}}}`, cpu), metav1.PatchOptions{})
			check(t, err)
			h.adoptNow(t, "db")
		} else {
			h.patch(t, "db", fmt.Sprintf(`{"spec":{"compute":{"cpu":%q},"maintenance":{"applyImmediately":true}}}`, cpu))
		}

		resized := func() error {
			d, err := h.disposition(t, service.UID)
			if err != nil || !d.Spec.Reserved.CPU.Equal(resource.MustParse(cpu)) {
				return cmp.Or(err, fmt.Errorf("%s CPU is reserved", d.Spec.Reserved.CPU.String()))
			}
			return h.isReady(t, "db", int64(i+2))()
		}
		h.crashUntil(t, resized)
	}
}

func TestANewLeadersAuditRepairsBothKindsOfDrift(t *testing.T) {
	h := newHub(t)
	service := h.create(t, "db", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "db", 1))

	orphan := apitest.Placement("orphan")
	check(t, errors.Join(h.ledger.Release(t.Context(), orphan.Project, service.UID), h.ledger.Restore(t.Context(), orphan)))
	if h.balanced(t) == nil {
		t.Fatal("the check does not see the drift")
	}
	h.converge(t, h.hasOutcome(t, orphan.Service.UID, v1alpha1.OutcomeWithdrawn))
}

func TestOnlyReleasedDispositionsAreCollected(t *testing.T) {
	h := newHub(t)
	longAgo := time.Now().Add(-2 * h.retention)
	for name, record := range map[string]struct {
		outcome v1alpha1.Outcome
		at      time.Time
	}{
		"old": {v1alpha1.OutcomeDestroyed, longAgo}, "recent": {v1alpha1.OutcomeDestroyed, time.Now()}, "held": {v1alpha1.OutcomeRetained, longAgo},
	} {
		d := disposition.New(apitest.Placement(name), record.outcome, disposition.CauseServiceDeleted, record.at)
		_, err := h.api.ServiceDispositions(servertest.HubNamespace).Create(t.Context(), d, metav1.CreateOptions{})
		check(t, errors.Join(err, h.ledger.Restore(t.Context(), d.Spec)))
	}
	h.converge(t, func() error {
		if _, err := h.disposition(t, "old-uid"); !apierrors.IsNotFound(err) {
			return cmp.Or(err, errors.New("the old disposition is still there"))
		}
		return cmp.Or(h.hasOutcome(t, "recent-uid", v1alpha1.OutcomeDestroyed)(), h.hasOutcome(t, "held-uid", v1alpha1.OutcomeRetained)())
	})
}

func TestAForgottenInstanceIsHeldOnceThoughTheHubCrashes(t *testing.T) {
	h := newHub(t)
	placement := apitest.Placement("forgotten")
	forgotten := &instance{exists: true, done: true, held: protocol.Instruction{
		Action: protocol.ActionRevision, Sequence: 1, Revision: 1, Size: protocol.Size(placement.Reserved),
		Instance: protocol.Instance{UID: placement.Service.UID, Name: "forgotten", Namespace: placement.InstanceNamespace, Plan: placement.Plan},
	}}
	h.tenant.change(func() { h.tenant.instances[placement.Service.UID] = forgotten })
	held := h.hasOutcome(t, placement.Service.UID, v1alpha1.OutcomeRemoteOutcomeUnknown)
	h.crashUntil(t, held)

	// The cluster keeps the instruction after the disposition has been resolved and collected.
	d, err := h.disposition(t, placement.Service.UID)
	check(t, err)
	d.Status.Resolution = &v1alpha1.Resolution{Kind: v1alpha1.ResolutionAcceptedUnresolved, Actor: "operator", Reason: "Agreed."}
	_, err = h.api.ServiceDispositions(servertest.HubNamespace).UpdateStatus(t.Context(), d, metav1.UpdateOptions{})
	check(t, err)
	h.retention = 0
	h.converge(t, func() error {
		if _, err := h.disposition(t, placement.Service.UID); !apierrors.IsNotFound(err) {
			return cmp.Or(err, errors.New("the disposition is still there"))
		}
		return nil
	})
	h.retention = time.Hour
	h.create(t, "forgotten", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "forgotten", 1))
}
