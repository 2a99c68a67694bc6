package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ManagedServiceClass is a kind of service and the schema of its parameters.
type ManagedServiceClass struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec describes the class.
	Spec ManagedServiceClassSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status CatalogStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ManagedServiceClassList is a list of ManagedServiceClass objects.
type ManagedServiceClassList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ManagedServiceClass `json:"items"`
}

// ManagedServiceClassSpec describes a kind of service.
type ManagedServiceClassSpec struct {
	// family is the service family, such as postgresql. It cannot be changed.
	Family string `json:"family"`
	// revision is the operator's name for this version of the class.
	// +optional
	Revision string `json:"revision,omitempty"`
	// parameterSchema is the JSON Schema (draft 2020-12 by default) of a service's
	// spec.parameters. It cannot refer to other documents. Without it, a service takes no parameters.
	// +optional
	ParameterSchema *runtime.RawExtension `json:"parameterSchema,omitempty"`
	// createOnlyParameters are dotted paths of parameters that cannot change once a service is placed.
	// +optional
	// +listType=set
	CreateOnlyParameters []string `json:"createOnlyParameters,omitempty"`
	// credentialInputs are dotted paths of parameters that hand a credential to
	// the service. Tenant clusters do not support them: a service that sets one is not placed.
	// +optional
	// +listType=set
	CredentialInputs []string `json:"credentialInputs,omitempty"`
	// executionProfile names a runner execution profile that the class needs.
	// Tenant clusters do not support them: no service of such a class is placed.
	// +optional
	ExecutionProfile string `json:"executionProfile,omitempty"`
}
