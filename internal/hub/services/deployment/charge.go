package deployment

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Charge is the capacity that the deployment needs. Volumes that a replacement
// keeps come on top of the new ones, and a hibernated service needs only its volumes.
func Charge(spec Spec) v1alpha1.ServiceSize {
	size := *spec.Configuration.Size.DeepCopy()
	if spec.Replacement != nil && spec.Replacement.KeepVolumes {
		size.Storage.Add(spec.Configuration.Size.Storage)
	}
	if spec.Hibernated {
		size.CPU, size.Memory = resource.Quantity{}, resource.Quantity{}
	}
	return size
}

// WithinCharge reports whether the runner has seen the engine take no more than Charge.
func WithinCharge(spec Spec, runner protocol.InstanceStatus) bool {
	switch {
	case spec.Replacement != nil || runner.AppliedSequence < spec.Sequence || runner.Engine == nil:
		return false
	case spec.Hibernated:
		return runner.Engine.Stopped()
	default:
		return runner.Engine.Ready.OK
	}
}
