package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestAServiceSaysWhyItWaitsAndIsPlacedWhenTheCauseClears(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	admin := p.kubectl(sandbox.Admin)
	waits := func(name, reason string) {
		t.Helper()
		p.awaitServiceCondition(t, name, v1alpha1.ConditionPlaced, metav1.ConditionFalse, reason)
	}

	first := p.applying(t, p.newService("first", "db"))
	predicted := first.warns(t, v1alpha1.ReasonClusterNotFound, "apply", "--dry-run=server", "-f", "-", "-o", `jsonpath={.status.conditions[?(@.type=="Placed")].reason}`)
	created := first.warns(t, v1alpha1.ReasonClusterNotFound, "apply", "-f", "-", "-o",
		`jsonpath={.metadata.generation} {.status.observedGeneration} {.status.conditions[*].type}={.status.conditions[*].status}`)
	if predicted != v1alpha1.ReasonClusterNotFound || created != "1 0 Ready=False" {
		t.Errorf("the dry run predicted %q, and the create answered %q, which must read as in progress", predicted, created)
	}
	waits("first", v1alpha1.ReasonClusterNotFound)
	c := p.newCluster(t, "db")
	waits("first", v1alpha1.ReasonClusterNotRegistered)
	c.grant(t, "db")
	c.optIn(t)
	admin.run(t, "wait", "--for=condition=Ready", "--timeout=2m", "managedservice/first")
	c.awaitCPU(t, "24", "1")

	t.Run("Ready does not pass on the old generation", func(t *testing.T) {
		check(t, c.Runner.Pause())
		admin.run(t, "patch", "managedservice/first", "--type=merge", "-p", `{"spec":{"parameters":{"backup":{"retentionDays":9}}}}`)
		admin.fails(t, "timed out", "wait", "--for=condition=Ready", "--timeout=1s", "managedservice/first")
		check(t, c.Runner.Resume())
		admin.run(t, "wait", "--for=condition=Ready", "--timeout=2m", "managedservice/first")
		if got := admin.run(t, "get", "managedservice/first", "-o", "jsonpath={.status.appliedGeneration} {.status.effectiveConfiguration.backup.retentionDays}"); got != "2 9" {
			t.Errorf("applied generation and retention are %q", got)
		}
	})

	t.Run("edits that the instance would not follow", func(t *testing.T) {
		patch := func(spec string) []string {
			return []string{"patch", "managedservice/first", "--type=merge", "-p", `{"spec":` + spec + "}"}
		}
		admin.fails(t, "MajorUpgrade", patch(`{"engineVersion":"18"}`)...)
		admin.warns(t, v1alpha1.ReasonParameterMutationRejected, patch(`{"parameters":{"database":"other"}}`)...)
		p.awaitServiceCondition(t, "first", v1alpha1.ConditionReconciled, metav1.ConditionFalse, v1alpha1.ReasonParameterMutationRejected)
		admin.run(t, patch(`{"parameters":{"database":null}}`)...)
		p.awaitServiceCondition(t, "first", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	})

	t.Run("a rejected service can be corrected", func(t *testing.T) {
		p.applying(t, withCPU(p.newService("greedy", "db"), "5")).warns(t, v1alpha1.ReasonPlanNotEntitled, "apply", "-f", "-")
		rejected := p.awaitServiceCondition(t, "greedy", v1alpha1.ConditionAccepted, metav1.ConditionFalse, v1alpha1.ReasonPlanNotEntitled)
		if rejected.Status.Phase != v1alpha1.ServiceRejected {
			t.Errorf("the phase is %s", rejected.Status.Phase)
		}
		p.applying(t, withCPU(p.newService("greedy", "db"), "2")).run(t, "apply", "-f", "-")
		c.awaitCPU(t, "24", "3")
	})

	t.Run("only usable workers count, and an instance must fit on one", func(t *testing.T) {
		nodes := c.tenant.kube.CoreV1().Nodes()
		list, err := nodes.List(t.Context(), metav1.ListOptions{})
		check(t, err)
		patch := func(node int, patch string, subresource ...string) {
			_, err := nodes.Patch(t.Context(), list.Items[node].Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
			check(t, err)
		}
		patch(0, `{"spec":{"unschedulable":true}}`)
		patch(1, `{"spec":{"taints":[{"key":"dedicated","effect":"NoSchedule"}]}}`)
		patch(2, `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`, "status")
		c.awaitCPU(t, "0", "3")

		for node := range list.Items {
			patch(node, `{"status":{"allocatable":{"cpu":"3"},"conditions":[{"type":"Ready","status":"True"}]}}`, "status")
			patch(node, `{"spec":{"unschedulable":false,"taints":null}}`)
		}
		c.awaitCPU(t, "9", "3")
		p.createService(t, withCPU(p.newService("large", "db"), "4"))
		waits("large", v1alpha1.ReasonReservationRejected)
		patch(0, `{"status":{"allocatable":{"cpu":"8"}}}`, "status")
		c.awaitCPU(t, "14", "7")
	})

	p.applying(t, p.newService("fourth", "db")).warns(t, v1alpha1.ReasonPlanQuotaExceeded, "apply", "-f", "-")
	p.awaitServiceCondition(t, "fourth", v1alpha1.ConditionAccepted, metav1.ConditionFalse, v1alpha1.ReasonPlanQuotaExceeded)
}

func TestACatalogEditWaitsForAnOperatorsAdoption(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	operator, user := e.kubectl(), p.kubectl(sandbox.User)
	plan, err := e.hub.ManagedServicePlans().Get(t.Context(), devPlan, metav1.GetOptions{})
	check(t, err)
	delete(plan.Annotations, v1alpha1.AnnotationConsole)
	plan.ObjectMeta = metav1.ObjectMeta{Name: p.name, Annotations: plan.Annotations}
	_, err = e.hub.ManagedServicePlans().Create(t.Context(), plan, metav1.CreateOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, e.hub.ManagedServicePlans().Delete(deadline(t), plan.Name, metav1.DeleteOptions{})) })
	editPlan := func(spec string) []string {
		return []string{"patch", "managedserviceplan", plan.Name, "--type=merge", "-p", `{"spec":` + spec + "}"}
	}

	operator.fails(t, "spec.backup.objectStoreEndpoint", editPlan(`{"backup":{"objectStoreEndpoint":"http://s3.example.com"}}`)...)
	operator.fails(t, "postgresql-monitoring", "annotate", "managedserviceplan", plan.Name, v1alpha1.AnnotationPostgreSQLMonitoring+"-")
	operator.warns(t, v1alpha1.ReasonObjectStoreEndpointsConflict,
		append(editPlan(`{"backup":{"objectStoreEndpoint":"https://other.example.com"}}`), "--dry-run=server")...)

	user.fails(t, "NotFound", "get", "serviceoffering", plan.Name)
	user.fails(t, "Forbidden", "get", "managedserviceplan", plan.Name)
	offerings := user.follow(t, "get", "serviceofferings", "--watch", "-o", "yaml", "--field-selector=metadata.name="+plan.Name)
	operator.run(t, "annotate", "managedserviceplan", plan.Name, v1alpha1.AnnotationConsole+"=enabled")
	offerings.await(t, "maxCPU", "parameterSchema", "responsibilityText")

	c := p.activeCluster(t, "db")
	service := p.newService("db", "db")
	service.Spec.PlanRef.Name, service.Spec.Maintenance.Window = plan.Name, farWindow()
	p.createService(t, service)
	p.awaitServiceCondition(t, "db", v1alpha1.ConditionReady, metav1.ConditionTrue, "")

	operator.run(t, editPlan(`{"revision":"2","capacity":{"cpu":3}}`)...)
	pinned := p.awaitServiceCondition(t, "db", v1alpha1.ConditionCatalogPinned, metav1.ConditionFalse, v1alpha1.ReasonCatalogRevisionChanged)
	check(t, expectEqual(&v1alpha1.CatalogUpdate{PlanRevision: "2", Restarts: true, Changes: []v1alpha1.Change{{Setting: "cpu", From: "1", To: "3"}}}, pinned.Status.CatalogUpdate))
	if pinned.Status.AcceptedRevision != 1 || pinned.Status.Phase != v1alpha1.ServiceReady {
		t.Errorf("the edit reached the service: %+v", pinned.Status)
	}
	c.awaitCPU(t, "24", "1")

	adopt := func(value string) []string {
		return []string{"annotate", "-n", p.name, "managedservice/db", v1alpha1.AnnotationAdoptCatalog + "=" + value}
	}
	p.kubectl(sandbox.Admin).fails(t, "only operators", adopt("true")...)
	operator.fails(t, `current revision ("2")`, adopt("1")...)
	operator.run(t, adopt("2")...)
	p.awaitEvents(t, "db", "AwaitingMaintenanceWindow .*the adoption of the catalog")
	c.awaitCPU(t, "24", "1")
	operator.run(t, "annotate", "-n", p.name, "managedservice/db", v1alpha1.AnnotationAdoptWindow+"=Immediate")
	p.awaitEvents(t, "db", `CatalogAdopted Adopted revision "2" of plan .*; cpu goes from 1 to 3`)
	c.awaitCPU(t, "24", "3")
	adopted := p.awaitService(t, "db", "runs revision 2", func(s *v1alpha1.ManagedService) error {
		if s.Status.AppliedRevision != 2 || len(s.Annotations) > 0 {
			return fmt.Errorf("it runs %d, with the annotations %v", s.Status.AppliedRevision, s.Annotations)
		}
		return hasCondition(s.Status.Conditions, v1alpha1.ConditionCatalogPinned, metav1.ConditionTrue, "")
	})
	cpu := operator.as(c.Context()).run(t, "get", "clusters.postgresql.cnpg.io/db", "-n", adopted.Status.InstanceNamespace, "-o", "jsonpath={.spec.resources.requests.cpu}")
	if cpu != "3" {
		t.Errorf("the engine asks for %q CPU", cpu)
	}
}

