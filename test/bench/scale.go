package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	scalePlanes = 10000
	// seeders is the number of concurrent clients during seeding. Long queues let one reconcile handle several changes.
	seeders         = 200
	arrivalInterval = 200 * time.Millisecond
	// onsetSamples spans the time in which the hub suspends the hanging clusters and,
	// at the heartbeat timeout, marks their services Stale.
	onsetSamples = int(70 * time.Second / arrivalInterval)

	leaderProcess  = "hub-0"
	standbyProcess = "hub-1"
	hubEtcdProcess = "etcd-0"
)

type scaleRun struct {
	*harness
	report *report
	active *activePlanes
	// The clusters beyond the number of planes are left for measureRegistration.
	clusters            []*cluster
	emptyHub, emptyEtcd usage
	dispatchP99         time.Duration
	// sampled counts the services that were created one by one.
	sampled int
}

func runAtScale(ctx context.Context, s settings, report *report) error {
	limit, err := chartMemoryLimit()
	if err != nil {
		return err
	}
	options := sandbox.Options{Replicas: 2, EtcdMembers: 1, HubFlags: []string{fmt.Sprint("--memory-limit-bytes=", limit.Value())}}
	return withHarness(ctx, s, options, func(ctx context.Context, h *harness) error {
		run := &scaleRun{harness: h, report: report, clusters: make([]*cluster, s.planes+s.samples/2)}
		if err := run.prepare(ctx); err != nil {
			return err
		}
		if err := h.runSteps(ctx,
			step{"create-clusters", run.createClusters},
			step{"register-all", run.registerAll},
			step{"place-all", run.placeAll},
			step{"start-standby", run.startStandby},
			step{"idle", run.measureIdle},
			step{"register", run.measureRegistration},
			step{"dispatch", run.measureDispatch},
			step{"dispatch-noisy", run.measureDispatchWithNoise},
			step{"dispatch-onset", run.measureDispatchAtOnset},
			step{"dispatch-hung", run.measureDispatchWithHangs},
			step{"recover", run.resumeClusters},
		); err != nil {
			return err
		}
		var err error
		if h.profiled, err = newRawClient(h.Hubs()[1].Config()); err != nil {
			return err
		}
		return errors.Join(run.reportPeak(leaderProcess, limit), h.runSteps(ctx, step{"failover", run.measureFailover}), run.reportPeak(standbyProcess, limit))
	})
}

// prepare stops the second replica, so that the first leads and the seeding is quicker.
func (s *scaleRun) prepare(ctx context.Context) (err error) {
	s.Hubs()[1].Stop()
	if err := s.liftPlanLimit(ctx); err != nil {
		return err
	}
	var hubErr, etcdErr error
	s.emptyHub, hubErr = s.usageOf(leaderProcess)
	s.emptyEtcd, etcdErr = s.usageOf(hubEtcdProcess)
	s.active, err = watchActivePlanes(ctx, s.OperatorConfig())
	return errors.Join(hubErr, etcdErr, err)
}

func (s *scaleRun) createClusters(life context.Context) error {
	if err := inParallel(life, clients, (len(s.clusters)-1)/planesPerProject+1, func(ctx context.Context, i int) error {
		return s.addProject(ctx, projectName(i))
	}); err != nil {
		return err
	}
	return inParallel(life, clients, len(s.clusters), func(ctx context.Context, i int) (err error) {
		if s.clusters[i], err = s.addCluster(ctx, projectName(i/planesPerProject), fmt.Sprintf("cluster-%d", i)); err == nil {
			s.clusters[i].runner.backups = s.backups
			go s.clusters[i].runner.run(life)
		}
		return err
	})
}

func (s *scaleRun) register(ctx context.Context, c *cluster) (time.Duration, error) {
	began := time.Now()
	if err := s.consent(ctx, c); err != nil {
		return 0, err
	}
	at, err := receive(ctx, s.active.event(c.planeName()), c.planeName()+" to be Active")
	return at.Sub(began), err
}

