package operation

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// edited is a service of 1 CPU, 2Gi and 10Gi, with a controller that does nothing but its operations.
type edited struct {
	*scenario
	t      *testing.T
	record *v1alpha1.ServiceDeployment
}

func newEdited(t *testing.T) *edited {
	e := &edited{scenario: newScenario(t), t: t}
	e.record = &v1alpha1.ServiceDeployment{Spec: *e.Deployment, Status: v1alpha1.ServiceDeploymentStatus{ObservedSize: &v1alpha1.RequestedSize{}}}
	e.Service, e.Deployment, e.Operations = apitest.Service("db"), &e.record.Spec, nil
	return e
}

// edit merges JSON into the spec, and checks the operations that this makes.
func (e *edited) edit(patch string, want ...string) {
	e.t.Helper()
	e.Service = e.Service.DeepCopy()
	apitest.Check(e.t, json.Unmarshal([]byte(patch), &e.Service.Spec))
	e.Service.Generation++
	var got []string
	for _, o := range ForEdits(e.Service, e.record, e.Operations, e.Runner) {
		asked, _ := json.Marshal(o.Spec.Parameters)
		got = append(got, fmt.Sprint(o.Spec.Type, " ", o.Spec.Execution.Window, " ", string(asked)))
		e.add(o)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		e.t.Errorf("%s: got the operations %v, want %v", patch, got, want)
	}
	if again := ForEdits(e.Service, e.record, e.Operations, e.Runner); len(again) > 0 {
		e.t.Errorf("%s: after a crash, %s is made again", patch, again[0].Name)
	}
	e.record.Status.ObservedSize = new(deployment.Requested(e.Service.Spec))
	e.run()
}

func (e *edited) add(o *Operation) {
	e.Now = e.Now.Add(time.Second)
	o.Generation, o.CreationTimestamp = 1, metav1.Time{Time: e.Now}
	e.Operations = append(e.Operations, o)
}

// request asks for an operation by hand.
func (e *edited) request(kind v1alpha1.OperationType, parameters asked) {
	name := fmt.Sprint("manual-", len(e.Operations))
	e.add(&Operation{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.ServiceOperationSpec{ServiceUID: "db-uid", Type: kind, IdempotencyKey: name, Parameters: &parameters},
	})
	e.run()
}

// run lets each operation that is accepted succeed at once.
func (e *edited) run() {
	for range 2 {
		for _, o := range e.Operations {
			if o.Status = Next(o, e.Inputs); o.Status.Phase == v1alpha1.OperationAccepted {
				*e.Deployment = Apply(*e.Deployment, o, e.Now)
				o.Status = Start(o, nil, nil, e.Now)
				o.Status = statusAfter(o, succeed("Done."), e.Now)
				e.Runner.AppliedRevision = e.Deployment.Revision
			}
			o.Status = Supersede(o, e.Service, e.record, e.Runner, e.Now)
		}
	}
}

// has checks the size as "instances cpu memory storage", and how it stands to the spec.
func (e *edited) has(size string, state EditState, reason string) {
	e.t.Helper()
	s, progress := e.Deployment.Configuration.Size, ProgressOfEdits(e.Service, e.record, e.Operations, e.Runner)
	got := fmt.Sprint(s.Instances, " ", &s.CPU, " ", &s.Memory, " ", &s.Storage)
	if got != size || progress.State != state || (progress.Why != nil && progress.Why.Reason != reason) {
		e.t.Errorf("got %s in state %d (%v), want %s in state %d (%s)", got, progress.State, progress.Why, size, state, reason)
	}
}

func (e *edited) openWindow() {
	e.Now = time.Date(2026, time.March, 8, 3, 0, 0, 0, time.UTC)
	e.run()
}

const (
	immediately = `"maintenance":{"applyImmediately":true}`
	waits       = v1alpha1.ReasonAwaitingMaintenanceWindow
)

