package runner

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics has labels from closed sets only.
type metrics struct {
	registry        *prometheus.Registry
	generation      prometheus.Gauge
	lastHeartbeat   prometheus.Gauge
	reconcileErrors prometheus.Counter
	instructions    *prometheus.CounterVec
	receipts        *prometheus.CounterVec
	probeFailures   *prometheus.CounterVec
}

func newMetrics() *metrics {
	const prefix = "kdc_services_runner_"
	gauge := func(name, help string) prometheus.Gauge {
		return prometheus.NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	m := &metrics{
		registry:        prometheus.NewRegistry(),
		generation:      gauge("generation", "The registration generation that the runner serves, or 0 while it is idle."),
		lastHeartbeat:   gauge("last_heartbeat_timestamp_seconds", "When the last heartbeat was written."),
		reconcileErrors: counter("reconcile_errors_total", "Reconciles of an instance that failed.").WithLabelValues(),
		instructions:    counter("instructions_total", "Instructions, as Accepted or by the reason for their refusal.", "result"),
		receipts:        counter("receipts_total", "Detaches and deletions, by outcome.", "outcome"),
		probeFailures:   counter("probe_failures_total", "Failed probes.", "probe", "reason"),
	}
	m.registry.MustRegister(m.generation, m.lastHeartbeat, m.reconcileErrors, m.instructions, m.receipts, m.probeFailures,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves /livez, /healthz, /readyz and /metrics. A runner is ready once
// it has read its namespace. It need not be enrolled: a rollout must not wait for the hub.
func (r *Runner) Handler() http.Handler {
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", ok)
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, request *http.Request) {
		if !r.messages.HasSynced() {
			http.Error(w, "the runner has not read its namespace yet", http.StatusServiceUnavailable)
			return
		}
		ok(w, request)
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.metrics.registry, promhttp.HandlerOpts{}))
	return mux
}
