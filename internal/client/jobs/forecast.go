package jobs

import (
	"slices"
	"strings"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Forecast is what the server has said to a job's dry run. Each text is one of its warnings.
type Forecast struct {
	// Refusals are why the hub would store the request, and then reject it.
	Refusals []string
	// Obstacles are why the request would wait until somebody acts.
	Obstacles []string
	// Notes are all other warnings, such as that of a wait for the maintenance window.
	Notes []string
	// Placement says where a new service would run. It is empty if it would not.
	Placement string
}

var refusals = []string{
	v1alpha1.ReasonPlanNotEntitled, v1alpha1.ReasonClassNotVerified, v1alpha1.ReasonConnectivityClassAbsent, v1alpha1.ReasonPlanQuotaExceeded,
	v1alpha1.ReasonParameterSchemaRejected, v1alpha1.ReasonParameterMutationRejected, v1alpha1.ReasonSelfDataPlaneRequired, v1alpha1.ReasonAdoptionRefused,
	v1alpha1.ReasonOperationConflict, v1alpha1.ReasonInvalidParameters, v1alpha1.ReasonNoChange, v1alpha1.ReasonPlanLimitExceeded,
	v1alpha1.ReasonClusterHibernated, v1alpha1.ReasonNoReplica, v1alpha1.ReasonServiceNotFound, v1alpha1.ReasonServiceIdentityChanged,
	v1alpha1.ReasonImageNotAllowed, v1alpha1.ReasonMajorVersionChange, v1alpha1.ReasonStorageNotExpandable, v1alpha1.ReasonBackupNotConfigured,
	v1alpha1.ReasonRestoreSourceInvalid, v1alpha1.ReasonDataPlaneRetired,
}

var obstacles = []string{
	v1alpha1.ReasonClusterNotFound, v1alpha1.ReasonClusterNotRegistered, v1alpha1.ReasonClusterIncarnationChanged, v1alpha1.ReasonClusterNotEligible,
	v1alpha1.ReasonClusterAmbiguous, v1alpha1.ReasonFamilyNotQualified, v1alpha1.ReasonPredecessorUnresolved, v1alpha1.ReasonNoQualifiedDataPlane,
	v1alpha1.ReasonReservationRejected, v1alpha1.ReasonDispositionLimitReached,
	v1alpha1.ReasonServiceNotPlaced, v1alpha1.ReasonDataPlaneDegraded, v1alpha1.ReasonDataPlaneRevoking, v1alpha1.ReasonBucketClaimMissing,
}

func everyWarning(string) bool { return true }

// about selects the warnings that name a field. The hub predicts a whole spec, and a mistake elsewhere in it is not the job's.
func about(field string) func(string) bool {
	return func(warning string) bool { return strings.Contains(warning, field) }
}

// add sorts a warning by the reason that it starts with.
func (f *Forecast) add(warning string, step Step) {
	to := &f.Notes
	switch reason, _, _ := strings.Cut(warning, ": "); {
	case step.predicts == nil:
	case !step.predicts(warning):
		return
	case slices.Contains(refusals, reason), step.needsRoom && reason == v1alpha1.ReasonReservationRejected:
		to = &f.Refusals
	case slices.Contains(obstacles, reason):
		to = &f.Obstacles
	}
	if !slices.Contains(*to, warning) {
		*to = append(*to, warning)
	}
}
