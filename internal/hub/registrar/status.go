package registrar

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/registrar/health"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// fillSpec leaves the last known profile's budgets in place while there is no profile.
func fillSpec(spec *v1alpha1.ServiceDataPlaneSpec, record lifecycle.Record, profile *v1alpha1.ProviderProfile, provider string) {
	spec.Families = record.Families
	if record.Ended() {
		return
	}
	if profile == nil {
		if name := cmp.Or(record.ProviderProfile, asName(provider)); name != "" {
			spec.ProviderProfileRef = &v1alpha1.NameReference{Name: name}
		}
		return
	}
	spec.ProviderProfileRef = &v1alpha1.NameReference{Name: profile.Name}
	spec.StorageBudgets = nil
	for _, class := range profile.Spec.StorageClasses {
		if class.PlaneStorageBudget != nil {
			spec.StorageBudgets = append(spec.StorageBudgets, v1alpha1.StorageAmount{Class: class.Name, Size: class.PlaneStorageBudget.DeepCopy()})
		}
	}
}

// fillStatus leaves the conditions that an operator has added as they are.
func fillStatus(d *decision, assessment health.Assessment) {
	status := &d.plane.Status
	status.Registration = d.record.Registration
	status.Ready = d.record.Phase == v1alpha1.RegistrationActive && assessment.Fit
	status.ReadyFamilies = assessment.ReadyFamilies
	status.Capabilities = assessment.Capabilities
	status.RunnerVersion = assessment.RunnerVersion
	status.EngineOperators = assessment.EngineOperators
	status.Blockers = lifecycle.Blockers(d.record, d.inputs)
	if d.record.Phase == v1alpha1.RegistrationActive && d.plane.Spec.Paused() {
		status.Blockers = append(status.Blockers, pausedBlocker)
	}

	conditions := append([]metav1.Condition{acceptingPlacements(d.plane), releasePending(d)}, assessment.Conditions...)
	if d.inputs.Requests.Delete && !d.remove {
		conditions = append(conditions, deletionHeld(d))
	}
	for _, condition := range conditions {
		condition.ObservedGeneration = d.plane.Generation
		condition.LastTransitionTime = metav1.NewTime(d.inputs.Now.Truncate(time.Second))
		meta.SetStatusCondition(&status.Conditions, condition)
		d.conditions = append(d.conditions, condition.Type)
	}
	status.ObservedGeneration = d.plane.Generation
}

var pausedBlocker = v1alpha1.Blocker{
	Reason: v1alpha1.ReasonPlacementsPaused,
	Hint:   "An operator has paused new services on this cluster. Those that run are not affected. Ask an operator, or use another cluster.",
}

func acceptingPlacements(plane *v1alpha1.ServiceDataPlane) metav1.Condition {
	status := plane.Status
	return cmp.Or(
		refusal.Unless(status.Registration.Phase == v1alpha1.RegistrationActive, v1alpha1.ReasonRegistrationNotActive, "Only an Active plane takes new services. See status.blockers."),
		refusal.Unless(!plane.Spec.Paused(), v1alpha1.ReasonPlacementsPaused, "spec.lifecycle is %s. To take new services again, set it to Active.", plane.Spec.Lifecycle),
		refusal.Unless(status.Ready, "ChecksFailing", "A check that withholds placement has not passed. See status.blockers."),
		refusal.Unless(len(status.ReadyFamilies) > 0, "NoFamilyReady", "No family can take a new service. See status.blockers."),
	).Condition(v1alpha1.ConditionAcceptingPlacements, "Accepting", "The plane takes new services.")
}

func releasePending(d *decision) metav1.Condition {
	condition := metav1.Condition{
		Type: v1alpha1.ConditionRemoteReleasePending, Status: metav1.ConditionFalse,
		Reason: string(v1alpha1.RemoteReleaseNotStarted), Message: "No release is being retried.",
	}
	if release := d.record.RemoteRelease; release != nil {
		condition.Reason = string(release.State)
	}
	if d.record.ReleasePending() {
		condition.Status = metav1.ConditionTrue
		condition.Reason = cmp.Or(string(d.observation.Release.Reason), condition.Reason)
		condition.Message = "The hub keeps trying to remove its objects from the cluster. If it never can, set spec.abandonRemoteRelease."
	}
	return condition
}

func deletionHeld(d *decision) metav1.Condition {
	var held []string
	for _, blocker := range lifecycle.DeletionBlockers(d.record, d.inputs) {
		held = append(held, fmt.Sprintf("%s: %s", blocker.Reason, blocker.Hint))
	}
	return metav1.Condition{
		Type: v1alpha1.ConditionPlaneDeletion, Status: metav1.ConditionFalse,
		Reason: v1alpha1.ReasonDeletionHeld, Message: strings.Join(held, " "),
	}
}
