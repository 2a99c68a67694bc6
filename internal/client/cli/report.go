package cli

import (
	"strings"
	"time"
)

// A report is the result of a qualification. Its JSON is what -o prints.
type report struct {
	Project string `json:"project"`
	Cluster string `json:"cluster"`
	Plan    string `json:"plan,omitempty"`
	Passed  bool   `json:"passed"`
	Steps   []step `json:"steps"`
	// Leftovers say what the drill has left behind, and how to remove it.
	Leftovers []string `json:"leftovers,omitempty"`

	to *screen
}

type step struct {
	Name string `json:"name"`
	// Result is pass, fail or skip.
	Result  string  `json:"result"`
	Detail  string  `json:"detail,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
}

func (v verdict) result() string { return strings.ToLower(string(v)) }

func (r *report) add(name string, v verdict, detail string, took time.Duration) {
	took = took.Round(100 * time.Millisecond)
	r.Steps = append(r.Steps, step{Name: name, Result: v.result(), Detail: detail, Seconds: took.Seconds()})
	r.to.print("  %s %s", r.to.mark(v), name)
	if took > 0 {
		r.to.print(" %s", r.to.paint(faint, "("+took.String()+")"))
	}
	r.to.line("")
	r.to.paragraph("      ", detail)
}

func (r *report) check(name string, holds bool, otherwise string) {
	if holds {
		r.add(name, passed, "", 0)
	} else {
		r.add(name, failed, otherwise, 0)
	}
}

func (r *report) count(v verdict) (n int) {
	for _, s := range r.Steps {
		if s.Result == v.result() {
			n++
		}
	}
	return n
}

func (r *report) close(s *session, output format) error {
	r.Passed = r.count(failed) == 0
	if len(r.Leftovers) > 0 {
		heading(r.to, "Left behind")
	}
	for _, leftover := range r.Leftovers {
		r.to.paragraph("  ", leftover)
	}
	r.to.line("\n%d passed, %d failed, %d skipped", r.count(passed), r.count(failed), r.count(skipped))
	if output != "" {
		if err := output.encode(s, r); err != nil {
			return err
		}
	}
	if !r.Passed {
		return notReady("cluster %s is not qualified", r.Cluster)
	}
	return nil
}