func TestOnlyAResizeWaitsForTheWindow(t *testing.T) {
	e := newEdited(t)
	e.edit(`{"topology":{"instances":2},"storage":{"size":"20Gi"},"compute":{"cpu":"1000m","memory":"4Gi"}}`,
		`ExpandStorage Immediate {"size":"20Gi"}`, `Scale Immediate {"instances":2}`, `Resize NextPlanWindow {"memory":"4Gi"}`)
	e.has("2 1 2Gi 20Gi", Deferred, waits)
	if due := DueAt(e.Operations[2], e.Inputs); !strings.Contains(e.Operations[2].Status.Message, "2026-03-08T03:00:00Z") || due.Weekday() != time.Sunday {
		t.Errorf("it is due at %s, and says: %s", due, e.Operations[2].Status.Message)
	}
	e.openWindow()
	e.has("2 1 4Gi 20Gi", InSync, "")
}

func TestAWaitingResizeIsFreed(t *testing.T) {
	for name, free := range map[string]func(*edited){
		"by applyImmediately": func(e *edited) { e.edit(`{` + immediately + `}`) },
		"by an open window of the service's own": func(e *edited) {
			e.edit(`{"maintenance":{"window":{"day":"Any","startHour":12,"durationMinutes":30}}}`)
		},
		"by an engine that is down": func(e *edited) {
			e.Runner.Engine.Ready, e.Runner.Engine.Connectivity = protocol.Failed(protocol.ReasonCrashLooping), protocol.Failed(protocol.ReasonNoPrimary)
			e.run()
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEdited(t)
			e.edit(`{"compute":{"memory":"4Gi"}}`, `Resize NextPlanWindow {"memory":"4Gi"}`)
			free(e)
			e.has("1 1 4Gi 10Gi", InSync, "")
		})
	}
}

func TestAStuckStandbyHurriesOnlyAnEditThatWasMadeForIt(t *testing.T) {
	e := newEdited(t)
	e.edit(`{"compute":{"memory":"4Gi"}}`, `Resize NextPlanWindow {"memory":"4Gi"}`)
	beside(v1alpha1.OperationScale, v1alpha1.OperationRunning, "scale")(e.scenario)
	e.Operations[0].Status = Next(e.Operations[0], e.Inputs)
	e.has("1 1 2Gi 10Gi", UnderWay, v1alpha1.ReasonOperationConflict)
	engineIs(protocol.ReasonUnschedulable)(e.scenario)
	e.Operations[0].Status = Next(e.Operations[0], e.Inputs)
	e.has("1 1 2Gi 10Gi", Deferred, waits)
	e.edit(`{"compute":{"memory":"1Gi"}}`, `Resize Immediate {"memory":"1Gi"}`)
	e.has("1 1 1Gi 10Gi", InSync, "")
}

func TestARejectedEditThatWasMendedStaysInThePast(t *testing.T) {
	for name, mend := range map[string]func(*edited){
		"by taking it back": func(e *edited) { e.edit(`{"compute":{"memory":"2Gi"}}`) },
		"by an operation": func(e *edited) {
			e.request(v1alpha1.OperationResize, asked{Memory: new(resource.MustParse("4Gi"))})
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEdited(t)
			allowed := e.Plan.Operations.Allowed
			e.Plan.Operations.Allowed = nil
			e.edit(`{"compute":{"memory":"4Gi"},`+immediately+`}`, `Resize Immediate {"memory":"4Gi"}`)
			e.has("1 1 2Gi 10Gi", Refused, v1alpha1.ReasonPlanNotEntitled)
			e.Plan.Operations.Allowed = allowed
			mend(e)
			if ExplainsSpec(e.Operations[0], e.Operations) {
				t.Error("the rejected operation is never pruned")
			}
			e.request(v1alpha1.OperationResize, asked{Memory: new(resource.MustParse("8Gi"))})
			e.has("1 1 8Gi 10Gi", Overtaken, v1alpha1.ReasonSpecOvertaken)
			e.edit(`{"compute":{"cpu":"2"}}`, `Resize Immediate {"cpu":"2"}`)
		})
	}
}

