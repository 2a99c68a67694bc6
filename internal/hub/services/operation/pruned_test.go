package operation

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestAPrunedOperationThatComesAgainNeverRuns(t *testing.T) {
	pruned := func(phase v1alpha1.OperationPhase, edit func(*Operation)) change {
		return func(s *scenario) {
			earlier := s.o.DeepCopy()
			earlier.Status = v1alpha1.ServiceOperationStatus{Phase: phase, Reason: "Earlier", CompletedAt: &metav1.Time{Time: s.Now}}
			edit(earlier)
			s.Pruned = []accounting.PrunedOperation{Prune(earlier)}
		}
	}
	same, renamed := func(*Operation) {}, func(o *Operation) { o.Name = "another" }
	larger := func(o *Operation) { o.Spec.Parameters = &asked{CPU: new(resource.MustParse("3"))} }
	const conflict = "Rejected OperationConflict"
	for name, c := range map[string]struct {
		earlier change
		want    string
	}{
		"one that succeeded":              {pruned(v1alpha1.OperationSucceeded, same), "Succeeded Earlier"},
		"one that failed":                 {pruned(v1alpha1.OperationFailed, same), "Failed Earlier"},
		"one that was rejected":           {pruned(v1alpha1.OperationRejected, same), "Rejected Earlier"},
		"one that was cancelled":          {pruned(v1alpha1.OperationCancelled, same), "Cancelled Earlier"},
		"its key under another name":      {pruned(v1alpha1.OperationSucceeded, renamed), conflict},
		"its key for another request":     {pruned(v1alpha1.OperationSucceeded, larger), conflict},
		"the key of one that failed":      {pruned(v1alpha1.OperationFailed, renamed), accepted},
		"the key of an unreadable record": {pruned("", larger), conflict},
	} {
		newScenario(t, resize, c.earlier).expect(t, name, c.want)
	}
}

// The digests are stored. A change of either makes each such manifest conflict with its own earlier run.
func TestARequestKeepsItsDigest(t *testing.T) {
	restoreWith := func(parameters string) v1alpha1.ServiceOperationSpec {
		return v1alpha1.ServiceOperationSpec{Type: v1alpha1.OperationRestoreToNew, Restore: &v1alpha1.RestoreRequest{
			BackupRef: v1alpha1.BackupReference{Name: "nightly", UID: "u"},
			Target:    v1alpha1.RestoreTarget{Name: "copy", PlanRef: v1alpha1.NameReference{Name: "plan"}, Parameters: apitest.JSON(parameters)},
		}}
	}
	for want, specs := range map[string][]v1alpha1.ServiceOperationSpec{
		"650243b48930a501f3ed4c9c13154e38": {{Type: v1alpha1.OperationResize, Parameters: &asked{CPU: new(resource.MustParse("0.5"))}}, {Type: v1alpha1.OperationResize, Parameters: &asked{CPU: new(resource.MustParse("500m"))}}},
		"0fbc5f4fb4ac04a003d52e80207cf0ee": {restoreWith(`{"a":1,"b":2}`), restoreWith(`{"b": 2, "a": 1}`)},
	} {
		for _, spec := range specs {
			o := &Operation{Spec: spec}
			v1alpha1.SetObjectDefaults_ServiceOperation(o)
			if got := requestDigest(o); got != want {
				t.Errorf("%s has the digest %s, want %s", spec.Type, got, want)
			}
		}
	}
}
