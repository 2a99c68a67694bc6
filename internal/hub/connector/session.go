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
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/program/panics"
	"github.com/servicehub/servicehub/internal/protocol"
)

const namespacesPath = "/api/v1/namespaces"

// errKeysChanged ends a session, because its keys decided which of the mirrored
// instructions count as the hub's own.
var errKeysChanged = errors.New("the signing keys changed")

// session is one connection to the cluster, from the first request to the first failure.
type session struct {
	*link
	client *client
	keys   signing.Keys

	// verified is true once the current pass has checked the cluster's identity.
	verified bool
	// incomplete is true when the current pass leaves something to retry.
	incomplete bool
	// polls counts the slow polls so far.
	polls int
	// silence runs while there is a watch, and each event starts it anew.
	silence *time.Timer
	// intactGuards has, by path, the last answer that showed a guard object as it should be.
	intactGuards map[string]fingerprint
	// admission is the signed backup admission. Nothing in it changes during a session.
	admission string
}

func runSession(ctx context.Context, l *link, probation bool) (err error) {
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
	s := &session{link: l, client: c, keys: keys, intactGuards: map[string]fingerprint{}, silence: time.NewTimer(time.Hour)}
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
	err = s.loop(ctx, keysChanged, probation)
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func (s *session) bound() bool { return s.spec.Binding.KubeSystemUID != "" }
func (s *session) manages() bool {
	return s.spec.Mode == remote.Manage && s.bound() && s.keys.Active != nil
}

// restartSilence allows a little more than the time between heartbeats. For as
// long as those arrive, they show at no cost that the connection works.
func (s *session) restartSilence() { s.silence.Reset(s.options.PollInterval * 5 / 4) }

// loop makes a pass whenever something changed, a retry is due, or at the slow
// poll. On probation the connection is not called healthy before the first poll,
// so that a cluster that floods every new watch has one steady condition.
func (s *session) loop(ctx context.Context, keysChanged <-chan struct{}, probation bool) error {
	poll := time.NewTicker(s.options.PollInterval)
	defer poll.Stop()
	pace := rate.NewLimiter(passesPerSecond, passBurst)
	retry := backoff{limit: s.options.PollInterval}
	for thorough := true; ; s.verified = false {
		s.incomplete = false
		if err := s.pass(ctx, thorough); err != nil {
			return err
		}
		if !probation {
			s.setConnection(nil)
		}
		var again <-chan time.Time
		if s.incomplete {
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
			thorough = false
		case <-again:
			thorough = false
		case <-s.silence.C:
			s.restartSilence()
			thorough, s.verified = false, false
			if err := s.verify(ctx); err != nil {
				return err
			}
		case <-poll.C:
			thorough, probation = true, false
			s.polls++
		}
		if err := pace.Wait(ctx); err != nil {
			return err
		}
	}
}

// pass does whatever is due. A thorough one also repeats the reads that no
// watch covers.
func (s *session) pass(ctx context.Context, thorough bool) error {
	var err error
	switch {
	case s.manages():
		err = s.manage(ctx, thorough)
	case s.spec.Mode == remote.Release && s.bound():
		err = s.releaseCluster(ctx)
	case s.spec.Mode == remote.Manage && thorough:
		err = s.verify(ctx)
	}
	if err != nil || !s.bound() {
		return err
	}
	if err := s.runActions(ctx); err != nil {
		return err
	}
	return s.readNamespaces(ctx, thorough)
}

// verify checks once per pass that the bound cluster is the one that answers.
// Every step calls it before its first request, since the transport may have
// dialled again since the last pass.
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

// settle sorts the result of a step: a refusal is returned for the record and
// retried later, and a fatal error ends the session.
func (s *session) settle(err error) (refused, fatal error) {
	refused, fatal = refusal(err)
	s.incomplete = s.incomplete || ReasonOf(refused) == remote.ReasonWriteRefused
	return refused, fatal
}

func (s *session) readNamespaces(ctx context.Context, thorough bool) error {
	type check struct {
		uid      types.UID
		name     string
		progress *progress
		read     int
	}
	var due []check
	s.locked(func() {
		for uid, i := range s.plane.instances {
			if i.intent.VerifyNamespace == "" || i.intent.Binding != s.spec.Binding {
				continue
			}
			if p := s.progressOf(uid); thorough || p.namespace == observed.Unreadable {
				due = append(due, check{uid, i.intent.VerifyNamespace, p, p.read})
			}
		}
	})
	for _, c := range due {
		presence, err := s.readNamespace(ctx, c.name)
		if _, fatal := s.settle(err); fatal != nil {
			return fatal
		}
		s.locked(func() {
			if c.progress.read == c.read {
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
		// Capacity is released on this answer, so make sure again who gave it.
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
