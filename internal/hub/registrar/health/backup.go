package health

import (
	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// backupAdmission gates destructive deletion and restores, and nothing else.
func (in Input) backupAdmission() verdict {
	const held = " Destructive deletion and RestoreToNew wait."
	if v, blind := in.unobservable(); blind {
		return v
	}
	switch admission := in.Observation.BackupAdmission; {
	case in.Needs.Profile == nil || in.Needs.Profile.ControlPlane != v1alpha1.ControlPlaneHosted:
		return failed("ControlPlaneNotHosted", "The hub attests only for a provider profile with controlPlane: Hosted."+held)
	case admission.State == remote.Unknown:
		return outstanding
	case admission.State == remote.Healthy:
		return passed("Attested", "The control plane enforces the backup guard.")
	case admission.Reason == remote.ReasonGuardNotEnforced:
		return failed(admission.Reason, "The control plane does not enforce the backup guard. Check that ValidatingAdmissionPolicy is on."+held)
	default:
		return failed(admission.Reason, "The cluster refuses the backup guard or its record. "+seeReport+held)
	}
}
