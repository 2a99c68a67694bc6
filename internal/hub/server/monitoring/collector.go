// Package monitoring exports the hub's state as metrics and health checks.
//
// Values are computed when they are scraped. Every label has a closed set of
// values and names no Project, cluster or service, except the key of an unreadable record.
package monitoring

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/storage"
)

// Collector is the metrics of one replica.
type Collector struct {
	Cache *controller.Cache
	Etcd  *clientv3.Client
	// Prefix starts every etcd key of the hub.
	Prefix string
	// Snapshots has no Dir when the hub itself takes none.
	Snapshots storage.Schedule
	// Leading reports whether this replica runs the controllers.
	Leading func() bool
}

// described holds every metric that describe has made.
var described []*prometheus.Desc

func describe(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc("kdc_services_"+name, help, labels, nil)
	described = append(described, desc)
	return desc
}

// Describe implements prometheus.Collector.
func (Collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range described {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	now := time.Now()
	c.collectLoops(out, now)
	c.collectSnapshots(out, now)
	c.collectEtcd(out)
	// While the cache is filling, a missing metric is better than a wrong count.
	if c.Cache.HasSynced() {
		c.collectPlanes(out, now)
		c.collectServices(out, now)
		c.collectRecords(out)
		c.collectUnreadable(out)
	}
}

type sink chan<- prometheus.Metric

func (s sink) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
