// Package signin admits the users of a shared console, by OpenID Connect with PKCE.
// It has no rights of its own: each request to the API server carries the user's ID token.
package signin

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/client/console"
)

const (
	callbackPath, signOutPath = "/callback", "/sign-out"

	sessionCookie = "servicehub-session"
	// attemptCookie starts the name of the cookie of one attempt to sign in. Each tab has its own.
	attemptCookie   = "servicehub-sign-in-"
	attemptLifetime = 10 * time.Minute
)

// Config names the provider, the console's address and the API server.
type Config struct {
	Issuer, ClientID string
	// ClientSecret is empty for a public client.
	ClientSecret string
	// Scopes are asked for beside openid.
	Scopes []string
	// Provider is the client for the requests to the issuer.
	Provider *http.Client
	// URL is the console's address, without a path.
	URL *url.URL
	// APIServer has the address and the authority. Its credentials are not used.
	APIServer *rest.Config
}

// Gate is a console.Gate.
type Gate struct {
	config   Config
	oauth    oauth2.Config
	verifier *oidc.IDTokenVerifier
	sessions *sessions
}

// New reads the issuer's discovery document.
func New(ctx context.Context, config Config) (*Gate, error) {
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, config.Provider), config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("cannot discover the issuer %s: %w", config.Issuer, err)
	}
	return &Gate{config: config, verifier: provider.Verifier(&oidc.Config{ClientID: config.ClientID}), sessions: newSessions(), oauth: oauth2.Config{
		ClientID: config.ClientID, ClientSecret: config.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: config.URL.JoinPath(callbackPath).String(), Scopes: append([]string{oidc.ScopeOpenID}, config.Scopes...),
	}}, nil
}

// Admit sends a visitor without a session to the provider.
func (g *Gate) Admit(w http.ResponseWriter, r *http.Request) (*console.User, *console.Notice) {
	s := g.sessionOf(r)
	switch {
	case r.URL.Path == callbackPath:
		return nil, g.finish(w, r)
	case r.URL.Path == signOutPath && r.Method == http.MethodPost:
		if s != nil {
			s.end()
		}
		g.setCookie(w, sessionCookie, "", -time.Second)
		return nil, &console.Notice{Title: "You are signed out", Text: "Your session at the identity provider may still be open.", Link: "Sign in again"}
	case s != nil:
		if _, err := s.Token(); err == nil {
			return s.user, nil
		}
	}
	// A redirect would lose a form's input, and an event stream cannot follow one to another site.
	if r.Method != http.MethodGet || !strings.Contains(r.Header.Get("Accept"), "text/html") {
		return nil, errSessionEnded
	}
	g.begin(w, r)
	return nil, nil
}

func (g *Gate) sessionOf(r *http.Request) *session {
	cookie, err := r.Cookie(g.cookieName(sessionCookie))
	if err != nil {
		return nil
	}
	return g.sessions.find(cookie.Value)
}

// begin keeps the attempt's secrets in a cookie, so that a visitor who never signs in costs no memory.
func (g *Gate) begin(w http.ResponseWriter, r *http.Request) {
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	g.setCookie(w, attemptCookie+state, url.Values{"nonce": {nonce}, "verifier": {verifier}, "page": {r.URL.RequestURI()}}.Encode(), attemptLifetime)
	http.Redirect(w, r, g.oauth.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), http.StatusSeeOther)
}

