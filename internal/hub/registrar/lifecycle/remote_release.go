package lifecycle

import (
	"slices"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// startRelease starts the remote release, which removes the hub's objects from the cluster.
// A generation that never read the cluster's kube-system UID has written no objects there.
// It still has to remove those of an earlier generation whose remote release it superseded.
func (r *Record) startRelease(in Inputs) {
	inherited := r.RemoteRelease != nil && r.RemoteRelease.State == v1alpha1.RemoteReleaseSuperseded
	switch {
	case r.Binding != nil && (r.Binding.KubeSystemUID != "" || inherited):
		r.RemoteRelease = &v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleasePending, RemainingObjects: slices.Clone(in.Connection.Release.RemainingObjects)}
	case !inherited:
		r.RemoteRelease = &v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseReleased}
	}
}

func (r *Record) stepRelease(in Inputs) {
	if !r.ReleasePending() || r.Binding == nil {
		return
	}
	if r.Binding.KubeSystemUID == "" && in.Connection.State == ConnectionUp {
		r.Binding.KubeSystemUID = in.Connection.KubeSystemUID
	}
	progress := in.Connection.Release
	switch {
	case in.controlPlaneGone(*r) || in.anotherClusterAnswers(*r):
		r.RemoteRelease = &v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseIncarnationGone}
	case progress.State == v1alpha1.RemoteReleaseReleased || progress.State == v1alpha1.RemoteReleaseSuperseded:
		r.RemoteRelease = &v1alpha1.RemoteRelease{State: progress.State}
	case in.Requests.AbandonRelease != r.SpentAbandonment:
		r.RemoteRelease.State = v1alpha1.RemoteReleaseAbandoned
	case progress.State == v1alpha1.RemoteReleasePending:
		r.RemoteRelease.RemainingObjects = intersect(r.RemoteRelease.RemainingObjects, progress.RemainingObjects)
	}
}
