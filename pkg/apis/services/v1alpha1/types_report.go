package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDataPlaneReport holds the free text that a tenant cluster has sent, and
// is the only kind that does. It has its plane's name. The text is untrusted.
type ServiceDataPlaneReport struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// status is what the hub has observed and decided.
	// +optional
	Status ServiceDataPlaneReportStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceDataPlaneReportList is a list of ServiceDataPlaneReport objects.
type ServiceDataPlaneReportList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceDataPlaneReport `json:"items"`
}

// ServiceDataPlaneReportStatus is the tenant cluster's current account of its troubles.
type ServiceDataPlaneReportStatus struct {
	// entries are sorted by source and subject. There are at most 200.
	// +optional
	// +listType=atomic
	Entries []ReportEntry `json:"entries,omitempty"`
	// omitted counts the entries that did not fit.
	// +optional
	Omitted int32 `json:"omitted,omitempty"`
}

// ReportEntry is one piece of text from a tenant cluster.
type ReportEntry struct {
	// source is the check or the part of the cluster that the text came from.
	Source string `json:"source"`
	// subject is what the text is about, such as a node or an instance.
	// +optional
	Subject TenantText `json:"subject,omitempty"`
	// text is at most 2,048 bytes, with control characters escaped.
	Text TenantText `json:"text"`
}

// TenantText is free text from a tenant cluster.
type TenantText string

// Bounds of a report.
const (
	MaxReportEntries   = 200
	MaxTenantTextBytes = 2048
)
