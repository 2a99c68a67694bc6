package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the name of the API group.
const GroupName = "services.kube-dc.com"

// SchemeGroupVersion is the group and version of the kinds in this package.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// Resource qualifies a resource name with the API group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

// AddToScheme registers the kinds and their defaults.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&ConnectivityClass{}, &ConnectivityClassList{},
		&DataPlane{}, &DataPlaneList{},
		&Disposition{}, &DispositionList{},
		&ManagedService{}, &ManagedServiceList{},
		&ManagedServiceClass{}, &ManagedServiceClassList{},
		&ManagedServicePlan{}, &ManagedServicePlanList{},
		&ProviderProfile{}, &ProviderProfileList{},
		&ServiceBackup{}, &ServiceBackupList{},
		&ServiceBinding{}, &ServiceBindingList{},
		&ServiceDataPlane{}, &ServiceDataPlaneList{},
		&ServiceDataPlaneGrant{}, &ServiceDataPlaneGrantList{},
		&ServiceDataPlaneReport{}, &ServiceDataPlaneReportList{},
		&ServiceDeployment{}, &ServiceDeploymentList{},
		&ServiceDisposition{}, &ServiceDispositionList{},
		&ServiceFamilyBundle{}, &ServiceFamilyBundleList{},
		&ServiceOffering{}, &ServiceOfferingList{},
		&ServiceOperation{}, &ServiceOperationList{},
		&ServiceProject{}, &ServiceProjectList{},
	)
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return RegisterDefaults(scheme)
}
