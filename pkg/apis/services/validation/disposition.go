package validation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Disposition checks a ServiceDisposition.
func Disposition(d *v1alpha1.ServiceDisposition) field.ErrorList {
	spec := d.Spec
	return slices.Concat(
		unowned(d.ObjectMeta),
		incarnation(specPath.Child("project"), spec.Project),
		incarnation(specPath.Child("service"), spec.Service),
		objectName(specPath.Child("plan"), spec.Plan),
		labelName(specPath.Child("dataPlane"), spec.DataPlane),
		incarnation(specPath.Child("cluster"), spec.Cluster),
		incarnation(specPath.Child("binding", "cluster"), spec.Binding.Cluster),
		incarnation(specPath.Child("binding", "controlPlane"), spec.Binding.ControlPlane),
		labelName(specPath.Child("instanceNamespace"), spec.InstanceNamespace),
		reservedSize(specPath.Child("reserved"), spec.Reserved),
		oneOf(v1alpha1.OutcomeActive, v1alpha1.OutcomeWithdrawn, v1alpha1.OutcomeDestroyed, v1alpha1.OutcomeSourceDestroyed,
			v1alpha1.OutcomeRetained, v1alpha1.OutcomeRemoteOutcomeUnknown, v1alpha1.OutcomeAdopted)(statusPath.Child("outcome"), d.Status.Outcome),
		require((d.Status.Outcome == v1alpha1.OutcomeAdopted) == (d.Status.Successor != nil),
			field.Invalid(statusPath.Child("successor"), field.OmitValueType{}, "is set exactly with the outcome Adopted")),
		ifSet(statusPath.Child("cause"), d.Status.Cause, word),
		ifPresent(statusPath.Child("resolution"), d.Status.Resolution, resolution),
	)
}

func resolution(path *field.Path, r v1alpha1.Resolution) field.ErrorList {
	return slices.Concat(
		oneOf(v1alpha1.ResolutionConfirmedDestroyed, v1alpha1.ResolutionAcceptedUnresolved)(path.Child("kind"), r.Kind),
		requiredText(path.Child("actor"), r.Actor, "name who made the ruling"),
		requiredText(path.Child("reason"), r.Reason, "give the evidence for the ruling"),
	)
}

// DispositionUpdate keeps the record of a placement, and lets nothing that was released be held again.
func DispositionUpdate(d, old *v1alpha1.ServiceDisposition) field.ErrorList {
	placement := d.Spec
	placement.Reserved = old.Spec.Reserved
	status, was := d.Status, old.Status
	return slices.Concat(
		unchanged(specPath, placement, old.Spec, "it records a placement as it was made"),
		require(status.Outcome == was.Outcome || (was.Held() && status.Outcome != v1alpha1.OutcomeActive),
			field.Forbidden(statusPath.Child("outcome"), fmt.Sprintf("%s cannot become %s here", was.Outcome, status.Outcome))),
		require(was.DispatchedAt == nil || was.DispatchedAt.Equal(status.DispatchedAt),
			field.Forbidden(statusPath.Child("dispatchedAt"), "is set once")),
		resolutionUpdate(statusPath.Child("resolution"), d, was),
	)
}

func resolutionUpdate(path *field.Path, d *v1alpha1.ServiceDisposition, was v1alpha1.ServiceDispositionStatus) field.ErrorList {
	switch {
	case equality.Semantic.DeepEqual(d.Status.Resolution, was.Resolution), was.Unresolved():
		return nil
	case was.Resolution != nil:
		return field.ErrorList{field.Forbidden(path, "is set once, and already is "+string(was.Resolution.Kind))}
	case was.Outcome == v1alpha1.OutcomeActive:
		return field.ErrorList{field.Forbidden(path, "an Active disposition takes no resolution: delete the service, "+
			"or first set spec.declareLost on the ServiceDataPlane "+d.Spec.DataPlane)}
	default:
		return field.ErrorList{field.Forbidden(path, fmt.Sprintf("the outcome %s is final and holds nothing", was.Outcome))}
	}
}

// Deployment checks a ServiceDeployment.
func Deployment(d *v1alpha1.ServiceDeployment) field.ErrorList {
	spec := d.Spec
	return slices.Concat(
		unowned(d.ObjectMeta),
		incarnation(specPath.Child("project"), spec.Project),
		incarnation(specPath.Child("service"), spec.Service),
		labelName(specPath.Child("dataPlane"), spec.DataPlane),
		require(1 <= spec.Revision && spec.Revision <= spec.Sequence,
			field.Invalid(specPath.Child("revision"), spec.Revision, "must be from 1 to the sequence number")),
		serviceSize(specPath.Child("configuration", "size"), spec.Configuration.Size),
		ifPresent(specPath.Child("deletion"), spec.Deletion, func(path *field.Path, deletion v1alpha1.DeploymentDeletion) field.ErrorList {
			return slices.Concat(deletionPolicy(path.Child("policy"), deletion.Policy), word(path.Child("cause"), deletion.Cause))
		}),
	)
}

// DeploymentUpdate keeps instructions in order, and a deletion from being taken back or a detach from becoming destructive.
func DeploymentUpdate(d, old *v1alpha1.ServiceDeployment) field.ErrorList {
	deletion, was := d.Spec.Deletion, old.Spec.Deletion
	const fix = "a service is placed once"
	return slices.Concat(
		unchanged(specPath.Child("project"), d.Spec.Project, old.Spec.Project, fix),
		unchanged(specPath.Child("service"), d.Spec.Service, old.Spec.Service, fix),
		unchanged(specPath.Child("dataPlane"), d.Spec.DataPlane, old.Spec.DataPlane, fix),
		require(d.Spec.Sequence >= old.Spec.Sequence, field.Invalid(specPath.Child("sequence"), d.Spec.Sequence, "must not fall")),
		require(was == nil || (deletion != nil && (deletion.Policy == was.Policy || deletion.Policy == v1alpha1.DeletionRetain)),
			field.Forbidden(specPath.Child("deletion"), "once set, it can only change to Retain")),
	)
}
