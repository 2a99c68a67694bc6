package registry_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// addPlane creates the plane of a cluster, with a label that the view hides.
func addPlane(t *testing.T, s *servertest.Server, project, cluster string) {
	t.Helper()
	_, err := s.Client.ServicesV1alpha1().ServiceDataPlanes().Create(t.Context(), &v1alpha1.ServiceDataPlane{
		ObjectMeta: metav1.ObjectMeta{Name: "dp-" + cluster, Labels: map[string]string{"secret": "yes"}},
		Spec:       v1alpha1.ServiceDataPlaneSpec{Source: v1alpha1.DataPlaneSource{Namespace: project, Name: cluster, UID: types.UID(cluster)}},
	}, metav1.CreateOptions{})
	check(t, err)
}

func twoProjects(t *testing.T) *servertest.Server {
	s := servertest.Start(t)
	s.AddProject(t, "a", "a-1")
	s.AddProject(t, "b", "b-1")
	for _, plane := range [][2]string{{"a", "c1"}, {"b", "c2"}, {"a", "c3"}, {"b", "c4"}, {"a", "c5"}} {
		addPlane(t, s, plane[0], plane[1])
	}
	return s
}

// clusters lists every page.
func clusters(t *testing.T, s *servertest.Server, namespace string, options metav1.ListOptions) []string {
	t.Helper()
	var names []string
	for {
		page, err := s.Client.ServicesV1alpha1().DataPlanes(namespace).List(t.Context(), options)
		check(t, err)
		if page.RemainingItemCount != nil || (options.Limit > 0 && int64(len(page.Items)) > options.Limit) {
			t.Errorf("a page of %d has %d items and the remaining count %v", options.Limit, len(page.Items), page.RemainingItemCount)
		}
		for _, plane := range page.Items {
			names = append(names, plane.Namespace+"/"+plane.Spec.Cluster.Name)
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return names
		}
	}
}

