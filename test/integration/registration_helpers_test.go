package integration

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// registration follows one cluster's plane, and remembers each phase that was stored.
type registration struct {
	*cluster
	env *env

	mu     sync.Mutex
	phases []string
	last   v1alpha1.RegistrationPhase
}

// followRegistration lasts until t ends or the hub restarts.
func followRegistration(t *testing.T, c *cluster) *registration {
	t.Helper()
	r := &registration{cluster: c, env: c.project.env}
	planes, byName := r.env.hub.ServiceDataPlanes(), "metadata.name="+c.planeName()
	list, err := planes.List(t.Context(), metav1.ListOptions{FieldSelector: byName})
	check(t, err)
	for _, plane := range list.Items {
		r.last = plane.Status.Registration.Phase
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFunc: func(options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = byName
			return planes.Watch(t.Context(), options)
		},
	})
	check(t, err)
	go func() {
		for event := range watcher.ResultChan() {
			if plane, ok := event.Object.(*v1alpha1.ServiceDataPlane); ok {
				r.record(plane.Status.Registration.Phase)
			}
		}
	}()
	return r
}

func (r *registration) record(phase v1alpha1.RegistrationPhase) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if phase != r.last && phase != "" {
		r.phases = append(r.phases, string(phase))
	}
	r.last = phase
}

// enters waits until the plane has gone through exactly these phases since the last call, and has the reason.
func (r *registration) enters(t *testing.T, phases, reason string) *v1alpha1.ServiceDataPlane {
	t.Helper()
	return r.awaitPlane(t, "has entered "+phases+" with reason "+reason, func(plane *v1alpha1.ServiceDataPlane) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if got := plane.Status.Registration; strings.Join(r.phases, " ") != phases || got.Phase != r.last || got.Reason != reason {
			return fmt.Errorf("it entered %v and is %s (%s), with blockers %v", r.phases, got.Phase, got.Reason, plane.Status.Blockers)
		}
		r.phases = nil
		return nil
	})
}

