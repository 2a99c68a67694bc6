package v1alpha1

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=get,list
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceProject sums up a Project whose services the caller may list. Its name is the Project's namespace.
// It is computed for each request, so it has no resource version and cannot be watched.
type ServiceProject struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// status is what the Project has, uses and should look at.
	Status ServiceProjectStatus `json:"status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServiceProjectList is a list of ServiceProject objects.
type ServiceProjectList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the objects.
	Items []ServiceProject `json:"items"`
}

// ServiceProjectStatus sums up a Project. It holds no text from a tenant cluster.
type ServiceProjectStatus struct {
	// services counts the Project's ManagedServices.
	Services int32 `json:"services"`
	// readyServices counts those that are Ready.
	ReadyServices int32 `json:"readyServices"`
	// clusters counts the data planes whose registration has not ended.
	Clusters int32 `json:"clusters"`
	// acceptingClusters counts those that take new services.
	AcceptingClusters int32 `json:"acceptingClusters"`
	// unresolved counts the instances that have no service, and still hold a name, a plan slot and capacity.
	Unresolved int32 `json:"unresolved"`
	// plans are those of which the Project holds a slot.
	// +optional
	// +listType=map
	// +listMapKey=name
	Plans []PlanSlots `json:"plans,omitempty"`
	// capacity is the sum over the counted clusters. It is absent until one of them has reported its workers.
	// +optional
	Capacity *Capacity `json:"capacity,omitempty"`
	// attentionCount counts the objects that wait for somebody to act.
	AttentionCount int32 `json:"attentionCount"`
	// attention lists up to 20 of them: clusters first, and then services, operations, bindings and unresolved instances.
	// +optional
	// +listType=atomic
	Attention []Attention `json:"attention,omitempty"`
}

// PlanSlots is a Project's use of one plan.
type PlanSlots struct {
	// name of the plan.
	Name string `json:"name"`
	// used counts the placed services and the unresolved instances.
	Used int32 `json:"used"`
	// limit is the most that a Project may hold. It is absent if there is none.
	// +optional
	Limit int32 `json:"limit,omitempty"`
}

// Attention points to an object that waits for somebody to act.
type Attention struct {
	// kind is DataPlane, ManagedService, ServiceOperation, ServiceBinding or Disposition.
	Kind string `json:"kind"`
	// name of the object, in the Project's namespace.
	Name string `json:"name"`
	// subject is the name of the cluster for a DataPlane, and of the service for every other kind.
	Subject string `json:"subject"`
	// reason says what is wrong, in CamelCase. The object's status says what to do.
	Reason string `json:"reason"`
}

// AttentionReason says why a service waits for somebody to act. It is empty for one that works, rests, or is on its way to one of those states.
func (s ManagedServiceStatus) AttentionReason() string {
	condition := func(name string) metav1.Condition {
		return ptr.Deref(meta.FindStatusCondition(s.Conditions, name), metav1.Condition{})
	}
	ready, stalled, storage := condition(ConditionReady).Reason, condition(ConditionStalled), condition(ConditionStorageReady)
	switch {
	case s.Phase == ServiceDeleting && ready != ReasonDeletionBlocked && ready != ReasonDeletionConfirmationNeeded, ready == ReasonPending:
		return ""
	case slices.Contains([]ServicePhase{ServicePending, ServiceRejected, ServiceDegraded, ServiceFailed, ServiceRetained, ServiceDeleting}, s.Phase):
		return ready
	case stalled.Status == metav1.ConditionTrue:
		return stalled.Reason
	case storage.Status == metav1.ConditionFalse:
		return storage.Reason
	default:
		return ""
	}
}
