package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceFamilyBundle makes a service family available on this installation and
// says which runners can serve it. Its name is the family's.
type ServiceFamilyBundle struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec says what the family needs of a runner.
	Spec ServiceFamilyBundleSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status CatalogStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceFamilyBundleList is a list of ServiceFamilyBundle objects.
type ServiceFamilyBundleList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceFamilyBundle `json:"items"`
}

// ServiceFamilyBundleSpec says what a family needs of a runner.
type ServiceFamilyBundleSpec struct {
	// family equals the bundle's name, which is also the default.
	// +optional
	Family string `json:"family,omitempty"`
	// minRunnerVersion is the oldest runner that may serve the family, such as 0.1.0.
	MinRunnerVersion string `json:"minRunnerVersion"`
	// minAdapterVersion is the oldest version of the family's adapter that the runner may carry. Defaults to 1.
	// +optional
	MinAdapterVersion int32 `json:"minAdapterVersion,omitempty"`
	// backupMethod is InTree if left out. A placed service keeps its method until it adopts the catalog.
	// +optional
	BackupMethod BackupMethod `json:"backupMethod,omitempty"`
}