func TestAnEditThatAutoGrowHasOvertakenIsNoShrink(t *testing.T) {
	e := newEdited(t)
	deployment.Resize(e.Deployment, v1alpha1.SizeOverrides{Storage: new(resource.MustParse("15Gi"))})
	e.edit(`{"storage":{"size":"12Gi","autoGrow":{"maxSize":"50Gi"}}}`, `ExpandStorage Immediate {"size":"12Gi"}`)
	e.has("1 1 2Gi 15Gi", Overtaken, v1alpha1.ReasonSpecOvertaken)
}

func TestAFailedEditIsRefusedUntilTheClusterHasCaughtUp(t *testing.T) {
	e := newEdited(t)
	e.edit(`{"storage":{"size":"20Gi"}}`, `ExpandStorage Immediate {"size":"20Gi"}`)
	e.Operations[0].Status.Phase, e.Operations[0].Status.Reason = v1alpha1.OperationFailed, v1alpha1.ReasonDeadlineExceeded
	e.has("1 1 2Gi 20Gi", Refused, v1alpha1.ReasonDeadlineExceeded)
	e.Runner.Engine.StorageBytes = 20 << 30
	e.run()
	e.has("1 1 2Gi 20Gi", InSync, "")
	e.Runner.Engine.StorageBytes = 0
	e.has("1 1 2Gi 20Gi", InSync, "")

	e.edit(`{"compute":{"memory":"4Gi"}}`, `Resize NextPlanWindow {"memory":"4Gi"}`)
	resize := e.Operations[1]
	resize.Status.Phase, resize.Status.Reason = v1alpha1.OperationFailed, v1alpha1.ReasonHubRestored
	e.run()
	e.has("1 1 2Gi 20Gi", Refused, v1alpha1.ReasonHubRestored)
	if !meta.IsStatusConditionTrue(resize.Status.Conditions, v1alpha1.ConditionStalled) {
		t.Errorf("an operation that a restore has failed has %v", resize.Status.Conditions)
	}
}

func TestAResizeOutlastsAMistakeInTheParameters(t *testing.T) {
	e := newEdited(t)
	e.edit(`{"compute":{"memory":"1Gi"}}`, `Resize NextPlanWindow {"memory":"1Gi"}`)
	e.edit(`{"parameters":{"postgresql":{"parameters":{"work_mem":"8mb"}}}}`)
	e.has("1 1 2Gi 10Gi", Refused, v1alpha1.ReasonParameterSchemaRejected)
	e.edit(`{"parameters":null}`)
	e.openWindow()
	e.has("1 1 1Gi 10Gi", InSync, "")
}

func TestALaterEditTakesOverOrTakesBackAWaitingOne(t *testing.T) {
	e := newEdited(t)
	e.edit(`{"compute":{"memory":"4Gi"}}`, `Resize NextPlanWindow {"memory":"4Gi"}`)
	e.edit(`{"compute":{"cpu":"2"}}`, `Resize NextPlanWindow {"cpu":"2","memory":"4Gi"}`)
	e.edit(`{"compute":null}`)
	e.openWindow()
	e.has("1 1 2Gi 10Gi", InSync, "")
	for _, o := range e.Operations {
		if o.Status.Phase != v1alpha1.OperationCancelled {
			t.Errorf("%s is %s", o.Name, o.Status.Phase)
		}
	}
}

