package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/client/console"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	consoleProjects = 2000
	// consolePlanes is the number of clusters in the first Project.
	consolePlanes = 100
)

// consoleRun measures as a developer of the first three Projects.
type consoleRun struct {
	*harness
	report *report
	user   *rest.Config
}

func timeConsole(ctx context.Context, s settings, report *report) error {
	return withHarness(ctx, s, sandbox.Options{}, func(ctx context.Context, h *harness) error {
		user, err := h.UserConfig("developer", projectName(0)+":developer", projectName(1)+":developer", projectName(2)+":developer")
		if err != nil {
			return err
		}
		run := &consoleRun{harness: h, report: report, user: user}
		return h.runSteps(ctx, step{"create-projects", run.createProjects}, step{"place-services", run.placeServices},
			step{"list-projects", run.timeProjects}, step{"render-page", run.timePage})
	})
}

func (c *consoleRun) createProjects(ctx context.Context) error {
	client, err := kubernetes.NewForConfig(c.OperatorConfig())
	if err != nil {
		return err
	}
	return inParallel(ctx, clients, consoleProjects, func(ctx context.Context, i int) error {
		project := projectName(i)
		errs := []error{c.addProject(ctx, project)}
		for _, role := range []string{"admin", "developer", "reader"} {
			_, err := client.RbacV1().RoleBindings(project).Create(ctx, &rbacv1.RoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: role},
				RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "servicehub:project-" + role},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: project + ":" + role}},
			}, metav1.CreateOptions{})
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
}

func (c *consoleRun) placeServices(ctx context.Context) error {
	if err := c.liftPlanLimit(ctx); err != nil {
		return err
	}
	return c.fillProject(ctx, projectName(0), c.planes, 0)
}

func (c *consoleRun) timeProjects(ctx context.Context) error {
	client, err := newRawClient(c.user)
	if err != nil {
		return err
	}
	return c.sample(ctx, "own_projects_p99_ms", client, "/apis/"+v1alpha1.SchemeGroupVersion.String()+"/serviceprojects", `"readyServices"`, 3)
}

func (c *consoleRun) timePage(ctx context.Context) error {
	local, err := console.Listen(c.user, 0)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() { _ = local.Serve(ctx) }() // The requests below fail if it does.

	jar, err := cookiejar.New(nil)
	if err != nil {
		return err
	}
	browser := &rawClient{http: &http.Client{Jar: jar}}
	if _, err := browser.read(ctx, local.URL()); err != nil {
		return err
	}
	address, _, _ := strings.Cut(local.URL(), "?")
	if address, err = url.JoinPath(address, "projects", projectName(0)); err != nil {
		return err
	}
	return c.sample(ctx, "console_page_p99_ms", browser, address, `<th scope="row">`, c.planes*servicesPerPlane)
}

// sample checks that each answer has the marker so many times. It pauses between requests, to stay within a Project's share.
func (c *consoleRun) sample(ctx context.Context, key string, client *rawClient, path, marker string, want int) error {
	var all timings
	for range c.samples {
		began := time.Now()
		body, err := client.read(ctx, path)
		all = append(all, time.Since(began))
		if err != nil {
			return err
		} else if got := strings.Count(string(body), marker); got != want {
			return fmt.Errorf("%s has %s %d times, not %d", path, marker, got, want)
		}
		if err := pause(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	c.report.add(key, ratio(all.p99(), time.Millisecond), "%s; the first took %s", all, all[0].Round(time.Microsecond))
	return nil
}
