package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// hintAfter is how long a blocker must last before its hint is shown. A healthy registration clears its blockers sooner.
const hintAfter = 15 * time.Second

// follow shows the checks as they pass, and returns the plane once it takes services under the grant.
func (g *grantOptions) follow(ctx context.Context, target jobs.Cluster, grantName string) (*v1alpha1.DataPlane, error) {
	p := newProgress(g.log, time.Now())
	err := jobs.Poll(ctx, g.timeout, func(ctx context.Context) (bool, error) {
		given, err := g.project.Hub.ServiceDataPlaneGrants(g.project.Name).Get(ctx, grantName, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		if !jobs.Bound(given) && !jobs.Open(given) {
			return false, failure("grant %s is %s (%s)", given.Name, given.Status.Phase, given.Status.Reason).withFix("%s", readyMessage(given.Status.Conditions))
		}
		plane, err := g.project.Plane(ctx, target.UID)
		if err != nil {
			return false, err
		}
		return p.update(given, plane, time.Now()), nil
	})
	g.log.clearTransient()
	if errors.Is(err, jobs.ErrTimedOut) {
		p.hint(func(time.Time) bool { return true })
		return nil, notReady("after %s, cluster %s does not take services yet", g.timeout, target.Name).
			withFix("The hub keeps trying. Follow it with: %s", g.commandFor("status", target.Name))
	}
	return p.plane, err
}

// progress prints each passed check and each hint once.
type progress struct {
	to       *screen
	started  time.Time
	plane    *v1alpha1.DataPlane
	blockers []v1alpha1.Blocker
	// since is when each blocker was first seen.
	since map[string]time.Time
	shown map[string]bool
}

func newProgress(to *screen, now time.Time) *progress {
	return &progress{to: to, started: now, since: map[string]time.Time{}, shown: map[string]bool{}}
}

func (p *progress) first(what string) bool {
	first := !p.shown[what]
	p.shown[what] = true
	return first
}

func (p *progress) update(given *v1alpha1.ServiceDataPlaneGrant, plane *v1alpha1.DataPlane, now time.Time) (done bool) {
	p.plane = plane
	if !jobs.Bound(given) || plane == nil {
		// Until the grant is bound, the plane's checks are those of an earlier registration.
		p.blockers = []v1alpha1.Blocker{{Reason: "GrantNotBound", Hint: readyMessage(given.Status.Conditions)}}
	} else {
		p.blockers = plane.Status.Blockers
		for _, c := range jobs.ChecksOf(plane) {
			if c.Status == metav1.ConditionTrue && p.first(c.Type) {
				p.to.line("  %s %s", p.to.mark(passed), c.Type)
			}
		}
		if jobs.TakesServices(plane) {
			p.showUnpassedChecks()
			return true
		}
	}
	var reasons []string
	for _, blocker := range p.blockers {
		if p.since[blocker.Reason].IsZero() {
			p.since[blocker.Reason] = now
		}
		reasons = append(reasons, blocker.Reason)
	}
	p.hint(func(since time.Time) bool { return now.Sub(since) >= hintAfter })
	p.to.showTransient(fmt.Sprintf("  %s, waiting on: %s", now.Sub(p.started).Round(time.Second), jobs.List(reasons)))
	return false
}

// showUnpassedChecks lists the checks that have not passed on a plane that takes services anyway.
func (p *progress) showUnpassedChecks() {
	for _, c := range jobs.ChecksOf(p.plane) {
		if c.Status != metav1.ConditionTrue {
			p.to.line("  %s %s (%s)", p.to.mark(verdictOf(c.Status)), c.Type, c.Reason)
		}
	}
}

func (p *progress) hint(due func(since time.Time) bool) {
	for _, blocker := range p.blockers {
		if due(p.since[blocker.Reason]) && p.first(blocker.Reason+blocker.Hint) {
			p.to.line("  %s %s", p.to.mark(waiting), blocker.Reason)
			p.to.paragraph("      ", blocker.Hint)
		}
	}
}

func readyMessage(conditions []metav1.Condition) string {
	return jobs.Condition(conditions, v1alpha1.ConditionReady).Message
}
