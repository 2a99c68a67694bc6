package registrar

import (
	"context"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// errandsOn counts what still needs a plane's cluster after its registration has ended.
func (r *registrar) errandsOn(plane string) (count int) {
	for _, d := range r.Cache.Dispositions.By(controller.ByPlane, plane) {
		if d.Status.GuardReleaseDue() {
			count++
		}
		for _, o := range r.Cache.Operations.By(controller.ByService, string(d.Spec.Service.UID)) {
			if o.Namespace == d.Spec.Project.Name && o.ReadsSource() {
				count++
			}
		}
	}
	return count
}

func (r *registrar) watchRestores(ctx context.Context) {
	r.Cache.Operations.OnChange(ctx, func(o *v1alpha1.ServiceOperation) {
		if d := r.Cache.Dispositions.Get(r.HubNamespace, disposition.Name(o.Spec.ServiceUID)); d != nil && o.Spec.Restore != nil {
			r.visitPlane(d.Spec.DataPlane)
		}
	})
}
