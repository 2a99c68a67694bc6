package services

import (
	"context"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// CanAwaitReadBack tells whether a new term would leave a service's placement alone.
func CanAwaitReadBack(c Config, s *v1alpha1.ManagedService, readBackDone bool) bool {
	r := &reconciler{Config: c}
	if readBackDone {
		r.readBacks.Store(s.Status.DataPlane, readBack{generation: c.Cache.Planes.Get("", s.Status.DataPlane).Status.Registration.Generation})
	}
	return r.canAwaitReadBack(keyOf(s))
}

// IsUrgent tells whether a service's placement would be queued with priority.
func IsUrgent(cache *controller.Cache, s *v1alpha1.ManagedService) bool {
	return (&reconciler{Config: Config{Cache: cache}}).isUrgent(keyOf(s))
}

// ReadsCached tells whether a reconcile would trust the caches, after one that has left the placement in that state.
func ReadsCached(c Config, last placement.State) bool {
	s := (&reconciler{Config: c}).newScope(keyOf(last.Service))
	s.lastSeen.Store(s.key, versionsOf(last))
	return s.readCachedRunning()
}

// NewLeaderReadsCached tells whether a term's first reconcile of a service would trust the caches.
func NewLeaderReadsCached(ctx context.Context, c Config, service *v1alpha1.ManagedService) bool {
	r := &reconciler{Config: c}
	r.seeCurrentVersions(ctx)
	s := r.newScope(keyOf(service))
	return s.readCachedRunning() || s.readCachedUnplaced()
}
