package connector

import (
	"context"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
)

// installed is an object that enrolment leaves in the cluster.
type installed struct{ title, name, path string }

// installedObjects lists the objects in the order of their removal. The trust bundle is first, because it
// shows which registration owns the runner-state guard.
func installedObjects() []installed {
	trust := trustRef.Name()
	objects := []installed{{"ConfigMap/" + protocol.Namespace + "/" + trust, trust, configMapsPath + "/" + trust}}
	for _, g := range slices.Backward(stateGuardObjects) {
		objects = append(objects, installed{g.Kind + "/" + g.Metadata.Name, g.Metadata.Name, g.path()})
	}
	return objects
}

// InstalledObjects lists all that a remote release removes, in the form of ReleaseProgress.Remaining.
func InstalledObjects() (titles []string) {
	for _, o := range installedObjects() {
		titles = append(titles, o.title)
	}
	return titles
}

func (s *session) releaseCluster(ctx context.Context) error {
	var state remote.ReleaseState
	s.locked(func() { state = s.remoteRelease.State })
	if state != remote.ReleasePending {
		return nil
	}
	if err := s.verify(ctx); err != nil {
		return err
	}
	objects := installedObjects()
	var refused, fatal error
	for len(objects) > 0 {
		if refused, fatal = s.splitError(s.remove(ctx, objects[0])); refused != nil || fatal != nil {
			break
		}
		objects = objects[1:]
	}
	if len(objects) == 0 {
		// A refusal is ignored, because the objects that it leaves behind have no effect.
		if _, fatal = splitRefusal(s.tidyBackupGuard(ctx)); fatal != nil {
			return fatal
		}
	}
	progress := remote.ReleaseProgress{Reason: ReasonOf(refused)}
	switch {
	case progress.Reason == remote.ReasonSuperseded || progress.Reason == remote.ReasonEnrolledElsewhere:
		progress = remote.ReleaseProgress{State: remote.ReleaseSuperseded}
	case len(objects) == 0:
		progress.State = remote.Released
	default:
		titles := InstalledObjects()
		progress.Remaining = titles[len(titles)-len(objects):]
	}
	s.update("", func() {
		s.remoteRelease = progress
		s.noteError("release", refused)
	})
	return fatal
}

// remove succeeds only once the object reads as absent: a finalizer can keep
// it after the delete was accepted.
func (s *session) remove(ctx context.Context, o installed) error {
	held, err := s.client.get(ctx, o.path)
	if isAbsent(err, o.name) {
		return nil
	} else if err != nil {
		return err
	}
	if o.name == trustRef.Name() {
		if err := s.mayReplaceTrust(held.Data.Payload); err != nil {
			return err
		}
	}
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &held.Metadata.ResourceVersion}}
	if err := s.client.send(ctx, http.MethodDelete, o.path, options); err != nil && !isAbsent(err, o.name) {
		return err
	}
	switch _, err = s.client.get(ctx, o.path); {
	case isAbsent(err, o.name):
		return nil
	case err == nil:
		return fail(remote.ReasonWriteRefused)
	default:
		return err
	}
}
