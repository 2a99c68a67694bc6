package runner

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/protocol"
)

// report keeps the report current until ctx ends, and writes only on change.
func (r *Runner) report(ctx context.Context, trust protocol.Trust) {
	syncing, cancel := context.WithTimeout(ctx, trust.ProbeInterval())
	cache.WaitForCacheSync(syncing.Done(), r.cluster.synced) // if it fails, the report says so
	cancel()

	// Pods come and go all the time, and each change could end as a write on the hub.
	pace := rate.NewLimiter(rate.Every(time.Second), 3)
	retry := firstRetry
	probed, probeDue := r.prober.probe(ctx, trust), time.NewTimer(0)
	defer probeDue.Stop()
	for schedule := true; pace.Wait(ctx) == nil; {
		if schedule {
			// A new cluster fails probes while its operators start, so ask again soon.
			if probed.allPassed() {
				retry = firstRetry
				probeDue.Reset(trust.ProbeInterval())
			} else {
				retry = min(2*retry, trust.ProbeInterval())
				probeDue.Reset(retry)
			}
		}
		r.publishReport(ctx, probed)
		select {
		case <-ctx.Done():
		case <-r.reportDue:
			schedule = false
		case <-probeDue.C:
			probed, schedule = r.prober.probe(ctx, trust), true
		}
	}
}

func (r *Runner) publishReport(ctx context.Context, probed findings) {
	report := probed.Report
	report.Recovers = true
	if probed.nodesReadable && r.cluster.synced() {
		nodes, notes := r.cluster.summarise()
		report.Nodes, report.Notes = &nodes, slices.Concat(report.Notes, notes)
	}
	report.Notes = report.Notes[:min(len(report.Notes), protocol.MaxReportNotes)]
	payload := protocol.Encode(report)
	if held, _ := r.cached(protocol.Ref{Kind: protocol.KindReport}); held == payload {
		return
	}
	if err := r.publish(ctx, protocol.KindReport, payload); err != nil && ctx.Err() == nil {
		klog.ErrorS(err, "Cannot write the report")
	}
}
