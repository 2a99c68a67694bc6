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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
)

const (
	planesPerProject = 5
	// minPlanes is the smallest size whose tenth fills a Project.
	minPlanes = 10 * planesPerProject
	clients   = 16
	// waitTimeout bounds every wait for the hub.
	waitTimeout = 5 * time.Minute
	// quietPeriod is longer than any delay between a controller's writes.
	quietPeriod = 6 * time.Second
)

// harness is a sandbox whose tenant clusters are fakes in this process.
type harness struct {
	settings
	*sandbox.Sandbox
	tenants *tenantNetwork
	kube    *kube.Client
	api     typed.ServicesV1alpha1Interface
	// profiled is the replica whose profiles are taken.
	profiled *rawClient
}

// withHarness removes the sandbox's folder unless the run fails.
func withHarness(ctx context.Context, s settings, options sandbox.Options, use func(context.Context, *harness) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	h := &harness{settings: s}
	if h.tenants, err = newTenantNetwork(); err != nil {
		return err
	}
	defer h.tenants.close()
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
	options.HubEnv = []string{"HTTPS_PROXY=" + h.tenants.url()}
	if h.Sandbox, err = sandbox.Start(ctx, options); err != nil {
		return err
	}
	defer h.Stop()
	defer cancel()
	client, apiErr := versioned.NewForConfig(h.OperatorConfig())
	var kubeErr, hubErr error
	h.kube, kubeErr = kube.NewClient(h.OperatorConfig())
	h.profiled, hubErr = newRawClient(h.Hubs()[0].Config())
	if err := errors.Join(apiErr, kubeErr, hubErr); err != nil {
		return err
	}
	h.api = client.ServicesV1alpha1()
	return use(ctx, h)
}

// step is a named part of a benchmark.
type step struct {
	name string
	run  func(context.Context) error
}

func (h *harness) runSteps(ctx context.Context, steps ...step) error {
	for _, s := range steps {
		// A garbage collection in this process takes both cores from the hub. Collecting between steps makes one during a step less likely.
		runtime.GC()
		began, before, finish := time.Now(), h.cpuTimes(), h.profile(ctx, s.name)
		if err := errors.Join(s.run(ctx), finish()); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		line, after := fmt.Sprintf("%-20s %5.1fs; CPU of", s.name, time.Since(began).Seconds()), h.cpuTimes()
		for _, name := range slices.Sorted(maps.Keys(after)) {
			line += fmt.Sprintf(" %s %.1fs", name, (after[name] - before[name]).Seconds())
		}
		fmt.Fprintln(os.Stderr, line)
	}
	return nil
}

// cpuTimes returns the CPU time of this process, and of each that runs in the sandbox.
func (h *harness) cpuTimes() map[string]time.Duration {
	times := map[string]time.Duration{}
	if u, err := usageOfProcess("self"); err == nil {
		times["bench"] = u.cpu
	}
	for _, name := range []string{"hub-0", "hub-1", "etcd-0", "kube-apiserver", "etcd"} {
		if u, err := h.usageOf(name); err == nil {
			times[name] = u.cpu
		}
	}
	return times
}

// profile saves consecutive CPU profiles, which pprof can merge. finish stops them, and saves a heap profile and the metrics.
func (h *harness) profile(ctx context.Context, name string) (finish func() error) {
	if h.profiles == "" {
		return func() error { return nil }
	}
	hub := h.profiled
	save := func(path, file string) error {
		data, err := hub.read(ctx, path)
		if err != nil {
			return err
		}
		return errors.Join(os.MkdirAll(h.profiles, 0o755), os.WriteFile(filepath.Join(h.profiles, file), data, 0o644))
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

// usage is a process's resident memory and CPU time, as the kernel reports them.
type usage struct {
	residentKiB float64
	cpu         time.Duration
}

// usageOf sums over processes of the sandbox, such as "hub-0".
func (h *harness) usageOf(names ...string) (usage, error) {
	var sum usage
	for _, name := range names {
		pid, err := os.ReadFile(filepath.Join(h.Dir(), name+".pid"))
		if err != nil {
			return usage{}, err
		}
		u, err := usageOfProcess(strings.TrimSpace(string(pid)))
		if err != nil {
			return usage{}, err
		}
		sum.residentKiB += u.residentKiB
		sum.cpu += u.cpu
	}
	return sum, nil
}

func usageOfProcess(pid string) (usage, error) {
	stat, err := os.ReadFile(filepath.Join("/proc", pid, "stat"))
	if err != nil {
		return usage{}, fmt.Errorf("the benchmarks need Linux: %w", err)
	}
	return parseStat(string(stat))
}

// parseStat reads proc_pid_stat(5), which numbers its fields from one. The second field may hold spaces.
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

// revision counts the writes to the hub's etcd.
func (h *harness) revision(ctx context.Context) (int, error) {
	list, err := h.api.ConnectivityClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(list.ResourceVersion)
}

func (h *harness) awaitQuiet(ctx context.Context) error {
	last, since := 0, time.Now()
	return until(ctx, func() error {
		revision, err := h.revision(ctx)
		if revision != last {
			last, since = revision, time.Now()
		}
		if err == nil && time.Since(since) < quietPeriod {
			return errors.New("the hub keeps writing")
		}
		return err
	})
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
	case <-time.After(waitTimeout):
		return time.Time{}, fmt.Errorf("waited %s for %s", waitTimeout, what)
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
}

// signalNow sends the current time, unless an earlier time still waits to be received.
func signalNow(event chan<- time.Time) {
	select {
	case event <- time.Now():
	default:
	}
}

func until(ctx context.Context, attempt func() error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	return kube.Until(ctx, attempt)
}
