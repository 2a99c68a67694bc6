package integration

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func adoptionOf(service *v1alpha1.ManagedService) string {
	return v1alpha1.AnnotationAdopt + "=" + disposition.Name(service.UID)
}

// adopt has the waiting namesake of an earlier service take its instance, and returns it once it is Ready.
func (p *project) adopt(t *testing.T, earlier *v1alpha1.ManagedService) *v1alpha1.ManagedService {
	t.Helper()
	p.kubectl(sandbox.Admin).run(t, "annotate", "managedservice", earlier.Name, "--overwrite", adoptionOf(earlier))
	if p.awaitOutcomeOf(t, earlier, v1alpha1.OutcomeAdopted).Status.Held {
		t.Error("an Adopted disposition is still held")
	}
	adopter := p.awaitServiceCondition(t, earlier.Name, v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	check(t, expectEqual(earlier.Status.InstanceNamespace, adopter.Status.InstanceNamespace))
	return adopter
}

func (p *project) awaitRefusal(t *testing.T, name, reason, text string) {
	t.Helper()
	p.awaitService(t, name, "is refused with "+text, func(s *v1alpha1.ManagedService) error {
		if err := hasCondition(s.Status.Conditions, v1alpha1.ConditionPlaced, metav1.ConditionFalse, reason); err != nil {
			return err
		}
		for _, c := range s.Status.Conditions {
			if c.Type == v1alpha1.ConditionPlaced && !strings.Contains(c.Message, text) {
				return expectEqual(text, c.Message)
			}
		}
		return nil
	})
}

// unchanged is all that an adoption must leave as it is.
func (r *databaseRig) unchanged(t *testing.T, first *v1alpha1.ManagedService) []string {
	t.Helper()
	var rows string
	eventually(t, "the binding leads to the database", func() (err error) {
		rows, err = r.psql("orders").try(t, "SELECT pg_postmaster_start_time()", allOrders)
		return err
	})
	return append(r.cluster.instanceObjects(t, first), rows)
}

func (r *databaseRig) adoptsAfterAMistakenDelete(t *testing.T) {
	first, admin := r.service, r.kubectl(sandbox.Admin)
	r.expand(t, first, "20Gi")
	r.succeeds(t, newOperation(first, v1alpha1.OperationRotateCredentials, nil))
	r.awaitBinding(t, "orders", v1alpha1.ReasonCredentialDelivered, 2)
	before := r.unchanged(t, first)
	admin.warns(t, v1alpha1.ReasonRetained, "delete", "managedservice/orders")
	r.awaitNamespaceRelease(t, first, v1alpha1.NamespaceReleased, "")
	check(t, expectEqual("AdoptionPossible", r.awaitOutcomeOf(t, first, v1alpha1.OutcomeRetained).Status.Blockers[0].Reason))

	again := r.newService("orders", "db")
	again.Spec.Parameters = apitest.JSON(`{"database": "shop"}`)
	r.createService(t, again)
	r.awaitRefusal(t, "orders", v1alpha1.ReasonPredecessorUnresolved, adoptionOf(first))
	r.kubectl(sandbox.Developer).fails(t, "only a Project admin", "annotate", "managedservice/orders", adoptionOf(first))
	admin.warns(t, v1alpha1.ReasonAdoptionRefused, "annotate", "managedservice/orders", adoptionOf(first))
	r.awaitRefusal(t, "orders", v1alpha1.ReasonAdoptionRefused, "spec.parameters.owner")
	r.cluster.expectBackupGuard(t, first, false)

	admin.run(t, "patch", "managedservice/orders", "--type=merge", "-p", `{"spec": {"parameters": {"owner": "clerk"}}}`)
	r.service = r.adopt(t, first)
	admin.run(t, "wait", "servicebinding/orders", "--for=jsonpath={.status.serviceRef.uid}="+string(r.service.UID))
	r.awaitBinding(t, "orders", v1alpha1.ReasonCredentialDelivered, 2)
	check(t, expectEqual(before, r.unchanged(t, first)))
	check(t, expectEqual("20Gi", r.service.Status.EffectiveConfiguration.Size.Storage.String()))
	r.cluster.expectBackupGuard(t, first, true)
	r.cluster.awaitCPU(t, "24", "1")
	r.awaitRestorable(t, r.backup.Name, v1alpha1.ReasonBackupAvailable)
	check(t, expectEqual(first.UID, r.backUp(t, r.service).Spec.InstanceUID()))
}

func (r *databaseRig) adoptsInALaterGeneration(t *testing.T) {
	first := r.service.DeepCopy()
	first.UID = r.backup.Spec.ServiceUID
	earlier, before, admin := r.service, r.unchanged(t, first), r.kubectl(sandbox.Admin)
	admin.run(t, "delete", "servicedataplanegrant/db", "--wait=false")
	r.cluster.awaitPhase(t, v1alpha1.RegistrationRevoking)
	r.env.kubectl().run(t, "patch", "servicedataplane", r.cluster.planeName(), "--subresource=status", "--type=merge",
		"-p", `{"status":{"registration":{"revocation":{"deadline":"2020-01-01T00:00:00Z"}}}}`)
	r.awaitNamespaceRelease(t, earlier, v1alpha1.NamespaceReleased, "")
	r.cluster.awaitPhase(t, v1alpha1.RegistrationRetired)
	r.awaitService(t, "orders", "is Retained", func(s *v1alpha1.ManagedService) error { return expectEqual(v1alpha1.ServiceRetained, s.Status.Phase) })
	admin.fails(t, "delete this one", "annotate", "managedservice/orders", "--overwrite", adoptionOf(earlier))

	// As helm uninstall and install would, with the annotation of the first adoption left in the manifest.
	admin.run(t, "delete", "managedservice/orders", "servicebinding/orders")
	again := r.newService("orders", "db")
	again.Annotations, again.Spec.Parameters = earlier.Annotations, earlier.Spec.Parameters
	r.createService(t, again)
	r.bind(t, "orders", "orders", v1alpha1.RoleOwner, metav1.NamespaceDefault)
	r.awaitRefusal(t, "orders", v1alpha1.ReasonAdoptionRefused, "holds no instance any more")
	r.cluster.grant(t, "second")
	r.service = r.adopt(t, earlier)
	r.awaitBinding(t, "orders", v1alpha1.ReasonCredentialDelivered, 2)
	check(t, expectEqual(before, r.unchanged(t, first)))
	r.cluster.awaitCondition(t, v1alpha1.ConditionBackupAdmissionReady, metav1.ConditionTrue, "")
	r.cluster.expectBackupGuard(t, first, true)
	r.cluster.awaitCPU(t, "24", "1")
}
