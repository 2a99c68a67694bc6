package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ConnectivityClass is a way for applications to reach a service.
type ConnectivityClass struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec describes the class.
	Spec ConnectivityClassSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status CatalogStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ConnectivityClassList is a list of ConnectivityClass objects.
type ConnectivityClassList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ConnectivityClass `json:"items"`
}

// ConnectivityClassSpec describes a way to reach a service.
type ConnectivityClassSpec struct {
	// description says, for people, who can reach a service of this class.
	Description string `json:"description"`
}
