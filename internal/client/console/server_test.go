package console

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const hostileText = `<img src=x onerror=alert(1)>`

// startLocal returns a console whose API server refuses everything, and the count of that server's requests.
func startLocal(t *testing.T) (*Local, *atomic.Int32) {
	var requests atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403, "message": "`+hostileText+`"}`)
	}))
	t.Cleanup(api.Close)
	local, err := Listen(&rest.Config{Host: api.URL}, 0)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- local.Serve(t.Context()) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return local, &requests
}

func newBrowser() *http.Client {
	jar, _ := cookiejar.New(nil)
	return &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
}

// fetch takes headers as pairs of a name and a value.
func fetch(t *testing.T, browser *http.Client, method, address string, wantStatus int, headers ...string) (string, http.Header) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, address, nil)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := browser.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != wantStatus {
		t.Errorf("%s %s %q: got %s, want %d: %s", method, address, headers, response.Status, wantStatus, body)
	}
	return string(body), response.Header
}

func TestNothingIsServedWithoutTheLaunchToken(t *testing.T) {
	local, requests := startLocal(t)
	root, _, _ := strings.Cut(local.URL(), "?")
	for _, address := range []string{root, root + "?token=", root + "?token=guess", root + "assets/console.css", root + "operator", "http://" + local.listener.Addr().String()} {
		fetch(t, newBrowser(), http.MethodGet, address, http.StatusUnauthorized)
		fetch(t, newBrowser(), http.MethodGet, address, http.StatusUnauthorized, "Accept", eventStream, "Cookie", launchCookie+"=")
	}
	if requests.Load() > 0 {
		t.Error("a request without the token reached the API server")
	}

	browser, once := newBrowser(), local.OneTimeURL()
	fetch(t, browser, http.MethodGet, once, http.StatusForbidden)
	fetch(t, browser, http.MethodGet, root+"assets/console.css", http.StatusOK)
	fetch(t, newBrowser(), http.MethodGet, once, http.StatusUnauthorized)

	neighbour := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if len(r.Cookies()) > 0 {
			t.Error("a server on another port has got the cookie")
		}
	}))
	defer neighbour.Close()
	fetch(t, browser, http.MethodGet, neighbour.URL, http.StatusOK)
}

func TestAnotherSiteCannotUseTheConsole(t *testing.T) {
	local, requests := startLocal(t)
	root, _, _ := strings.Cut(local.URL(), "?")
	browser := newBrowser()
	page, header := fetch(t, browser, http.MethodGet, local.URL(), http.StatusForbidden)
	if strings.Contains(page, "<img src=x") || !strings.Contains(page, "&lt;img src=x") {
		t.Errorf("the server's message is not shown as text:\n%s", page)
	}
	if policy := header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %q", policy)
	}

	before, form := requests.Load(), root+"projects/acme/databases/orders/delete"
	fetch(t, browser, http.MethodGet, local.URL(), http.StatusForbidden, "Host", "rebound.example.com")
	fetch(t, browser, http.MethodPost, form, http.StatusForbidden, "Sec-Fetch-Site", "cross-site")
	fetch(t, browser, http.MethodPost, form, http.StatusForbidden, "Sec-Fetch-Site", "same-site")
	fetch(t, browser, http.MethodPost, form, http.StatusForbidden, "Origin", "http://127.0.0.1:1")
	if requests.Load() != before {
		t.Error("a request of another site reached the API server")
	}
}

func TestEveryTypeOfOperationHasAForm(t *testing.T) {
	for _, wanted := range v1alpha1.OperationTypes() {
		if !slices.ContainsFunc(operations(), func(o operation) bool { return slices.Contains(o.types, wanted) }) {
			t.Errorf("no form makes a %s", wanted)
		}
	}
}
