package rules

import (
	"maps"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

const (
	oldImage = "example.com/postgresql:17.9"
	newImage = "example.com/postgresql:17.10"
	planName = "postgresql-tenant-dev"
)

var now = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

// world is a fleet whose plan has just gained newImage, and the options of a rollout.
type world struct {
	Fleet
	Options
	plan *v1alpha1.ManagedServicePlan
	// db is the first service, and op its upgrade once there is one.
	db *service
	op *operation
}

type (
	change  = func(*world)
	changes = []change
)

func newWorld(t *testing.T, names ...string) *world {
	plan, class := apitest.Plan(t), apitest.Class(t)
	plan.Spec.Revision, plan.Spec.AllowedImages = "3", []string{"example.com/postgresql:18.1", newImage, oldImage}
	stages, err := ParseStages("1,10%")
	apitest.Check(t, err)
	w := &world{plan: plan, Options: Options{Stages: stages, ReadyTimeout: 30 * time.Minute}, Fleet: Fleet{
		Plans: map[string]*v1alpha1.ManagedServicePlan{plan.Name: plan}, Classes: map[string]*v1alpha1.ManagedServiceClass{class.Name: class},
		Services: map[types.UID]*service{}, Operations: map[types.UID][]*operation{}, Now: now,
	}}
	for _, name := range names {
		s := apitest.Service(name)
		s.Annotations = map[string]string{}
		s.Status = v1alpha1.ManagedServiceStatus{
			PlanRevision: "2", CatalogUpdate: &v1alpha1.CatalogUpdate{PlanRevision: "3"},
			EffectiveConfiguration: &v1alpha1.EffectiveConfiguration{Image: oldImage},
		}
		setReady(s, "Available", 24*time.Hour)
		w.Services[s.UID] = s
	}
	w.db = w.named(names[0])
	return w
}

func (w *world) named(name string) *service { return w.Services[types.UID(name+"-uid")] }

func (w *world) apply(all changes) *world {
	for _, change := range all {
		change(w)
	}
	return w
}

func (w *world) survey() []Move {
	moves, _ := Survey(w.Fleet, w.Options)
	return moves
}

// write does to the fleet what the job does through the API.
func (w *world) write(m Move, action Action) {
	s, writes := w.Services[m.UID], w.Writes(m, action)
	if len(writes.Disown)+len(writes.Cancel) > 0 {
		delete(w.Operations, m.UID)
	}
	if s != nil {
		maps.Copy(s.Annotations, writes.Annotations)
		maps.DeleteFunc(s.Annotations, func(_, value string) bool { return value == "" })
	}
	if writes.Create != nil {
		w.op, w.Operations[m.UID] = writes.Create, append(w.Operations[m.UID], writes.Create)
	}
}

func setReady(s *service, reason string, since time.Duration) {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, LastTransitionTime: metav1.NewTime(now.Add(-since))}
	if reason == "Available" {
		ready.Status = metav1.ConditionTrue
	}
	meta.RemoveStatusCondition(&s.Status.Conditions, ready.Type)
	s.Status.Conditions = append(s.Status.Conditions, ready)
}

func adopt(s *service) {
	s.Status.PlanRevision, s.Status.CatalogUpdate, s.Status.PendingMaintenance = "3", nil, nil
	delete(s.Annotations, v1alpha1.AnnotationAdoptCatalog)
	delete(s.Annotations, v1alpha1.AnnotationAdoptWindow)
}

// The changes that tests combine.

func ready(reason string, since time.Duration) change {
	return func(w *world) { setReady(w.db, reason, since) }
}

func marked(progress Progress) change {
	return func(w *world) { w.db.Annotations[Key] = Mark{w.Edition(planName), progress}.String() }
}

func upgradeIs(phase v1alpha1.OperationPhase, reason string) change {
	return func(w *world) {
		if w.op == nil {
			w.write(Move{UID: w.db.UID, Edition: w.Edition(planName), Upgrade: &v1alpha1.Change{To: newImage}}, Upgrade)
		}
		w.op.Status.Phase, w.op.Status.Reason = phase, reason
		if phase == v1alpha1.OperationRunning || phase == v1alpha1.OperationSucceeded || phase == v1alpha1.OperationFailed {
			w.op.Status.AcceptedAt, w.db.Status.EffectiveConfiguration.Image = new(metav1.NewTime(now.Add(-time.Minute))), newImage
		}
	}
}

func adopted(w *world)     { adopt(w.db) }
func upgraded(w *world)    { w.db.Status.EffectiveConfiguration.Image = newImage }
func asked(w *world)       { w.db.Annotations[v1alpha1.AnnotationAdoptCatalog] = "3" }
func hibernated(w *world)  { w.db.Status.Phase = v1alpha1.ServiceHibernated; ready("Hibernated", 0)(w) }
func immediately(w *world) { w.Immediate = true }
func planEdited(w *world)  { w.plan.Generation++; w.plan.Status.ObservedGeneration++ }

func refused(w *world) {
	w.db.Status.CatalogUpdate = &v1alpha1.CatalogUpdate{PlanRevision: "3", Refusal: "no room"}
}

func moreMemory(w *world) {
	w.db.Status.CatalogUpdate = &v1alpha1.CatalogUpdate{PlanRevision: "3", Restarts: true, Changes: []v1alpha1.Change{{Setting: "memory", From: "2Gi", To: "4Gi"}}}
}

// adoptedAnHourAgo also sets the condition that tells when.
func adoptedAnHourAgo(w *world) {
	adopt(w.db)
	w.db.Status.Conditions = append(w.db.Status.Conditions,
		metav1.Condition{Type: v1alpha1.ConditionCatalogPinned, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-time.Hour))})
}

func windowAhead(w *world) {
	w.db.Status.PendingMaintenance = &v1alpha1.PendingMaintenance{WindowOpensAt: metav1.NewTime(now.Add(time.Hour))}
}
