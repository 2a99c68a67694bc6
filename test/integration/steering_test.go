package integration

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// ownPlan creates an unpublished copy of the dev plan, named after the Project.
func (p *project) ownPlan(t *testing.T, edit func(*v1alpha1.ManagedServicePlan)) *v1alpha1.ManagedServicePlan {
	t.Helper()
	plans := p.env.hub.ManagedServicePlans()
	plan, err := plans.Get(t.Context(), devPlan, metav1.GetOptions{})
	check(t, err)
	plan.ObjectMeta = metav1.ObjectMeta{Name: p.name, Annotations: map[string]string{v1alpha1.AnnotationPostgreSQLMonitoring: "none"}}
	edit(plan)
	plan, err = plans.Create(t.Context(), plan, metav1.CreateOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, plans.Delete(deadline(t), plan.Name, metav1.DeleteOptions{})) })
	return plan
}

func (p *project) serviceOnOwnPlan(name string) *v1alpha1.ManagedService {
	service := p.newService(name, "db")
	service.Spec.PlanRef.Name = p.name
	return service
}

func expectMessage(t *testing.T, conditions []metav1.Condition, conditionType string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got := meta.FindStatusCondition(conditions, conditionType); got == nil || !strings.Contains(got.Message, text) {
			t.Errorf("%s does not say %q: %+v", conditionType, text, got)
		}
	}
}

func TestAnOperatorPausesOnePlaneAndRaisesItsBudget(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	m, operator, user := p.activeMock(t, "db"), p.env.kubectl(), p.kubectl(sandbox.User)
	patch := func(spec string) []string {
		return []string{"patch", "servicedataplane", m.planeName(), "--type=merge", "-p", `{"spec":` + spec + "}"}
	}

	m.editReports(func(r *protocol.Report) { r.Families[0].OperatorVersion = "1.30.2" })
	operator.run(t, patch(`{"lifecycle":"Paused"}`)...)
	m.awaitCondition(t, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionFalse, v1alpha1.ReasonPlacementsPaused)
	m.awaitPlane(t, "shows its operator", func(plane *v1alpha1.ServiceDataPlane) error { return expectEqual(1, len(plane.Status.EngineOperators)) })
	expectRows(t, operator.run(t, "get", "servicedataplane", m.planeName(), "-o", "wide"), ` Active +true .* Paused .* postgresql=1\.30\.2 `)
	check(t, expectEqual("false Paused", user.run(t, "get", "dataplane", m.planeName(), "-o", "jsonpath={.status.acceptingServices} {.status.blockers[*].reason}")))

	large := p.newService("large", "db")
	large.Spec.PlanRef.Name, large.Spec.Storage = haPlan, &v1alpha1.Storage{Size: new(resource.MustParse("200Gi"))}
	p.createService(t, large)
	waiting := p.awaitServiceCondition(t, "large", v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonClusterNotEligible)
	expectMessage(t, waiting.Status.Conditions, v1alpha1.ConditionPlaced, "paused new services on cluster db")

	operator.run(t, patch(`{"lifecycle":"Active"}`)...)
	p.awaitServiceCondition(t, "large", v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonReservationRejected)
	operator.fails(t, "set spec.storageBudgetOverrides", patch(`{"storageBudgets":[{"class":"standard","size":"500Gi"}]}`)...)
	operator.warns(t, "spec.storageBudgetOverrides", patch(`{"storageBudgetOverrides":[{"class":"standrad","size":"500Gi"}]}`)...)
	operator.run(t, patch(`{"storageBudgetOverrides":[{"class":"standard","size":"500Gi"}]}`)...)
	p.awaitServiceCondition(t, "large", v1alpha1.ConditionPlaced, metav1.ConditionTrue, "")
	user.run(t, "wait", "dataplane/"+m.planeName(), "--for=jsonpath={.status.capacity.free.storage[0].size}=100Gi", "--timeout="+patience.String())
}

