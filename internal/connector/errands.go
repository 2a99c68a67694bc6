package connector

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/transport"

	"github.com/servicehub/servicehub/internal/observed"
	"github.com/servicehub/servicehub/internal/protocol"
)

// maxKeyBytes bounds each half of a recovery credential.
const maxKeyBytes = 1 << 10

// Errands are what the hub does for an instance itself. They run in every mode,
// under the intent's binding, and each is retried until it has an answer.
type Errands struct {
	// ReleaseGuard lifts the backup guard from a namespace, if it names one.
	ReleaseGuard GuardRelease
	// ReadRecovery reads the instance's recovery credential.
	ReadRecovery bool
}

// GuardRelease asks for a namespace to become deletable.
type GuardRelease struct {
	Namespace string
	// NeedsFence leaves the guard in place unless the cluster still holds the instance's fence.
	NeedsFence bool
}

// GuardState is the answer to a GuardRelease.
type GuardState int

const (
	// GuardHeld means that there is no answer yet.
	GuardHeld GuardState = iota
	// GuardLifted means that the namespace has lost the guard's label, or is gone.
	GuardLifted
	// GuardFenceMissing means that the guard was left, because the fence is gone.
	GuardFenceMissing
)

// ErrandResults answer the current Errands.
type ErrandResults struct {
	Guard GuardState
	// RecoveryKeys is set when Recovery is Present. It is held in memory only.
	Recovery     observed.Presence
	RecoveryKeys BackupKeys
}

func (s *session) runErrands(ctx context.Context) error {
	type errand struct {
		asked Errands
		done  ErrandResults
	}
	due := map[types.UID]errand{}
	s.locked(func() {
		for uid, i := range s.plane.instances {
			if i.intent.Errands != (Errands{}) && i.intent.Binding == s.spec.Binding {
				due[uid] = errand{i.intent.Errands, s.progressOf(uid).errands}
			}
		}
	})
	for uid, e := range due {
		done, err := s.runErrand(ctx, uid, e.asked, e.done)
		if _, fatal := s.settle(err); fatal != nil {
			return fatal
		}
		s.locked(func() {
			if i := s.plane.instances[uid]; i != nil && i.intent.Errands == e.asked {
				s.progressOf(uid).errands = done
				s.plane.refreshInstance(uid)
			}
		})
	}
	return nil
}

func (s *session) runErrand(ctx context.Context, uid types.UID, asked Errands, done ErrandResults) (ErrandResults, error) {
	release, read := asked.ReleaseGuard.Namespace != "" && done.Guard == GuardHeld, asked.ReadRecovery && done.Recovery == observed.Unreadable
	if !release && !read {
		return done, nil
	}
	err := s.verify(ctx)
	if err == nil && release {
		done.Guard, err = s.liftGuard(ctx, protocol.Ref{Kind: protocol.KindStatus, Instance: uid}, asked.ReleaseGuard)
	}
	if err == nil && read {
		done.RecoveryKeys, done.Recovery, err = s.readRecovery(ctx, uid)
	}
	return done, err
}

// readRecovery acts as the runner, so the hub takes no Secret that the runner could not read.
func (s *session) readRecovery(ctx context.Context, uid types.UID) (BackupKeys, observed.Presence, error) {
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
		return BackupKeys{}, observed.Absent, nil
	case err != nil:
		return BackupKeys{}, observed.Unreadable, err
	}
	return BackupKeys{AccessKeyID: string(id), SecretAccessKey: string(key)}, observed.Present, nil
}
