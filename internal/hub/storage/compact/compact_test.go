package compact

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestAnObjectStaysEqualAndLosesItsSpareCapacity(t *testing.T) {
	for _, conditions := range [][]metav1.Condition{
		nil,
		append(make([]metav1.Condition, 0, 8), metav1.Condition{
			Type: "Ready", Status: metav1.ConditionTrue, Reason: "Fine", Message: "All is well.", ObservedGeneration: 3, LastTransitionTime: metav1.Now(),
		}),
	} {
		plane := &v1alpha1.ServiceDataPlane{Status: v1alpha1.ServiceDataPlaneStatus{Conditions: conditions}}
		before := plane.DeepCopy()
		Object(plane)
		if diff := cmp.Diff(before, plane); diff != "" || cap(plane.Status.Conditions) != len(conditions) {
			t.Errorf("capacity %d for %d conditions; changes:\n%s", cap(plane.Status.Conditions), len(conditions), diff)
		}
	}
}
