package integration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/process"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// steadyWriter creates objects without pause, and remembers those acknowledged.
type steadyWriter struct {
	env  *env
	stop func()

	mu           sync.Mutex
	acknowledged map[string]types.UID
	// refused is an authentication failure. A starting hub must not give one, because clients do not retry it.
	refused error
}

func startSteadyWriter(t *testing.T, e *env) *steadyWriter {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	s := &steadyWriter{env: e, acknowledged: map[string]types.UID{}, stop: func() { cancel(); writers.Wait() }}
	t.Cleanup(s.stop)
	for writer := range 3 {
		writers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				s.write(ctx, fmt.Sprintf("written-%d-%d", writer, n))
				// Paced, to leave the other tests their share of the machine.
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
	return s
}

func (s *steadyWriter) write(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	created, err := s.env.hub.ConnectivityClasses().Create(ctx, &v1alpha1.ConnectivityClass{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.ConnectivityClassSpec{Description: "Written during a crash."},
	}, metav1.CreateOptions{})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.acknowledged[name] = created.UID
	} else if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), user.Anonymous) {
		s.refused = err
	}
}

func (s *steadyWriter) written() map[string]types.UID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.acknowledged)
}

func (s *steadyWriter) awaitProgress(t *testing.T) {
	t.Helper()
	want := len(s.written()) + 20
	eventually(t, "writes are acknowledged", func() error {
		if got := len(s.written()); got < want {
			return fmt.Errorf("%d of %d", got, want)
		}
		return nil
	})
}

// expectNothingLost reads from a restarted hub, whose cache can hold only what
// etcd kept.
func (s *steadyWriter) expectNothingLost(t *testing.T) {
	t.Helper()
	s.stop()
	if s.refused != nil {
		t.Errorf("the hub did not know the operator: %v", s.refused)
	}
	check(t, s.env.RestartHub(deadline(t)))
	stored, err := s.env.hub.ConnectivityClasses().List(t.Context(), metav1.ListOptions{})
	check(t, err)
	lost := s.written()
	for _, class := range stored.Items {
		if lost[class.Name] == class.UID {
			delete(lost, class.Name)
		}
	}
	if len(lost) > 0 {
		t.Errorf("acknowledged and lost: %v", slices.Sorted(maps.Keys(lost)))
	}
}

func TestAcknowledgedWritesSurviveSIGKILL(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		members int
		victim  func(*env) *process.Process
	}{
		"of the hub with its embedded etcd": {0, func(e *env) *process.Process { return e.Hubs()[0].Process }},
		"of an external etcd":               {1, func(e *env) *process.Process { return e.EtcdMembers()[0] }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := privateEnv(t, func(o *sandbox.Options) { o.EtcdMembers, o.Seed = test.members, sandbox.SeedNothing })
			writes := startSteadyWriter(t, e)
			for range 2 {
				writes.awaitProgress(t)
				check(t, test.victim(e).Kill())
				check(t, e.AwaitHub(deadline(t)))
			}
			writes.awaitProgress(t)
			writes.expectNothingLost(t)
		})
	}
}

func TestEitherOfTwoReplicasServesAndPlacesAlone(t *testing.T) {
	t.Parallel()
	e := privateEnv(t, func(o *sandbox.Options) { o.Replicas = 2 })
	p := e.newProject(t)
	p.activeCluster(t, "db")
	availability := func() string {
		return e.kubectl().run(t, "get", "apiservice", "v1alpha1.services.kube-dc.com", "-o", "jsonpath={.status.conditions}")
	}
	available := availability()

	// Whichever led, one of these stops hands the leadership over.
	var want []string
	for i, hub := range e.Hubs() {
		hub.Stop()
		name := fmt.Sprintf("without-replica-%d", i)
		p.readyService(t, name, "db")
		want = append(want, name)
		check(t, hub.Start())
		check(t, e.AwaitHub(deadline(t)))
	}
	if now := availability(); now != available {
		t.Errorf("the APIService's conditions went from %s to %s", available, now)
	}
	for i, hub := range e.Hubs() {
		if diff := cmp.Diff(want, disposedServices(t, newClients(t, hub.Config()), p.name)); diff != "" {
			t.Errorf("dispositions at replica %d (-want +got):\n%s", i, diff)
		}
	}

	writes := startSteadyWriter(t, e)
	writes.awaitProgress(t)
	e.EtcdMembers()[0].Stop()
	writes.awaitProgress(t)
	writes.expectNothingLost(t)
}

// disposedServices returns the service of each of a Project's dispositions, sorted.
func disposedServices(t *testing.T, c clients, project string) []string {
	t.Helper()
	list, err := c.hub.Dispositions(project).List(t.Context(), metav1.ListOptions{})
	check(t, err)
	var names []string
	for _, disposition := range list.Items {
		names = append(names, disposition.Spec.Service.Name)
	}
	slices.Sort(names)
	return names
}
