package operation

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// rotatedRole is the role that the operation names, or else the family's first.
func rotatedRole(spec deployment.Spec, o *Operation) string {
	return cmp.Or(append([]string{parametersOf(o).Role}, deployment.Roles(spec)...)...)
}

func applyRotation(spec *deployment.Spec, o *Operation, now time.Time) {
	if last := deployment.Credential(*spec, rotatedRole(*spec, o)); last.Operation != o.UID {
		deployment.SetCredential(spec, v1alpha1.DeployedCredential{Role: last.Role, Version: last.Version + 1, Operation: o.UID, RotatedAt: metav1.Time{Time: now}})
	}
}

func checkRotation(in Inputs, o *Operation, _ v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	roles := deployment.Roles(*in.Deployment)
	return refusal.Unless(slices.Contains(roles, rotatedRole(*in.Deployment, o)), v1alpha1.ReasonInvalidParameters, "spec.parameters.role must be one of %v.", roles)
}

func rotationOutcome(in Inputs, o *Operation) *transition {
	wanted := deployment.Credential(*in.Deployment, rotatedRole(*in.Deployment, o))
	if in.Runner.Credential(protocol.Role(wanted.Role)).Version < wanted.Version {
		return nil
	}
	return succeed("The engine has taken the new password, and the bindings' Secrets follow it.")
}
