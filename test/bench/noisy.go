package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// These follow docs/projects/limits.md.
const (
	noisyServices   = 1000
	noisyNoteBytes  = 14 << 10
	noisyListers    = 2
	noisyWriters    = 8
	noisyWatches    = 200
	noisyReportRate = 10
)

// noisyProject uses all that a Project may store and ask of the hub. Like kubectl, it obeys Retry-After.
type noisyProject struct {
	client   *rawClient
	services string
	cluster  *cluster

	refusedLists, refusedWrites, watchedBytes atomic.Int64
}

func (h *harness) newNoisyProject(ctx context.Context, c *cluster) (*noisyProject, error) {
	const user = "noisy"
	project := c.source.GetNamespace()
	config, err := h.UserConfig(user)
	if err != nil {
		return nil, err
	}
	n := &noisyProject{cluster: c, services: "/apis/" + v1alpha1.SchemeGroupVersion.String() + "/namespaces/" + project + "/managedservices"}
	n.client, err = newRawClient(config)
	return n, errors.Join(err, h.kube.Ensure(ctx, kube.Kind{Group: rbacGroup, Version: "v1", Kind: "RoleBinding"}.New(project, user, kube.Fields{
		"roleRef":  kube.Fields{"apiGroup": rbacGroup, "kind": "ClusterRole", "name": "servicehub:project-developer"},
		"subjects": []kube.Fields{{"apiGroup": rbacGroup, "kind": rbacv1.UserKind, "name": user}},
	})))
}

// fill creates services that are never placed, until the hub refuses one for lack of room.
func (n *noisyProject) fill(ctx context.Context) error {
	if err := until(ctx, func() error { _, err := n.client.read(ctx, n.services); return err }); err != nil {
		return err
	}
	for i := range noisyServices + 1 {
		_, err := n.client.send(ctx, http.MethodPost, n.services, fmt.Appendf(nil,
			`{"apiVersion":%q,"kind":"ManagedService","metadata":{"name":"s-%d","annotations":{"note":%q}},"spec":{"classRef":{"name":%q},"planRef":{"name":"none"}}}`,
			v1alpha1.SchemeGroupVersion, i, strings.Repeat("word ", noisyNoteBytes/5), family))
		if refused, _ := errors.AsType[*responseError](err); refused != nil && refused.code == http.StatusForbidden && i > noisyServices*3/4 {
			return nil
		} else if err != nil {
			return err
		}
	}
	return errors.New("the hub has taken more services than a Project may have")
}

// run returns when ctx ends, or when a request has failed for another reason than a limit.
func (n *noisyProject) run(ctx context.Context) error {
	clients, ctx := errgroup.WithContext(ctx)
	repeat := func(count int, refused *atomic.Int64, request func(client, round int) error) {
		for client := range count {
			clients.Go(func() error {
				for round := 0; ctx.Err() == nil; round++ {
					err := request(client, round)
					if limit, _ := errors.AsType[*responseError](err); limit != nil && limit.code == http.StatusTooManyRequests {
						refused.Add(1)
						err = pause(ctx, limit.retryAfter)
					}
					if err != nil && ctx.Err() == nil {
						return err
					}
				}
				return nil
			})
		}
	}
	repeat(noisyWatches, new(atomic.Int64), func(int, int) error { return n.watch(ctx) })
	repeat(noisyListers, &n.refusedLists, func(int, int) error {
		_, err := n.client.timeRead(ctx, n.services)
		return err
	})
	repeat(noisyWriters, &n.refusedWrites, func(client, round int) error {
		_, err := n.client.send(ctx, http.MethodPatch, fmt.Sprintf("%s/s-%d", n.services, client), fmt.Appendf(nil, `{"metadata":{"annotations":{"round":"%d"}}}`, round))
		return err
	})
	repeat(1, new(atomic.Int64), func(_, round int) error {
		return errors.Join(n.changeReport(round), pause(ctx, time.Second/noisyReportRate))
	})
	return clients.Wait()
}

// watch starts with every object, so the watches together always ask for more than their share.
func (n *noisyProject) watch(ctx context.Context) error {
	events, err := n.client.open(ctx, http.MethodGet, n.services+"?watch=true", nil)
	if err != nil {
		return err
	}
	defer events.Close()
	// The hub ends a watch that falls behind.
	read, _ := io.Copy(io.Discard, events)
	n.watchedBytes.Add(read)
	return nil
}

// changeReport makes the hub write the cluster's inventory and its plane's capacity.
func (n *noisyProject) changeReport(round int) error {
	trust, err := protocol.ParseTrust(n.cluster.Payload(protocol.Ref{Kind: protocol.KindTrust}))
	if err != nil {
		return err
	}
	report := tenanttest.HealthyReport(trust)
	report.Nodes.Inventory[0].CPUMillis -= int64(round%10) * 500
	n.cluster.Put(protocol.Ref{Kind: protocol.KindReport}, protocol.Encode(report))
	return nil
}

// measureDispatchWithNoise samples once the noisy Project has used up its bursts. That Project has no other services.
func (s *scaleRun) measureDispatchWithNoise(ctx context.Context) error {
	noisy, err := s.newNoisyProject(ctx, s.clusters[len(s.clusters)-1])
	if err != nil {
		return err
	}
	if err := noisy.fill(ctx); err != nil {
		return err
	}
	var all timings
	both, running := errgroup.WithContext(ctx)
	running, stop := context.WithCancel(running)
	both.Go(func() error { return noisy.run(running) })
	both.Go(func() error {
		defer stop()
		err := until(running, func() error {
			if noisy.refusedLists.Load() == 0 || noisy.refusedWrites.Load() == 0 {
				return errors.New("the noisy Project has yet to reach its limits")
			}
			return nil
		})
		if err == nil {
			all, err = s.sampleDispatch(running, s.samples)
		}
		return err
	})
	if err := both.Wait(); err != nil {
		return err
	}
	s.report.add("dispatch_p99_noisy_ratio", ratio(all.p99(), s.dispatchP99), "%s; the Project had %d lists and %d writes refused, and watched %d MiB",
		all, noisy.refusedLists.Load(), noisy.refusedWrites.Load(), noisy.watchedBytes.Load()>>20)
	return errors.Join(s.api.ManagedServices(noisy.cluster.source.GetNamespace()).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}), s.awaitQuiet(ctx))
}