func (s *scaleRun) dispatch(ctx context.Context, c *cluster) (time.Duration, error) {
	began := time.Now()
	if err := s.addService(ctx, c); err != nil {
		return 0, err
	}
	at, err := receive(ctx, c.runner.instructed, "an instruction on "+c.planeName())
	return at.Sub(began), err
}

func (s *scaleRun) registerAll(ctx context.Context) error {
	return s.onEveryPlane(ctx, "registration", s.register)
}

func (s *scaleRun) placeAll(ctx context.Context) error {
	if err := s.onEveryPlane(ctx, "placement", s.dispatch); err != nil {
		return err
	}
	return errors.Join(s.awaitServices(ctx), s.checkBackupRecords(ctx, s.planes*s.backups))
}

// onEveryPlane counts the hub's CPU time until it has stopped writing, so that the work which follows each answer is included.
func (s *scaleRun) onEveryPlane(ctx context.Context, work string, do func(context.Context, *cluster) (time.Duration, error)) error {
	before, err := s.usageOf(leaderProcess)
	began := time.Now()
	if err := errors.Join(err, inParallel(ctx, seeders, s.planes, func(ctx context.Context, i int) error {
		_, err := do(ctx, s.clusters[i])
		return err
	})); err != nil {
		return err
	}
	s.report.add(work+"s_per_s", float64(s.planes)/time.Since(began).Seconds(), "while seeding, %d at a time", seeders)
	if err := s.awaitQuiet(ctx); err != nil {
		return err
	}
	after, err := s.usageOf(leaderProcess)
	if err == nil {
		s.report.add("cpu_ms_per_"+work, ratio(after.cpu-before.cpu, time.Millisecond)/float64(s.planes), "the hub's %s while seeding, its work at rest included", after.cpu-before.cpu)
	}
	return err
}

func (s *scaleRun) awaitServices(ctx context.Context) error {
	return until(ctx, func() error {
		list, err := s.api.ManagedServices("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=" + string(v1alpha1.ServiceReady), Limit: 1})
		if err != nil || len(list.Items) == 0 {
			return err
		}
		return fmt.Errorf("service %s is not Ready: %v", list.Items[0].Name, list.Items[0].Status.Conditions)
	})
}

func (s *scaleRun) startStandby(ctx context.Context) error {
	if err := s.Hubs()[1].Start(); err != nil {
		return err
	}
	if err := s.AwaitHub(ctx); err != nil {
		return err
	}
	return s.awaitQuiet(ctx)
}

func (s *scaleRun) measureIdle(ctx context.Context) error {
	firstRevision, revisionErr := s.revision(ctx)
	before, err := s.usageOf(leaderProcess)
	began := time.Now()
	if err := errors.Join(revisionErr, err, pause(ctx, s.idle)); err != nil {
		return err
	}
	after, hubErr := s.usageOf(leaderProcess)
	elapsed := time.Since(began)
	etcd, etcdErr := s.usageOf(hubEtcdProcess)
	lastRevision, err := s.revision(ctx)
	if err := errors.Join(hubErr, etcdErr, err); err != nil {
		return err
	}

	active, _ := s.active.counts()
	s.report.add("planes", float64(active), "Active, each with a Ready service")
	s.report.add("idle_cores", ratio(after.cpu-before.cpu, elapsed), "the leader over %s, in which etcd took %d writes", s.idle, lastRevision-firstRevision)
	perPlane := func(key, process string, empty, full usage) {
		s.report.add(key, (full.residentKiB-empty.residentKiB)/float64(s.planes), "%s grew from %.0f to %.0f MiB", process, empty.residentKiB/1024, full.residentKiB/1024)
	}
	perPlane("rss_kib_per_plane", "the leader", s.emptyHub, after)
	perPlane("etcd_rss_kib_per_plane", "its etcd", s.emptyEtcd, etcd)
	return nil
}

func (s *scaleRun) measureRegistration(ctx context.Context) error {
	var all timings
	for _, c := range s.clusters[s.planes:] {
		took, err := s.register(ctx, c)
		if err != nil {
			return err
		}
		all = append(all, took)
	}
	s.report.add("register_p99_s", all.p99().Seconds(), "%s", all)
	return s.awaitQuiet(ctx)
}

