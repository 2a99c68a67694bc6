// Package apitest builds valid objects of the API group, for tests to vary.
package apitest

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/artifacts"
	_ "github.com/servicehub/servicehub/internal/family/shipped"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The Project, cluster and plane that the objects belong to.
const (
	Project              = "acme"
	ProjectUID types.UID = "project-uid"
	Cluster              = "db-cluster"
	ClusterUID types.UID = "cluster-uid"
	Plane                = "dp-cluster-uid"
)

// Shipped decodes and defaults one of the manifests in artifacts.
func Shipped[T runtime.Object](t testing.TB, path string) T {
	t.Helper()
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	manifest, err := artifacts.Manifests.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	decoded, _, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer().Decode(manifest, nil, nil)
	obj, ok := decoded.(T)
	if err != nil || !ok {
		t.Fatalf("%s is no %T: %v", path, obj, err)
	}
	scheme.Default(obj)
	return obj
}

// Plan is the shipped development plan: one instance of 1 CPU, 2Gi and 10Gi, three per Project.
func Plan(t testing.TB) *v1alpha1.ManagedServicePlan {
	return Shipped[*v1alpha1.ManagedServicePlan](t, "catalog/plan-dev.yaml")
}

// Class is the shipped PostgreSQL class.
func Class(t testing.TB) *v1alpha1.ManagedServiceClass {
	return Shipped[*v1alpha1.ManagedServiceClass](t, "catalog/class.yaml")
}

// Bundle is the shipped PostgreSQL bundle.
func Bundle(t testing.TB) *v1alpha1.ServiceFamilyBundle {
	return Shipped[*v1alpha1.ServiceFamilyBundle](t, "catalog/bundle.yaml")
}

// Profiles has the shipped provider profile, whose class "standard" has a budget of 256Gi.
func Profiles(t testing.TB) []*v1alpha1.ProviderProfile {
	return []*v1alpha1.ProviderProfile{Shipped[*v1alpha1.ProviderProfile](t, "catalog/providerprofile.yaml")}
}

// Service is on Plan and Cluster, and leaves all else to the defaults.
func Service(name string) *v1alpha1.ManagedService {
	service := &v1alpha1.ManagedService{
		ObjectMeta: metav1.ObjectMeta{Namespace: Project, Name: name, UID: types.UID(name + "-uid"), Generation: 1},
		Spec: v1alpha1.ManagedServiceSpec{
			ClassRef:  v1alpha1.NameReference{Name: v1alpha1.FamilyPostgreSQL},
			PlanRef:   v1alpha1.NameReference{Name: "postgresql-tenant-dev"},
			Placement: v1alpha1.Placement{ClusterRef: &v1alpha1.NameReference{Name: Cluster}},
		},
	}
	v1alpha1.SetDefaults_ManagedService(service)
	return service
}

// Binding is what ActivePlane is bound to.
func Binding() v1alpha1.ClusterBinding {
	return v1alpha1.ClusterBinding{
		Cluster:       v1alpha1.Incarnation{Name: Cluster, UID: "capi-uid"},
		ControlPlane:  v1alpha1.Incarnation{Name: Cluster + "-cp", UID: "tcp-uid"},
		KubeSystemUID: "kube-system-uid",
	}
}

// ActivePlane accepts PostgreSQL services.
func ActivePlane() *v1alpha1.ServiceDataPlane {
	families := []string{v1alpha1.FamilyPostgreSQL}
	plane := &v1alpha1.ServiceDataPlane{
		ObjectMeta: metav1.ObjectMeta{Name: Plane, Finalizers: []string{v1alpha1.FinalizerRegistration}},
		Spec: v1alpha1.ServiceDataPlaneSpec{
			Source:         v1alpha1.DataPlaneSource{Namespace: Project, ProjectUID: ProjectUID, Name: Cluster, UID: ClusterUID},
			Families:       families,
			StorageBudgets: []v1alpha1.StorageAmount{{Class: "standard", Size: resource.MustParse("256Gi")}},
		},
		Status: v1alpha1.ServiceDataPlaneStatus{
			Registration: v1alpha1.Registration{
				Phase: v1alpha1.RegistrationActive, Generation: 1, Binding: new(Binding()), Grant: &v1alpha1.Incarnation{Name: "grant", UID: "grant-uid"},
				ProviderProfile: "sandbox",
			},
			Ready:         true,
			ReadyFamilies: families,
			Capabilities:  []string{v1alpha1.CapabilityProjectObjectStore},
		},
	}
	meta.SetStatusCondition(&plane.Status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionBackupAdmissionReady, Status: metav1.ConditionTrue, Reason: "Attested", LastTransitionTime: metav1.Unix(1, 0),
	})
	v1alpha1.SetDefaults_ServiceDataPlane(plane)
	return plane
}

// Size is on the storage class "standard".
func Size(instances int32, cpu, memory, storage string) v1alpha1.ServiceSize {
	return v1alpha1.ServiceSize{
		Instances: instances, CPU: resource.MustParse(cpu), Memory: resource.MustParse(memory),
		Storage: resource.MustParse(storage), StorageClass: "standard",
	}
}

// Placement is Service(name) on ActivePlane.
func Placement(name string) v1alpha1.ServiceDispositionSpec {
	return v1alpha1.ServiceDispositionSpec{
		Project:           v1alpha1.Incarnation{Name: Project, UID: ProjectUID},
		Service:           v1alpha1.Incarnation{Name: name, UID: types.UID(name + "-uid")},
		Plan:              "postgresql-tenant-dev",
		DataPlane:         Plane,
		Cluster:           v1alpha1.Incarnation{Name: Cluster, UID: ClusterUID},
		Generation:        1,
		Binding:           Binding(),
		InstanceNamespace: "svc-" + name,
		Reserved:          Size(1, "1", "2Gi", "10Gi"),
	}
}

// Deployment is the first revision of Placement(name), which backs up to the bucket "bucket".
func Deployment(t testing.TB, name string) v1alpha1.ServiceDeploymentSpec {
	placement, plan := Placement(name), Plan(t).Spec
	return v1alpha1.ServiceDeploymentSpec{
		Project: placement.Project, Service: placement.Service, DataPlane: Plane, Sequence: 1, Revision: 1, Bucket: "bucket",
		Catalog: v1alpha1.PinnedCatalog{Plan: plan, Class: Class(t).Spec},
		Configuration: v1alpha1.EffectiveConfiguration{
			EngineVersion: plan.EngineVersion, Image: plan.AllowedImages[0], Size: placement.Reserved,
			Backup: &v1alpha1.BackupSchedule{Schedule: plan.Backup.Schedule, RetentionDays: plan.Backup.RetentionDays},
		},
	}
}

// JSON wraps a literal for a free-form field.
func JSON(text string) *runtime.RawExtension {
	return &runtime.RawExtension{Raw: []byte(text)}
}