// finish returns nil once it has started a session.
func (g *Gate) finish(w http.ResponseWriter, r *http.Request) *console.Notice {
	failed := func(text string) *console.Notice {
		return &console.Notice{Status: http.StatusForbidden, Title: "You could not be signed in", Text: text, Link: "Try again"}
	}
	query := r.URL.Query()
	cookie, err := r.Cookie(g.cookieName(attemptCookie + query.Get("state")))
	if err != nil {
		return failed("This sign-in was not started in this browser, or it has taken too long.")
	}
	g.setCookie(w, attemptCookie+query.Get("state"), "", -time.Second)
	attempt, _ := url.ParseQuery(cookie.Value) // A damaged cookie fails the exchange.
	if query.Has("error") {
		return failed("The identity provider answered: " + query.Get("error") + " " + query.Get("error_description"))
	}
	s, err := g.exchange(r.Context(), query.Get("code"), attempt)
	if err != nil {
		klog.InfoS("A sign-in has failed", "err", err)
		return failed("The identity provider's answer was not valid. The console's log says why.")
	}
	if _, err := s.user.Name(r.Context()); apierrors.IsUnauthorized(err) {
		s.end()
		return failed("The management cluster does not accept the provider's token. An operator must make it trust this issuer, with the audience " + g.config.ClientID + ".")
	}
	if !g.sessions.add(s) {
		s.end()
		return failed("The console has too many sessions. Try again later.")
	}
	g.setCookie(w, sessionCookie, s.id, sessionLifetime)
	// With the console's own address before it, no value of the page leads to another site.
	http.Redirect(w, r, g.config.URL.String()+"/"+strings.TrimLeft(attempt.Get("page"), "/"), http.StatusSeeOther)
	return nil
}

func (g *Gate) exchange(ctx context.Context, code string, attempt url.Values) (*session, error) {
	granted, err := g.oauth.Exchange(oidc.ClientContext(ctx, g.config.Provider), code, oauth2.VerifierOption(attempt.Get("verifier")))
	if err != nil {
		return nil, err
	}
	bearer, claims, err := g.idToken(ctx, granted)
	if err != nil {
		return nil, err
	} else if claims.Nonce == "" || subtle.ConstantTimeCompare([]byte(claims.Nonce), []byte(attempt.Get("nonce"))) != 1 {
		return nil, errors.New("the ID token has another nonce")
	}

	refresher := &refresher{gate: g, subject: claims.Subject, refreshToken: granted.RefreshToken}
	s := newSession(claims.Subject, oauth2.ReuseTokenSource(bearer, refresher))
	config := rest.AnonymousClientConfig(g.config.APIServer)
	config.Wrap(func(base http.RoundTripper) http.RoundTripper { return &oauth2.Transport{Source: s, Base: base} })
	if s.user, err = console.NewUser(config); err != nil {
		s.end()
		return nil, err
	}
	s.user.SignedOut = s.lifetime.Done()
	return s, nil
}

// idToken verifies the ID token in a provider's answer, and returns it as a bearer token.
func (g *Gate) idToken(ctx context.Context, granted *oauth2.Token) (*oauth2.Token, *oidc.IDToken, error) {
	raw, _ := granted.Extra("id_token").(string)
	claims, err := g.verifier.Verify(ctx, raw)
	if err != nil {
		return nil, nil, err
	}
	return &oauth2.Token{AccessToken: raw, Expiry: claims.Expiry}, claims, nil
}

// A refresher gets a session's next ID token. Its ReuseTokenSource calls it one request at a time.
type refresher struct {
	gate                  *Gate
	subject, refreshToken string
}

var errNoRefreshToken = errors.New("the provider has given no refresh token")

func (r *refresher) Token() (*oauth2.Token, error) {
	if r.refreshToken == "" {
		return nil, errNoRefreshToken
	}
	ctx := oidc.ClientContext(context.Background(), r.gate.config.Provider)
	granted, err := r.gate.oauth.TokenSource(ctx, &oauth2.Token{RefreshToken: r.refreshToken}).Token()
	if err != nil {
		return nil, err
	}
	r.refreshToken = granted.RefreshToken
	bearer, claims, err := r.gate.idToken(ctx, granted)
	if err == nil && claims.Subject != r.subject {
		return nil, errors.New("the refreshed ID token is another user's")
	}
	return bearer, err
}

// cookieName has the prefix that keeps a neighbouring host from setting the cookie. Browsers allow that only with HTTPS.
func (g *Gate) cookieName(name string) string {
	if g.config.URL.Scheme == "https" {
		return "__Host-" + name
	}
	return name
}

// setCookie removes the cookie if its lifetime is negative.
func (g *Gate) setCookie(w http.ResponseWriter, name, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: g.cookieName(name), Value: value, Path: "/", MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, Secure: g.config.URL.Scheme == "https", SameSite: http.SameSiteLaxMode,
	})
}