func hangs(i int) bool { return i%10 == 9 }

// sampleDispatch creates services at a fixed rate, whether or not the hub keeps
// up, so a stall counts for every service that it delays. A service for a
// hanging cluster is created but not timed.
func (s *scaleRun) sampleDispatch(ctx context.Context, samples int) (timings, error) {
	var mu sync.Mutex
	var all timings
	arrivals, ctx := errgroup.WithContext(ctx)
	for i := range samples {
		c := s.clusters[s.sampled%s.planes]
		s.sampled++
		arrivals.Go(func() error {
			if err := pause(ctx, time.Duration(i)*arrivalInterval); err != nil || c.hanging.Load() {
				return errors.Join(err, s.addService(ctx, c))
			}
			took, err := s.dispatch(ctx, c)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, took)
			return err
		})
	}
	err := arrivals.Wait()
	return all, err
}

func (s *scaleRun) measureDispatch(ctx context.Context) error {
	all, err := s.sampleDispatch(ctx, s.samples)
	if err != nil {
		return err
	}
	s.dispatchP99 = all.p99()
	s.report.add("dispatch_p99_s", s.dispatchP99.Seconds(), "%s", all)
	return nil
}

// measureDispatchAtOnset hangs a tenth of the clusters in one instant, and samples while the hub records that.
func (s *scaleRun) measureDispatchAtOnset(ctx context.Context) error {
	answering := 0
	for i, c := range s.clusters {
		if c.hanging.Store(hangs(i)); !hangs(i) {
			answering++
		}
	}
	all, err := s.sampleDispatch(ctx, onsetSamples)
	if err != nil {
		return err
	}
	s.report.add("dispatch_p99_onset_ratio", ratio(all.p99(), s.dispatchP99), "%s", all)
	return errors.Join(s.awaitActive(ctx, answering), s.awaitQuiet(ctx))
}

func (s *scaleRun) measureDispatchWithHangs(ctx context.Context) error {
	all, err := s.sampleDispatch(ctx, s.samples)
	if err == nil {
		s.report.add("dispatch_p99_hung_ratio", ratio(all.p99(), s.dispatchP99), "%s", all)
	}
	return err
}

func (s *scaleRun) awaitActive(ctx context.Context, want int) error {
	return until(ctx, func() error {
		if active, _ := s.active.counts(); active != want {
			return fmt.Errorf("%d planes are Active, not %d", active, want)
		}
		return nil
	})
}

func (s *scaleRun) resumeClusters(ctx context.Context) error {
	for _, c := range s.clusters {
		c.hanging.Store(false)
	}
	if err := errors.Join(s.awaitActive(ctx, len(s.clusters)), s.awaitServices(ctx)); err != nil {
		return err
	}
	return s.awaitQuiet(ctx)
}

func (s *scaleRun) measureFailover(ctx context.Context) error {
	_, departuresBefore := s.active.counts()
	for _, c := range s.clusters {
		if _, err := receive(ctx, c.watched, "the leader's watch"); err != nil {
			return err
		}
	}
	killed := time.Now()
	if err := s.Hubs()[0].Kill(); err != nil {
		return err
	}
	s.Hubs()[0].Stop()

	var all timings
	for _, c := range s.clusters {
		at, err := receive(ctx, c.watched, "the new leader's watch of "+c.planeName())
		if err != nil {
			return err
		}
		all = append(all, at.Sub(killed))
	}
	s.report.add("failover_s", all.percentile(100).Seconds(), "the first of %d planes was reconnected after %.1fs", len(all), all.percentile(0).Seconds())

	if _, err := s.dispatch(ctx, s.clusters[0]); err != nil {
		return err
	}
	s.report.add("failover_dispatch_s", time.Since(killed).Seconds(), "until a service, created once all were reconnected, had its instruction")
	if err := s.awaitQuiet(ctx); err != nil {
		return err
	}
	if err := s.active.catchUp(ctx, s.api); err != nil {
		return err
	}
	_, departures := s.active.counts()
	s.report.add("failover_phase_changes", float64(departures-departuresBefore), "planes that left Active")
	return nil
}
