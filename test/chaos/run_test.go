package chaos

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/servicehub/servicehub/internal/hub/connector/signing"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	services "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
	"github.com/servicehub/servicehub/test/chaos/history"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

const (
	devPlan, haPlan = "postgresql-tenant-dev", "postgresql-tenant-ha"
	hubPrefix       = "/chaos"

	// patience is how long a step that must succeed may take on a small, busy machine.
	patience = 3 * time.Minute
	// quietPeriod outlasts each of the hub's timers below, and its election's lease.
	quietPeriod   = 12 * time.Second
	auditInterval = time.Second
)

var hubFlags = []string{"--etcd-prefix=" + hubPrefix, "--heartbeat-timeout=10s", "--revocation-grace=6s", "--receipt-window=6s"}

// limits are the sandbox's, except for a storage budget small enough for the users to reach.
var limits = history.Limits{ServicesPerPlan: map[string]int{devPlan: 3}, CPUMillis: 24000, StorageBytes: 120 << 30}

// run is one sandbox, with its simulated users and the history that checks it.
type run struct {
	t       *testing.T
	sandbox *sandbox.Sandbox
	history *history.History
	// keys are those that the hub signs with.
	keys []ed25519.PublicKey
	// The operator's clients.
	hub  services.ServicesV1alpha1Interface
	kube kubernetes.Interface

	hubStore, clusterStore *follower
	tenants                []*tenant
	faults, requests       *counts
	// background holds the goroutines that end with the test's context.
	background sync.WaitGroup
}

func start(t *testing.T) *run {
	r := &run{t: t, faults: &counts{}, requests: &counts{}}
	options := sandboxtest.Options(sandboxtest.Dir(t, "chaos"))
	options.Replicas, options.HubFlags = 2, hubFlags
	var err error
	r.sandbox, err = sandbox.Start(t.Context(), options)
	r.must(err)
	t.Cleanup(r.sandbox.Stop)
	t.Cleanup(r.background.Wait)
	r.hub = services.NewForConfigOrDie(r.sandbox.OperatorConfig())
	r.kube = kubernetes.NewForConfigOrDie(r.sandbox.OperatorConfig())

	budget := fmt.Appendf(nil, `[{"op":"add","path":"/spec/storageClasses/0/planeStorageBudget","value":"%d"}]`, limits.StorageBytes)
	_, err = r.hub.ProviderProfiles().Patch(t.Context(), "sandbox", types.JSONPatchType, budget, metav1.PatchOptions{})
	r.must(err)

	keyring := signing.NewKeyring(r.kube.CoreV1().Secrets(sandbox.HubNamespace))
	r.background.Go(func() { keyring.Run(t.Context()) })
	var keys signing.Keys
	r.must(until(t.Context(), func(context.Context) error {
		if keys, _ = keyring.Current(); len(keys.Published) == 0 {
			return errors.New("the hub has no signing key")
		}
		return nil
	}))
	r.keys, r.history = keys.Published, history.New(limits, keys.Published)
	r.hubStore = r.follow(r.sandbox.HubStore(), r.recordHub)
	r.clusterStore = r.follow(r.sandbox.ClusterStore(), r.recordTenant)
	return r
}

// must fails the test on an error. Only the test's own goroutine may call it.
func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// openProjects returns once each Project's cluster takes services.
func (r *run) openProjects(count int) {
	for i := range count {
		t := &tenant{run: r, project: fmt.Sprint("project-", i), dice: newDice(uint64(i))}
		r.tenants = append(r.tenants, t)
		r.must(t.openProject(r.t.Context()))
		r.must(t.openCluster(r.t.Context()))
		r.must(until(r.t.Context(), t.consent))
	}
	for _, t := range r.tenants {
		r.must(until(r.t.Context(), t.isAccepting))
	}
}

// workUnderFaults ends at the goal, at the first violation or with ctx. All faults are then mended.
func (r *run) workUnderFaults(ctx context.Context, goal int) {
	ctx, stop := context.WithCancel(ctx)
	var actors sync.WaitGroup
	defer actors.Wait()
	defer stop()
	for _, t := range r.tenants {
		actors.Go(func() { t.work(ctx) })
	}
	actors.Go(func() { r.injectHubFaults(ctx, newDice(1<<32)) })
	actors.Go(func() { r.injectEtcdFaults(ctx, newDice(2<<32)) })
	actors.Go(func() { r.injectManagementFaults(ctx, newDice(3<<32)) })
	for sleep(ctx, auditInterval) && !r.hasInjected(goal) && len(r.history.Violations()) == 0 && !r.t.Failed() {
		// An audit that fails for want of a quorum leaves its work to the next.
		_ = r.audit(ctx)
	}
}

func (r *run) audit(ctx context.Context) error {
	mark := r.history.Mark()
	if err := errors.Join(r.hubStore.catchUp(ctx), r.clusterStore.catchUp(ctx)); err != nil {
		return err
	}
	r.history.Audit(mark)
	return nil
}

// awaitConvergence waits until no work is left and the hub has written nothing for a while.
func (r *run) awaitConvergence() {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	r.must(r.sandbox.AwaitAPIServer(ctx))
	for _, t := range r.tenants {
		r.must(t.mendNetwork(ctx))
	}
	r.must(r.sandbox.AwaitHub(ctx))

	var left []history.Violation
	writes, quietSince := 0, time.Now()
	err := kube.Until(ctx, func() error {
		if err := r.audit(ctx); err != nil {
			return err
		}
		tally := r.history.Tally()
		if tally.Writes != writes {
			writes, quietSince = tally.Writes, time.Now()
		}
		left = r.history.Unfinished()
		if time.Since(quietSince) < quietPeriod {
			left = append(left, history.Violation{Rule: history.WorkEnds, Detail: "the hub goes on writing " + tally.LastWrite})
		}
		if len(left) > 0 && len(r.history.Violations()) == 0 {
			return errors.New(left[0].String())
		}
		left = nil
		return nil
	})
	for _, work := range left {
		r.history.Report(work.Rule, "%s", work.Detail)
	}
	if len(left) == 0 {
		r.must(err)
	}
}

// until repeats an attempt that must succeed in the end.
func until(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return kube.Until(ctx, func() error { return withShortTimeout(ctx, attempt) })
}

// withShortTimeout bounds an attempt, which would otherwise hang on a paused replica.
func withShortTimeout(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return attempt(ctx)
}

// sleep paces an actor, and reports whether it should go on.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// dice are one actor's source of choices.
type dice struct{ *rand.Rand }

func newDice(actor uint64) dice { return dice{rand.New(rand.NewPCG(*seed, actor))} }

// upTo returns a time between a quarter of limit and limit.
func (d dice) upTo(limit time.Duration) time.Duration {
	return limit/4 + time.Duration(d.Int64N(int64(limit*3/4)))
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
