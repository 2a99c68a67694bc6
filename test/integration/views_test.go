package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// recordPlane creates a plane with no cluster behind it, which the registrar
// leaves alone.
func (p *project) recordPlane(t *testing.T, cluster string) *v1alpha1.ServiceDataPlane {
	t.Helper()
	uid := uuid.NewUUID()
	plane, err := p.env.hub.ServiceDataPlanes().Create(t.Context(), &v1alpha1.ServiceDataPlane{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.DataPlaneName(uid)},
		Spec:       v1alpha1.ServiceDataPlaneSpec{Source: v1alpha1.DataPlaneSource{Namespace: p.name, Name: cluster, UID: uid}},
	}, metav1.CreateOptions{})
	check(t, err)
	return plane
}

func (e *env) setRecordedPhase(t *testing.T, plane *v1alpha1.ServiceDataPlane, phase v1alpha1.RegistrationPhase) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"status":{"registration":{"phase":%q}}}`, phase)
	_, err := e.hub.ServiceDataPlanes().Patch(t.Context(), plane.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	check(t, err)
}

func (p *project) watchPlanes(t *testing.T, options metav1.ListOptions) watch.Interface {
	t.Helper()
	events, err := p.admin.hub.DataPlanes(p.name).Watch(deadline(t), options)
	check(t, err)
	t.Cleanup(events.Stop)
	return events
}

// nextPlaneEvents returns events as "TYPE cluster", skipping periodic bookmarks.
func nextPlaneEvents(t *testing.T, events watch.Interface, count int) []string {
	t.Helper()
	var got []string
	for len(got) < count {
		event := <-events.ResultChan()
		plane, ok := event.Object.(*v1alpha1.DataPlane)
		switch {
		case !ok:
			t.Fatalf("after %v, the watch gave %+v", got, event)
		case event.Type != watch.Bookmark:
			got = append(got, string(event.Type)+" "+plane.Spec.Cluster.Name)
		case plane.Annotations[metav1.InitialEventsAnnotationKey] == "true":
			got = append(got, "END")
		}
	}
	return got
}

func expectPlaneEvents(t *testing.T, events watch.Interface, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, nextPlaneEvents(t, events, len(want))); diff != "" {
		t.Errorf("events (-want +got):\n%s", diff)
	}
}

func TestViewHasItsOwnUIDAndCanOwnObjects(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	source := p.recordPlane(t, "db")
	view, err := p.admin.hub.DataPlanes(p.name).Get(t.Context(), source.Name, metav1.GetOptions{})
	check(t, err)
	if view.UID == "" || view.UID == source.UID {
		t.Errorf("the view has UID %q and its source %q", view.UID, source.UID)
	}

	configMaps := e.kube.CoreV1().ConfigMaps(p.name)
	own := func(name, kind string, uid types.UID) {
		owner := metav1.OwnerReference{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kind, Name: source.Name, UID: uid}
		_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"owned": "true"}, OwnerReferences: []metav1.OwnerReference{owner}},
		}, metav1.CreateOptions{})
		check(t, err)
	}
	remaining := func(want int) func() error {
		return func() error {
			list, err := configMaps.List(t.Context(), metav1.ListOptions{LabelSelector: "owned"})
			if err == nil && len(list.Items) != want {
				return fmt.Errorf("%d remain", len(list.Items))
			}
			return err
		}
	}
	own("by-view", "DataPlane", view.UID)
	own("by-source", "ServiceDataPlane", source.UID)
	// Its removal shows that the collector has got this far.
	own("by-nobody", "DataPlane", uuid.NewUUID())
	eventually(t, "only the ConfigMap without an owner is collected", remaining(2))
	e.kubectl().run(t, "get", "configmap", "by-view", "by-source", "-n", p.name)

	check(t, e.hub.ServiceDataPlanes().Delete(t.Context(), source.Name, metav1.DeleteOptions{}))
	eventually(t, "the ConfigMaps follow the plane", remaining(0))
}

func TestStreamingListSendsEachObjectAndThenItsEnd(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	filled, empty := e.newProject(t), e.newProject(t)
	filled.recordPlane(t, "one")
	filled.recordPlane(t, "two")
	stream := func(p *project, labels string) watch.Interface {
		return p.watchPlanes(t, metav1.ListOptions{
			LabelSelector:        labels,
			SendInitialEvents:    ptr.To(true),
			ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
			AllowWatchBookmarks:  true,
		})
	}

	all := stream(filled, "")
	initial := nextPlaneEvents(t, all, 3)
	slices.Sort(initial[:2])
	if diff := cmp.Diff([]string{"ADDED one", "ADDED two", "END"}, initial); diff != "" {
		t.Errorf("initial events (-want +got):\n%s", diff)
	}
	expectPlaneEvents(t, stream(filled, v1alpha1.LabelSourceName+"=two"), "ADDED two", "END")
	expectPlaneEvents(t, stream(filled, "no=match"), "END")
	expectPlaneEvents(t, stream(empty, ""), "END")
	filled.recordPlane(t, "three")
	expectPlaneEvents(t, all, "ADDED three")
}

func TestProjectSeesNothingOfAnothersPlane(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	a, b := e.newProject(t), e.newProject(t)
	events := a.watchPlanes(t, metav1.ListOptions{})

	foreign := b.recordPlane(t, "foreign")
	e.setRecordedPhase(t, foreign, v1alpha1.RegistrationActive)
	b.kubectl(sandbox.Admin).run(t, "get", "dataplane", foreign.Name)
	_, whileThere, _ := a.kubectl(sandbox.Admin).try(t, "get", "dataplane", foreign.Name)
	if listed := a.kubectl(sandbox.Admin).run(t, "get", "dataplanes", "-o", "name"); listed != "" {
		t.Errorf("listed %s", listed)
	}
	byName := a.watchPlanes(t, metav1.ListOptions{FieldSelector: "spec.cluster.name=foreign"})
	e.setRecordedPhase(t, foreign, v1alpha1.RegistrationRetired)
	check(t, e.hub.ServiceDataPlanes().Delete(t.Context(), foreign.Name, metav1.DeleteOptions{}))

	// The answer for a plane that is gone is the one given while it was there.
	expectRows(t, whileThere, "NotFound")
	a.kubectl(sandbox.Admin).fails(t, whileThere, "get", "dataplane", foreign.Name)

	// Events come in order, so any about the other plane would precede these.
	a.recordPlane(t, "own")
	expectPlaneEvents(t, events, "ADDED own")
	own := a.recordPlane(t, "foreign")
	if event := <-byName.ResultChan(); event.Type != watch.Added || event.Object.(*v1alpha1.DataPlane).Name != own.Name {
		t.Errorf("the selective watch began with %+v", event)
	}
}

func TestSelectorsFilterAViewsListAndWatchAlike(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	ignored, chosen := p.recordPlane(t, "ignored"), p.recordPlane(t, "chosen")
	e.setRecordedPhase(t, chosen, v1alpha1.RegistrationActive)
	planes := p.admin.hub.DataPlanes(p.name)

	watches := map[string]watch.Interface{}
	for name, options := range map[string]metav1.ListOptions{
		"label":   {LabelSelector: v1alpha1.LabelSourceName + "=chosen"},
		"name":    {FieldSelector: "metadata.name=" + chosen.Name},
		"cluster": {FieldSelector: "spec.cluster.name=chosen"},
		"phase":   {FieldSelector: "status.phase=Active"},
	} {
		list, err := planes.List(t.Context(), options)
		check(t, err)
		if len(list.Items) != 1 || list.Items[0].Name != chosen.Name {
			t.Errorf("list by %s: got %+v", name, list.Items)
		}
		watches[name] = p.watchPlanes(t, options)
		expectPlaneEvents(t, watches[name], "ADDED chosen")
	}
	e.setRecordedPhase(t, ignored, v1alpha1.RegistrationSuspended)
	e.setRecordedPhase(t, chosen, v1alpha1.RegistrationRevoking)
	expectPlaneEvents(t, watches["phase"], "DELETED chosen")
	for _, name := range []string{"label", "name", "cluster"} {
		expectPlaneEvents(t, watches[name], "MODIFIED chosen")
	}

	user := p.kubectl(sandbox.User)
	for _, selector := range []string{"--selector=no=match", "--field-selector=metadata.name=x"} {
		if listed := user.run(t, "get", "dataplanes", selector, "-o", "name"); listed != "" {
			t.Errorf("%s listed %s", selector, listed)
		}
	}
	expectRows(t, user.run(t, "get", "dataplanes", "--chunk-size=1"), " chosen ", " ignored ")
	unknown := metav1.ListOptions{FieldSelector: "spec.unknown=x"}
	if _, err := planes.List(t.Context(), unknown); !apierrors.IsBadRequest(err) {
		t.Errorf("list by an unknown field: %v", err)
	}
	if _, err := planes.Watch(t.Context(), unknown); !apierrors.IsBadRequest(err) {
		t.Errorf("watch by an unknown field: %v", err)
	}
}

func TestRecreatedProjectSeesNothingOfItsPredecessor(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	plane := p.recordPlane(t, "db")
	e.kubectl().run(t, "get", "dataplane", plane.Name, "-n", p.name)

	e.kubectl().run(t, "delete", "namespace", p.name, "--timeout="+patience.String())
	check(t, e.AddProject(deadline(t), p.name))
	e.kubectl().run(t, "get", "servicedataplane", plane.Name)
	e.kubectl().fails(t, "NotFound", "get", "dataplane", plane.Name, "-n", p.name)
}
