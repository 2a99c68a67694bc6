// Package controller is what the hub's controllers share: a work loop and the
// cache of the hub's own objects.
package controller

import (
	"context"
	"runtime"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
	"github.com/servicehub/servicehub/internal/program/panics"
)

const (
	// reconcileTimeout frees a worker from a call that never answers.
	reconcileTimeout = 30 * time.Second
	firstRetry       = 20 * time.Millisecond
	slowestRetry     = 15 * time.Second

	// These limit what one loop writes for one Project. A tenant cluster could otherwise cause endless writes
	// by changing what it reports.
	writeBurstBytes, writeBytesPerSecond = 128 << 20, 200 << 10
	// These limit the reconciles that AddPaced causes for one Project. The burst covers two resyncs of the largest.
	pacedBurst, pacedPerSecond = 2000, 50
)

// Reconcile brings one key up to date. A positive duration requeues the key after that long. An error
// requeues it with back-off.
type Reconcile[K comparable] func(ctx context.Context, key K) (time.Duration, error)

// Loop is a queue of keys and the workers that reconcile them. No two workers
// hold the same key at once. A Loop serves one term of leadership.
type Loop[K comparable] struct {
	name      string
	queue     workqueue.TypedRateLimitingInterface[K]
	reconcile Reconcile[K]
	meter     *meter
	written   *fairshare.Budgets
	priority  *priorityQueue[K]
	paced     *fairshare.Budgets
	// pacedKeys is the set of the keys that AddPaced has added and whose reconcile has not begun.
	pacedKeys sync.Map
}

// NewLoop returns a loop whose queue metrics and log lines carry the name. Any worker takes any key.
func NewLoop[K comparable](name string, reconcile Reconcile[K]) *Loop[K] {
	return NewLoopWithUrgency(name, reconcile, func(K) bool { return true })
}

// NewLoopWithUrgency returns a loop that alternates between urgent keys and the rest, and gives the rest at most one worker for
// each core. isUrgent is called when a key is added. It runs under the queue's lock, and must be quick.
func NewLoopWithUrgency[K comparable](name string, reconcile Reconcile[K], isUrgent func(K) bool) *Loop[K] {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](firstRetry, slowestRetry)
	priority := newPriorityQueue(isUrgent, max(2, runtime.GOMAXPROCS(0)))
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Name: name, Queue: priority})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Name: name, Queue: fair})
	return &Loop[K]{
		name:      name,
		queue:     workqueue.NewTypedRateLimitingQueueWithConfig(backoff, workqueue.TypedRateLimitingQueueConfig[K]{DelayingQueue: delaying}),
		reconcile: reconcile,
		meter:     &meter{name: name, depth: priority.depth, started: map[*time.Time]struct{}{}},
		written:   fairshare.NewBudgets(writeBurstBytes, writeBytesPerSecond),
		priority:  priority,
		paced:     fairshare.NewBudgets(pacedBurst, pacedPerSecond),
	}
}

// Add asks for the key to be reconciled. It never blocks.
func (l *Loop[K]) Add(key K) {
	l.queue.Add(key)
}

// AddAfter is Add after a delay. If a key has several delays pending, the earliest applies.
func (l *Loop[K]) AddAfter(key K, delay time.Duration) {
	l.queue.AddAfter(key, delay)
}

// AddPaced is Add for a change that may concern all of a Project's keys. A Project that causes many such
// changes gets its keys reconciled at a steady rate.
func (l *Loop[K]) AddPaced(key K) {
	if _, pending := l.pacedKeys.LoadOrStore(key, nil); !pending {
		l.paced.Charge(projectOf(key), 1)
		l.queue.AddAfter(key, l.paced.Wait(projectOf(key)))
	}
}

// Run works until ctx ends, and returns when every worker has stopped.
func (l *Loop[K]) Run(ctx context.Context, workers int) {
	meters.Store(l.meter, nil)
	defer meters.Delete(l.meter)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for l.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	l.queue.ShutDown()
	running.Wait()
}

func (l *Loop[K]) next(term context.Context) bool {
	key, closed := l.queue.Get()
	if closed {
		return false
	}
	defer l.queue.Done(key)
	defer l.priority.release(key)
	l.pacedKeys.Delete(key)
	if term.Err() != nil {
		return false
	}

	ctx, cancel := context.WithTimeout(term, reconcileTimeout)
	defer cancel()
	if project := projectOf(key); project != "" {
		if debt := l.written.Wait(project); debt > 0 {
			// The jitter lets a different key go first each time.
			l.queue.AddAfter(key, wait.Jitter(debt+firstRetry, 1))
			return true
		}
		ctx = l.written.Paying(ctx, project)
	}
	defer l.meter.begin()()
	again, err := l.reconcileSafely(ctx, key)
	if err != nil {
		if term.Err() == nil && !isWriteConflict(err) {
			l.meter.fail()
			klog.ErrorS(err, "Reconcile failed and will be retried", "loop", l.name, "key", key)
		}
		l.queue.AddRateLimited(key)
		return true
	}
	l.queue.Forget(key)
	if again > 0 {
		l.queue.AddAfter(key, again)
	}
	return true
}

func (l *Loop[K]) reconcileSafely(ctx context.Context, key K) (again time.Duration, err error) {
	defer panics.Recover(&err)
	return l.reconcile(ctx, key)
}

// isWriteConflict reports whether another writer came first, which is routine and not worth a log line.
func isWriteConflict(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}
