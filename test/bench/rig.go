package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
)

const (
	planesPerProject = 5
	// minPlanes has a tenth that is a whole Project.
	minPlanes = 10 * planesPerProject
	clients   = 16
	// patience bounds every wait for the hub.
	patience = 5 * time.Minute
)

// rig is a sandbox whose tenant clusters are fakes in this process.
type rig struct {
	settings
	*sandbox.Sandbox
	tenants *tenantNetwork
	kube    *kube.Client
	api     typed.ServicesV1alpha1Interface
	// profiled is the replica whose profiles are taken.
	profiled *rawClient
}

// withRig removes the sandbox's folder unless the run fails.
func withRig(ctx context.Context, s settings, options sandbox.Options, use func(context.Context, *rig) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &rig{settings: s}
	if r.tenants, err = newTenantNetwork(); err != nil {
		return err
	}
	defer r.tenants.close()
	if options.Dir, err = os.MkdirTemp("", "servicehub-bench"); err != nil {
		return err
	}
	defer func() {
		if err == nil {
			err = os.RemoveAll(options.Dir)
		} else {
			err = fmt.Errorf("%w (the logs are in %s)", err, options.Dir)
		}
	}()

	options.BinDir, options.Seed, options.Unattended = s.bin, sandbox.SeedCatalog, true
	options.HubEnv = []string{"HTTPS_PROXY=" + r.tenants.url()}
	if r.Sandbox, err = sandbox.Start(ctx, options); err != nil {
		return err
	}
	defer r.Stop()
	defer cancel()
	client, apiErr := versioned.NewForConfig(r.OperatorConfig())
	var kubeErr, hubErr error
	r.kube, kubeErr = kube.NewClient(r.OperatorConfig())
	r.profiled, hubErr = newRawClient(r.Hubs()[0].Config())
	if err := errors.Join(apiErr, kubeErr, hubErr); err != nil {
		return err
	}
	r.api = client.ServicesV1alpha1()
	return use(ctx, r)
}

// step is a named part of a benchmark.
type step struct {
	name string
	run  func(context.Context) error
}

func (r *rig) runSteps(ctx context.Context, steps ...step) error {
	for _, s := range steps {
		// A collection of this process takes both cores from the hub, as real clusters would not. One now puts off the next.
		runtime.GC()
		began, before, finish := time.Now(), r.cpuTimes(), r.profile(ctx, s.name)
		if err := errors.Join(s.run(ctx), finish()); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		line, after := fmt.Sprintf("%-20s %5.1fs; CPU of", s.name, time.Since(began).Seconds()), r.cpuTimes()
		for _, name := range slices.Sorted(maps.Keys(after)) {
			line += fmt.Sprintf(" %s %.1fs", name, (after[name] - before[name]).Seconds())
		}
		fmt.Fprintln(os.Stderr, line)
	}
	return nil
}

// cpuTimes has the sandbox's processes that are running.
func (r *rig) cpuTimes() map[string]time.Duration {
	times := map[string]time.Duration{}
	for _, name := range []string{"hub-0", "hub-1", "etcd-0", "kube-apiserver", "etcd"} {
		if u, err := r.usageOf(name); err == nil {
			times[name] = u.cpu
		}
	}
	return times
}

// profile takes CPU profiles, which pprof can merge, until finish adds one of the heap, and the metrics.
func (r *rig) profile(ctx context.Context, name string) (finish func() error) {
	if r.profiles == "" {
		return func() error { return nil }
	}
	hub := r.profiled
	save := func(path, file string) error {
		data, err := hub.read(ctx, path)
		if err != nil {
			return err
		}
		return errors.Join(os.MkdirAll(r.profiles, 0o755), os.WriteFile(filepath.Join(r.profiles, file), data, 0o644))
	}
	running, stop := context.WithCancel(ctx)
	var taking sync.WaitGroup
	var err error
	taking.Go(func() {
		for i := 0; err == nil && running.Err() == nil; i++ {
			err = save("/debug/pprof/profile?seconds=3", fmt.Sprintf("%s.cpu.%03d", name, i))
		}
	})
	return func() error {
		stop()
		taking.Wait()
		return errors.Join(err, save("/debug/pprof/heap?gc=1", name+".heap"), save("/metrics", name+".metrics"))
	}
}

// usage is what a process has taken, by the kernel's account.
type usage struct {
	residentKiB float64
	cpu         time.Duration
}

// usageOf sums over processes of the sandbox, such as "hub-0".
func (r *rig) usageOf(names ...string) (usage, error) {
	var sum usage
	for _, name := range names {
		pid, err := os.ReadFile(filepath.Join(r.Dir(), name+".pid"))
		if err != nil {
			return usage{}, err
		}
		stat, err := os.ReadFile(filepath.Join("/proc", strings.TrimSpace(string(pid)), "stat"))
		if err != nil {
			return usage{}, fmt.Errorf("the benchmarks need Linux: %w", err)
		}
		u, err := parseStat(string(stat))
		if err != nil {
			return usage{}, err
		}
		sum.residentKiB += u.residentKiB
		sum.cpu += u.cpu
	}
	return sum, nil
}

// parseStat reads proc_pid_stat(5), which numbers its fields from one. The second may hold spaces.
func parseStat(stat string) (usage, error) {
	const first, userTicks, systemTicks, residentPages = 3, 14, 15, 24
	const tick = 10 * time.Millisecond
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	if len(fields) <= residentPages-first {
		return usage{}, fmt.Errorf("too few fields in %q", stat)
	}
	user, userErr := strconv.Atoi(fields[userTicks-first])
	system, systemErr := strconv.Atoi(fields[systemTicks-first])
	pages, pagesErr := strconv.Atoi(fields[residentPages-first])
	return usage{residentKiB: float64(pages * os.Getpagesize() >> 10), cpu: time.Duration(user+system) * tick}, errors.Join(userErr, systemErr, pagesErr)
}

// inParallel calls do for each number below n from several clients, and stops at the first error.
func inParallel(ctx context.Context, clients, n int, do func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(clients)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return do(running, i) })
	}
	return errors.Join(group.Wait(), ctx.Err())
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// receive waits for the time of an event.
func receive(ctx context.Context, event <-chan time.Time, what string) (time.Time, error) {
	select {
	case at := <-event:
		return at, nil
	case <-time.After(patience):
		return time.Time{}, fmt.Errorf("waited %s for %s", patience, what)
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
}

// signalNow keeps the time of the first event that has not been received.
func signalNow(event chan<- time.Time) {
	select {
	case event <- time.Now():
	default:
	}
}

func until(ctx context.Context, attempt func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return kube.Until(ctx, attempt)
}
