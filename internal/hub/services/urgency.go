package services

import (
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/hub/controller"
)

// isUrgent is true while a user waits for the placement. It so passes the
// thousands that are queued after a failover, or when many clusters fail at once.
func (p *placer) isUrgent(k key) bool {
	service := p.Cache.Services.Get(k.Namespace, k.ID.Name)
	if service == nil || service.UID != k.ID.UID {
		return false
	}
	name := cache.MetaObjectToName(service).String()
	return service.Status.DataPlane == "" || service.Status.ObservedGeneration < service.Generation || service.DeletionTimestamp != nil ||
		len(p.Cache.Operations.By(controller.ByAwaitedService, name)) > 0 || len(p.Cache.Bindings.By(controller.ByAwaitedService, name)) > 0
}
