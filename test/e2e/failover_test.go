//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// statusLag is how long a condition may take to follow what clients see.
const statusLag = 15 * time.Second

type failoverScenario struct{ db *database }

func (s *failoverScenario) steps() []step {
	steps := []step{
		{"a pair that loses its standby goes on, and says that it has none", s.loseStandby},
		{"a standby that has missed writes does not take over", s.keepStaleStandby},
	}
	for i := range 10 {
		f := failover{instances: 2 + i/6, cut: i%2 == 1, unaided: i < 2 || i == 7}
		steps = append(steps, step{fmt.Sprintf("failover %d loses no acknowledged row: %s", i+1, f), func(t *testing.T) { s.failOver(t, f) }})
	}
	return steps
}

// failover is one way to lose the primary's worker.
type failover struct {
	instances int
	// cut stops replication beforehand.
	cut bool
	// unaided waits for Kubernetes to notice. Otherwise the pod is deleted, as when the worker is known to be gone.
	unaided bool
}

func (f failover) String() string {
	text := fmt.Sprint(f.instances, " instances")
	if f.cut {
		text += ", after a cut"
	}
	if f.unaided {
		text += ", unaided"
	}
	return text
}

func (s *failoverScenario) loseStandby(t *testing.T) {
	s.db = newDatabase(t, "pair", haPlan)
	writer := s.db.startWriter(t, 0)
	_, worker := s.db.standby(t)
	killWorker(t, worker)
	writer.awaitSilence(t, time.Second)
	s.db.awaitCondition(t, v1alpha1.ConditionReplicationReady, "False NoSynchronousStandby")
	expectWithin(t, "pause in writes, standby's worker killed", writer.finish(t).length(), 3*time.Minute)
	s.db.awaitCondition(t, v1alpha1.ConditionReplicationReady, "False NoSynchronousStandby")
	expect(t, "Ready", admin.get(t, s.db.service(), condition("Ready", "status")), "False")
}

// keepStaleStandby swaps the workers that are down, so that only the one without the newest rows is up.
func (s *failoverScenario) keepStaleStandby(t *testing.T) {
	writer := s.db.startWriter(t, 0)
	primary, worker := s.db.primary(t)
	standby, other := s.db.standby(t)
	killWorker(t, worker)
	s.db.tenant().run(t, "delete", "pod", primary, "--force")
	startWorker(t, other)
	s.db.tenant().await(t, "pod/"+standby, condition("Ready", "status"), "True")
	writer.awaitSilence(t, 75*time.Second)
	expect(t, "the primary", s.db.tenant().get(t, s.db.engine(), "{.status.currentPrimary}"), primary)
	expect(t, "ConnectivityReady", admin.get(t, s.db.service(), condition("ConnectivityReady", "status")), "False")
	startWorker(t, worker)
	s.db.awaitReady(t)
	writer.finish(t)
}

func (s *failoverScenario) failOver(t *testing.T, f failover) {
	if instances := fmt.Sprint(f.instances); s.db.tenant().get(t, s.db.engine(), "{.spec.instances}") != instances {
		s.db.operate(t, "Scale", "parameters: {instances: "+instances+"}")
	}
	writer, history := s.db.startWriter(t, 0), s.db.recordConditions(t)
	primary, worker := s.db.primary(t)
	if f.cut {
		cutReplication(t)
		writer.awaitSilence(t, 10*time.Second)
	}
	killWorker(t, worker)
	killed := time.Now()
	mendReplication(t)
	if !f.unaided {
		s.db.tenant().run(t, "delete", "pod", primary, "--force")
	}
	writer.awaitWrites(t)
	resumed := time.Now()
	s.db.awaitCondition(t, v1alpha1.ConditionConnectivityReady, "True Available")
	eventually(t, func() error {
		if admin.get(t, s.db.service(), condition("EngineReady", "reason")) == "FailingOver" {
			return fmt.Errorf("%s is still FailingOver", s.db.name)
		}
		return nil
	})
	expectWithin(t, "from the first write to the end of FailingOver", time.Since(resumed), statusLag)
	for _, seen := range history() {
		if seen.connects && seen.at.After(killed.Add(statusLag)) && seen.at.Before(resumed.Add(-statusLag)) {
			t.Fatalf("ConnectivityReady was True %s after the primary was lost", seen.at.Sub(killed))
		}
	}
	startWorker(t, worker)
	s.db.awaitReady(t)
	expectWithin(t, "pause in writes, failover of "+f.String(), writer.finish(t).length(), 3*time.Minute)
	if now, _ := s.db.primary(t); now == primary {
		t.Fatalf("%s is still the primary", primary)
	}
}

// sighting is what a service's status said at one time.
type sighting struct {
	at       time.Time
	connects bool
}

// recordConditions reads the service twice a second, until the function that it returns is called.
func (d *database) recordConditions(t *testing.T) func() []sighting {
	client, kind := newClient(t), kube.Kind{Group: group, Version: "v1alpha1", Kind: "ManagedService"}
	ctx, cancel := context.WithCancel(t.Context())
	var seen []sighting
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(time.Second / 2); ctx.Err() == nil; <-tick {
			if service, err := client.Get(ctx, kind, project, d.name); err == nil {
				seen = append(seen, sighting{time.Now(), kube.Condition(service, v1alpha1.ConditionConnectivityReady)["status"] == "True"})
			}
		}
	})
	return func() []sighting {
		cancel()
		running.Wait()
		if len(seen) == 0 {
			t.Fatal("the service could not be read")
		}
		return seen
	}
}
