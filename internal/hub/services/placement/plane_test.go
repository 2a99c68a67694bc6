package placement

import (
	"strings"
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestAPausedPlaneTakesOnlyScratchServices(t *testing.T) {
	for _, asked := range []v1alpha1.Placement{
		{ClusterRef: &v1alpha1.NameReference{Name: apitest.Cluster}}, {DataPlaneRef: &v1alpha1.NameReference{Name: apitest.Plane}}, {},
	} {
		for lifecycle, paused := range map[v1alpha1.PlaneLifecycle]bool{"": false, "Active": false, "Paused": true, "Draining": true} {
			in := placeable(t)
			in.Service.Spec.Placement, in.Planes[0].Spec.Lifecycle = asked, lifecycle
			_, refused := choosePlane(in, in.Catalog.Pinned())
			if (refused != nil) != paused || paused && !strings.Contains(refused.Message, "paused new services on cluster "+apitest.Cluster) {
				t.Errorf("%q, %+v: got %v", lifecycle, asked, refused)
			}
			in.Service.Spec.RestoreFrom = &v1alpha1.RestoreSource{Scratch: true}
			if _, refused := choosePlane(in, in.Catalog.Pinned()); refused != nil {
				t.Errorf("%q, %+v: a scratch service gets %v", lifecycle, asked, refused)
			}
		}
	}
}
