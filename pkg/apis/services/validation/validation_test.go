package validation

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// edit breaks a valid object. want is the start of the first error, or empty if the edit is allowed.
type edit[T any] struct {
	want   string
	change func(T)
}

func expect[T interface{ DeepCopy() T }](t *testing.T, valid T, validate func(T) field.ErrorList, edits []edit[T]) {
	t.Helper()
	for _, e := range append(edits, edit[T]{"", func(T) {}}) {
		obj := valid.DeepCopy()
		e.change(obj)
		errs := validate(obj)
		if (len(errs) == 0) != (e.want == "") || (len(errs) > 0 && !strings.HasPrefix(errs[0].Error(), e.want)) {
			t.Errorf("got %v, want %q", errs, e.want)
		}
	}
}

func quantity(text string) *resource.Quantity { return new(resource.MustParse(text)) }

func TestTenantClusterPlanRules(t *testing.T) {
	type p = *v1alpha1.ManagedServicePlan
	expect(t, apitest.Plan(t), func(plan p) field.ErrorList {
		return append(Plan(plan), family.Named("postgresql").ValidatePlan(plan)...)
	}, []edit[p]{
		{"spec.minIsolation", func(p p) { p.Spec.MinIsolation = "Namespace" }},
		{"spec.allowedPlacementModes[1]", func(p p) { p.Spec.AllowedPlacementModes = append(p.Spec.AllowedPlacementModes, "ProviderShared") }},
		{"spec.allowedConnectivityClasses: Required", func(p p) { p.Spec.AllowedConnectivityClasses = nil }},
		{"spec.allowedConnectivityClasses[0]", func(p p) { p.Spec.AllowedConnectivityClasses[0] = "public" }},
		{"spec.backup.enabled", func(p p) { p.Spec.Backup.Enabled = false }},
		{"spec.backup.objectStoreSource", func(p p) { p.Spec.Backup.ObjectStoreSource = "Platform" }},
		{"spec.backup.objectStoreEndpoint: Invalid", func(p p) { p.Spec.Backup.ObjectStoreEndpoint = "http://s3.example.com" }},
		{"spec.backup.objectStoreEndpoint: Forbidden", func(p p) { p.Spec.Backup.ObjectStoreEndpoint = "https://key:secret@s3.example.com" }},
		{"spec.backup.schedule", func(p p) { p.Spec.Backup.Schedule = "@hourly" }},
		{"spec.backup.retentionDays", func(p p) { p.Spec.Backup.RetentionDays = 400 }},
		{"spec.requiredCapabilities", func(p p) { p.Spec.RequiredCapabilities = []string{"volumeExpansion"} }},
		{"metadata.annotations[services.kube-dc.com/postgresql-monitoring]", func(p p) { delete(p.Annotations, v1alpha1.AnnotationPostgreSQLMonitoring) }},
		{"metadata.annotations[services.kube-dc.com/console]", func(p p) { p.Annotations[v1alpha1.AnnotationConsole] = "true" }},
		{"spec.entitlements.publicLoadBalancer", func(p p) { p.Spec.Entitlements = &v1alpha1.PlanEntitlements{PublicLoadBalancer: true} }},
		{"spec.entitlements.gateway", func(p p) { p.Spec.Entitlements = &v1alpha1.PlanEntitlements{Gateway: true} }},
		{"spec.entitlements.managedSecretDelivery", func(p p) { p.Spec.Entitlements = &v1alpha1.PlanEntitlements{ManagedSecretDelivery: true} }},
		{"spec.support.responsibilityText", func(p p) { p.Spec.Support.ResponsibilityText = " \n" }},
		{"spec.engineVersion", func(p p) { p.Spec.EngineVersion = "17.6" }},
		{"spec.allowedImages: Required", func(p p) {
			p.Spec.AllowedImages = []string{"example.com/postgresql:170", "example.com/postgresql:18.1"}
		}},
		{"spec.allowedImages[0]", func(p p) {
			p.Spec.AllowedImages = []string{"example.com/postgresql:9.6", "example.com/postgresql:17.6"}
		}},
		{"", func(p p) {
			p.Spec.AllowedImages = []string{"example.com/postgresql:18.1", "example.com/postgresql:17.6"}
		}},
		{"", func(p p) { p.Spec.Operations.Allowed = append(p.Spec.Operations.Allowed, "UpdateParameters") }},
		{"", func(p p) { p.Spec.Capacity.AllocationProtocol, p.Spec.Exposure = "v1", &v1alpha1.PlanExposure{} }},
		{"spec.capacity.allocationProtocol", func(p p) { p.Spec.Capacity.AllocationProtocol = "v2" }},
		{"spec.capacity.storageAllocationMode", func(p p) { p.Spec.Capacity.StorageAllocationMode = "UnrestrictedLocal" }},
		{"spec.exposure.allowPublicLoadBalancer", func(p p) { p.Spec.Exposure = &v1alpha1.PlanExposure{AllowPublicLoadBalancer: true} }},
		{"spec.exposure.gateway", func(p p) { p.Spec.Exposure = &v1alpha1.PlanExposure{Gateway: apitest.JSON(`{"name":"shared"}`)} }},
		{"spec.allowedImages[0]", func(p p) { p.Spec.AllowedImages[0] = "example.com:17/postgresql" }},
		{"", func(p p) { p.Spec.AllowedImages[0] = "example.com:5000/postgresql:17" }},
		{"spec.topology.defaultInstances", func(p p) { p.Spec.Topology.DefaultInstances = 2 }},
		{"spec.topology.minInstances", func(p p) { p.Spec.Topology.HA = true }},
		{"spec.capacity.storage", func(p p) { p.Spec.Capacity.MaxStorage = quantity("1Gi") }},
		{"spec.capacity.cpu", func(p p) { p.Spec.Capacity.CPU = *quantity("5") }},
		{"spec.capacity.memory", func(p p) { p.Spec.Capacity.Memory = *quantity("2048") }},
		{`spec.operations.allowed[0]: Unsupported value: "Explode"`, func(p p) {
			p.Spec.Operations = v1alpha1.PlanOperations{Allowed: []v1alpha1.OperationType{"Explode"}}
		}},
		{"spec.operations.autoApprove[0]", func(p p) {
			p.Spec.Operations = v1alpha1.PlanOperations{AutoApprove: []v1alpha1.OperationType{"Backup"}}
		}},
		{"spec.maintenance.day", func(p p) { p.Spec.Maintenance.Day = "Sundae" }},
	})
}

