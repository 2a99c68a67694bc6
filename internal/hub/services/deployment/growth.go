package deployment

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// How full a volume is, in percent, when it grows by itself, when the service warns, and when it counts as full.
// The last leaves room for the file system's own overhead, which the runner cannot see.
const (
	GrowPercent    = 75
	FillingPercent = 80
	FullPercent    = 90
)

const gibibyte = 1 << 30

// Growth returns the size that spec.storage.autoGrow calls for now, or nil. Volumes grow by half, to a whole Gi.
func Growth(current Spec, service v1alpha1.ManagedServiceSpec, engine *protocol.Engine) *resource.Quantity {
	if service.Storage == nil || service.Storage.AutoGrow == nil || engine == nil {
		return nil
	}
	size := current.Configuration.Size.Storage
	filling := engine.UsedPercent >= GrowPercent || engine.Ready.Reason == protocol.ReasonDiskFull
	// A driver may have made the volumes larger than was asked.
	has, limit := engine.StorageBytes, service.Storage.AutoGrow.MaxSize.Value()
	if stillGrowing := has < size.Value(); !filling || stillGrowing || has >= limit {
		return nil
	}
	return resource.NewQuantity(min(limit, (has+has/2+gibibyte-1)/gibibyte*gibibyte), resource.BinarySI)
}
