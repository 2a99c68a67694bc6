package services_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/hub/services"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestARunningServiceIsReconciledWithoutAnUncachedRead(t *testing.T) {
	h := newHub(t)
	service := h.create(t, "db", v1alpha1.DeletionRetain)
	ctx, stop := context.WithCancel(t.Context())
	term := &fuse{left: -1}
	defer h.startTerm(ctx, t, term).Wait()
	defer stop()
	apitest.Eventually(t, "the service is Ready", h.isReady(t, "db", 1))

	report := func(health protocol.Check, want v1alpha1.ServicePhase) {
		h.tenant.change(func() {
			status := &h.tenant.instances[service.UID].status
			status.Engine = new(*status.Engine)
			status.Engine.Ready = health
		})
		h.tenant.link.notify(service.UID)
		apitest.Eventually(t, "the cache shows the service as "+string(want), func() error {
			if got := h.cache.Services.Get(apitest.Project, "db").Status.Phase; got != want {
				return fmt.Errorf("it is %s", got)
			}
			return nil
		})
	}
	// A late event from the placement may meet a cache that lags, and so cause reads in an early round.
	apitest.Eventually(t, "a round of trouble costs no read", func() error {
		before := term.reads.Load()
		report(protocol.Failed(protocol.ReasonDiskFull), v1alpha1.ServiceDegraded)
		report(protocol.Passed(), v1alpha1.ServiceReady)
		if reads := term.reads.Load() - before; reads > 0 {
			return fmt.Errorf("it cost %d", reads)
		}
		return nil
	})
}

func TestTheCachesAreNotTrustedBehindAWriteOrForAnEnding(t *testing.T) {
	h := newHub(t)
	name := disposition.Name(h.readyService(t, "db", v1alpha1.DeletionRetain).UID)
	config := services.Config{Client: h.Client, Cache: h.cache, Management: management{}, HubNamespace: servertest.HubNamespace}
	cached := func() placement.State {
		return placement.State{
			Service:     h.cache.Services.Get(apitest.Project, "db").DeepCopy(),
			Disposition: h.cache.Dispositions.Get(servertest.HubNamespace, name).DeepCopy(),
			Deployment:  h.cache.Deployments.Get(servertest.HubNamespace, name).DeepCopy(),
			Plane:       h.cache.Planes.Get("", apitest.Plane).DeepCopy(),
		}
	}
	trustIs := func(want bool) func() error {
		return func() error {
			if state := cached(); state.Service == nil || state.Disposition == nil || state.Deployment == nil || services.ReadsCached(config, state) != want {
				return errors.New("it is not")
			}
			return nil
		}
	}
	apitest.Eventually(t, "current caches are trusted", trustIs(true))

	for i := range 4 {
		last := cached()
		written := []metav1.Object{last.Service, last.Disposition, last.Deployment, last.Plane}[i]
		if written.SetResourceVersion("1000000"); services.ReadsCached(config, last) {
			t.Errorf("a cache that lacks the last %T is trusted", written)
		}
	}
	h.setPlanePhase(t, v1alpha1.RegistrationRetiringHeld)
	apitest.Eventually(t, "the caches are not trusted for a detach", trustIs(false))
}

func TestANewLeaderTrustsOnlyCachesThatAreCurrentOrCanDoNoHarm(t *testing.T) {
	h := newHub(t)
	running, unplaced := h.readyService(t, "db", v1alpha1.DeletionRetain), h.create(t, "new", v1alpha1.DeletionRetain)
	begun := apitest.Service("begun")
	begun.Finalizers = []string{v1alpha1.FinalizerPlacement}
	begun, err := h.services().Create(t.Context(), begun, metav1.CreateOptions{})
	apitest.Check(t, err)

	frozen := controller.NewCache(h.Stores)
	ctx, freeze := context.WithCancel(t.Context())
	go func() { <-frozen.Synced(); freeze() }()
	frozen.Run(ctx)
	config := services.Config{Client: h.Client, Cache: frozen, Management: management{}, HubNamespace: servertest.HubNamespace}
	expect := func(service *v1alpha1.ManagedService, want bool) {
		t.Helper()
		if got := services.NewLeaderReadsCached(t.Context(), config, service); got != want {
			t.Errorf("%s is read from the cache: got %t, want %t", service.Name, got, want)
		}
	}
	expect(running, true)
	expect(unplaced, true)
	expect(begun, false)
	_, err = h.services().Patch(t.Context(), "db", types.MergePatchType, []byte(`{"metadata":{"labels":{"late":"write"}}}`), metav1.PatchOptions{})
	apitest.Check(t, err)
	expect(running, false)
}
