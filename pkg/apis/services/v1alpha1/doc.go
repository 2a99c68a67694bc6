// +k8s:deepcopy-gen=package
// +k8s:defaulter-gen=TypeMeta
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=com.kube-dc.services.v1alpha1
// +groupName=services.kube-dc.com

// Package v1alpha1 holds the kinds of the services.kube-dc.com API group.
package v1alpha1