func TestOrdinarySpellingsAgreeOrNameTheField(t *testing.T) {
	t.Parallel()
	admin := sharedEnv(t).newProject(t).kubectl(sandbox.Admin)
	manifest := func(field string) kubectl {
		return admin.stdin(strings.Join([]string{
			"apiVersion: services.kube-dc.com/v1alpha1", "kind: ManagedService", "metadata: {name: db}",
			"spec:", "  classRef: {name: postgresql}", "  planRef: {name: " + devPlan + "}", "  " + field,
		}, "\r\n"))
	}
	for _, mode := range []string{"--server-side=false", "--server-side=true"} {
		apply := []string{"apply", mode, "--dry-run=server", "-f", "-", "-o", "jsonpath={.spec.compute.cpu}"}
		var got []string
		for _, cpu := range []string{"3", `"3"`, "3000m", "0.5"} {
			got = append(got, manifest("compute: {cpu: "+cpu+"}").run(t, apply...))
		}
		if want := []string{"3", "3", "3", "500m"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", mode, got, want)
		}
		manifest("engineVersion: 17").fails(t, `spec.engineVersion: Invalid value: 17: must be a string: write it in quotes, as "17"`, apply...)
		manifest("storage: {size: 10GB}").fails(t, "spec.storage.size", apply...)
		manifest("deletionProtektion: true").fails(t, "spec.deletionProtektion", apply...)
	}
}
