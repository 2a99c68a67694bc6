package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

const (
	// sweepPlanes is the number of clusters in the large Project. As many are spread over smallProjects.
	sweepPlanes, smallProjects = 100, 10
	backupsPerService          = 5
	// sweepEnd is how long the hub must have used no CPU for a resync to count as finished.
	sweepEnd = 300 * time.Millisecond
	// sweepInterval lets the large Project's share of resyncs fill again. See docs/projects/limits.md.
	sweepInterval = 25 * time.Second
)

// sweepRun compares the resync of one large Project with that of ten Projects of a tenth of its size.
type sweepRun struct {
	*harness
	report       *report
	large, small []string
}

func compareSweeps(ctx context.Context, s settings, report *report) error {
	return withHarness(ctx, s, sandbox.Options{EtcdMembers: 1}, func(ctx context.Context, h *harness) error {
		run := &sweepRun{harness: h, report: report, large: []string{projectName(0)}}
		for i := range smallProjects {
			run.small = append(run.small, projectName(1+i))
		}
		return h.runSteps(ctx, step{"fill-projects", run.fillProjects}, step{"sweep", run.measureSweeps})
	})
}

func (s *sweepRun) fillProjects(ctx context.Context) error {
	if err := s.liftPlanLimit(ctx); err != nil {
		return err
	}
	for _, projects := range [][]string{s.large, s.small} {
		for _, project := range projects {
			if err := s.addProject(ctx, project); err != nil {
				return err
			}
			if err := s.fillProject(ctx, project, s.planes/len(projects), backupsPerService); err != nil {
				return err
			}
			if err := s.bindServices(ctx, project); err != nil {
				return err
			}
		}
	}
	if err := s.awaitQuiet(ctx); err != nil {
		return err
	}
	return s.checkBackupRecords(ctx, 2*s.planes*servicesPerPlane*backupsPerService)
}

func (s *sweepRun) bindServices(ctx context.Context, project string) error {
	services, err := s.api.ManagedServices(project).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return inParallel(ctx, clients, len(services.Items), func(ctx context.Context, i int) error {
		name := services.Items[i].Name
		_, err := s.create(ctx, servicesKind("ServiceBinding").New(project, name, kube.Fields{"spec": kube.Fields{
			"serviceRef": kube.Fields{"name": name}, "role": "owner", "consumer": kube.Fields{"namespace": "shop"},
		}}))
		return err
	})
}

// measureSweeps alternates between the two sides, so that both meet the same machine.
func (s *sweepRun) measureSweeps(ctx context.Context) error {
	var large, small time.Duration
	for round := range s.samples {
		if err := pause(ctx, sweepInterval); err != nil {
			return err
		}
		largeCPU, largeErr := s.sweep(ctx, s.large, round)
		smallCPU, smallErr := s.sweep(ctx, s.small, round)
		if err := errors.Join(largeErr, smallErr); err != nil {
			return err
		}
		large, small = large+largeCPU, small+smallCPU
	}
	services := s.planes * servicesPerPlane
	each := func(total time.Duration) time.Duration {
		return (total / time.Duration(s.samples*services)).Round(time.Microsecond)
	}
	s.report.add("project_sweep_growth", ratio(large, small), "CPU per service: %s in a Project of %d, %s in one of %d", each(large), services, each(small), services/smallProjects)
	return nil
}

// sweep returns the hub's CPU time for one resync of the Projects. A change to its namespace's labels resyncs a Project.
func (s *sweepRun) sweep(ctx context.Context, projects []string, round int) (time.Duration, error) {
	reconciledBefore, metricsErr := s.reconciles(ctx)
	before, err := s.settledCPU(ctx)
	if err := errors.Join(metricsErr, err); err != nil {
		return 0, err
	}
	for _, project := range projects {
		label := kube.Fields{"metadata": kube.Fields{"labels": kube.Fields{"round": strconv.Itoa(round)}}}
		if err := s.kube.Merge(ctx, kube.Core("Namespace").New("", project, nil), label); err != nil {
			return 0, err
		}
	}
	after, err := s.settledCPU(ctx)
	reconciled, metricsErr := s.reconciles(ctx)
	if want := s.planes * servicesPerPlane; err == nil && metricsErr == nil && reconciled-reconciledBefore < want {
		err = fmt.Errorf("the hub has reconciled %d of %d services", reconciled-reconciledBefore, want)
	}
	return after - before, errors.Join(err, metricsErr)
}

// settledCPU waits for the hub to rest. It asks the kernel, because asking the hub would cost the CPU time that is measured.
func (s *sweepRun) settledCPU(ctx context.Context) (time.Duration, error) {
	for last := time.Duration(-1); ; {
		now, err := s.usageOf(leaderProcess)
		if err != nil || now.cpu == last {
			return last, err
		}
		if err := pause(ctx, sweepEnd); err != nil {
			return 0, err
		}
		last = now.cpu
	}
}

func (s *sweepRun) reconciles(ctx context.Context) (int, error) {
	metrics, err := s.profiled.read(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(metrics, []byte(`workqueue_work_duration_seconds_count{name="services"} `))
	count, _, _ := bytes.Cut(rest, []byte("\n"))
	value, err := strconv.ParseFloat(string(count), 64)
	return int(value), err
}
