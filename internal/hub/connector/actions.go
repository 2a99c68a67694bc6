package connector

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/transport"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
)

// maxKeyBytes bounds each half of a recovery credential.
const maxKeyBytes = 1 << 10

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
	read := asked.ReadRecovery && done.Recovery == observed.Unreadable
	if !release && !read {
		return done, nil
	}
	err := s.verify(ctx)
	if err == nil && release {
		done.Guard, err = s.releaseBackupGuard(ctx, protocol.Ref{Kind: protocol.KindStatus, Instance: uid}, asked.ReleaseBackupGuard)
	}
	if err == nil && read {
		done.RecoveryKeys, done.Recovery, err = s.readRecovery(ctx, uid)
	}
	return done, err
}

// readRecovery impersonates the runner, so that the hub reads no Secret that the runner could not.
func (s *session) readRecovery(ctx context.Context, uid types.UID) (remote.BackupKeys, observed.Presence, error) {
	asRunner := *s.client
	asRunner.reader = transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: protocol.RunnerUser}, s.client.reader)
	var secret struct {
		Data struct {
			ID  []byte `json:"AWS_ACCESS_KEY_ID"`
			Key []byte `json:"AWS_SECRET_ACCESS_KEY"`
		} `json:"data"`
	}
	name := protocol.Ref{Kind: protocol.KindRecovery, Instance: uid}.Name()
	_, err := asRunner.call(ctx, http.MethodGet, secretsPath+"/"+name, nil, &secret, maxObjectBytes)
	id, key := secret.Data.ID, secret.Data.Key
	switch {
	case isAbsent(err, name), err == nil && (min(len(id), len(key)) == 0 || max(len(id), len(key)) > maxKeyBytes):
		return remote.BackupKeys{}, observed.Absent, nil
	case err != nil:
		return remote.BackupKeys{}, observed.Unreadable, err
	}
	return remote.BackupKeys{AccessKeyID: string(id), SecretAccessKey: string(key)}, observed.Present, nil
}
