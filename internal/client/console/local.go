package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

const (
	tokenParameter = "token"
	launchCookie   = "servicehub-launch"
)

// Local is a console on loopback, for the user of a kubeconfig.
type Local struct {
	listener net.Listener
	handler  http.Handler
	user     *User
	// prefix is random, and is the path of the cookie. A browser sends a cookie to every port of
	// its host, so with a known path any other server on this machine could collect it.
	prefix string
	token  string
	// oneTimeToken is nil once it has been used.
	oneTimeToken atomic.Pointer[string]
}

// Listen opens a console on a port of 127.0.0.1, or with 0 on a free one.
func Listen(config *rest.Config, port int) (*Local, error) {
	user, err := NewUser(config)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	const prefixLength = 10
	l := &Local{listener: listener, user: user, prefix: "/" + strings.ToLower(rand.Text()[:prefixLength]), token: rand.Text()}
	address := listener.Addr().String()
	if l.handler, err = New(Config{Hosts: []string{address, strings.Replace(address, "127.0.0.1", "localhost", 1)}, Prefix: l.prefix, Gate: l}); err != nil {
		listener.Close()
		return nil, err
	}
	return l, nil
}

// URL lets in whoever has it, for as long as the console runs.
func (l *Local) URL() string { return l.urlWith(l.prefix, l.token) }

// OneTimeURL works once. It is for a command line, which other users of the machine can read, so it leaves the prefix out too.
func (l *Local) OneTimeURL() string {
	token := rand.Text()
	l.oneTimeToken.Store(&token)
	return l.urlWith("", token)
}

func (l *Local) urlWith(prefix, token string) string {
	return "http://" + l.listener.Addr().String() + prefix + "/?" + tokenParameter + "=" + token
}

// Serve serves until ctx ends.
func (l *Local) Serve(ctx context.Context) error { return Serve(ctx, l.listener, l.handler) }

// Admit exchanges the token in an address for a cookie, and admits every request that has the cookie.
func (l *Local) Admit(w http.ResponseWriter, r *http.Request) (*User, *Notice) {
	if given := r.URL.Query().Get(tokenParameter); equal(given, l.token) || l.spend(given) {
		http.SetCookie(w, &http.Cookie{Name: launchCookie, Value: l.token, Path: l.prefix + "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, r, l.prefix+"/", http.StatusSeeOther)
		return nil, nil
	}
	for _, cookie := range r.CookiesNamed(launchCookie) {
		if equal(cookie.Value, l.token) {
			return l.user, nil
		}
	}
	http.Error(w, "Open the whole address that the console printed when it started. It includes a token.", http.StatusUnauthorized)
	return nil, nil
}

func (l *Local) spend(given string) bool {
	token := l.oneTimeToken.Load()
	return token != nil && equal(given, *token) && l.oneTimeToken.CompareAndSwap(token, nil)
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
