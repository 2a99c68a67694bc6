package connector

import (
	"context"
	"net/url"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
)

func (s *session) runActions(ctx context.Context) error {
	type work struct {
		asked remote.Actions
		done  remote.ActionResults
	}
	due := map[types.UID]work{}
	s.locked(func() {
		for uid, i := range s.plane.instances {
			if i.intent.Actions != (remote.Actions{}) && i.intent.Binding == s.spec.Binding {
				due[uid] = work{i.intent.Actions, s.progressOf(uid).actionResults}
			}
		}
	})
	for uid, e := range due {
		done, err := s.runInstanceActions(ctx, uid, e.asked, e.done)
		if _, fatal := s.splitError(err); fatal != nil {
			return fatal
		}
		s.locked(func() {
			if i := s.plane.instances[uid]; i != nil && i.intent.Actions == e.asked {
				s.progressOf(uid).actionResults = done
				s.plane.refreshInstance(uid)
			}
		})
	}
	return nil
}

func (s *session) runInstanceActions(ctx context.Context, uid types.UID, asked remote.Actions, done remote.ActionResults) (remote.ActionResults, error) {
	release := asked.ReleaseBackupGuard.Namespace != "" && done.Guard == remote.BackupGuardHeld
	read := asked.FindNamespace != "" && done.Namespace == observed.Unreadable
	if !release && !read {
		return done, nil
	}
	err := s.verify(ctx)
	if err == nil && release {
		done.Guard, err = s.releaseBackupGuard(ctx, protocol.Ref{Kind: protocol.KindStatus, Instance: uid}, asked.ReleaseBackupGuard)
	}
	if err == nil && read {
		done.Namespace, err = s.findNamespace(ctx, asked.FindNamespace)
	}
	return done, err
}

func (s *session) findNamespace(ctx context.Context, name string) (observed.Presence, error) {
	namespace, err := s.client.get(ctx, namespacesPath+"/"+url.PathEscape(name))
	switch {
	case isAbsent(err, name), err == nil && namespace.Metadata.DeletionTimestamp != "":
		return observed.Absent, nil
	case err != nil:
		return observed.Unreadable, err
	case namespace.Metadata.Name != name:
		return observed.Unreadable, fail(remote.ReasonMalformedResponse)
	}
	return observed.Present, nil
}
