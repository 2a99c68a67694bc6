package monitoring

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/servicehub/servicehub/internal/hub/controller"
)

var (
	leader       = describe("leader", "1 on the replica that runs the controllers, else 0.")
	queueDepth   = describe("queue_depth", "Keys that wait for a worker, by loop. Only the leader has loops.", "loop")
	loopBusy     = describe("loop_busy_seconds", "Running time of the loop's oldest unfinished reconcile.", "loop")
	loopFailures = describe("loop_failures_total", "Reconciles that failed and were queued again, in this term of leadership.", "loop")
)

func (c Collector) collectLoops(out sink, now time.Time) {
	out.gauge(leader, oneIf(c.Leading()))
	for _, loop := range controller.Running(now) {
		out.gauge(queueDepth, float64(loop.Depth), loop.Name)
		out.gauge(loopBusy, loop.Busy.Seconds(), loop.Name)
		out <- prometheus.MustNewConstMetric(loopFailures, prometheus.CounterValue, float64(loop.Failures), loop.Name)
	}
}
