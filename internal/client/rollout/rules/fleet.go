// Package rules decides how a rollout moves services to their plans' current editions and newest minor versions.
// It is pure: the package rollout reads the API for it, and writes what it decides.
//
// A rollout keeps no state of its own. It marks each service that it starts, and labels each operation
// that it creates, so that a later run finds how far it has come.
package rules

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Key is the annotation that holds a service's Mark, and the label that holds an operation's Edition.
const Key = v1alpha1.AnnotationRollout

type (
	service   = v1alpha1.ManagedService
	operation = v1alpha1.ServiceOperation
)

// Fleet is what the API says at one time.
type Fleet struct {
	Plans    map[string]*v1alpha1.ManagedServicePlan
	Classes  map[string]*v1alpha1.ManagedServiceClass
	Services map[types.UID]*service
	// Operations are those with the label Key, by their service's UID.
	Operations map[types.UID][]*operation
	Now        time.Time
}

// Edition stands for a plan and its class as they are between two edits. It is empty if either is missing.
type Edition string

// Edition returns the current edition of a plan.
func (f Fleet) Edition(name string) Edition {
	plan := f.Plans[name]
	if plan == nil || f.Classes[plan.Spec.ClassRef.Name] == nil {
		return ""
	}
	class := f.Classes[plan.Spec.ClassRef.Name]
	digest := sha256.Sum256(fmt.Append(nil, plan.UID, " ", plan.Generation, " ", class.UID, " ", class.Generation))
	return Edition(fmt.Sprintf("%x", digest[:6]))
}

// upgrades returns the operations that rollouts have made for a service. Only operators can approve one, so a Project cannot forge it.
func (f Fleet) upgrades(uid types.UID) (own []*operation) {
	for _, o := range f.Operations[uid] {
		if o.Spec.Type == v1alpha1.OperationMinorUpgrade && o.Annotations[v1alpha1.AnnotationApproved] == "true" {
			own = append(own, o)
		}
	}
	return own
}

// Mark says how far a rollout has taken a service. The zero Mark is that of a service which none has started.
type Mark struct {
	Edition  Edition
	Progress Progress
}

// Progress is the second part of a Mark.
type Progress string

const (
	// Started is on its way to the edition, or has failed on it.
	Started Progress = "started"
	// Repairing is on its way too, from an earlier edition that it failed on.
	Repairing Progress = "repairing"
	// Finished has been Ready on the edition.
	Finished Progress = "finished"
)

func markOf(s *service) Mark {
	edition, progress, _ := strings.Cut(s.Annotations[Key], "/")
	return Mark{Edition(edition), Progress(progress)}
}

func (m Mark) String() string { return string(m.Edition) + "/" + string(m.Progress) }

func condition(s *service, name string) metav1.Condition {
	if found := meta.FindStatusCondition(s.Status.Conditions, name); found != nil {
		return *found
	}
	return metav1.Condition{Type: name, Status: metav1.ConditionUnknown, Reason: "NotReported"}
}

func isReady(s *service) bool {
	return meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.ConditionReady)
}

// isBroken is true for trouble that points to the image, and that waiting does not end.
func isBroken(s *service) bool {
	reason := condition(s, v1alpha1.ConditionReady).Reason
	return reason == "ImagePullFailing" || reason == "CrashLooping"
}

// isOutOfReach is true while the hub sends nothing to the service's cluster, or the cluster cannot carry it out.
func isOutOfReach(s *service) bool {
	reason := condition(s, v1alpha1.ConditionReady).Reason
	return reason == v1alpha1.ReasonDataPlaneDegraded || reason == v1alpha1.ReasonDataPlaneRevoking
}

// isRunning is false for a service that has no instance, or whose instance the hub no longer manages.
func isRunning(s *service) bool {
	return s != nil && s.DeletionTimestamp == nil && s.Status.EffectiveConfiguration != nil &&
		condition(s, v1alpha1.ConditionReady).Reason != v1alpha1.ReasonDataPlaneRetired
}

func isAdopting(s *service) bool {
	return metav1.HasAnnotation(s.ObjectMeta, v1alpha1.AnnotationAdoptCatalog)
}

// isWaiting is true for an operation that can still be cancelled.
func isWaiting(o *operation) bool {
	return !o.Status.Phase.Final() && o.Status.AcceptedAt == nil
}
