package registrar

import (
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestOnlyALiveAndLabelledPlaneNeedsNoPreflight(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*observedState)
		want   bool
	}{
		"nothing":         {func(*observedState) {}, true},
		"no plane":        {func(s *observedState) { s.plane = nil }, false},
		"no grant":        {func(s *observedState) { s.plane.Status.Registration.Grant = nil }, false},
		"revoking":        {func(s *observedState) { s.plane.Status.Registration.Phase = v1alpha1.RegistrationRevoking }, false},
		"retired":         {func(s *observedState) { s.plane.Status.Registration.Phase = v1alpha1.RegistrationRetired }, false},
		"a removed label": {func(s *observedState) { s.source.Chain.Selected = nil }, false},
		"a new family":    {func(s *observedState) { s.source.Cluster.Value.Families = []string{"redis"} }, false},
	} {
		s := observedState{plane: &v1alpha1.ServiceDataPlane{}}
		s.plane.Spec.Families, s.source.Chain.Selected = []string{"postgresql"}, []string{"postgresql"}
		s.plane.Status.Registration = v1alpha1.Registration{Phase: v1alpha1.RegistrationActive, Grant: &v1alpha1.Incarnation{}}
		c.change(&s)
		if got := s.needsNoPreflight(); got != c.want {
			t.Errorf("with %s: got %t", name, got)
		}
	}
}
