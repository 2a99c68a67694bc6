package console

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	projectsPerPage = 20
	// rowsPerPage is shared among the Projects of one page. It is more than one Project can have.
	rowsPerPage = 2000
	// parallelReads bounds the Projects that are read at once.
	parallelReads  = 4
	projectTimeout = 3 * time.Second
)

type home struct {
	Query    string
	Projects []*projectView
	// Total counts the user's Projects, whatever the query.
	Total int
	// Previous and Next are the addresses of the neighbouring pages, if there are any.
	Previous, Next string
}

type projectView struct {
	Name string
	v1alpha1.ServiceProjectStatus
	Attention []attention
	// MoreAttention and MoreRows count what is left out.
	MoreAttention, MoreRows int32
	Rows                    []serviceRow
	Meters                  []jobs.Meter
	MayCreate, MayGrant     bool
	// Unreadable says why the Project's services could not be listed.
	Unreadable *Notice
}

type attention struct {
	Subject, Text, URL string
}

type serviceRow struct {
	Name, URL, Reason, Plan, Cluster, Version, Size string
	Badge                                           badge
}

func homePage(ctx context.Context, v *visit) (*page, error) {
	list, err := v.Hub.ServiceProjects().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	query := v.request.URL.Query()
	h := &home{Query: strings.TrimSpace(query.Get("q")), Total: len(list.Items)}
	matching := slices.DeleteFunc(list.Items, func(p v1alpha1.ServiceProject) bool { return !strings.Contains(p.Name, strings.ToLower(h.Query)) })
	slices.SortStableFunc(matching, func(a, b v1alpha1.ServiceProject) int {
		return cmp.Or(cmp.Compare(min(b.Status.AttentionCount, 1), min(a.Status.AttentionCount, 1)), cmp.Compare(min(b.Status.Services, 1), min(a.Status.Services, 1)))
	})

	from, _ := strconv.Atoi(query.Get("from")) // Anything but a number is the first page.
	from = min(max(from, 0), len(matching))
	shown := matching[from:min(from+projectsPerPage, len(matching))]
	pageAt := func(from int) string {
		return v.server.url() + "?" + url.Values{"q": {h.Query}, "from": {strconv.Itoa(from)}}.Encode()
	}
	if from > 0 {
		h.Previous = pageAt(max(from-projectsPerPage, 0))
	}
	if next := from + len(shown); next < len(matching) {
		h.Next = pageAt(next)
	}

	p := &page{Title: "Projects", Section: "home", template: "home", data: h}
	h.Projects = make([]*projectView, len(shown))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i := range shown {
		p.watches = append(p.watches, projectWatches(shown[i].Name)...)
		reads.Go(func() error {
			// A Project that has used up its share of the hub must not hide the user's other Projects.
			ctx, cancel := context.WithTimeout(ctx, projectTimeout)
			defer cancel()
			view, err := v.readProject(ctx, &shown[i], rowsPerPage/len(shown))
			if err != nil {
				view = &projectView{Name: shown[i].Name, ServiceProjectStatus: shown[i].Status, Unreadable: noticeOf(err)}
			}
			h.Projects[i] = view
			return nil
		})
	}
	return p, reads.Wait()
}

