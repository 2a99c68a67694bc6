package health

import (
	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// backupAdmission is a precondition only of destructive deletion and of restores.
func (in Input) backupAdmission() verdict {
	const held = " Destructive deletion and RestoreToNew wait."
	if v, ok := in.unobservable(); ok {
		return v
	}
	switch attestation := in.Observation.BackupAdmission; {
	case in.Needs.Profile == nil || in.Needs.Profile.ControlPlane != v1alpha1.ControlPlaneHosted:
		return failed("ControlPlaneNotHosted", "The hub attests only for a provider profile with controlPlane: Hosted."+held)
	case attestation.State == remote.Unknown:
		return notCheckedYet
	case attestation.State == remote.Healthy:
		return passed("Attested", "The control plane enforces the backup guard.")
	case attestation.Reason == remote.ReasonGuardNotEnforced:
		return failed(attestation.Reason, "The control plane does not enforce the backup guard. Check that ValidatingAdmissionPolicy is on."+held)
	default:
		return failed(attestation.Reason, "The cluster refuses the backup guard or its record. "+seeReport+held)
	}
}
