package lifecycle

import (
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Reasons of blockers that the API package does not define. A phase may use its first blocker's reason.
const (
	reasonClusterAPIDisabled     = "ClusterAPIDisabled"
	reasonDeploymentsRemain      = "DeploymentsRemain"
	reasonDispositionsActive     = "DispositionsActive"
	reasonDispositionsUnresolved = "DispositionsUnresolved"
	reasonGrantUnconfirmed       = "GrantUnconfirmed"
	reasonNoCommonFamily         = "NoCommonFamily"
	reasonNoFamilyAnnotated      = "NoFamilyAnnotated"
	reasonOptInMissing           = "OptInMissing"
	reasonPlaneDeleting          = "PlaneDeleting"
	reasonRegistrarDisabled      = "RegistrarDisabled"
	reasonRegistrationNotEnded   = "RegistrationNotEnded"
	reasonRemoteReleasePending   = "RemoteReleasePending"
	reasonSourceUnreadable       = "SourceUnreadable"
)

// hints are shown to Projects, so they are fixed text.
var hints = map[string]string{
	v1alpha1.ReasonAmbiguousGrants:           "More than one grant could be bound. Delete all but one.",
	v1alpha1.ReasonBindingUnverifiable:       "The owner references do not lead from the cluster's CAPI Cluster to its TenantControlPlane. Wait for provisioning to finish, or undo changes to the CAPI Cluster.",
	v1alpha1.ReasonClusterAlreadyRegistered:  "This cluster is registered through another KdcCluster. Withdraw one of the two registrations.",
	v1alpha1.ReasonCredentialUnusable:        "The hub cannot reach the cluster with its admin kubeconfig Secret. Check that the control plane runs and that the Secret is as Kamaji wrote it.",
	v1alpha1.ReasonDeclaredLost:              "An operator declared the plane lost. Ask an operator to clear spec.declareLost.",
	v1alpha1.ReasonDuplicateGrant:            "Another grant is bound to this cluster. Delete this one: it can never be bound.",
	v1alpha1.ReasonFamiliesNarrower:          "A grant leaves out a family that the plane serves, or has none of the annotated ones. Create a grant that lists them.",
	v1alpha1.ReasonIncarnationMismatch:       "No KdcCluster in this Project has that name and UID. Create a grant with the cluster's current metadata.uid.",
	v1alpha1.ReasonNotAfterWatermark:         "A grant that existed before the withdrawal cannot be bound. Delete it and create a new one.",
	v1alpha1.ReasonPreflightFailed:           "The installation's safety checks fail. Ask an operator to read the PreflightFailed Event on the KdcCluster.",
	v1alpha1.ReasonProjectDeleting:           "The Project is being deleted. Its clusters cannot be registered again.",
	v1alpha1.ReasonProviderProfileMissing:    "No ProviderProfile for the cluster's infrastructure provider is open to this Project. Ask an operator to publish one.",
	v1alpha1.ReasonRegistrationAwaitingGrant: "A Project admin must create a new ServiceDataPlaneGrant with the KdcCluster's name and UID.",
	v1alpha1.ReasonSourceDeleted:             "The KdcCluster is gone. A new cluster needs its own grant, and gets its own plane.",
	v1alpha1.ReasonSourceDeleting:            "The KdcCluster is being deleted. A new cluster needs its own grant, and gets its own plane.",
	v1alpha1.ReasonTerminating:               "The grant is being deleted. Create a new one.",

	reasonClusterAPIDisabled:     "Only a KdcCluster with spec.enableClusterAPI: true can be registered.",
	reasonDeploymentsRemain:      "The hub is still closing placements on this plane. Wait for it to finish.",
	reasonDispositionsActive:     "Services are still placed here. They are detached once the runner answers; if it never will, an operator sets spec.declareLost.",
	reasonDispositionsUnresolved: "Instances may still exist in the cluster. Copy their data out and delete their namespaces, or ask an operator to resolve their dispositions.",
	reasonGrantUnconfirmed:       "The hub was restored from a snapshot, and the grant may have been withdrawn since. To confirm it, a Project admin removes its label " + v1alpha1.LabelConfirmAfterRestore + "; otherwise delete it.",
	reasonNoCommonFamily:         "No family is at once annotated, granted and offered by this installation. Compare " + v1alpha1.AnnotationFamilies + " with the grant and with: kubectl get serviceofferings",
	reasonNoFamilyAnnotated:      "Annotate the KdcCluster with the families that it accepts, such as " + v1alpha1.AnnotationFamilies + "=" + v1alpha1.FamilyPostgreSQL + ".",
	reasonOptInMissing:           "Annotate the KdcCluster with " + v1alpha1.AnnotationDataPlane + "=" + v1alpha1.Enabled + ".",
	reasonPlaneDeleting:          "An operator is deleting the plane. The cluster gets a new one afterwards.",
	reasonRegistrarDisabled:      "Registration is turned off on this installation. Ask an operator to turn the registrar on.",
	reasonRegistrationNotEnded:   "The registration has not ended. Withdraw it and wait for Retired, or have an operator set spec.declareLost.",
	reasonRemoteReleasePending:   "The hub's objects are still in the cluster. Make it reachable, or have an operator set spec.abandonRemoteRelease.",
	reasonSourceUnreadable:       "The hub cannot read the Project or its KdcCluster. Ask an operator to check the hub's log.",
}

func (u unmet) blockers() []v1alpha1.Blocker {
	var blockers []v1alpha1.Blocker
	for _, reason := range u {
		blockers = append(blockers, v1alpha1.Blocker{Reason: reason, Hint: hints[reason]})
	}
	return blockers
}

// Blockers lists every unmet precondition of the plane's next phase. For an
// Active plane, that is whatever keeps new services away.
func Blockers(r Record, in Inputs) []v1alpha1.Blocker {
	var u unmet
	switch {
	case r.Ended() || r.awaitingGrant():
		_, u = in.newGeneration(r)
	case r.Phase == v1alpha1.RegistrationRevoking:
		_, u = in.reinstatement(r)
	case r.Phase == v1alpha1.RegistrationRetiringHeld:
		u.add(reasonDispositionsActive, in.Placements.Active > 0)
	case r.Phase == v1alpha1.RegistrationSuspended:
		u.add(v1alpha1.ReasonCredentialUnusable, in.Connection.State != ConnectionUp)
		u.add(v1alpha1.ReasonBindingUnverifiable, !in.bindingHolds(r))
	default:
		u.add(reasonSourceUnreadable, !in.SourceReadable())
		u = append(u, in.bootstrap(r)...)
		if r.MayConnect() && !in.Connection.ClaimedByOther {
			return append(u.blockers(), in.Unmet...)
		}
	}
	return u.blockers()
}
