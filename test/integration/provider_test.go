package integration

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/servicehub/servicehub/internal/sandbox/pki"
)

const providerClient = "console"

// provider is an OpenID Connect provider on loopback, with one public client. It demands
// PKCE and the exact redirect URI, and takes each code and each refresh token once.
type provider struct {
	*httptest.Server
	authority *pki.Authority
	caFile    string
	key       *rsa.PrivateKey

	mu          sync.Mutex
	redirectURI string
	// next is who signs in at the next visit.
	next account
	// grants are the unused codes and refresh tokens.
	grants    map[string]providerGrant
	refreshes int
}

type account struct {
	name     string
	groups   []string
	lifetime time.Duration
	// nonce, if set, takes the place of the one that the client sent.
	nonce string
	// noRefresh revokes the refresh token at once.
	noRefresh bool
}

type providerGrant struct {
	account
	// challenge is empty for a refresh token.
	challenge string
}

func newProvider(t *testing.T) *provider {
	p := &provider{grants: map[string]providerGrant{}}
	var err error
	p.key, err = rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	base := filepath.Join(t.TempDir(), "ca")
	p.authority, err = pki.OpenAuthority(base, "provider")
	check(t, err)
	p.caFile = base + ".crt"

	routes := http.NewServeMux()
	routes.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]any{"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
			"jwks_uri": p.URL + "/keys", "id_token_signing_alg_values_supported": []string{"RS256"}})
	})
	routes.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		encode := base64.RawURLEncoding.EncodeToString
		writeJSON(w, http.StatusOK, map[string]any{"keys": []map[string]string{{"kty": "RSA", "alg": "RS256", "n": encode(p.key.N.Bytes()), "e": encode(big.NewInt(int64(p.key.E)).Bytes())}}})
	})
	routes.HandleFunc("GET /authorize", p.authorize)
	routes.HandleFunc("POST /token", p.token)
	p.Server = httptest.NewUnstartedServer(routes)
	p.TLS, err = p.authority.ServerConfig("127.0.0.1")
	check(t, err)
	p.StartTLS()
	t.Cleanup(p.Close)
	return p
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client reports what it does not get.
}

// locked runs a test's reads and changes of the provider.
func (p *provider) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *provider) authorize(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := r.URL.Query()
	if q.Get("client_id") != providerClient || q.Get("redirect_uri") != p.redirectURI || q.Get("response_type") != "code" ||
		q.Get("code_challenge_method") != "S256" || q.Get("code_challenge") == "" || !strings.Contains(q.Get("scope"), "openid") {
		http.Error(w, "invalid_request", http.StatusBadRequest)
		return
	}
	code, grant := rand.Text(), providerGrant{p.next, q.Get("code_challenge")}
	if grant.nonce == "" {
		grant.nonce = q.Get("nonce")
	}
	p.grants[code] = grant
	http.Redirect(w, r, p.redirectURI+"?"+url.Values{"code": {code}, "state": {q.Get("state")}}.Encode(), http.StatusFound)
}

func (p *provider) token(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A public client names itself in the body.
	if r.PostFormValue("client_id") != providerClient {
		writeJSON(w, http.StatusUnauthorized, map[string]string{"error": "invalid_client"})
		return
	}
	secret := r.PostFormValue("code") + r.PostFormValue("refresh_token")
	grant, valid := p.grants[secret]
	delete(p.grants, secret)
	if r.PostFormValue("grant_type") == "refresh_token" {
		valid, grant.nonce = valid && grant.challenge == "" && !grant.noRefresh, ""
		p.refreshes++
	} else {
		valid = valid && r.PostFormValue("redirect_uri") == p.redirectURI && oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) == grant.challenge
	}
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"iss": p.URL, "aud": providerClient, "sub": grant.name, "groups": grant.groups, "nonce": grant.nonce, "exp": time.Now().Add(grant.lifetime).Unix(),
	}).SignedString(p.key)
	if !valid || err != nil {
		writeJSON(w, http.StatusBadRequest, map[string]string{"error": "invalid_grant"})
		return
	}
	refresh := rand.Text()
	// A refreshed token lives long, so a test waits for one expiry only.
	grant.lifetime = time.Hour
	p.grants[refresh] = providerGrant{account: grant.account}
	writeJSON(w, http.StatusOK, map[string]string{"token_type": "Bearer", "access_token": "of no use to the API server", "id_token": signed, "refresh_token": refresh})
}
