package console

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/servicehub/servicehub/internal/client/jobs"
)

// jobTimeout bounds a job's writes, and the waits between them. The page that follows shows the rest.
const jobTimeout = 5 * time.Minute

// A submission is a form, and what its input would do.
type submission struct {
	*form
	// Job is nil until the input is complete and valid.
	Job      *jobs.Job
	Forecast jobs.Forecast
	YAML     string
	// Problems are those that belong to no field.
	Problems []*Notice
	// Failed means that the user has asked to run the job, and it has not run to its end.
	Failed bool
	// Suffix is the Project's. It is sent back with the form, so that a form which is sent twice makes one operation.
	Suffix string
	// Shown is a digest of the job's description. A confirmation counts only for the job that was on the screen when it was given.
	Shown string
	// Confirm has the name that the user types. Accept and Wait are the switches for a Job's question, and for its obstacles.
	Confirm, Accept, Wait field
}

var validSuffix = regexp.MustCompile(`^[a-z0-9]{5}$`)

// formHandler shows a form with the forecast for its input. A POST runs the job, unless it only asks for a new forecast.
func (s *server) formHandler(build formBuilder) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
			if err := errors.Join(http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout)), r.ParseForm()); err != nil {
				http.Error(w, "The form is malformed, or larger than 256 KiB. Go back, and shorten it.", http.StatusBadRequest)
				return
			}
		}
		v := s.newVisit(r)
		if suffix := r.PostForm.Get("suffix"); validSuffix.MatchString(suffix) {
			v.project.Suffix = suffix
		}
		var next string
		p := v.withHeader(func() *page {
			return v.load(func(ctx context.Context, v *visit) (p *page, err error) {
				if p, next, err = submit(ctx, v, build); err != nil && len(r.PostForm) > 0 {
					notice := *noticeOf(err)
					notice.Resend, err = r.PostForm, &notice
				}
				return p, err
			})
		})
		if next != "" {
			http.Redirect(w, r, next, http.StatusSeeOther)
			return
		}
		s.write(w, p)
	}
}

// submit also returns the address to go to, once the job has run.
func submit(ctx context.Context, v *visit, build formBuilder) (_ *page, next string, _ error) {
	f := newForm(v.request)
	if err := build(ctx, v, f); err != nil {
		return nil, "", err
	}
	if may, err := v.may(ctx, v.project.Name, f.needs); err != nil {
		return nil, "", err
	} else if !may[f.needs] {
		return nil, "", &Notice{Status: http.StatusForbidden, Title: "Not allowed", Text: "Your role does not allow this: it may not " + string(f.needs) + ".", Link: "Go to your Projects"}
	}

	runs := f.posted && !f.sent.Has("preview")
	s := &submission{form: f, Suffix: v.project.Suffix}
	posted := func(name string) field {
		return field{Name: name, Value: strings.TrimSpace(f.sent.Get(name))}
	}
	s.Confirm, s.Accept, s.Wait = posted("confirm"), posted("accept"), posted("wait")
	p := &page{Title: f.Title, Section: f.section, template: "form", data: s}
	if s.sameObject(runs) && s.forecast(ctx, runs) && runs && s.confirmed() && s.run(ctx) {
		if f.next != nil {
			return p, f.next(), nil
		}
		return p, f.Back, nil
	}
	if s.Failed = runs; runs {
		p.status = http.StatusUnprocessableEntity
	}
	return p, "", nil
}

// sameObject keeps the form's old identity in a preview, so that only a user who has seen the refusal gets past it.
func (s *submission) sameObject(runs bool) bool {
	shown := s.sent.Get("identity")
	if !s.posted || shown == s.Identity {
		return true
	}
	if s.Confirm.Value = ""; !runs {
		s.Identity = shown
	}
	s.Problems = append(s.Problems, &Notice{Text: "What this form is about has been replaced or has changed since you opened it. Nothing was done.", Fix: "Look at it again before you go on."})
	return false
}

// forecast reports whether the hub would take the job.
func (s *submission) forecast(ctx context.Context, runs bool) bool {
	job, err := s.workOut(ctx)
	if err == nil {
		s.Job, s.Shown = job, fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, job.Title, job.Effects)))
		if s.sent.Get("shown") != s.Shown {
			s.Confirm.Value, s.Accept.Value = "", ""
		}
		s.YAML, err = job.YAML()
	}
	if err == nil {
		s.Forecast, err = job.Try(ctx)
	}
	s.report(err, runs)
	return err == nil && len(s.Forecast.Refusals) == 0
}

// report puts each error beside its field. Until the user asks to run the job, an empty field is no error.
func (s *submission) report(err error, runs bool) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			s.report(err, runs)
		}
		return
	}
	problem, _ := errors.AsType[*jobs.Problem](err)
	switch {
	case err == nil:
	case problem != nil && s.field(problem.Input) != nil:
		if f := s.field(problem.Input); runs || f.Value != "" {
			f.Error = sentence(f.Label + " " + problem.Message)
		}
	case problem != nil && problem.Input != "":
		s.Problems = append(s.Problems, &Notice{Text: sentence(problem.Input + " " + problem.Message)})
	case apierrors.IsAlreadyExists(err) && s.field("name") != nil:
		s.field("name").Error = "The Project has a database of this name."
	default:
		s.Problems = append(s.Problems, noticeOf(err))
	}
}

// Blocked is true while the hub would not take the job as it is.
func (s *submission) Blocked() bool {
	return s.Job == nil || len(s.Problems) > 0 || len(s.Forecast.Refusals) > 0 || len(s.FieldErrors()) > 0
}

// FieldErrors returns the fields that are wrong.
func (s *submission) FieldErrors() (wrong []*field) {
	for _, g := range s.Groups {
		for _, f := range g.Fields {
			if f.Error != "" {
				wrong = append(wrong, f)
			}
		}
	}
	return wrong
}

func (s *submission) confirmed() bool {
	switch {
	case !s.Job.Changes():
	case s.Job.Name != "" && s.Confirm.Value != s.Job.Name:
		s.Confirm.Error = "Type " + s.Job.Name + " to confirm."
	case s.Job.Name == "" && s.Job.Question != "" && s.Accept.Value != on:
		s.Accept.Error = "Tick the box to go on."
	}
	if len(s.Forecast.Obstacles) > 0 && s.Wait.Value != on {
		s.Wait.Error = "Change the request, or tick the box to let it wait."
	}
	return s.Confirm.Error+s.Accept.Error+s.Wait.Error == ""
}

// run goes on if the browser leaves, so that a job of several writes is not left half done.
func (s *submission) run(ctx context.Context) bool {
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), jobTimeout, jobs.ErrTimedOut)
	defer cancel()
	var done []string
	err := s.Job.Run(ctx, jobs.RunOptions{Wrote: func(step jobs.Step) { done = append(done, step.String()) }})
	stopped, failed := errors.AsType[*jobs.Stopped](err)
	if !failed {
		return true
	}
	if s.report(stopped.Err, true); len(done) > 0 {
		s.Problems = append(s.Problems, &Notice{Text: "The job has stopped after: " + jobs.List(done) + ".", Fix: "Look at how things stand before you go on."})
	}
	return false
}
