package registrar

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const reasonOptInUnrecognized = "OptInUnrecognized"

// recordPhaseChange sends an Event about a newly stored phase to the KdcCluster and the grant. The Event's reason is the phase.
func (r *registrar) recordPhaseChange(s observedState, d decision) {
	before, after := recordOf(s.plane), d.record
	stalled := after.Reason == v1alpha1.ReasonRetirementStalled && before.Reason != after.Reason
	if before.Phase == after.Phase && !stalled {
		return
	}
	klog.InfoS("Registration changed", "plane", d.plane.Name, "cluster", klog.KRef(s.Namespace, s.Name),
		"from", before.Phase, "to", after.Phase, "reason", after.Reason, "generation", after.Generation)
	if s.source.Project.Presence != observed.Present || s.source.Project.Value.DeletedAt != nil {
		return // a missing or terminating namespace takes no Events
	}

	kind, reason := corev1.EventTypeWarning, string(after.Phase)
	message := fmt.Sprintf("Data plane %s is %s (%s) in generation %d.", d.plane.Name, after.Phase, after.Reason, after.Generation)
	switch {
	case stalled:
		reason = after.Reason
	case after.Phase == v1alpha1.RegistrationBootstrapping || after.Phase == v1alpha1.RegistrationActive || after.Phase == v1alpha1.RegistrationRetired:
		kind = corev1.EventTypeNormal
	case after.Phase == v1alpha1.RegistrationRevoking:
		message += " Without the opt-in and a new grant, it retires at " + after.Revocation.Deadline.UTC().Format(time.RFC3339) + "."
	}
	r.Events.Event(s.reference(), kind, reason, message)
	for _, grant := range s.grants {
		if after.Grant != nil && after.Grant.UID == grant.UID {
			r.Events.Event(grant, kind, reason, message)
		}
	}
}

func (r *registrar) recordRefusal(before v1alpha1.ServiceDataPlaneGrantStatus, grant *v1alpha1.ServiceDataPlaneGrant) {
	after := grant.Status
	ready := meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionReady)
	if after.Phase == v1alpha1.GrantRefused && before.Phase != after.Phase && ready != nil && grant.DeletionTimestamp == nil {
		r.Events.Event(grant, corev1.EventTypeWarning, after.Reason, ready.Message)
	}
}

// recordWarnings sends Events that say why a KdcCluster's opt-in has no effect. It does not repeat one while its cause lasts.
func (r *registrar) recordWarnings(s observedState, d decision, local *localState) {
	warnings := map[string]string{}
	if s.source.Cluster.Value.OptIn == kubedc.OptInUnrecognized {
		warnings[reasonOptInUnrecognized] = fmt.Sprintf("The annotation %s opts a cluster in only with the value %q.", v1alpha1.AnnotationDataPlane, v1alpha1.Enabled)
	}
	waits := lifecycle.BlockedByGate(d.record, d.inputs)
	if d.plane == nil {
		waits = s.other == nil && lifecycle.WantsPlane(d.inputs)
	}
	if waits && d.inputs.Gate == lifecycle.GatePreflightFailed {
		warnings[v1alpha1.ReasonPreflightFailed] = "Registration waits for an operator, because the registrar preflight does not hold: " + s.preflight.String()
	}
	for reason, message := range warnings {
		if local.warnings[reason] != message {
			r.Events.Event(s.reference(), corev1.EventTypeWarning, reason, message)
		}
	}
	local.warnings = warnings
}

func (c cluster) reference() *corev1.ObjectReference {
	return kubedc.ClusterReference(c.Namespace, c.Name, c.UID)
}