func TestAnOvertakenSpecIsLeftAlone(t *testing.T) {
	e := newEdited(t)
	e.edit(`{"compute":{"memory":"4Gi"}}`, `Resize NextPlanWindow {"memory":"4Gi"}`)
	e.request(v1alpha1.OperationResize, asked{Memory: new(resource.MustParse("8Gi"))})
	e.openWindow()
	e.has("1 1 8Gi 10Gi", Overtaken, v1alpha1.ReasonSpecOvertaken)
	e.edit(`{"compute":{"cpu":"2"},`+immediately+`}`, `Resize Immediate {"cpu":"2"}`)
	e.has("1 2 8Gi 10Gi", Overtaken, v1alpha1.ReasonSpecOvertaken)
	e.edit(`{"compute":{"memory":"8192Mi"}}`)
	e.has("1 2 8Gi 10Gi", InSync, "")
}

func TestASizeThatIsTakenOutReturnsToThePlansUnlessItIsAVolume(t *testing.T) {
	e := newEdited(t)
	e.edit(`{"compute":{"cpu":"2"},"storage":{"size":"20Gi"},`+immediately+`}`, `ExpandStorage Immediate {"size":"20Gi"}`, `Resize Immediate {"cpu":"2"}`)
	e.edit(`{"compute":null,"storage":null}`, `Resize Immediate {"cpu":"1"}`)
	e.has("1 1 2Gi 20Gi", InSync, "")
}

func TestARefusedEditSaysSoUntilItIsMended(t *testing.T) {
	e := newEdited(t)
	e.edit(`{"storage":{"size":"5Gi"}}`, `ExpandStorage Immediate {"size":"5Gi"}`)
	e.has("1 1 2Gi 10Gi", Refused, v1alpha1.ReasonInvalidParameters)
	if shrink := e.Operations[0]; !ExplainsSpec(shrink, e.Operations) || !meta.IsStatusConditionTrue(shrink.Status.Conditions, v1alpha1.ConditionStalled) {
		t.Errorf("the rejected operation would be pruned, or is not stalled: %+v", shrink.Status)
	}
	e.edit(`{"storage":{"size":"10Gi"},"compute":{"cpu":"2","memory":"999Gi"},`+immediately+`}`, `Resize Immediate {"cpu":"2","memory":"999Gi"}`)
	e.has("1 1 2Gi 10Gi", Refused, v1alpha1.ReasonPlanLimitExceeded)
	e.edit(`{"compute":{"memory":"4Gi"}}`, `Resize Immediate {"cpu":"2","memory":"4Gi"}`)
	e.has("1 2 4Gi 10Gi", InSync, "")
}

func TestAnEditNeedsThePlansApprovalAndOutwaitsHibernation(t *testing.T) {
	e := newEdited(t)
	e.Plan.Operations.AutoApprove, e.Deployment.Hibernated = nil, true
	e.edit(`{"topology":{"instances":2}}`, `Scale Immediate {"instances":2}`)
	e.has("1 1 2Gi 10Gi", Deferred, v1alpha1.ReasonClusterHibernated)
	e.Deployment.Hibernated = false
	e.run()
	e.has("1 1 2Gi 10Gi", Deferred, v1alpha1.ReasonApprovalRequired)
	e.Operations[0].Annotations[v1alpha1.AnnotationApproved] = "true"
	e.run()
	e.has("2 1 2Gi 10Gi", InSync, "")
}

func TestLessMemoryFollowsTheParametersThatMakeRoomForIt(t *testing.T) {
	e := newEdited(t)
	e.Deployment.Parameters = apitest.JSON(`{"postgresql":{"parameters":{"shared_buffers":"1GB"}}}`)
	e.edit(`{"compute":{"memory":"1Gi"},"parameters":{"postgresql":{"parameters":{"shared_buffers":"256MB"}}}}`, `Resize NextPlanWindow {"memory":"1Gi"}`)
	e.has("1 1 2Gi 10Gi", Deferred, waits)
	e.openWindow()
	e.has("1 1 2Gi 10Gi", UnderWay, v1alpha1.ReasonOperationConflict)
	e.Deployment.Parameters = e.Service.Spec.Parameters
	e.run()
	e.has("1 1 1Gi 10Gi", InSync, "")
}

