package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Annotations that people set.
const (
	// AnnotationDataPlane opts a KdcCluster in when its value is Enabled.
	AnnotationDataPlane = GroupName + "/data-plane"
	// AnnotationFamilies lists, with commas, the families that a KdcCluster accepts.
	AnnotationFamilies = GroupName + "/families"
	// AnnotationConsole publishes a plan as a ServiceOffering when its value is Enabled.
	AnnotationConsole = GroupName + "/console"
	// AnnotationPostgreSQLMonitoring must be "none" on a PostgreSQL plan.
	AnnotationPostgreSQLMonitoring = GroupName + "/postgresql-monitoring"
	// AnnotationConfirmDelete must equal a service's name before the Delete policy destroys it.
	AnnotationConfirmDelete = GroupName + "/confirm-delete"
	// AnnotationAdoptCatalog moves a service to the current plan and class. Its
	// value is "true" or the plan's revision. Only operators set it, and the hub
	// removes it when the adoption is recorded.
	AnnotationAdoptCatalog = GroupName + "/adopt-catalog"
	// AnnotationAdoptWindow, with the value Immediate, lets an adoption of the catalog restart the service
	// outside its maintenance window. Only operators set it, and the hub removes it with AnnotationAdoptCatalog.
	AnnotationAdoptWindow = GroupName + "/adopt-window"
	// AnnotationRollout says how far "kubectl dataplane rollout" has taken a service. Only operators set it.
	AnnotationRollout = GroupName + "/rollout"
	// AnnotationAdopt names the Disposition whose instance a new service takes back under management. Only Project admins set it.
	AnnotationAdopt = GroupName + "/adopt"
	// AnnotationCancel calls off an operation that has not been accepted, when its value is "true".
	AnnotationCancel = GroupName + "/cancel"
	// AnnotationApproved approves an operation when its value is "true". Only operators set it.
	AnnotationApproved = GroupName + "/approved"

	// Enabled is the value that turns an annotation or a family label on.
	Enabled = "enabled"
)

// AnnotationEditGeneration marks an operation that the hub has made for an edit of its service. Its value is the service's generation.
const AnnotationEditGeneration = GroupName + "/edit-generation"

// CauseProjectLimit is among the causes of a write that is refused because its Project stores too much.
const CauseProjectLimit metav1.CauseType = "ProjectLimitExceeded"

// Labels that the hub derives from an object's spec.
const (
	LabelSourceNamespace = GroupName + "/source-namespace"
	LabelSourceName      = GroupName + "/source-name"
	LabelProject         = GroupName + "/project"
	LabelService         = GroupName + "/service"
	LabelServiceUID      = GroupName + "/service-uid"
	LabelPlacement       = GroupName + "/placement"
	LabelDataPlane       = GroupName + "/data-plane"
	LabelFamily          = GroupName + "/family"

	// FamilyLabelPrefix starts the label that selects a CAPI Cluster for a family.
	FamilyLabelPrefix = "family." + GroupName + "/"
)

// Finalizers. Only the hub and operators remove one that has the group's prefix.
const (
	// FinalizerRegistration holds a plane, a grant or a bundle for the
	// registrar. A plane without it is not the registrar's and is left alone.
	FinalizerRegistration = GroupName + "/registration"
	// FinalizerPlacement holds a service until its disposition has left Active.
	FinalizerPlacement = GroupName + "/placement"
)

// FamilyPostgreSQL is the family of PostgreSQL services.
const FamilyPostgreSQL = "postgresql"

// CapabilityProjectObjectStore is advertised by a plane while its object-store probe passes.
const CapabilityProjectObjectStore = "projectObjectStore"

// DataPlaneName is the name of the plane generated for a KdcCluster incarnation.
func DataPlaneName(cluster types.UID) string {
	return "dp-" + string(cluster)
}

// What a restore of the hub's etcd leaves behind.
const (
	// ReasonHubRestored is the reason of a failed operation, the cause of an
	// outcome, and the reason of Events.
	ReasonHubRestored = "HubRestored"
	// LabelConfirmAfterRestore marks a grant that may have been withdrawn after
	// the snapshot. Whoever confirms the grant removes the label.
	LabelConfirmAfterRestore = GroupName + "/confirm-after-restore"
)