func TestClassAndProfileRules(t *testing.T) {
	type c = *v1alpha1.ManagedServiceClass
	expect(t, apitest.Class(t), Class, []edit[c]{
		{"spec.parameterSchema", func(c c) { c.Spec.ParameterSchema = apitest.JSON(`{"type":"table"}`) }},
		{"spec.createOnlyParameters[0]", func(c c) { c.Spec.CreateOnlyParameters[0] = ".database" }},
	})
	type p = *v1alpha1.ProviderProfile
	expect(t, apitest.Shipped[p](t, "catalog/providerprofile.yaml"), ProviderProfile, []edit[p]{
		{"", func(p p) { p.Spec.StorageClasses[0].PlaneStorageBudget = quantity("0") }},
		{"spec.storageClasses[0].planeStorageBudget", func(p p) { p.Spec.StorageClasses[0].PlaneStorageBudget = quantity("-1Gi") }},
		{"spec.storageClasses[1]: Duplicate", func(p p) { p.Spec.StorageClasses = append(p.Spec.StorageClasses, p.Spec.StorageClasses[0]) }},
		{"spec.defaultEgressProbeURLs[0]", func(p p) { p.Spec.DefaultEgressProbeURLs[0] = "registry.example.com" }},
		{"spec.minWorkerCPU", func(p p) { p.Spec.MinWorkerCPU = quantity("3Gi") }},
	})
}

