package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
	informers "github.com/servicehub/servicehub/pkg/generated/informers/externalversions/services/v1alpha1"
)

const activeSelector = "status.registration.phase=" + string(v1alpha1.RegistrationActive)

// activePlanes follows the planes that are Active, as a client sees them.
type activePlanes struct {
	store cache.Store

	mu         sync.Mutex
	events     map[string]chan time.Time
	departures int
}

func watchActivePlanes(ctx context.Context, config *rest.Config) (*activePlanes, error) {
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	informer := informers.NewFilteredServiceDataPlaneInformer(client, 0, nil, func(o *metav1.ListOptions) { o.FieldSelector = activeSelector })
	a := &activePlanes{store: informer.GetStore(), events: map[string]chan time.Time{}}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { signalNow(a.event(obj.(*v1alpha1.ServiceDataPlane).Name)) },
		DeleteFunc: func(any) { a.departed() },
		// After a gap in the watch, only the Since time shows that a plane left Active and came back.
		UpdateFunc: func(old, obj any) {
			if !old.(*v1alpha1.ServiceDataPlane).Status.Registration.Since.Equal(obj.(*v1alpha1.ServiceDataPlane).Status.Registration.Since) {
				a.departed()
			}
		},
	}); err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return a, ctx.Err()
}

// event receives the time at which the plane became Active.
func (a *activePlanes) event(plane string) chan time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.events[plane] == nil {
		a.events[plane] = make(chan time.Time, 1)
	}
	return a.events[plane]
}

func (a *activePlanes) departed() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.departures++
}

func (a *activePlanes) counts() (active, departures int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.store.ListKeys()), a.departures
}

// catchUp waits until the informer matches a fresh list, so that a broken watch is not mistaken for a lack of changes.
func (a *activePlanes) catchUp(ctx context.Context, api typed.ServicesV1alpha1Interface) error {
	return until(ctx, func() error {
		list, err := api.ServiceDataPlanes().List(ctx, metav1.ListOptions{FieldSelector: activeSelector})
		if err != nil {
			return err
		}
		if active, _ := a.counts(); active != len(list.Items) {
			return fmt.Errorf("the watch has %d Active planes of %d", active, len(list.Items))
		}
		for _, plane := range list.Items {
			seen, _, _ := a.store.GetByKey(plane.Name) // This store cannot fail.
			if seen, ok := seen.(metav1.Object); !ok || seen.GetResourceVersion() != plane.ResourceVersion {
				return fmt.Errorf("the watch is behind on %s", plane.Name)
			}
		}
		return nil
	})
}
