package services_test

import (
	"cmp"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// retained returns a service that was deleted under Retain.
func (h *hub) retained(t *testing.T, name string) *v1alpha1.ManagedService {
	service := h.create(t, name, v1alpha1.DeletionRetain)
	h.converge(t, h.isReady(t, name, 1))
	check(t, h.services().Delete(t.Context(), name, metav1.DeleteOptions{}))
	h.converge(t, h.isGone(t, name))
	return service
}

func (h *hub) askToAdopt(t *testing.T, earlier *v1alpha1.ManagedService) *v1alpha1.ManagedService {
	service := apitest.Service(earlier.Name)
	service.Annotations = map[string]string{v1alpha1.AnnotationAdopt: disposition.Name(earlier.UID)}
	service, err := h.services().Create(t.Context(), service, metav1.CreateOptions{})
	check(t, err)
	return service
}

// chargedOnce is an invariant, which holds between any two writes.
func (h *hub) chargedOnce(t *testing.T, name string) {
	book, err := h.ledger.Of(t.Context(), apitest.ProjectUID)
	check(t, err)
	var charges int
	for _, r := range book.Reservations {
		if r.Service.Name == name {
			charges++
		}
	}
	if charges != 1 {
		t.Fatalf("%s is charged %d times", name, charges)
	}
}

func TestAnAdoptionIsChargedOnceThoughTheHubCrashesAfterEveryWrite(t *testing.T) {
	h := newHub(t)
	earlier := h.retained(t, "db")
	h.askToAdopt(t, earlier)
	h.crashUntil(t, func() error {
		h.chargedOnce(t, "db")
		return cmp.Or(h.isReady(t, "db", 2)(), h.hasOutcome(t, earlier.UID, v1alpha1.OutcomeAdopted)())
	})
	if got := h.tenant.get(earlier.UID); got.engines != 1 || got.held.AdoptedAt == 0 || !got.held.Provisioned || len(h.tenant.instances) != 1 {
		t.Errorf("the cluster has %d instances, and the adopted one is %+v", len(h.tenant.instances), got)
	}
}

func TestAnAdoptionThatIsOvertakenBetweenAnyTwoWritesLosesNothing(t *testing.T) {
	for race, overtake := range map[string]func(t *testing.T, h *hub, earlier types.UID){
		"vanishes": func(t *testing.T, h *hub, _ types.UID) {
			_, err := h.services().Patch(t.Context(), "db", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			check(t, err)
		},
		"resolved": func(t *testing.T, h *hub, earlier types.UID) {
			// The server refuses this once the adoption has won.
			_, _ = h.api.ServiceDispositions(servertest.HubNamespace).Patch(t.Context(), disposition.Name(earlier), types.MergePatchType,
				[]byte(`{"status":{"resolution":{"kind":"AcceptedUnresolved","actor":"operator","reason":"Agreed."}}}`), metav1.PatchOptions{}, "status")
		},
	} {
		outcomes := map[v1alpha1.Outcome]bool{}
		for writes, last := 0, false; !last && !t.Failed(); writes++ {
			// A round that -run leaves out must end the loop too.
			last = true
			// Each round has a hub of its own, because a new leader goes through the retained services of all earlier rounds.
			t.Run(fmt.Sprint(race, " after ", writes), func(t *testing.T) {
				h := newHub(t)
				earlier := h.retained(t, "db")
				adopter := h.askToAdopt(t, earlier)
				last = writes > 0 && h.lead(t, 1, writes, h.isReady(t, "db", 2))
				overtake(t, h, earlier.UID)
				check(t, h.services().Delete(t.Context(), "db", metav1.DeleteOptions{}))
				h.converge(t, func() error {
					d, err := h.disposition(t, earlier.UID)
					check(t, err)
					if outcomes[d.Status.Outcome] = true; d.Status.Outcome == v1alpha1.OutcomeAdopted {
						err = h.hasOutcome(t, adopter.UID, v1alpha1.OutcomeRetained)()
					}
					return cmp.Or(err, h.isGone(t, "db")())
				})
				if got := h.tenant.get(earlier.UID); !got.exists || got.held.Action != protocol.ActionDetach {
					t.Errorf("the instance is %+v", got)
				}
			})
		}
		if !outcomes[v1alpha1.OutcomeAdopted] || !outcomes[v1alpha1.OutcomeRetained] {
			t.Errorf("%s: the crashes led only to %v", race, outcomes)
		}
	}
}

// operate crashes the hub after every write until the operation has succeeded, and returns its result.
func (h *hub) operate(t *testing.T, service *v1alpha1.ManagedService, spec v1alpha1.ServiceOperationSpec) (result map[string]string) {
	t.Helper()
	operations := h.api.ServiceOperations(apitest.Project)
	spec.ServiceRef.Name, spec.ServiceUID, spec.IdempotencyKey = service.Name, service.UID, string(spec.Type)
	created, err := operations.Create(t.Context(), &v1alpha1.ServiceOperation{ObjectMeta: metav1.ObjectMeta{GenerateName: "op-"}, Spec: spec}, metav1.CreateOptions{})
	check(t, err)
	h.crashUntil(t, func() error {
		o, err := operations.Get(t.Context(), created.Name, metav1.GetOptions{})
		check(t, err)
		if result = o.Status.Result; o.Status.Phase != v1alpha1.OperationSucceeded {
			return fmt.Errorf("the %s is %s: %s", spec.Type, o.Status.Phase, o.Status.Message)
		}
		return h.balanced(t)
	})
	return result
}

func TestEachRestoreHappensOnceThoughTheHubCrashesAfterEveryWrite(t *testing.T) {
	h := newHub(t)
	service := h.create(t, "db", v1alpha1.DeletionDelete)
	h.converge(t, h.isReady(t, "db", 1))
	taken := h.operate(t, service, v1alpha1.ServiceOperationSpec{Type: v1alpha1.OperationBackup})[v1alpha1.ResultBackupName]

	copied := h.operate(t, service, v1alpha1.ServiceOperationSpec{Type: v1alpha1.OperationRestoreToNew, Restore: &v1alpha1.RestoreRequest{Target: v1alpha1.RestoreTarget{Name: "copy"}}})
	if got := h.tenant.get(types.UID(copied[v1alpha1.ResultTargetUID])); copied[v1alpha1.ResultBackupName] != taken || !got.held.Restore.ToEnd {
		t.Errorf("the result is %v, and the target was sent %+v", copied, got.held.Restore)
	}

	scratch := types.UID(h.operate(t, service, v1alpha1.ServiceOperationSpec{Type: v1alpha1.OperationVerifyBackup})[v1alpha1.ResultTargetUID])
	record, err := h.api.ServiceBackups(apitest.Project).Get(t.Context(), taken, metav1.GetOptions{})
	check(t, cmp.Or(err, h.hasOutcome(t, scratch, v1alpha1.OutcomeDestroyed)()))
	if v := record.Status.Verification; v == nil || v.Result != v1alpha1.VerificationSucceeded || len(h.tenant.instances) != 3 {
		t.Errorf("the verification is %+v, and the cluster has had %d instances", v, len(h.tenant.instances))
	}

	before := h.tenant.get(service.UID)
	h.operate(t, service, v1alpha1.ServiceOperationSpec{
		Type: v1alpha1.OperationRestoreInPlace, Parameters: &v1alpha1.OperationParameters{EngineUID: before.engineUID(), AcknowledgeDataLoss: true, BackupID: taken},
	})
	check(t, h.services().Delete(t.Context(), "db", metav1.DeleteOptions{}))
	h.crashUntil(t, h.isGone(t, "db"))
	archives, err := h.ledger.ExpiringArchives(t.Context())
	check(t, err)
	if got := h.tenant.get(service.UID); got.engines != 2 || len(archives) != 1 || len(archives[0].Names) != 2 || got.held.Backup.ArchiveName != archives[0].Names[1] {
		t.Errorf("the instance has had %d engines, the last with %+v, and leaves %+v", got.engines, got.held.Backup, archives)
	}
}
