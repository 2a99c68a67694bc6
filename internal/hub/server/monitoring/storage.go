package monitoring

import (
	"context"
	"math"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/storage"
)

// statusTimeout keeps a silent member from using up a scrape's time.
const statusTimeout = 3 * time.Second

var (
	snapshotAge      = describe("snapshot_age_seconds", "Age of the newest scheduled snapshot; +Inf if none can be read.")
	snapshotInterval = describe("snapshot_interval_seconds", "Time between scheduled snapshots; 0 if neither the hub nor a snapshotter takes any.")

	etcdUnreachable = describe("etcd_unreachable_members", "Members of the hub's etcd that did not answer this scrape.")
	etcdSize        = describe("etcd_size_bytes", "Size of the largest member's database, which counts against the quota.")
	etcdInUse       = describe("etcd_in_use_bytes", "What defragmentation would leave of the database.")
	etcdQuota       = describe("etcd_quota_bytes", "The quota of the largest member.")
	etcdAlarm       = describe("etcd_quota_alarm", "1 while etcd refuses writes for lack of space, else 0.")
)

func (c Collector) collectSnapshots(out sink, now time.Time) {
	report, err := c.snapshotReport(now)
	if err != nil {
		klog.ErrorS(err, "Cannot read the snapshotter's report")
		return
	}
	out.gauge(snapshotInterval, report.Interval.Seconds())
	switch {
	case report.Interval == 0:
	case report.Newest.IsZero():
		out.gauge(snapshotAge, math.Inf(1))
	default:
		out.gauge(snapshotAge, max(now.Sub(report.Newest).Seconds(), 0))
	}
}

// snapshotReport is the hub's own if it takes snapshots, and otherwise the snapshotter's.
func (c Collector) snapshotReport(now time.Time) (storage.Report, error) {
	if c.Snapshots.Dir != "" {
		return c.Snapshots.Report(now), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	return storage.ReadReport(ctx, c.Etcd)
}

func (c Collector) collectEtcd(out sink) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	endpoints := c.Etcd.Endpoints()
	answers := make(chan storage.Space, len(endpoints))
	var asking sync.WaitGroup
	for _, endpoint := range endpoints {
		asking.Go(func() {
			if space, err := storage.SpaceOf(ctx, c.Etcd, endpoint); err == nil {
				answers <- space
			}
		})
	}
	asking.Wait()
	close(answers)

	out.gauge(etcdUnreachable, float64(len(endpoints)-len(answers)))
	if len(answers) == 0 {
		return
	}
	var largest storage.Space
	var alarm bool
	for space := range answers {
		if alarm = alarm || space.Alarm; space.Size > largest.Size {
			largest = space
		}
	}
	out.gauge(etcdSize, float64(largest.Size))
	out.gauge(etcdInUse, float64(largest.InUse))
	out.gauge(etcdQuota, float64(largest.Quota))
	out.gauge(etcdAlarm, oneIf(alarm))
}
