package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceBinding delivers a service's credentials, as a Secret, to a namespace of the
// tenant cluster. The password never leaves that cluster.
type ServiceBinding struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// spec says which credentials go where.
	Spec ServiceBindingSpec `json:"spec"`
	// status is what the hub has observed and decided.
	// +optional
	Status ServiceBindingStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceBindingList is a list of ServiceBinding objects.
type ServiceBindingList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceBinding `json:"items"`
}

// ServiceBindingSpec says which credentials go where.
type ServiceBindingSpec struct {
	// serviceRef names a ManagedService in this namespace. When it is changed, the Secret stays until the new service can fill it.
	ServiceRef NameReference `json:"serviceRef"`
	// serviceUID pins one incarnation of the service. Without it, the first that the hub finds is pinned.
	// The pin passes to a service that adopts the instance.
	// +optional
	ServiceUID types.UID `json:"serviceUID,omitempty"`
	// role is owner or readonly. Bindings of one role share one password. It cannot be changed.
	Role string `json:"role"`
	// consumer is the workload that uses the credentials.
	Consumer BindingConsumer `json:"consumer"`
	// delivery says how the credentials arrive.
	// +optional
	Delivery BindingDelivery `json:"delivery,omitempty"`
}

// BindingConsumer is a workload in the tenant cluster.
type BindingConsumer struct {
	// kind must be ServiceAccount, which is the default.
	// +optional
	Kind string `json:"kind,omitempty"`
	// name of the ServiceAccount. It is a note for people: the cluster's RBAC decides who can read the Secret.
	// +optional
	Name string `json:"name,omitempty"`
	// namespace gets the Secret. It is in the tenant cluster, and is waited for, not created.
	Namespace string `json:"namespace"`
}

// BindingDelivery says how credentials arrive.
type BindingDelivery struct {
	// mode must be DataPlaneLocalSecret, which is the default.
	// +optional
	Mode string `json:"mode,omitempty"`
	// secretName defaults to the binding's name. Somebody else's Secret is never overwritten.
	// +optional
	SecretName string `json:"secretName,omitempty"`
	// endpointName is read-write, the default, or read-only.
	// +optional
	EndpointName string `json:"endpointName,omitempty"`
}

// ServiceBindingStatus says whether the Secret is in place.
type ServiceBindingStatus struct {
	// observedGeneration is the generation that the hub has seen; 0 before that.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`
	// serviceRef is the service that the binding is pinned to.
	// +optional
	ServiceRef *Incarnation `json:"serviceRef,omitempty"`
	// retargetedGeneration is the last generation that changed spec.serviceRef or spec.serviceUID.
	// +optional
	RetargetedGeneration int64 `json:"retargetedGeneration,omitempty"`
	// secretRef is the delivered Secret.
	// +optional
	SecretRef *SecretReference `json:"secretRef,omitempty"`
	// credentialVersion is the version of the password in that Secret.
	// +optional
	CredentialVersion int64 `json:"credentialVersion,omitempty"`
	// conditions hold Ready, which says what the delivery waits for.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// SecretReference names a Secret in the tenant cluster.
type SecretReference struct {
	// name of the Secret.
	Name string `json:"name"`
	// namespace of the Secret.
	Namespace string `json:"namespace"`
}

// Values of a binding's fields.
const (
	RoleOwner                    = "owner"
	RoleReadonly                 = "readonly"
	EndpointReadWrite            = "read-write"
	EndpointReadOnly             = "read-only"
	ConsumerServiceAccount       = "ServiceAccount"
	DeliveryDataPlaneLocalSecret = "DataPlaneLocalSecret"
)

// Reasons of a binding's Ready condition, beside ReasonParameterSchemaRejected.
const (
	ReasonCredentialDelivered       = "CredentialDelivered"
	ReasonCredentialPending         = "CredentialPending"
	ReasonServiceIdentityChanged    = "ServiceIdentityChanged"
	ReasonConsumerNamespaceRejected = "ConsumerNamespaceRejected"
	ReasonSecretConflict            = "SecretConflict"
	ReasonBindingLimitReached       = "BindingLimitReached"
)