func TestAnUpgradeFromTheFirstReleaseMakesNoOperationAndLosesNoEdit(t *testing.T) {
	e := newEdited(t)
	deployment.Resize(e.Deployment, v1alpha1.SizeOverrides{Memory: new(resource.MustParse("8Gi"))})
	e.record.Status.ObservedSize = nil
	e.edit(`{"compute":{"cpu":"1","memory":"2Gi"}}`)
	e.record.Status.ObservedSize = nil
	e.edit(`{"compute":{"cpu":"2"}}`, `Resize NextPlanWindow {"cpu":"2"}`)
}

func TestEditsLeaveABoundedNumberOfOperations(t *testing.T) {
	e := newEdited(t)
	for cores := 100; cores < 100+3*maxFinishedEdits; cores++ {
		e.edit(fmt.Sprintf(`{"compute":{"cpu":"%d"}}`, cores), fmt.Sprintf(`Resize NextPlanWindow {"cpu":"%d"}`, cores))
	}
	for i, o := range e.Operations {
		if got, want := Surplus(o, e.Operations), i < 2*maxFinishedEdits; got != want {
			t.Errorf("operation %d of %d is surplus: %t", i, len(e.Operations), got)
		}
	}
}

func TestObstaclesNameEveryMistake(t *testing.T) {
	s := newScenario(t, beside(v1alpha1.OperationBackup, v1alpha1.OperationSucceeded, "key"),
		is(v1alpha1.OperationResize, asked{CPU: new(resource.MustParse("99")), Memory: new(resource.MustParse("99Gi")), Role: "owner"}))
	s.Plan.Maintenance, s.o.Spec.Execution.Window = nil, v1alpha1.WindowNextPlanWindow
	var reasons []string
	for _, obstacle := range Obstacles(s.o, s.Inputs, accounting.Book{}) {
		reasons = append(reasons, obstacle.Reason)
	}
	if got, want := fmt.Sprint(reasons), "[PlanNotEntitled OperationConflict InvalidParameters PlanLimitExceeded PlanLimitExceeded]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASoundOperationIsWarnedOnlyOfAFullClusterAndOfAnEarlierRun(t *testing.T) {
	s := newScenario(t, expand("20Gi"))
	expect := func(book accounting.Book, want string) {
		t.Helper()
		if got := Obstacles(s.o, s.Inputs, book); (len(got) == 0) != (want == "") || !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("got %v, want %q", got, want)
		}
	}
	expect(accounting.Book{}, "")
	charge := accounting.Reservation{Service: s.Deployment.Service, Reserved: s.Deployment.Configuration.Size}
	expect(accounting.Book{Reservations: map[types.UID]accounting.Reservation{s.o.Spec.ServiceUID: charge}}, v1alpha1.ReasonReservationRejected)
	s.Pruned = []accounting.PrunedOperation{Prune(s.o)}
	expect(accounting.Book{}, "does not run again")
}

func TestARestoreWithoutAUIDFindsItsSource(t *testing.T) {
	record := func(name string, day int) *v1alpha1.ServiceBackup {
		b := &v1alpha1.ServiceBackup{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Time{Time: monday.AddDate(0, 0, day)}}}
		b.Spec.ServiceUID = "of-" + types.UID(name)
		return b
	}
	records := []*v1alpha1.ServiceBackup{record("old", 0), record("new", 1)}
	for _, c := range []struct {
		backup         string
		namesake, want types.UID
	}{{"", "live", "live"}, {"old", "live", "of-old"}, {"", "", "of-new"}} {
		o := &Operation{Spec: v1alpha1.ServiceOperationSpec{Type: v1alpha1.OperationRestoreToNew, Restore: &v1alpha1.RestoreRequest{BackupRef: v1alpha1.BackupReference{Name: c.backup}}}}
		if got := SourceUID(o, c.namesake, records); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
