package admission

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/admission"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// protectRegistration is the policy servicedataplane-registration-protection.
func (p *Plugin) protectRegistration(_ context.Context, w write) error {
	if !w.isTo("servicedataplanes") || w.byOperator {
		return nil
	}
	if err := p.planeWrite(w); err != nil {
		return fmt.Errorf("servicedataplane-registration-protection: %w", err)
	}
	return nil
}

func (p *Plugin) planeWrite(w write) error {
	var spec, oldSpec v1alpha1.ServiceDataPlaneSpec
	plane, old := versions[*v1alpha1.ServiceDataPlane](w)
	if plane != nil {
		spec = plane.Spec
	}
	if old != nil {
		oldSpec = old.Spec
	}

	switch {
	case plane != nil && (spec.DeclareLost != oldSpec.DeclareLost || spec.AbandonRemoteRelease != oldSpec.AbandonRemoteRelease):
		return p.operatorsOnly("change spec.declareLost or spec.abandonRemoteRelease")
	case w.byHub:
		return nil
	case !w.is(admission.Update):
		return p.operatorsOnly("create or delete a data plane")
	case !equality.Semantic.DeepEqual(spec, oldSpec):
		return errors.New("the spec of a data plane belongs to the registrar")
	default:
		return nil
	}
}
