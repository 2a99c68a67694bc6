package connector

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/connector/signing"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/program/panics"
	"github.com/servicehub/servicehub/internal/protocol"
)

const namespacesPath = "/api/v1/namespaces"

// errKeysChanged ends a session, because the cached instructions were verified with the old keys.
var errKeysChanged = errors.New("the signing keys changed")

// session is one connection to the cluster, from the first request to the first failure.
type session struct {
	*link
	client *client
	keys   signing.Keys

	// verified is true once the current reconcile has checked the cluster's identity.
	verified bool
	// needsRetry is true when the current reconcile has left work undone.
	needsRetry bool
	// polls counts the slow polls so far.
	polls int
	// silence fires when the watch has delivered no event for a while.
	silence *time.Timer
	// intactPolicies holds, by path, the fingerprint of the last response that matched the wanted object.
	intactPolicies map[string]fingerprint
	// signedBackupAdmission is cached, since none of its inputs changes during a session.
	signedBackupAdmission string
}

func runSession(ctx context.Context, l *link, afterAbuse bool) (err error) {
	defer panics.Recover(&err)
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	keys, keysChanged := l.plane.manager.keyring.Current()
	c, err := newClient(ctx, l.spec, l.options.RequestTimeout, l.noteWarning)
	if err != nil {
		return err
	}
	s := &session{link: l, client: c, keys: keys, intactPolicies: map[string]fingerprint{}, silence: time.NewTimer(time.Hour)}
	s.silence.Stop()
	defer s.silence.Stop()
	if err := s.verify(ctx); err != nil {
		return err
	}
	l.locked(func() {
		for _, p := range l.progress {
			p.signed = fingerprint{}
		}
	})
	if s.manages() {
		events, err := s.listAndWatch(ctx)
		if err != nil {
			return err
		}
		s.restartSilence()
		watching.Go(func() { end(s.follow(events)) })
	}
	err = s.loop(ctx, keysChanged, afterAbuse)
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func (s *session) bound() bool { return s.spec.Binding.KubeSystemUID != "" }
func (s *session) manages() bool {
	return s.spec.Mode == remote.Manage && s.bound() && s.keys.Active != nil
}

// restartSilence waits a little longer than the time between heartbeats. While heartbeats arrive, they
// prove that the connection works, and no request is needed.
func (s *session) restartSilence() { s.silence.Reset(s.options.PollInterval * 5 / 4) }

// loop reconciles after each change, retry delay and poll. If the last session ended in abuse, the
// connection counts as healthy only from the first poll on. Otherwise a cluster that floods every new
// watch would make its condition flap.
func (s *session) loop(ctx context.Context, keysChanged <-chan struct{}, afterAbuse bool) error {
	poll := time.NewTicker(s.options.PollInterval)
	defer poll.Stop()
	pace := rate.NewLimiter(reconcilesPerSecond, reconcileBurst)
	retry := backoff{limit: s.options.PollInterval}
	for resync := true; ; s.verified = false {
		s.needsRetry = false
		if err := s.reconcile(ctx, resync); err != nil {
			return err
		}
		if !afterAbuse {
			s.setConnection(nil)
		}
		var again <-chan time.Time
		if s.needsRetry {
			again = time.After(retry.next())
		} else {
			retry.reset()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-keysChanged:
			return errKeysChanged
		case <-s.woken:
			resync = false
		case <-again:
			resync = false
		case <-s.silence.C:
			s.restartSilence()
			resync, s.verified = false, false
			if err := s.verify(ctx); err != nil {
				return err
			}
		case <-poll.C:
			resync, afterAbuse = true, false
			s.polls++
		}
		if err := pace.Wait(ctx); err != nil {
			return err
		}
	}
}

// reconcile does the work of the plane's mode. A resync also repeats the reads that no watch covers.
func (s *session) reconcile(ctx context.Context, resync bool) error {
	var err error
	switch {
	case s.manages():
		err = s.manage(ctx, resync)
	case s.spec.Mode == remote.Release && s.bound():
		err = s.releaseCluster(ctx)
	case s.spec.Mode == remote.Manage && resync:
		err = s.verify(ctx)
	}
	if err != nil || !s.bound() {
		return err
	}
	if err := s.runActions(ctx); err != nil {
		return err
	}
	return s.readNamespaces(ctx, resync)
}

// verify checks, once per reconcile, that the cluster that answers is the bound one. Every step calls it
// before its first request, since the transport may have reconnected in between.
func (s *session) verify(ctx context.Context) error {
	if s.verified {
		return nil
	}
	namespace, err := s.client.get(ctx, namespacesPath+"/kube-system")
	if err != nil {
		return err
	}
	uid := types.UID(namespace.Metadata.UID)
	if !protocol.IsUID(uid) {
		return fail(remote.ReasonMalformedResponse)
	}
	s.locked(func() { s.kubeSystemUID = uid })
	if s.bound() && uid != s.spec.Binding.KubeSystemUID {
		return fail(remote.ReasonClusterMismatch)
	}
	s.verified = true
	return nil
}

// splitError is splitRefusal, and also schedules a retry of a refused write. A fatal error ends the
// session.
func (s *session) splitError(err error) (refused, fatal error) {
	refused, fatal = splitRefusal(err)
	s.needsRetry = s.needsRetry || ReasonOf(refused) == remote.ReasonWriteRefused
	return refused, fatal
}

func (s *session) readNamespaces(ctx context.Context, resync bool) error {
	type check struct {
		uid           types.UID
		name          string
		progress      *progress
		invalidations int
	}
	var due []check
	s.locked(func() {
		for uid, i := range s.plane.instances {
			if i.intent.VerifyNamespace == "" || i.intent.Binding != s.spec.Binding {
				continue
			}
			if p := s.progressOf(uid); resync || p.namespace == observed.Unreadable {
				due = append(due, check{uid, i.intent.VerifyNamespace, p, p.invalidations})
			}
		}
	})
	for _, c := range due {
		presence, err := s.readNamespace(ctx, c.name)
		if _, fatal := s.splitError(err); fatal != nil {
			return fatal
		}
		s.locked(func() {
			if c.progress.invalidations == c.invalidations {
				c.progress.namespace = presence
				s.plane.refreshInstance(c.uid)
			}
		})
	}
	return nil
}

func (s *session) readNamespace(ctx context.Context, name string) (observed.Presence, error) {
	if err := s.verify(ctx); err != nil {
		return observed.Unreadable, err
	}
	namespace, err := s.client.get(ctx, namespacesPath+"/"+url.PathEscape(name))
	switch {
	case isAbsent(err, name):
		// A reservation is released on this answer, so check the cluster's identity once more.
		s.verified = false
		if err := s.verify(ctx); err != nil {
			return observed.Unreadable, err
		}
		return observed.Absent, nil
	case err != nil:
		return observed.Unreadable, err
	case namespace.Metadata.Name != name:
		return observed.Unreadable, fail(remote.ReasonMalformedResponse)
	}
	return observed.Present, nil
}
