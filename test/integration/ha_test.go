package integration

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	resumeAfterCrash = 15 * time.Second
	// resumeAfterSIGTERM is shorter than any wait for the lease to expire, so it proves that the leader
	// resigned.
	resumeAfterSIGTERM = 6 * time.Second
)

// awaitLeader returns the two replicas once exactly one leads.
func awaitLeader(t *testing.T, e *env) (leader, follower *sandbox.Hub) {
	t.Helper()
	check(t, e.AwaitHub(deadline(t)))
	leader, follower = e.Hubs()[0], e.Hubs()[1]
	eventually(t, "one replica leads", func() error {
		const metric = "kdc_services_leader"
		first, firstErr := scrape(t, leader)
		second, secondErr := scrape(t, follower)
		if err := errors.Join(firstErr, secondErr); err != nil || first[metric]+second[metric] != 1 {
			return errors.Join(err, fmt.Errorf("%s is %v and %v", metric, first[metric], second[metric]))
		}
		if second[metric] == 1 {
			leader, follower = follower, leader
		}
		return nil
	})
	return leader, follower
}

// awaitControllers creates a service through a replica, and returns once a controller has answered it.
func awaitControllers(t *testing.T, p *project, hub *sandbox.Hub) {
	t.Helper()
	services := newClients(t, hub.Config()).hub.ManagedServices(p.name)
	var name string
	eventually(t, "a controller answers", func() error {
		// A write that a dying member took with it is never answered.
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if name == "" {
			created, err := services.Create(ctx, p.newService(uniqueName(t), "no-such-cluster"), metav1.CreateOptions{})
			if err != nil {
				return err
			}
			name = created.Name
		}
		service, err := services.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return hasCondition(service.Status.Conditions, v1alpha1.ConditionPlaced, metav1.ConditionFalse, "")
	})
}

func TestLosingTheLeaderOrAnEtcdMemberLosesNothingAndControllersResume(t *testing.T) {
	t.Parallel()
	e := privateEnv(t, func(o *sandbox.Options) { o.Replicas = 2 })
	p := e.newProject(t)
	c := p.activeCluster(t, "db")
	before := p.readyService(t, "before", "db")
	writes := startSteadyWriter(t, e)
	resumes := func(after string, limit time.Duration, survivor *sandbox.Hub, fault func()) {
		t.Helper()
		writes.awaitProgress(t)
		start := time.Now()
		fault()
		awaitControllers(t, p, survivor)
		took := time.Since(start)
		t.Logf("after %s the controllers resumed in %s", after, took.Round(10*time.Millisecond))
		if took > limit {
			t.Errorf("that is more than %s", limit)
		}
	}

	leader, follower := awaitLeader(t, e)
	resumes("SIGKILL of the leader", resumeAfterCrash, follower, func() { check(t, leader.Kill()) })

	leader, follower = awaitLeader(t, e)
	stopped := make(chan struct{})
	resumes("SIGTERM of the leader", resumeAfterSIGTERM, follower, func() {
		go func() {
			defer close(stopped)
			leader.Stop()
		}()
		awaitMetrics(t, follower, samples{"leader": 1})
	})
	<-stopped
	check(t, leader.Start())

	// One of the members leads etcd.
	leader, _ = awaitLeader(t, e)
	for i, member := range e.EtcdMembers() {
		resumes(fmt.Sprint("SIGKILL of etcd member ", i), resumeAfterCrash, leader, member.Stop)
		if i == 0 {
			awaitMetrics(t, leader, samples{"etcd_unreachable_members": 1})
		}
		check(t, member.Start())
		awaitMetrics(t, leader, samples{"etcd_unreachable_members": 0})
	}

	p.readyService(t, "later", "db")
	c.awaitCPU(t, "24", "2")
	if diff := cmp.Diff([]string{"before", "later"}, disposedServices(t, p.admin, p.name)); diff != "" {
		t.Errorf("dispositions (-want +got):\n%s", diff)
	}
	if now := p.awaitServiceCondition(t, "before", v1alpha1.ConditionReady, metav1.ConditionTrue, ""); now.Status.AppliedRevision != before.Status.AppliedRevision {
		t.Errorf("the failovers took a running service from revision %d to %d", before.Status.AppliedRevision, now.Status.AppliedRevision)
	}
	writes.expectNothingLost(t)

	leader, follower = awaitLeader(t, e)
	for _, member := range e.EtcdMembers() {
		member.Stop()
	}
	for _, hub := range []*sandbox.Hub{follower, leader} {
		start := time.Now()
		if hub.Stop(); time.Since(start) >= hub.Spec().Grace {
			t.Errorf("without etcd, %s had to be killed", hub.Spec().Name)
		}
	}
}
