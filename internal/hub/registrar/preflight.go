package registrar

import (
	"context"
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/management"
	"github.com/servicehub/servicehub/internal/kubedc"
)

var preflightOK = metrics.NewGauge(&metrics.GaugeOpts{
	Namespace:      "kdc_services",
	Subsystem:      "registrar",
	Name:           "preflight_ok",
	Help:           "1 while every family ClusterProfile uses LeavePolicies and both admission policies are bound with Deny, else 0.",
	StabilityLevel: metrics.ALPHA,
})

func init() {
	legacyregistry.MustRegister(preflightOK)
}

// ReportPreflight keeps the preflight's metric and log line current until ctx
// ends. It runs on every replica, so that a scrape of any replica has the metric.
func ReportPreflight(ctx context.Context, m *management.Client) {
	awaitCacheSync(ctx, m)
	if ctx.Err() != nil {
		return
	}
	onPreflight(ctx, m, func(preflight kubedc.Preflight) {
		if preflight.Holds() {
			preflightOK.Set(1)
			klog.InfoS("registrar preflight holds")
			return
		}
		preflightOK.Set(0)
		klog.ErrorS(nil, "registrar preflight does not hold", "failures", preflight.String())
	})
	<-ctx.Done()
}

// onPreflight calls changed with the current result and then, until ctx ends, with each different one.
func onPreflight(ctx context.Context, m *management.Client, changed func(kubedc.Preflight)) {
	var mu sync.Mutex
	var last *string
	check := func() {
		mu.Lock()
		defer mu.Unlock()
		if preflight := m.Preflight(); ctx.Err() == nil && (last == nil || *last != preflight.String()) {
			last = new(preflight.String())
			changed(preflight)
		}
	}
	m.OnPreflightChange(ctx, check)
	check()
}