func TestAPlanIsOfferedOnlyOnceItCanWork(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	const minimal = "ghcr.io/cloudnative-pg/postgresql:18.1-minimal-trixie"
	plan := p.ownPlan(t, func(plan *v1alpha1.ManagedServicePlan) {
		plan.Annotations[v1alpha1.AnnotationConsole] = v1alpha1.Enabled
		plan.Spec.Capacity.StorageClass, plan.Spec.AllowedImages = p.name, append(plan.Spec.AllowedImages, minimal)
	})
	operator, user := e.kubectl(), p.kubectl(sandbox.User)
	awaitPlan := func(status metav1.ConditionStatus, reason string) {
		t.Helper()
		eventually(t, "the plan has "+reason, func() (err error) {
			plan, err = e.hub.ManagedServicePlans().Get(t.Context(), p.name, metav1.GetOptions{})
			return cmp.Or(err, hasCondition(plan.Status.Conditions, v1alpha1.ConditionReady, status, reason),
				expectEqual(status == metav1.ConditionFalse, meta.IsStatusConditionTrue(plan.Status.Conditions, v1alpha1.ConditionStalled)))
		})
	}

	awaitPlan(metav1.ConditionFalse, v1alpha1.ReasonStorageClassUnavailable)
	user.fails(t, "NotFound", "get", "serviceoffering", p.name)
	p.createService(t, p.serviceOnOwnPlan("db"))
	rejected := p.awaitServiceCondition(t, "db", v1alpha1.ConditionAccepted, metav1.ConditionFalse, v1alpha1.ReasonPlanNotEntitled)
	expectMessage(t, rejected.Status.Conditions, v1alpha1.ConditionAccepted, "storage class "+p.name, minimal)

	operator.stdin(fmt.Sprintf(`{"apiVersion": "services.kube-dc.com/v1alpha1", "kind": "ProviderProfile", "metadata": {"name": %[1]q}, "spec": {
		"projectSelector": {"matchLabels": {"kubernetes.io/metadata.name": %[1]q}}, "storageClasses": [{"name": %[1]q, "planeStorageBudget": "1Ti"}]}}`, p.name)).
		run(t, "create", "-f", "-")
	t.Cleanup(func() { check(t, e.hub.ProviderProfiles().Delete(deadline(t), p.name, metav1.DeleteOptions{})) })
	awaitPlan(metav1.ConditionFalse, v1alpha1.ReasonImageUnsuitable)

	// These are the forms in which Kube-DC writes a plan.
	operator.stdin(`
apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedServicePlan
metadata: {name: `+p.name+`}
spec:
  allowedImages: [ghcr.io/cloudnative-pg/postgresql:18.1, ghcr.io/cloudnative-pg/postgresql:17.11]
  capacity: {allocationProtocol: v1, storageAllocationMode: Volume}
  operations: {allowed: [UpdateParameters], autoApprove: [UpdateParameters]}
  maintenance: {day: Any}
  backup: {maxRetentionDays: 35}
  exposure: {allowPublicLoadBalancer: false}
  credentials: {allowBreakGlass: true}
  meters: [cpu, {name: storage, unit: GiB-hour}]
  support: {tier: standard}
`).warns(t, "UpdateParameters", "apply", "--server-side", "--force-conflicts", "-f", "-")
	awaitPlan(metav1.ConditionTrue, "Available")
	p.awaitServiceCondition(t, "db", v1alpha1.ConditionAccepted, metav1.ConditionTrue, "")
	offering := user.run(t, "get", "serviceoffering", p.name, "-o", "yaml")
	for text, want := range map[string]bool{"supportTier: standard": true, "maximum: 35\n": true, "UpdateParameters": false, " store:": false, "loadbalancer": false} {
		if strings.Contains(offering, text) != want {
			t.Errorf("the offering has %q: %t, want %t", text, !want, want)
		}
	}
}
