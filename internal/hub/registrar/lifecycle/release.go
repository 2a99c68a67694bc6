package lifecycle

import (
	"slices"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// startRelease begins to remove the hub's objects. A generation that never
// identified its cluster wrote none there, but may have inherited some.
func (r *Record) startRelease(w World) {
	inherited := r.RemoteRelease != nil && r.RemoteRelease.State == v1alpha1.RemoteReleaseSuperseded
	switch {
	case r.Binding != nil && (r.Binding.KubeSystemUID != "" || inherited):
		r.RemoteRelease = &v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleasePending, RemainingObjects: slices.Clone(w.Link.Release.RemainingObjects)}
	case !inherited:
		r.RemoteRelease = &v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseReleased}
	}
}

func (r *Record) stepRelease(w World) {
	if !r.ReleasePending() || r.Binding == nil {
		return
	}
	if r.Binding.KubeSystemUID == "" && w.Link.State == LinkUp {
		r.Binding.KubeSystemUID = w.Link.KubeSystemUID
	}
	progress := w.Link.Release
	switch {
	case w.controlPlaneGone(*r) || w.anotherClusterAnswers(*r):
		r.RemoteRelease = &v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseIncarnationGone}
	case progress.State == v1alpha1.RemoteReleaseReleased || progress.State == v1alpha1.RemoteReleaseSuperseded:
		r.RemoteRelease = &v1alpha1.RemoteRelease{State: progress.State}
	case w.Orders.AbandonRelease != r.SpentAbandonment:
		r.RemoteRelease.State = v1alpha1.RemoteReleaseAbandoned
	case progress.State == v1alpha1.RemoteReleasePending:
		r.RemoteRelease.RemainingObjects = intersect(r.RemoteRelease.RemainingObjects, progress.RemainingObjects)
	}
}
