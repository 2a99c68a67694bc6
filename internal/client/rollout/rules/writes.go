package rules

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Writes carry out an action, in the order of the fields.
type Writes struct {
	// Disown are operations that lose the label Key. Cancel are those that are also cancelled.
	Disown, Cancel []*v1alpha1.ServiceOperation
	// Annotations are set on the service. An empty value removes one.
	Annotations map[string]string
	Create      *v1alpha1.ServiceOperation
}

// Writes returns what an action writes.
func (f Fleet) Writes(m Move, action Action) (w Writes) {
	s := f.Services[m.UID]
	switch action {
	case None:
	case Start:
		w.Annotations = startAnnotations(m, s)
	case Upgrade:
		w.Create = newUpgrade(m)
	case Finish:
		w.Disown, w.Annotations = f.upgrades(m.UID), map[string]string{Key: Mark{m.Edition, Finished}.String()}
	case Reopen:
		w.Annotations = map[string]string{Key: Mark{m.Edition, Started}.String()}
	case CallOff:
		return f.callOffWrites(m, s)
	}
	return w
}

func startAnnotations(m Move, s *service) map[string]string {
	mark := Mark{m.Edition, Started}
	if m.Repair {
		mark.Progress = Repairing
	}
	annotations := map[string]string{Key: mark.String()}
	if update := s.Status.CatalogUpdate; update != nil {
		// With the revision, the hub refuses a later one that is published while nobody runs the rollout.
		annotations[v1alpha1.AnnotationAdoptCatalog], annotations[v1alpha1.AnnotationAdoptWindow] = cmp.Or(update.PlanRevision, "true"), ""
		if m.Immediate {
			annotations[v1alpha1.AnnotationAdoptWindow] = string(v1alpha1.WindowImmediate)
		}
	}
	return annotations
}

func newUpgrade(m Move) *operation {
	window := v1alpha1.WindowNextPlanWindow
	if m.Immediate {
		window = v1alpha1.WindowImmediate
	}
	return &operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: m.Project, GenerateName: m.Service + "-rollout-",
			Labels: map[string]string{Key: string(m.Edition)}, Annotations: map[string]string{v1alpha1.AnnotationApproved: "true"},
		},
		Spec: v1alpha1.ServiceOperationSpec{
			ServiceRef: v1alpha1.NameReference{Name: m.Service}, ServiceUID: m.UID, Type: v1alpha1.OperationMinorUpgrade,
			Parameters: &v1alpha1.OperationParameters{ImageName: m.Upgrade.To}, Execution: v1alpha1.OperationExecution{Window: window},
		},
	}
}

// callOffWrites disowns the finished operations too, so that their results do not count against the next attempt.
func (f Fleet) callOffWrites(m Move, s *service) Writes {
	w := Writes{Annotations: map[string]string{}}
	for _, op := range f.upgrades(m.UID) {
		if isWaiting(op) {
			w.Cancel = append(w.Cancel, op)
		} else {
			w.Disown = append(w.Disown, op)
		}
	}
	if asksToAdopt(s) {
		w.Annotations[v1alpha1.AnnotationAdoptCatalog], w.Annotations[v1alpha1.AnnotationAdoptWindow] = "", ""
	}
	// Only the mark tells a later run that a rollout has left the service unready.
	if !m.Repair {
		w.Annotations[Key] = ""
	}
	return w
}