func TestAGrantNeedsItsDisclosureAndNeverChanges(t *testing.T) {
	type g = *v1alpha1.ServiceDataPlaneGrant
	grant := apitest.Shipped[g](t, "examples/servicedataplanegrant.yaml")
	expect(t, grant, Grant, []edit[g]{
		{"spec.disclosure: Required value: set it to ProjectCredentialsToClusterAdministrators", func(g g) { g.Spec.Disclosure = "" }},
		{"spec.disclosure: Unsupported", func(g g) { g.Spec.Disclosure = "yes" }},
		{"spec.kdcCluster.uid: Required value: copy metadata.uid", func(g g) { g.Spec.KdcCluster.UID = "" }},
		{"spec.kdcCluster.uid: Invalid", func(g g) { g.Spec.KdcCluster.UID = "<uid>" }},
		{"spec.families: Required", func(g g) { g.Spec.Families = nil }},
		{"spec.families[0]", func(g g) { g.Spec.Families[0] = "PostgreSQL" }},
	})
	expect(t, grant, func(edited g) field.ErrorList { return GrantUpdate(edited, grant) }, []edit[g]{
		{"spec.kdcCluster: Forbidden", func(g g) { g.Spec.KdcCluster.UID = "another" }},
		{"spec.families: Forbidden", func(g g) { g.Spec.Families = append(g.Spec.Families, "mysql") }},
	})
}

func TestServiceEdits(t *testing.T) {
	type s = *v1alpha1.ManagedService
	old := apitest.Service("db")
	update := func(edited s) field.ErrorList { return append(Service(edited), ServiceUpdate(edited, old)...) }
	moreCPU := func(s s) { s.Spec.Compute = &v1alpha1.Compute{CPU: quantity("2")} }
	expect(t, old, update, []edit[s]{
		{"", moreCPU},
		{"metadata.name: Invalid", func(s s) { s.Name = "1db" }},
		{"metadata.name: Too long", func(s s) { s.Name = strings.Repeat("a", 51) }},
		{"spec.placement.dataPlaneRef: Forbidden", func(s s) { s.Spec.Placement.DataPlaneRef = &v1alpha1.NameReference{Name: "dp"} }},
		{"", func(s s) { s.Spec.PlanRef.Name, s.Spec.Placement.ClusterRef.Name = "another", "another" }},
		{"", func(s s) { s.Spec.Maintenance.Window = &v1alpha1.MaintenanceWindow{Day: "Any", DurationMinutes: 30} }},
		{"spec.maintenance.window.day", func(s s) { s.Spec.Maintenance.Window = &v1alpha1.MaintenanceWindow{Day: "Daily", DurationMinutes: 30} }},
	})

	old.Finalizers = []string{v1alpha1.FinalizerPlacement}
	expect(t, old, update, []edit[s]{
		{"spec.planRef: Forbidden", func(s s) { s.Spec.PlanRef.Name = "another" }},
		{"spec.classRef: Forbidden", func(s s) { s.Spec.ClassRef.Name = "another" }},
		{"spec.placement: Forbidden", func(s s) { s.Spec.Placement.ClusterRef.Name = "another" }},
		{"spec.connectivity: Forbidden", func(s s) { s.Spec.Connectivity.ClassRef.Name = "another" }},
		{"spec.storage.class: Forbidden", func(s s) { s.Spec.Storage = &v1alpha1.Storage{Class: "fast"} }},
	})

	old.Status.EffectiveConfiguration = &v1alpha1.EffectiveConfiguration{EngineVersion: "17", Size: apitest.Size(1, "1", "2Gi", "10Gi")}
	expect(t, old, update, []edit[s]{
		{"", moreCPU},
		{"", func(s s) {
			s.Spec.EngineVersion, s.Spec.Storage = "17", &v1alpha1.Storage{Size: quantity("1Gi"), Class: "standard"}
		}},
		{"spec.engineVersion: Forbidden: changes only through the operation MajorUpgrade", func(s s) { s.Spec.EngineVersion = "18" }},
	})

	old.DeletionTimestamp, old.Spec.DeletionPolicy = new(metav1.Now()), v1alpha1.DeletionSnapshotAndDelete
	expect(t, old, update, []edit[s]{
		{"spec.deletionPolicy: Forbidden", func(s s) { s.Spec.DeletionPolicy = v1alpha1.DeletionDelete }},
		{"", func(s s) { s.Spec.DeletionPolicy = v1alpha1.DeletionRetain }},
	})
}

