package console

import (
	"bytes"
	"context"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/client/jobs"
)

// A visit is one request of an admitted user.
type visit struct {
	*User
	server  *server
	request *http.Request
	// project and name are from the path. Each is empty if the path has none.
	project jobs.Project
	name    string
}

func (s *server) newVisit(r *http.Request) *visit {
	user := r.Context().Value(userKey{}).(*User)
	return &visit{User: user, server: s, request: r, project: user.In(r.PathValue("project")), name: r.PathValue("name")}
}

// url joins the parts of a path, and escapes each.
func (s *server) url(parts ...string) string {
	var path strings.Builder
	path.WriteString(s.Prefix + "/")
	for i, part := range parts {
		if i > 0 {
			path.WriteByte('/')
		}
		path.WriteString(url.PathEscape(part))
	}
	return path.String()
}

// projectURL is the address of a page of the visit's Project.
func (v *visit) projectURL(parts ...string) string {
	return v.server.url(append([]string{"projects", v.project.Name}, parts...)...)
}

// A page is what a loader has read, and how to show it.
type page struct {
	Title string
	// Project and Section mark the page's place in the navigation.
	Project, Section string
	// Live is set for a page that keeps itself up to date.
	Live bool
	// UserName, IsOperator and CanSignOut are for the header.
	UserName               string
	IsOperator, CanSignOut bool

	status   int
	template string
	data     any
	// watches are the objects whose changes change the page.
	watches []watch
}

type loader func(context.Context, *visit) (*page, error)

func (s *server) pageHandler(load loader) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := s.newVisit(r)
		if r.Header.Get("Accept") == eventStream {
			s.stream(w, v, load)
			return
		}
		s.write(w, v.withHeader(func() *page {
			p := v.load(load)
			p.Live = true
			return p
		}))
	}
}

// load turns an error into a page.
func (v *visit) load(load loader) *page {
	ctx, cancel := context.WithTimeout(v.request.Context(), readTimeout)
	defer cancel()
	p, err := v.loadInTurn(ctx, load)
	if err != nil {
		p = noticeOf(err).page()
	}
	p.Project = v.project.Name
	return p
}

// loadInTurn waits for one of the user's turns before one of the server's, so that one user cannot take all of those.
func (v *visit) loadInTurn(ctx context.Context, load loader) (*page, error) {
	for _, turns := range []*semaphore.Weighted{v.Share.loads, v.server.loads} {
		if err := turns.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer turns.Release(1)
	}
	return load(ctx, v)
}

// withHeader reads what the header shows while the page is made. The header does without what cannot be read.
func (v *visit) withHeader(makePage func() *page) *page {
	ctx, cancel := context.WithTimeout(v.request.Context(), readTimeout)
	defer cancel()
	var name string
	var may rights
	var reads sync.WaitGroup
	reads.Go(func() { name, _ = v.Name(ctx) })
	reads.Go(func() { may, _ = v.may(ctx, metav1.NamespaceAll, resolveDispositions) })
	p := makePage()
	reads.Wait()
	p.UserName, p.IsOperator, p.CanSignOut = name, may[resolveDispositions], v.SignedOut != nil
	return p
}

// content renders the inside of the page's main element.
func (s *server) content(p *page) (template.HTML, error) {
	var out strings.Builder
	err := s.templates.ExecuteTemplate(&out, p.template, p.data)
	return template.HTML(out.String()), err
}

func (s *server) write(w http.ResponseWriter, p *page) {
	var out bytes.Buffer
	content, err := s.content(p)
	if err == nil {
		err = s.templates.ExecuteTemplate(&out, "layout", struct {
			*page
			Content template.HTML
		}{p, content})
	}
	if err != nil {
		klog.ErrorS(err, "Cannot render a page", "template", p.template)
		http.Error(w, "The console cannot show this page. Its log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(max(p.status, http.StatusOK))
	_, _ = out.WriteTo(w) // The browser has gone.
}

// A Notice is a page of a few sentences, in place of the one that was asked for.
type Notice struct {
	Status           int
	Title, Text, Fix string
	// Link is the text of a link to the console's first page.
	Link string
	// Resend is the input of a form that could not be handled. The page keeps it, for another try.
	Resend url.Values
}

func (n *Notice) Error() string { return n.Text }

func (n *Notice) page() *page {
	return &page{Title: n.Title, status: n.Status, template: "notice", data: n}
}

var errNoPage = &Notice{Status: http.StatusNotFound, Title: "No such page", Text: "The console has no page at this address.", Link: "Go to your Projects"}

// noticeOf says what went wrong, and what the user can do about it.
func noticeOf(err error) *Notice {
	if notice, ok := errors.AsType[*Notice](err); ok {
		return notice
	}
	n := &Notice{Status: http.StatusUnprocessableEntity, Title: "That did not work", Text: sentence(err.Error()), Link: "Go to your Projects"}
	problem, known := errors.AsType[*jobs.Problem](err)
	switch {
	case known:
		n.Fix = problem.Fix
	case apierrors.IsUnauthorized(err):
		n.Status, n.Title, n.Fix = http.StatusUnauthorized, "You are not signed in", "The management cluster no longer accepts your credentials. Sign in again."
	case apierrors.IsForbidden(err):
		n.Status, n.Title, n.Text, n.Fix = http.StatusForbidden, "Not allowed", "The platform has refused this. An admin of the Project can check your role. Its words were:", n.Text
	case jobs.Absent(err):
		n.Status, n.Title = http.StatusNotFound, "Not found"
	case jobs.Unserved(err):
		n.Status, n.Title, n.Fix = http.StatusBadGateway, "Managed services are not installed here", "The console must be pointed at the management cluster, and not at a tenant cluster."
	case apierrors.IsTooManyRequests(err):
		n.Status, n.Title, n.Fix = http.StatusTooManyRequests, "The Project is busy", "Try again in a moment."
	case jobs.Retriable(err) || errors.Is(err, context.DeadlineExceeded):
		n.Status, n.Title, n.Fix = http.StatusServiceUnavailable, "The platform does not answer", "Your databases run in your own clusters, and do not depend on it. Try again in a moment."
	}
	return n
}
