package integration

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

// sharedConsoleURL is the console's public address. A visitor's dialer stands for the proxy behind it.
const sharedConsoleURL = "http://localhost:8080"

// A visitor keeps cookies and follows redirects, as a browser does.
type visitor struct{ client *http.Client }

func newVisitor(t *testing.T, p *provider, consoleAddress string) visitor {
	jar, err := cookiejar.New(nil)
	check(t, err)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: p.authority.Pool()}, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != p.Listener.Addr().String() {
			address = consoleAddress
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	t.Cleanup(transport.CloseIdleConnections)
	return visitor{&http.Client{Jar: jar, Transport: transport}}
}

// open sends the form, unless that is nil, and expects a status and texts. It returns the page.
func (v visitor) open(t *testing.T, path string, form url.Values, wantStatus int, texts ...string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(deadline(t), either(form == nil, http.MethodGet, http.MethodPost), sharedConsoleURL+path, strings.NewReader(form.Encode()))
	check(t, err)
	request.Header = http.Header{"Accept": {"text/html"}, "Content-Type": {"application/x-www-form-urlencoded"}}
	response, err := v.client.Do(request)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	page := string(body)
	for _, text := range append(texts, "") {
		if response.StatusCode != wantStatus || !strings.Contains(page, text) {
			t.Fatalf("%s: got %s, want %d and %q:\n%s", path, response.Status, wantStatus, text, page)
		}
	}
	return page
}

// startSharedConsole returns the address that the program listens on.
func startSharedConsole(t *testing.T, e *env, p *provider) string {
	authority := filepath.Join(t.TempDir(), "ca.crt")
	check(t, os.WriteFile(authority, e.OperatorConfig().CAData, 0o600))
	cmd := exec.CommandContext(t.Context(), filepath.Join(sandboxtest.BinDir, "console"), "--listen=127.0.0.1:0", "--url="+sharedConsoleURL+"/",
		"--server="+e.OperatorConfig().Host, "--certificate-authority="+authority,
		"--oidc-issuer-url="+p.URL, "--oidc-ca-file="+p.caFile, "--oidc-client-id="+providerClient)
	log := &transcript{}
	cmd.Stderr = log
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test kills it.
	log.await(t, "Serving the console")
	return regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(log.String())
}

func TestTheSharedConsoleActsWithEachUsersOwnToken(t *testing.T) {
	t.Parallel()
	provider, untrusted := newProvider(t), newProvider(t)
	provider.redirectURI, untrusted.redirectURI = sharedConsoleURL+"/callback", sharedConsoleURL+"/callback"
	e := privateEnv(t, func(o *sandbox.Options) {
		o.APIServerFlags = []string{"--oidc-issuer-url=" + provider.URL, "--oidc-ca-file=" + provider.caFile, "--oidc-client-id=" + providerClient, "--oidc-username-prefix=-", "--oidc-groups-claim=groups"}
	})
	own, other := e.newProject(t), e.newProject(t)
	address := startSharedConsole(t, e, provider)
	as := func(who account) visitor {
		provider.locked(func() { provider.next = who })
		return newVisitor(t, provider, address)
	}
	member := func(name string, role sandbox.Role) account {
		return account{name: name, groups: []string{own.name + ":" + string(role)}, lifetime: time.Hour}
	}
	// The API server discovers the provider some seconds after its start.
	eventually(t, "a sign-in succeeds", func() error {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, sharedConsoleURL, nil)
		request.Header.Set("Accept", "text/html")
		response, err := as(member("early", sandbox.User)).client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return expectEqual(http.StatusOK, response.StatusCode)
	})
	create, service := "/projects/"+own.name+"/new", url.Values{"name": {"orders"}, "plan": {devPlan}, "wait": {"on"}}

	developer := as(member("developer", sandbox.Developer))
	developer.open(t, create, nil, http.StatusOK, "New database", ">developer<")
	if home := developer.open(t, "/", nil, http.StatusOK, own.name); strings.Contains(home, other.name) {
		t.Errorf("the first page names another's Project:\n%s", home)
	}
	developer.open(t, "/projects/"+other.name+"/clusters", nil, http.StatusForbidden)

	reader := as(member("reader", sandbox.User))
	reader.open(t, "/", nil, http.StatusOK, ">reader<")
	reader.open(t, create, service, http.StatusForbidden, "Your role does not allow this")
	developer.open(t, create, service, http.StatusOK, "orders")
	_, err := e.hub.ManagedServices(own.name).Get(t.Context(), "orders", metav1.GetOptions{})
	check(t, err)

	t.Run("a copy of the cookie is worthless after signing out", func(t *testing.T) {
		console, _ := url.Parse(sharedConsoleURL)
		cookies := developer.client.Jar.Cookies(console)
		developer.open(t, "/sign-out", url.Values{}, http.StatusOK, "You are signed out")
		developer.client.Jar.SetCookies(console, cookies)
		developer.open(t, create, service, http.StatusUnauthorized, "Your session has ended")
	})
	t.Run("a token that is about to expire is refreshed", func(t *testing.T) {
		brief := member("brief", sandbox.User)
		brief.lifetime = 9 * time.Second
		as(brief).open(t, "/", nil, http.StatusOK, own.name)
		provider.locked(func() { check(t, expectEqual(1, provider.refreshes)) })
	})
	t.Run("a session ends when the provider refuses the refresh", func(t *testing.T) {
		revoked := member("revoked", sandbox.User)
		revoked.lifetime, revoked.noRefresh = 9*time.Second, true
		visitor := as(revoked)
		visitor.client.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
			return either(r.URL.Path == "/", http.ErrUseLastResponse, nil)
		}
		visitor.open(t, "/", nil, http.StatusSeeOther)
		visitor.open(t, create, service, http.StatusUnauthorized, "Your session has ended")
	})
	t.Run("only the assets are public", func(t *testing.T) {
		stranger := newVisitor(t, provider, address)
		stranger.open(t, "/assets/console.css", nil, http.StatusOK)
		stranger.open(t, "/assets/a/b", nil, http.StatusNotFound)
	})
	t.Run("an answer that this browser did not ask for signs nobody in", func(t *testing.T) {
		replayed := member("replayed", sandbox.Admin)
		replayed.nonce = "another"
		as(replayed).open(t, "/", nil, http.StatusForbidden, "was not valid")
		as(replayed).open(t, "/callback?code=stolen&state=guessed", nil, http.StatusForbidden, "not started in this browser")
	})
	t.Run("an issuer that the API server does not trust is named as the cause", func(t *testing.T) {
		untrusted.locked(func() { untrusted.next = member("stranger", sandbox.Admin) })
		newVisitor(t, untrusted, startSharedConsole(t, e, untrusted)).open(t, "/", nil, http.StatusForbidden, "with the audience "+providerClient)
	})
}
