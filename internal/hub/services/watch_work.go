package services

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// watchWork sends bindings, operations and backups to the worker that holds their service's placement.
func (p *placer) watchWork(ctx context.Context) {
	p.Cache.Bindings.OnChange(ctx, p.wakeBinding)
	p.Cache.Operations.OnChange(ctx, func(o *v1alpha1.ServiceOperation) { p.wake(o.Namespace, o.Spec.ServiceRef.Name, o.Spec.ServiceUID) })
	p.Cache.Backups.OnChange(ctx, func(b *v1alpha1.ServiceBackup) { p.wake(b.Namespace, b.Spec.ServiceRef.Name, b.Spec.ServiceUID) })
	p.Cache.Services.OnChange(ctx, func(s *v1alpha1.ManagedService) {
		if source := s.Spec.RestoreFrom; source != nil {
			p.loop.Add(key{s.Namespace, source.Service})
		}
		for _, b := range p.Cache.Bindings.By(controller.ByNamespace, s.Namespace) {
			if b.Spec.ServiceRef.Name == s.Name {
				p.wakeBinding(b)
			}
		}
	})

	// A placement that holds nothing any more may still have errands, and backups whose cluster can go.
	p.Connector.Subscribe(func(change remote.Change) {
		if d := p.Cache.Dispositions.Get(p.HubNamespace, disposition.Name(change.Instance)); d != nil && !d.Status.Held() {
			p.loop.Add(key{d.Spec.Project.Name, d.Spec.Service})
		}
	})
	p.Management.OnChange(ctx, p.wakeBackedUp)
	p.Cache.Planes.OnChange(ctx, func(plane *v1alpha1.ServiceDataPlane) {
		if p.Cache.Planes.Get("", plane.Name) == nil {
			p.wakeBackedUp(plane.Spec.Source.Namespace)
		}
	})
}

func (p *placer) wake(namespace, service string, uid types.UID) {
	p.loop.Add(key{namespace, v1alpha1.Incarnation{Name: service, UID: uid}})
}

// wakeBinding uses the empty UID for a binding that has no service to be pinned to.
func (p *placer) wakeBinding(b *v1alpha1.ServiceBinding) {
	var current types.UID
	if service := p.Cache.Services.Get(b.Namespace, b.Spec.ServiceRef.Name); service != nil {
		current = service.UID
	}
	p.wake(b.Namespace, b.Spec.ServiceRef.Name, pinOf(b, current))
}

func (p *placer) wakeBackedUp(namespace string) {
	for _, d := range p.Cache.Dispositions.By(controller.ByProject, namespace) {
		if !d.Status.Held() && len(p.Cache.Backups.By(controller.ByService, string(d.Spec.Service.UID))) > 0 {
			p.loop.Add(key{namespace, d.Spec.Service})
		}
	}
}
