package registrar

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestEveryChangeToARegistrationIsConfirmedByUncachedReads(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*decision)
		want   bool
	}{
		"nothing":             {func(*decision) {}, false},
		"only a reason":       {func(d *decision) { d.record.Reason = v1alpha1.ReasonReinstated }, false},
		"a reinstatement":     {func(d *decision) { d.record.Phase = v1alpha1.RegistrationActive }, true},
		"a retirement":        {func(d *decision) { d.record.Phase = v1alpha1.RegistrationRetiringHeld }, true},
		"a new generation":    {func(d *decision) { d.record.Generation++ }, true},
		"a grant's phase":     {func(d *decision) { d.grants[0].Phase = v1alpha1.GrantRefused }, true},
		"a family label":      {func(d *decision) { d.labels = []string{"postgresql"} }, true},
		"the plane's removal": {func(d *decision) { d.remove = true }, true},
	} {
		pending := v1alpha1.ServiceDataPlaneGrantStatus{Phase: v1alpha1.GrantPending}
		s := observedState{
			plane:  &v1alpha1.ServiceDataPlane{},
			grants: []*v1alpha1.ServiceDataPlaneGrant{{ObjectMeta: metav1.ObjectMeta{UID: "new-grant"}, Status: pending}},
		}
		s.plane.Status.Registration = v1alpha1.Registration{Phase: v1alpha1.RegistrationRevoking, Generation: 1}
		d := decision{record: recordOf(s.plane), grants: []v1alpha1.ServiceDataPlaneGrantStatus{pending}}
		c.change(&d)
		if got := d.needsConfirmation(s); got != c.want {
			t.Errorf("with %s: got %t", name, got)
		}
	}
}