func projectPage(ctx context.Context, v *visit) (*page, error) {
	summary, err := v.Hub.ServiceProjects().Get(ctx, v.project.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	view, err := v.readProject(ctx, summary, rowsPerPage)
	return &page{Title: v.project.Name, Section: "databases", template: "project", data: view, watches: projectWatches(v.project.Name)}, err
}

func projectWatches(project string) []watch {
	return []watch{hubWatch("managedservices", project, ""), hubWatch("dataplanes", project, "")}
}

func (v *visit) readProject(ctx context.Context, summary *v1alpha1.ServiceProject, mostRows int) (*projectView, error) {
	var rows []tableRow
	var may rights
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		rows, err = v.listRows(ctx, "managedservices", summary.Name)
		return err
	})
	reads.Go(func() (err error) {
		may, err = v.may(ctx, summary.Name, createServices, createGrants)
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}

	status := summary.Status
	view := &projectView{
		Name: summary.Name, ServiceProjectStatus: status, MayCreate: may[createServices], MayGrant: may[createGrants],
		MoreRows: int32(max(len(rows)-mostRows, 0)),
	}
	if status.Capacity != nil {
		view.Meters = jobs.Meters(*status.Capacity)
	}
	// A service's trouble is in its row, so the list above the table has only that of other objects.
	for _, a := range status.Attention {
		if a.Kind != "ManagedService" {
			view.Attention = append(view.Attention, v.server.attention(summary.Name, a))
		}
	}
	view.MoreAttention = status.AttentionCount - int32(len(view.Attention))
	for _, row := range rows {
		view.Rows = append(view.Rows, v.server.serviceRow(summary.Name, row))
		if row.cell("Attention") != "" {
			view.MoreAttention--
		}
	}
	if int(status.AttentionCount) == len(status.Attention) {
		view.MoreAttention = 0 // The summary and the rows were read at different times.
	}
	order := []tone{bad, warn, busy, good, quiet}
	slices.SortStableFunc(view.Rows, func(a, b serviceRow) int {
		return slices.Index(order, a.Badge.Tone) - slices.Index(order, b.Badge.Tone)
	})
	view.Rows = view.Rows[:min(len(view.Rows), mostRows)]
	return view, nil
}

var sizeCell = regexp.MustCompile(`^(\d+)x\(cpu=(.*),memory=(.*),storage=(.*)\)$`)

func (s *server) serviceRow(project string, row tableRow) serviceRow {
	name := row.cell("Name")
	r := serviceRow{
		Name: name, URL: s.url("projects", project, "databases", name), Badge: serviceBadge(v1alpha1.ServicePhase(row.cell("Phase"))),
		Plan: row.cell("Plan"), Cluster: row.cell("Cluster"), Version: row.cell("Version"),
		Size: sizeCell.ReplaceAllString(row.cell("Size"), "$1 × $2 CPU, $3, $4 disk"),
	}
	// A service that is Ready can need attention too, as when its disk fills.
	if trouble := row.cell("Attention"); trouble != "" && r.Badge.Tone == good {
		r.Badge.Tone, r.Reason = warn, words(trouble)
	} else if reason := row.cell("Reason"); r.Badge.Tone != good && reason != r.Badge.Text {
		r.Reason = words(reason)
	}
	return r
}

// attentionTexts say in plain words what the commonest reasons mean.
var attentionTexts = map[string]string{
	v1alpha1.ReasonDataPlaneRevoking:             "The cluster's consent is withdrawn, and its grace period is running",
	v1alpha1.ReasonDataPlaneDegraded:             "The cluster fails a check",
	v1alpha1.ReasonRegistrationAwaitingGrant:     "The cluster waits for a grant",
	v1alpha1.ReasonApprovalRequired:              "An operation waits for an operator's approval",
	string(v1alpha1.OutcomeRetained):             "It runs unmanaged, and holds its name and capacity",
	string(v1alpha1.OutcomeRemoteOutcomeUnknown): "Its cluster was lost, and it still holds its name and capacity",
}

func (s *server) attention(project string, a v1alpha1.Attention) attention {
	shown := attention{Subject: a.Subject, Text: cmp.Or(attentionTexts[a.Reason], words(a.Reason)), URL: s.url("projects", project, "databases", a.Subject)}
	switch a.Kind {
	case "DataPlane":
		shown.URL = s.url("projects", project, "clusters")
	case "Disposition":
		shown.URL = s.url("projects", project, "held")
	case "ServiceBinding":
		shown.Text = "Binding " + a.Name + ": " + words(a.Reason)
	}
	return shown
}
