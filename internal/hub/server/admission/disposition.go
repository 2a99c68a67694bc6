package admission

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// protectDisposition is the policy servicedisposition-protection.
func (p *Plugin) protectDisposition(_ context.Context, w write) error {
	if !w.isTo("servicedispositions") {
		return nil
	}
	if err := p.dispositionWrite(w); err != nil {
		return fmt.Errorf("servicedisposition-protection: %w", err)
	}
	return nil
}

func (p *Plugin) dispositionWrite(w write) error {
	disposition, old := versions[*v1alpha1.ServiceDisposition](w)
	if disposition == nil || old == nil {
		if w.byHub {
			return nil
		}
		return errors.New("only the hub creates or deletes a disposition; to release what one holds, write its status.resolution")
	}

	same := equality.Semantic.DeepEqual
	withOldResolution := disposition.Status
	withOldResolution.Resolution = old.Status.Resolution
	if disposition.Status.Resolution != nil && old.Status.Resolution == nil {
		// The server drops this with a new resolution.
		withOldResolution.LastDeployment = old.Status.LastDeployment
	}
	switch {
	case !w.byOperator && !same(disposition.Status.Resolution, old.Status.Resolution):
		return p.operatorsOnly("write status.resolution")
	case !w.byHub && !same(disposition.Spec, old.Spec):
		return errors.New("the spec of a disposition is immutable")
	case !w.byHub && !same(withOldResolution, old.Status):
		return errors.New("only the hub sets the outcome; an operator writes status.resolution and nothing else")
	default:
		return nil
	}
}
