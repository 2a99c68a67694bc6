package kube

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/program/informing"
)

// Reconcile handles one object, which is nil once it is gone. It must not
// change the object, and is called again if it fails.
type Reconcile func(ctx context.Context, name cache.ObjectName, object *Object) error

// Loop is a controller for one kind.
type Loop struct {
	kind      Kind
	informer  cache.SharedIndexInformer
	queue     workqueue.TypedRateLimitingInterface[cache.ObjectName]
	reconcile Reconcile
}

// NewLoop returns a controller for a kind in all namespaces.
func (c *Client) NewLoop(kind Kind, reconcile Reconcile) *Loop {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](50*time.Millisecond, 2*time.Second)
	return &Loop{
		kind:      kind,
		informer:  dynamicinformer.NewFilteredDynamicInformer(c.dynamic, kind.Resource(), "", 0, nil, nil).Informer(),
		queue:     workqueue.NewTypedRateLimitingQueue(backOff),
		reconcile: reconcile,
	}
}

// Run works until ctx ends, and returns when its workers have.
func (l *Loop) Run(ctx context.Context, workers int) {
	var running sync.WaitGroup
	defer running.Wait()
	defer l.queue.ShutDown()
	if _, err := l.informer.AddEventHandler(informing.OnChange(l.enqueue)); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot watch", "kind", l.kind.Kind)
		return
	}
	for range workers {
		running.Go(func() {
			for l.work(ctx) {
			}
		})
	}
	l.informer.RunWithContext(ctx)
}

// Objects returns the cached objects, which must not be changed.
func (l *Loop) Objects() []*Object {
	return informing.Typed[*Object](l.informer.GetStore().List())
}

// Object returns one of them, or nil.
func (l *Loop) Object(name cache.ObjectName) *Object {
	item, _, _ := l.informer.GetStore().GetByKey(name.String()) // An informer's store returns no error.
	object, _ := item.(*Object)
	return object
}

// Enqueue requeues one object.
func (l *Loop) Enqueue(name cache.ObjectName) { l.queue.Add(name) }

// Resync requeues every object.
func (l *Loop) Resync() {
	for _, object := range l.Objects() {
		l.enqueue(object)
	}
}

func (l *Loop) enqueue(object *Object) { l.queue.Add(cache.MetaObjectToName(object)) }

func (l *Loop) work(ctx context.Context) bool {
	name, closed := l.queue.Get()
	if closed || ctx.Err() != nil {
		return false
	}
	defer l.queue.Done(name)
	if err := l.reconcile(ctx, name, l.Object(name)); err != nil {
		klog.FromContext(ctx).Error(err, "Will retry", "kind", l.kind.Kind, "name", name)
		l.queue.AddRateLimited(name)
	} else {
		l.queue.Forget(name)
	}
	return true
}
