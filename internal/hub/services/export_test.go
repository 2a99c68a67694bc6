package services

import (
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// CanAwaitReadBack tells whether a new term would leave a service's placement alone.
func CanAwaitReadBack(c Config, s *v1alpha1.ManagedService, readBackDone bool) bool {
	p := &placer{Config: c}
	if readBackDone {
		p.readBacks.Store(s.Status.DataPlane, readBack{generation: c.Cache.Planes.Get("", s.Status.DataPlane).Status.Registration.Generation})
	}
	return p.canAwaitReadBack(keyOf(s))
}

// IsUrgent tells which lane a service's placement would join.
func IsUrgent(cache *controller.Cache, s *v1alpha1.ManagedService) bool {
	return (&placer{Config: Config{Cache: cache}}).isUrgent(keyOf(s))
}
