package signin

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/servicehub/servicehub/internal/client/console"
)

const (
	// sessionLifetime ends a session however often its token is refreshed.
	sessionLifetime = 12 * time.Hour
	// maxSessions bounds the memory. maxSessionsEach keeps one user from ending the sessions of the others.
	maxSessions, maxSessionsEach = 10_000, 10
)

var errSessionEnded = &console.Notice{Status: http.StatusUnauthorized, Title: "Your session has ended", Text: "Nothing was changed.",
	Fix: "To keep what you have typed, sign in again in another tab, and then reload this page.", Link: "Sign in again"}

// A session is a user's sign-in. Its tokens stay in this process, and the browser gets only its ID.
type session struct {
	id, subject string
	user        *console.User
	tokens      oauth2.TokenSource
	// lifetime is cancelled by end.
	lifetime context.Context
	end      context.CancelFunc
}

// Token returns the ID token as the bearer token, since that is what an API server verifies.
func (s *session) Token() (*oauth2.Token, error) {
	if s.lifetime.Err() != nil {
		return nil, errSessionEnded
	}
	token, err := s.tokens.Token()
	// A provider that is down may come back. One that refuses the refresh will not change its mind.
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	if errors.Is(err, errNoRefreshToken) || answered && refusal.Response.StatusCode < http.StatusInternalServerError {
		s.end()
		return nil, errSessionEnded
	}
	return token, err
}

type sessions struct {
	mu   sync.Mutex
	byID map[string]*session
	// bySubject lists each user's sessions, oldest first.
	bySubject map[string][]*session
}

func newSessions() *sessions {
	return &sessions{byID: map[string]*session{}, bySubject: map[string][]*session{}}
}

func newSession(subject string, tokens oauth2.TokenSource) *session {
	s := &session{id: rand.Text(), subject: subject, tokens: tokens}
	s.lifetime, s.end = context.WithTimeout(context.Background(), sessionLifetime)
	return s
}

// add keeps a session until it ends. It returns false if there are too many.
func (all *sessions) add(s *session) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	own := all.bySubject[s.subject]
	if len(own) > 0 {
		s.user.Share = own[0].user.Share
	}
	if len(own) >= maxSessionsEach {
		own[0].end()
		own = own[1:]
	} else if len(all.byID) >= maxSessions {
		return false
	}
	all.byID[s.id], all.bySubject[s.subject] = s, append(own, s)
	context.AfterFunc(s.lifetime, func() { all.remove(s) })
	return true
}

func (all *sessions) remove(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byID, s.id)
	if all.bySubject[s.subject] = slices.DeleteFunc(all.bySubject[s.subject], func(other *session) bool { return other == s }); len(all.bySubject[s.subject]) == 0 {
		delete(all.bySubject, s.subject)
	}
}

// find returns nil if there is no such session.
func (all *sessions) find(id string) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byID[id]
}