// blockedBy waits until the Project's own view lists exactly these blockers.
func (r *registration) blockedBy(t *testing.T, reasons ...string) {
	t.Helper()
	eventually(t, "the view lists the blockers", func() error {
		view, err := r.project.admin.hub.DataPlanes(r.Project).Get(t.Context(), r.planeName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		var got []string
		for _, blocker := range view.Status.Blockers {
			if blocker.Hint != "" {
				got = append(got, blocker.Reason)
			}
		}
		if diff := cmp.Diff(reasons, got, cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("(-want +got):\n%s", diff)
		}
		return nil
	})
}

func (r *registration) grantIs(t *testing.T, name string, phase v1alpha1.GrantPhase, reason string) (grant *v1alpha1.ServiceDataPlaneGrant) {
	t.Helper()
	eventually(t, fmt.Sprintf("grant %s is %s %s", name, phase, reason), func() (err error) {
		if grant, err = r.env.hub.ServiceDataPlaneGrants(r.Project).Get(t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		if grant.Status.Phase != phase || grant.Status.Reason != reason {
			return fmt.Errorf("it is %s (%s)", grant.Status.Phase, grant.Status.Reason)
		}
		return nil
	})
	return grant
}

func (r *registration) deleteGrant(t *testing.T, name string) {
	t.Helper()
	check(t, r.project.admin.hub.ServiceDataPlaneGrants(r.Project).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

func (r *registration) optOut(t *testing.T) {
	t.Helper()
	r.annotate(t, kube.Fields{v1alpha1.AnnotationDataPlane: nil})
}

func (r *registration) remoteReleaseIs(t *testing.T, state v1alpha1.RemoteReleaseState) *v1alpha1.ServiceDataPlane {
	t.Helper()
	return r.awaitPlane(t, "has its release "+string(state), func(plane *v1alpha1.ServiceDataPlane) error {
		if release := plane.Status.Registration.RemoteRelease; release == nil || release.State != state {
			return fmt.Errorf("it is %+v", release)
		}
		return nil
	})
}

func (r *registration) planeIsGone(t *testing.T) {
	t.Helper()
	eventually(t, "the plane and its report are gone", func() error {
		_, planeErr := r.env.hub.ServiceDataPlanes().Get(t.Context(), r.planeName(), metav1.GetOptions{})
		_, reportErr := r.env.hub.ServiceDataPlaneReports().Get(t.Context(), r.planeName(), metav1.GetOptions{})
		if !apierrors.IsNotFound(planeErr) || !apierrors.IsNotFound(reportErr) {
			return fmt.Errorf("reading them gives %v and %v", planeErr, reportErr) //nolint:errorlint // Either may be nil.
		}
		return nil
	})
}

// setSpecField sets a field of the plane's spec as an operator.
func (r *registration) setSpecField(t *testing.T, field, value string) {
	t.Helper()
	r.env.kubectl().run(t, "patch", "servicedataplane", r.planeName(), "--type", "merge", "-p", fmt.Sprintf(`{"spec":{%q:%q}}`, field, value))
}

// hasEvents waits for Events with these reasons on the object, and returns the last of them.
func (r *registration) hasEvents(t *testing.T, about types.UID, reasons ...string) (found corev1.Event) {
	t.Helper()
	eventually(t, fmt.Sprintf("there are Events %v", reasons), func() error {
		events, err := r.env.kube.CoreV1().Events(r.Project).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(about)})
		if err != nil {
			return err
		}
		for _, reason := range reasons {
			i := slices.IndexFunc(events.Items, func(e corev1.Event) bool { return e.Reason == reason })
			if i < 0 {
				return fmt.Errorf("none of %d has reason %s", len(events.Items), reason)
			}
			found = events.Items[i]
		}
		return nil
	})
	return found
}

func (r *registration) capiCluster(t *testing.T) *kube.Object {
	t.Helper()
	object, err := r.env.objects.Get(t.Context(), crds.CAPICluster, r.Project, r.Name)
	check(t, err)
	return object
}

func (r *registration) selected(t *testing.T) bool {
	t.Helper()
	return r.capiCluster(t).GetLabels()[v1alpha1.FamilyLabelPrefix+family] == v1alpha1.Enabled
}

// audience is the one in the cluster's trust bundle; empty if there is none.
func (r *registration) audience(t *testing.T) string {
	t.Helper()
	held, err := r.tenant.kube.CoreV1().ConfigMaps(protocol.Namespace).Get(t.Context(), protocol.Ref{Kind: protocol.KindTrust}.Name(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	check(t, err)
	trust, err := protocol.ParseTrust(held.Data[protocol.PayloadKey])
	check(t, err)
	return trust.Audience.String()
}

// answerWith puts a handler at the address under which the hub calls the cluster.
func (r *registration) answerWith(t *testing.T, handler http.Handler) {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	var err error
	server.TLS, err = r.ServerTLS()
	check(t, err)
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	check(t, r.env.Reroute(r.Target(), server.Listener.Addr().String()))
}

// dispositionIs waits for the outcome of the plane's only disposition.
func (r *registration) dispositionIs(t *testing.T, outcomes ...v1alpha1.Outcome) (disposition v1alpha1.ServiceDisposition) {
	t.Helper()
	eventually(t, fmt.Sprintf("the disposition is one of %v", outcomes), func() error {
		list, err := r.env.hub.ServiceDispositions("").List(t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.LabelDataPlane + "=" + r.planeName()})
		if err != nil {
			return err
		}
		if len(list.Items) != 1 || !slices.Contains(outcomes, list.Items[0].Status.Outcome) {
			return fmt.Errorf("the dispositions are %+v", list.Items)
		}
		disposition = list.Items[0]
		return nil
	})
	return disposition
}

// registered grants a real cluster and waits until its plane takes services.
func registered(t *testing.T, p *project) *registration {
	t.Helper()
	c := p.newCluster(t, "db")
	c.grant(t, "first")
	c.optIn(t)
	c.awaitCondition(t, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionTrue, "")
	return followRegistration(t, c)
}

// suspendedPlane grants a cluster that has no API server, and waits until its plane is Suspended.
func suspendedPlane(t *testing.T, p *project, name string) *registration {
	t.Helper()
	r := followRegistration(t, p.hollowCluster(t, name))
	r.grant(t, name)
	r.optIn(t)
	r.enters(t, "Bootstrapping Suspended", v1alpha1.ReasonCredentialUnusable)
	return r
}