func TestViewListsSeeOnlyWhatTheViewShows(t *testing.T) {
	s := twoProjects(t)
	ofA := []string{"a/c1", "a/c3", "a/c5"}
	for name, c := range map[string]struct {
		namespace string
		options   metav1.ListOptions
		want      []string
	}{
		"one Project":                 {"a", metav1.ListOptions{}, ofA},
		"in pages":                    {"a", metav1.ListOptions{Limit: 2}, ofA},
		"all Projects in pages":       {"", metav1.ListOptions{Limit: 2}, []string{"a/c1", "b/c2", "a/c3", "b/c4", "a/c5"}},
		"a missing Project":           {"z", metav1.ListOptions{}, nil},
		"a shown label":               {"a", metav1.ListOptions{LabelSelector: v1alpha1.LabelSourceName + " in (c2,c3)"}, []string{"a/c3"}},
		"a hidden label's value":      {"a", metav1.ListOptions{LabelSelector: "secret=yes"}, nil},
		"a hidden label's presence":   {"a", metav1.ListOptions{LabelSelector: "secret"}, nil},
		"a hidden label's absence":    {"a", metav1.ListOptions{LabelSelector: "!secret"}, ofA},
		"a hidden label's inequality": {"a", metav1.ListOptions{LabelSelector: "secret!=yes"}, ofA},
		"the cluster's name":          {"a", metav1.ListOptions{FieldSelector: "spec.cluster.name!=c1"}, []string{"a/c3", "a/c5"}},
		"another Project's name":      {"a", metav1.ListOptions{FieldSelector: "metadata.name=dp-c2"}, nil},
		"another Project's namespace": {"a", metav1.ListOptions{FieldSelector: "metadata.namespace=b"}, nil},
		"a namespace across Projects": {"", metav1.ListOptions{FieldSelector: "metadata.namespace=b"}, []string{"b/c2", "b/c4"}},
	} {
		if diff := cmp.Diff(c.want, clusters(t, s, c.namespace, c.options)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}

	_, err := s.Client.ServicesV1alpha1().DataPlanes("a").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.source.projectUID=b-1"})
	if !apierrors.IsBadRequest(err) {
		t.Errorf("selecting on a field of the source: got %v, want a bad request", err)
	}
}

func TestAnotherProjectsObjectReadsAsMissing(t *testing.T) {
	s := twoProjects(t)
	views := s.Client.ServicesV1alpha1().DataPlanes("a")
	_, foreign := views.Get(t.Context(), "dp-c2", metav1.GetOptions{})
	check(t, s.Client.ServicesV1alpha1().ServiceDataPlanes().Delete(t.Context(), "dp-c2", metav1.DeleteOptions{}))
	_, missing := views.Get(t.Context(), "dp-c2", metav1.GetOptions{})
	if diff := cmp.Diff(missing, foreign); diff != "" || !apierrors.IsNotFound(foreign) {
		t.Errorf("got %v; it differs from the answer for a missing object:\n%s", foreign, diff)
	}
}

func TestARecreatedProjectSeesNothingOfItsPredecessor(t *testing.T) {
	s := twoProjects(t)
	api := s.Client.ServicesV1alpha1()
	current, err := api.DataPlanes("").List(t.Context(), metav1.ListOptions{})
	check(t, err)
	watches := map[string]watch.Interface{}
	for _, namespace := range []string{"a", "b", ""} {
		watches[namespace], err = api.DataPlanes(namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: current.ResourceVersion})
		check(t, err)
	}

	check(t, s.Namespaces.Delete(t.Context(), "a", metav1.DeleteOptions{}))
	s.AddProject(t, "a", "a-2")
	for _, namespace := range []string{"a", ""} {
		if event := next(t, watches[namespace]); event.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
			t.Errorf("the watch of %q got %v, want it to expire", namespace, event)
		}
	}
	apitest.Eventually(t, "the predecessor's plane is hidden", func() error {
		if _, err := api.DataPlanes("a").Get(t.Context(), "dp-c1", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})

	addPlane(t, s, "a", "c6")
	addPlane(t, s, "b", "c7")
	if diff := cmp.Diff([]string{"b/c2", "b/c4", "a/c6", "b/c7"}, clusters(t, s, "", metav1.ListOptions{})); diff != "" {
		t.Errorf("all Projects (-want +got):\n%s", diff)
	}
	if event := next(t, watches["b"]); event.Type != watch.Added || event.Object.(*v1alpha1.DataPlane).Name != "dp-c7" {
		t.Errorf("the other Project's watch got %v, want its own new plane", event)
	}
}

func next(t *testing.T, w watch.Interface) watch.Event {
	t.Helper()
	select {
	case event := <-w.ResultChan():
		return event
	case <-time.After(apitest.Patience):
		t.Fatal("no event")
		return watch.Event{}
	}
}

func TestHeldDispositionsListTheDestructiveStepLast(t *testing.T) {
	s := servertest.Start(t)
	s.AddProject(t, apitest.Project, apitest.ProjectUID)
	api := s.Client.ServicesV1alpha1()
	for name, c := range map[string]struct {
		outcome v1alpha1.Outcome
		held    bool
		steps   []string
	}{
		"active":    {v1alpha1.OutcomeActive, true, nil},
		"destroyed": {v1alpha1.OutcomeDestroyed, false, nil},
		"retained":  {v1alpha1.OutcomeRetained, true, []string{"AdoptionPossible", "DataMayRemain", "InstanceNamespaceExists"}},
		"unknown":   {v1alpha1.OutcomeRemoteOutcomeUnknown, true, []string{"AdoptionPossible", "DataMayRemain", "ResolutionNeeded", "InstanceNamespaceExists"}},
	} {
		record := disposition.New(apitest.Placement(name), c.outcome, disposition.CausePlaced, time.Now())
		_, err := api.ServiceDispositions(servertest.HubNamespace).Create(t.Context(), record, metav1.CreateOptions{})
		check(t, err)
		shown, err := api.Dispositions(apitest.Project).Get(t.Context(), record.Name, metav1.GetOptions{})
		check(t, err)
		var steps []string
		for _, blocker := range shown.Status.Blockers {
			steps = append(steps, blocker.Reason)
		}
		if shown.Status.Held != c.held || !cmp.Equal(steps, c.steps) {
			t.Errorf("%s: held %t with steps %v, want %t with %v", name, shown.Status.Held, steps, c.held, c.steps)
		}
	}
}
