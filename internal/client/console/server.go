// Package console is the self-service web console. It renders every page from
// the public API, with the rights of the user who asks, and stores nothing.
package console

import (
	"context"
	"embed"
	"errors"
	"html/template"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

var (
	//go:embed templates
	templateFiles embed.FS
	//go:embed assets
	assetFiles embed.FS
	assets     = http.FileServerFS(assetFiles)
)

const (
	// contentPolicy allows only the console's own files, and no inline script or style.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	maxFormBytes         = 256 << 10
	maxLoads, maxStreams = 32, 500
	// readTimeout bounds the API requests of one page.
	readTimeout = 30 * time.Second
)

// A Gate decides who a request is from.
type Gate interface {
	// Admit returns the user, or a notice to show in place of the page. If it returns neither, it has answered the request.
	Admit(w http.ResponseWriter, r *http.Request) (*User, *Notice)
}

// Config says where the console is reached, and by whom.
type Config struct {
	// Hosts are the values that the Host header may have. Refusing others keeps a site from reaching the console through its own DNS name.
	Hosts []string
	// Prefix starts every path. It is empty, or starts with a slash and does not end with one.
	Prefix string
	Gate   Gate
	// PublicAssets serves the stylesheet, script and icon to visitors whom the gate has not admitted.
	PublicAssets bool
}

type server struct {
	Config
	routes    *http.ServeMux
	templates *template.Template
	// loads and streams bound the sum of all users' shares.
	loads, streams *semaphore.Weighted
}

// New returns the console's handler.
func New(config Config) (http.Handler, error) {
	s := &server{Config: config, routes: http.NewServeMux(), loads: semaphore.NewWeighted(maxLoads), streams: semaphore.NewWeighted(maxStreams)}
	var err error
	if s.templates, err = template.New("").Funcs(s.functions()).ParseFS(templateFiles, "templates/*.html"); err != nil {
		return nil, err
	}
	for pattern, load := range pages {
		s.routes.Handle("GET "+pattern, s.pageHandler(load))
	}
	for pattern, build := range forms() {
		s.routes.Handle("GET "+pattern, s.formHandler(build))
		s.routes.Handle("POST "+pattern, s.formHandler(build))
	}
	s.routes.Handle("GET /", s.pageHandler(func(context.Context, *visit) (*page, error) { return nil, errNoPage }))
	return withHeaders(http.NewCrossOriginProtection().Handler(s)), nil
}

// pages update themselves.
var pages = map[string]loader{
	"/{$}":                                 homePage,
	"/operator":                            operatorPage,
	"/projects/{project}":                  projectPage,
	"/projects/{project}/clusters":         clustersPage,
	"/projects/{project}/held":             heldPage,
	"/projects/{project}/databases/{name}": databasePage,
}

// forms each carry out one job.
func forms() map[string]formBuilder {
	const project, database = "/projects/{project}/", "/projects/{project}/databases/{name}/"
	all := map[string]formBuilder{
		project + "new":                       createForm,
		project + "clusters/{name}/grant":     grantForm(false),
		project + "clusters/{name}/reinstate": grantForm(true),
		project + "clusters/{name}/withdraw":  withdrawForm,
		project + "held/{name}/adopt":         onHeld(adoptForm),
		project + "held/{name}/free":          onHeld(freeForm),
		project + "operations/{name}/approve": onOperation(approveForm),
		project + "operations/{name}/cancel":  onOperation(cancelForm),
		project + "bindings/{name}/delete":    unbindForm,
		database + "bind":                     onService(bindForm),
		database + "move-bindings":            onService(moveBindingsForm),
		database + "settings":                 onService(settingsForm),
		database + "delete":                   onService(deleteForm),

		"/operator/dispositions/{namespace}/{name}/resolve": resolveForm,
	}
	for _, o := range operations() {
		all[database+o.Path] = o.form
	}
	return all
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		next.ServeHTTP(w, r)
	})
}

type userKey struct{}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !slices.Contains(s.Hosts, strings.ToLower(r.Host)) {
		http.Error(w, "The console is not served under this host name.", http.StatusForbidden)
		return
	}
	var next http.Handler = s.routes
	isAsset := strings.HasPrefix(r.URL.Path, s.Prefix+"/assets/")
	if isAsset {
		next = assets
	}
	if !isAsset || !s.PublicAssets {
		user, notice := s.Gate.Admit(w, r)
		if notice != nil {
			s.write(w, notice.page())
		}
		if user == nil {
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), userKey{}, user))
	}
	http.StripPrefix(s.Prefix, next).ServeHTTP(w, r)
}

// Serve serves until ctx ends. It then ends the event streams, and gives the jobs that are under way a minute to finish.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	stopped := make(chan error, 1)
	defer context.AfterFunc(ctx, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		stopped <- server.Shutdown(ctx)
	})()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-stopped
}
