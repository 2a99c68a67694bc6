package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// servicesPerPlane is what fillProject places.
const servicesPerPlane = 10

// liftPlanLimit lets a Project have any number of services.
func (h *harness) liftPlanLimit(ctx context.Context) error {
	return until(ctx, func() error {
		return h.kube.Merge(ctx, servicesKind("ManagedServicePlan").New("", plan, nil), kube.Fields{"spec": kube.Fields{"maxInstancesPerProject": 0}})
	})
}

// checkBackupRecords fails unless the hub has exactly so many.
func (h *harness) checkBackupRecords(ctx context.Context, want int) error {
	page, err := h.api.ServiceBackups("").List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	if got := len(page.Items) + int(ptr.Deref(page.RemainingItemCount, 0)); got != want {
		return fmt.Errorf("the hub has %d backup records, not %d", got, want)
	}
	return nil
}

// fillProject registers clusters, and returns when their services are Ready. Each service has so many backups. The runners stop when life ends.
func (h *harness) fillProject(life context.Context, project string, planes, backups int) error {
	// await waits for the count that the hub gives in the Project's summary.
	await := func(what string, want int, count func(v1alpha1.ServiceProjectStatus) int32) error {
		return until(life, func() error {
			summary, err := h.api.ServiceProjects().Get(life, project, metav1.GetOptions{})
			if err == nil && int(count(summary.Status)) != want {
				err = fmt.Errorf("%d of %d %s", count(summary.Status), want, what)
			}
			return err
		})
	}
	clusters := make([]*cluster, planes)
	if err := inParallel(life, clients, planes, func(ctx context.Context, i int) (err error) {
		if clusters[i], err = h.addCluster(ctx, project, fmt.Sprintf("cluster-%d", i)); err != nil {
			return err
		}
		clusters[i].runner.backups = backups
		go clusters[i].runner.run(life)
		return h.consent(ctx, clusters[i])
	}); err != nil {
		return err
	}
	if err := await("clusters take services", planes, func(s v1alpha1.ServiceProjectStatus) int32 { return s.AcceptingClusters }); err != nil {
		return err
	}
	if err := inParallel(life, clients, planes, func(ctx context.Context, i int) (err error) {
		for n := 0; n < servicesPerPlane && err == nil; n++ {
			err = h.addService(ctx, clusters[i])
		}
		return err
	}); err != nil {
		return err
	}
	return await("services are Ready", planes*servicesPerPlane, func(s v1alpha1.ServiceProjectStatus) int32 { return s.ReadyServices })
}
