package services_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// isNotReady holds once the service's condition Ready has the reason.
func (h *hub) isNotReady(t *testing.T, name, reason string) func() error {
	return func() error {
		service, err := h.services().Get(t.Context(), name, metav1.GetOptions{})
		check(t, err)
		if ready := meta.FindStatusCondition(service.Status.Conditions, v1alpha1.ConditionReady); ready.Reason != reason {
			return fmt.Errorf("%s has %s: %s", name, ready.Reason, ready.Message)
		}
		return nil
	}
}

func TestADestroyedServiceCountsAgainstItsClusterOnlyWhileItsRecordIsThere(t *testing.T) {
	h := newHub(t)
	h.tenant.leftovers = map[types.UID]int{}
	for i := range 4000 {
		h.tenant.leftovers[types.UID(fmt.Sprint("old-", i, "-uid"))] = 1
	}
	h.create(t, "db", v1alpha1.DeletionRetain)
	h.converge(t, h.isNotReady(t, "db", v1alpha1.ReasonDispositionLimitReached))

	// The runner has collected one record. Its disposition stays for a year.
	destroyed := disposition.New(apitest.Placement("old-0"), v1alpha1.OutcomeDestroyed, disposition.CauseServiceDeleted, metav1.Now().Time)
	destroyed.Status.DispatchedAt = destroyed.Status.OutcomeAt
	_, err := h.api.ServiceDispositions(servertest.HubNamespace).Create(t.Context(), destroyed, metav1.CreateOptions{})
	check(t, err)
	delete(h.tenant.leftovers, destroyed.Spec.Service.UID)
	h.converge(t, h.isReady(t, "db", 1))
}

func TestAdoptingAPlanGrowsOnlyAVolumeThatCanGrow(t *testing.T) {
	for expands, want := range map[bool]string{true: "20Gi", false: "10Gi"} {
		h := newHub(t)
		profile := apitest.Shipped[*v1alpha1.ProviderProfile](t, "catalog/providerprofile.yaml")
		_, err := h.api.ProviderProfiles().Patch(t.Context(), profile.Name, types.JSONPatchType,
			fmt.Appendf(nil, `[{"op":"add","path":"/spec/storageClasses/0/expansion","value":%t}]`, expands), metav1.PatchOptions{})
		check(t, err)
		service := h.create(t, "db", v1alpha1.DeletionRetain)
		h.converge(t, h.isReady(t, "db", 1))

		_, planErr := h.api.ManagedServicePlans().Patch(t.Context(), service.Spec.PlanRef.Name, types.MergePatchType,
			[]byte(`{"spec":{"capacity":{"storage":"20Gi"}}}`), metav1.PatchOptions{})
		_, err = h.services().Patch(t.Context(), "db", types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, v1alpha1.AnnotationAdoptCatalog), metav1.PatchOptions{})
		check(t, errors.Join(planErr, err))
		h.converge(t, h.isReady(t, "db", 2))
		if got := h.tenant.get(service.UID).held.Size.Storage; got.String() != want {
			t.Errorf("with expansion %t, the runner is asked for %s, want %s", expands, &got, want)
		}
	}
}

// panicking has a bug on the way to a running service's status.
type panicking struct{ management }

func (panicking) ReadBucket(context.Context, string, string) (kubedc.Bucket, observed.Presence, error) {
	panic("a bug")
}

func TestAServiceThatTheHubCannotWorkOnIsNotReady(t *testing.T) {
	h := newHub(t)
	h.create(t, "db", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "db", 1))
	h.management = panicking{}
	h.converge(t, h.isNotReady(t, "db", v1alpha1.ReasonReconcileFailed))
	h.management = management{}
	h.converge(t, h.isReady(t, "db", 1))
}

func TestARemovedChargeFreesNoNameBeforeTheNextAudit(t *testing.T) {
	h := newHub(t)
	retained := h.create(t, "db", v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, "db", 1))
	check(t, h.services().Delete(t.Context(), "db", metav1.DeleteOptions{}))

	ctx, stop := context.WithCancel(t.Context())
	defer h.startTerm(ctx, t, &fuse{left: -1}).Wait()
	defer stop()
	apitest.Eventually(t, "the service is retained", h.isGone(t, "db"))
	check(t, h.ledger.Release(ctx, apitest.Placement("db").Project, retained.UID))
	h.create(t, "db", v1alpha1.DeletionRetain)
	apitest.Eventually(t, "the name is still held", h.isNotReady(t, "db", v1alpha1.ReasonPredecessorUnresolved))
}

func TestThePrunedOperationsOfAProjectGoWithIt(t *testing.T) {
	h := newHub(t)
	current := apitest.Placement("db").Project
	for _, project := range []v1alpha1.Incarnation{current, {Name: current.Name, UID: "its-predecessor"}} {
		for _, key := range []string{"a", "b"} {
			check(t, h.ledger.RememberOperation(t.Context(), ledger.IdempotencyKey{Project: project, Key: key}, accounting.PrunedOperation{Name: "rotate"}))
		}
	}
	h.converge(t, func() error {
		if left, err := h.ledger.ProjectsWithPrunedOperations(t.Context()); len(left) != 1 || left[0] != current {
			return cmp.Or(err, fmt.Errorf("these Projects have some: %v", left))
		}
		return nil
	})
}
