package registrar

import (
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestOnlyALiveAndLabelledPlaneIsPastTheGate(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*snapshot)
		want   bool
	}{
		"nothing":         {func(*snapshot) {}, true},
		"no plane":        {func(s *snapshot) { s.plane = nil }, false},
		"no grant":        {func(s *snapshot) { s.plane.Status.Registration.Grant = nil }, false},
		"revoking":        {func(s *snapshot) { s.plane.Status.Registration.Phase = v1alpha1.RegistrationRevoking }, false},
		"retired":         {func(s *snapshot) { s.plane.Status.Registration.Phase = v1alpha1.RegistrationRetired }, false},
		"a removed label": {func(s *snapshot) { s.source.Chain.Selected = nil }, false},
		"a new family":    {func(s *snapshot) { s.source.Cluster.Value.Families = []string{"redis"} }, false},
	} {
		s := snapshot{plane: &v1alpha1.ServiceDataPlane{}}
		s.plane.Spec.Families, s.source.Chain.Selected = []string{"postgresql"}, []string{"postgresql"}
		s.plane.Status.Registration = v1alpha1.Registration{Phase: v1alpha1.RegistrationActive, Grant: &v1alpha1.Incarnation{}}
		c.change(&s)
		if got := s.pastGate(); got != c.want {
			t.Errorf("with %s: got %t", name, got)
		}
	}
}