func TestABindingDeliversOnlyASecretAndKeepsItsRole(t *testing.T) {
	type b = *v1alpha1.ServiceBinding
	old := apitest.Shipped[b](t, "examples/servicebinding.yaml")
	old.Spec.ServiceUID = "first"
	expect(t, old, func(edited b) field.ErrorList { return append(Binding(edited), BindingUpdate(edited, old)...) }, []edit[b]{
		{`spec.delivery.mode: Unsupported value: "OpenBao"`, func(b b) { b.Spec.Delivery.Mode = "OpenBao" }},
		{`spec.delivery.mode: Unsupported value: "ManagedSecret"`, func(b b) { b.Spec.Delivery.Mode = "ManagedSecret" }},
		{`spec.delivery.endpointName: Unsupported value: "pooled"`, func(b b) { b.Spec.Delivery.EndpointName = "pooled" }},
		{"spec.delivery.secretName: Invalid", func(b b) { b.Spec.Delivery.SecretName = "../other" }},
		{"spec.consumer.kind: Unsupported", func(b b) { b.Spec.Consumer.Kind = "User" }},
		{"spec.consumer.namespace: Required", func(b b) { b.Spec.Consumer.Namespace = "" }},
		{`spec.serviceUID: Invalid value: "first": is that of the former service`, func(b b) { b.Spec.ServiceRef.Name = "another" }},
		{"", func(b b) { b.Spec.ServiceRef.Name, b.Spec.ServiceUID = "another", "" }},
		{"", func(b b) { b.Spec.ServiceRef.Name, b.Spec.ServiceUID = "another", "another" }},
		{"spec.role: Forbidden", func(b b) { b.Spec.Role = "readonly" }},
		{"", func(b b) { b.Spec.Consumer.Namespace, b.Spec.Delivery.SecretName = "another", "another" }},
	})
}

func TestAResolutionIsSetOnceAndFreezesTheOutcome(t *testing.T) {
	type d = *v1alpha1.ServiceDisposition
	old := &v1alpha1.ServiceDisposition{Spec: apitest.Placement("db")}
	update := func(edited d) field.ErrorList { return append(Disposition(edited), DispositionUpdate(edited, old)...) }
	resolve := func(d d) {
		d.Status.Resolution = &v1alpha1.Resolution{Kind: v1alpha1.ResolutionConfirmedDestroyed, Actor: "operator", Reason: "looked"}
	}
	becomes := func(outcome v1alpha1.Outcome) func(d) { return func(d d) { d.Status.Outcome = outcome } }

	old.Status.Outcome = v1alpha1.OutcomeActive
	expect(t, old, update, []edit[d]{
		{"status.resolution: Forbidden: an Active disposition takes no resolution: delete the service, or first set spec.declareLost", resolve},
		{"spec: Forbidden", func(d d) { d.Spec.Binding.KubeSystemUID = "another" }},
		{"metadata.ownerReferences", func(d d) { d.OwnerReferences = []metav1.OwnerReference{{Name: "owner"}} }},
	})
	old.Status.Outcome = v1alpha1.OutcomeRetained
	expect(t, old, update, []edit[d]{
		{"", resolve},
		{"status.resolution.reason: Required", func(d d) { resolve(d); d.Status.Resolution.Reason = "" }},
		{"status.outcome", becomes(v1alpha1.OutcomeActive)},
	})
	resolve(old)
	expect(t, old, update, []edit[d]{
		{"status.resolution: Forbidden: is set once", func(d d) { d.Status.Resolution.Kind = v1alpha1.ResolutionAcceptedUnresolved }},
		{"status.resolution: Forbidden: is set once", func(d d) { d.Status.Resolution = nil }},
		{"status.outcome", becomes(v1alpha1.OutcomeDestroyed)},
	})
	old.Status = v1alpha1.ServiceDispositionStatus{Outcome: v1alpha1.OutcomeDestroyed}
	expect(t, old, update, []edit[d]{{"status.resolution: Forbidden: the outcome Destroyed is final", resolve}, {"status.outcome", becomes(v1alpha1.OutcomeRetained)}})
}
