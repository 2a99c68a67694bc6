package status

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// resizing edits the memory, and gives the hub's operation a phase and a reason.
func resizing(phase v1alpha1.OperationPhase, reason string) func(*Input) {
	return func(in *Input) {
		in.Service.Generation++
		in.Service.Spec.Compute = &v1alpha1.Compute{Memory: new(resource.MustParse("4Gi"))}
		in.Operations = operation.ForEdits(in.Service, in.Deployment, nil, in.Instance.Status)
		in.Operations[0].Status = v1alpha1.ServiceOperationStatus{Phase: phase, Reason: reason}
		in.Deployment.Status.ObservedSize = new(deployment.Requested(in.Service.Spec))
	}
}

func TestToolsSeeWhatBecameOfAnEdit(t *testing.T) {
	const window, schema = v1alpha1.ReasonAwaitingMaintenanceWindow, v1alpha1.ReasonParameterSchemaRejected
	misfit := func(in *Input) {
		in.Service.Spec.Parameters = apitest.JSON(`{"postgresql":{"parameters":{"shared_buffers":"2GB"}}}`)
		in.Refused, in.Satisfied = refusal.New(schema, "It does not fit."), false
	}
	fitsLater := func(in *Input) { in.FitsStatedSize = true }
	type changes = []func(*Input)
	for name, c := range map[string]struct {
		changes changes
		// want has the phase, the reason of Reconciled, and which of Stalled and Reconciling hold.
		want    string
		pending int
	}{
		"none":                {nil, "Ready Applied", 0},
		"a waiting resize":    {changes{resizing(v1alpha1.OperationPending, window)}, "Ready " + window, 1},
		"a running resize":    {changes{resizing(v1alpha1.OperationRunning, v1alpha1.ReasonInProgress)}, "Ready InProgress Reconciling", 0},
		"a rejected resize":   {changes{resizing(v1alpha1.OperationRejected, v1alpha1.ReasonPlanLimitExceeded)}, "Ready PlanLimitExceeded Stalled", 0},
		"a cancelled resize":  {changes{resizing(v1alpha1.OperationCancelled, v1alpha1.ReasonCancelled)}, "Ready Applied", 0},
		"a waiting parameter": {changes{func(in *Input) { in.WaitingParameters = []string{"a.b"} }}, "Ready " + window, 1},
		"a wrong parameter":   {changes{misfit}, "Ready " + schema + " Stalled", 0},
		"a parameter that needs the waiting resize": {changes{misfit, fitsLater, resizing(v1alpha1.OperationPending, window)}, "Ready " + window, 1},
		"a parameter that needs a cancelled resize": {
			changes{misfit, fitsLater, resizing(v1alpha1.OperationCancelled, v1alpha1.ReasonCancelled)}, "Ready " + schema + " Stalled", 0,
		},
		"a waiting resize behind a revision": {
			changes{resizing(v1alpha1.OperationPending, window), func(in *Input) { in.Deployment.Spec.Revision++ }}, "Provisioning Applying", 1,
		},
		"a lost engine": {
			changes{func(in *Input) { in.Instance.Status.Engine.Ready = protocol.Failed(protocol.ReasonEngineMissing) }}, "Failed Applied Stalled", 0,
		},
	} {
		in := healthy(t)
		in.Deployment.Status.ObservedSize = &v1alpha1.RequestedSize{}
		for _, change := range c.changes {
			change(&in)
		}
		status := Derive(in)
		got := fmt.Sprint(status.Phase, " ", meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReconciled).Reason)
		for _, signal := range []string{v1alpha1.ConditionStalled, v1alpha1.ConditionReconciling} {
			if meta.FindStatusCondition(status.Conditions, signal) != nil {
				got += " " + signal
			}
		}
		pending := status.PendingMaintenance
		if got != c.want || (pending != nil) != (c.pending > 0) || pending != nil && (len(pending.Changes) != c.pending || pending.WindowOpensAt.Weekday() != time.Sunday) {
			t.Errorf("%s: got %s with %+v, want %s", name, got, pending, c.want)
		}
	}
}

func TestTheNextBackupFollowsTheClockAndIsNoObservation(t *testing.T) {
	in := healthy(t)
	in.Now = monday.AddDate(0, 0, 1)
	before := in.Service.Status.LastObservedAt
	if status := Derive(in); status.EngineDetails[detailNextBackup] != "2026-03-04T02:00:00Z" || !status.LastObservedAt.Equal(before) {
		t.Errorf("got %v, observed at %v", status.EngineDetails, status.LastObservedAt)
	}
	in.Deployment.Spec.Hibernated = true
	if next := Derive(in).EngineDetails[detailNextBackup]; next != "" {
		t.Errorf("a hibernated service is backed up at %s", next)
	}
}

func TestTheSummaryPointsToTheOperationsThatMatter(t *testing.T) {
	at := func(hours int) *metav1.Time { return &metav1.Time{Time: monday.Add(time.Duration(hours) * time.Hour)} }
	var operations []*operation.Operation
	for i, status := range []v1alpha1.ServiceOperationStatus{
		{Phase: v1alpha1.OperationFailed, CompletedAt: at(2)},
		{Phase: v1alpha1.OperationSucceeded, CompletedAt: at(1)},
		{Phase: v1alpha1.OperationAwaitingApproval},
		{Phase: v1alpha1.OperationRunning, AcceptedAt: at(3)},
		{Phase: v1alpha1.OperationPending},
	} {
		operations = append(operations, &operation.Operation{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}, Status: status})
	}
	if got := summarize(operations); got.Waiting != 2 || got.Running != 1 || got.Current.Name != "3" || got.Last.Name != "0" {
		t.Errorf("got %+v, %+v, %+v", got, got.Current, got.Last)
	}
}
