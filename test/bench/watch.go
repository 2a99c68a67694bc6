package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// changedReason marks the events that the benchmark has caused.
const changedReason = "Changed"

func (c *comparison) measureWatches(ctx context.Context) error {
	for _, side := range []struct {
		contender
		key string
	}{{hub, "watch_p99_s"}, {clusterCRD, "crd_watch_p99_s"}} {
		all, err := c.timeDeliveries(ctx, side.contender)
		if err != nil {
			return err
		}
		c.report.add(side.key, all.p99().Seconds(), "%s, with %d watchers", all, c.planes/planesPerProject)
	}
	return nil
}

// timeDeliveries watches every Project, and measures from sending a change to its event.
func (c *comparison) timeDeliveries(ctx context.Context, side contender) (timings, error) {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	data, err := c.reader.read(ctx, projectList(side, 0))
	if err != nil {
		return nil, err
	}
	var list metav1.List
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, err
	}
	events := make([]chan time.Time, c.planes/planesPerProject)
	if err := inParallel(ctx, clients, len(events), func(_ context.Context, i int) (err error) {
		events[i], err = c.watch(watching, side.ofProject(projectName(i), url.Values{"watch": {"true"}, "resourceVersion": {list.ResourceVersion}}))
		return err
	}); err != nil {
		return nil, err
	}

	var all timings
	for i := range c.samples {
		project := i % len(events)
		patch := fmt.Appendf(nil, `{"status":{"registration":{"reason":"%s%d"}}}`, changedReason, i)
		began := time.Now()
		if _, err := c.writer.send(ctx, http.MethodPatch, side.object(c.all[project*planesPerProject])+"/status", patch); err != nil {
			return nil, err
		}
		at, err := receive(ctx, events[project], "an event in "+projectName(project))
		if err != nil {
			return nil, err
		}
		all = append(all, at.Sub(began))
	}
	return all, nil
}

func (c *comparison) watch(ctx context.Context, path string) (chan time.Time, error) {
	stream, err := c.reader.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	events := make(chan time.Time, 1)
	go func() {
		defer stream.Close()
		for lines := bufio.NewScanner(stream); lines.Scan(); {
			if bytes.Contains(lines.Bytes(), []byte(`"reason":"`+changedReason)) {
				signalNow(events)
			}
		}
	}()
	return events, nil
}
