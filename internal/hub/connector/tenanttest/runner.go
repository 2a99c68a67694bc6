package tenanttest

import (
	"context"
	"time"

	"github.com/servicehub/servicehub/internal/program/version"
	"github.com/servicehub/servicehub/internal/protocol"
)

// HealthyReport answers a trust bundle as a runner on three roomy workers would.
func HealthyReport(trust protocol.Trust) protocol.Report {
	const cpuMillis, memoryBytes, workers = 8000, 32 << 30, 3
	report := protocol.Report{
		ConfigID:      trust.ConfigID(),
		RunnerVersion: version.Version,
		InClusterAPI:  protocol.Passed(),
		Discovery:     &protocol.Discovery{StorageClasses: []protocol.StorageClass{{Name: "standard"}}},
		Nodes: &protocol.Nodes{
			Workers: workers, AverageCPUMillis: cpuMillis, AverageMemoryBytes: memoryBytes,
			Inventory: []protocol.WorkerShape{{CPUMillis: cpuMillis, MemoryBytes: memoryBytes, Count: workers}},
		},
	}
	for _, name := range trust.Config.Families {
		report.Families = append(report.Families, protocol.Family{Name: name, AdapterVersion: 3, Operator: protocol.OperatorOfPlatform, Admission: protocol.Passed()})
	}
	for range trust.Config.EgressURLs {
		report.Egress = append(report.Egress, protocol.Passed())
	}
	if trust.Config.ObjectStoreEndpoint != "" {
		report.ObjectStore = new(protocol.Passed())
	}
	return report
}

// PlayRunner writes heartbeats and the report that answer returns, until ctx
// ends. It carries out no instruction.
func (t *Tenant) PlayRunner(ctx context.Context, answer func(protocol.Trust) string) {
	reportRef := protocol.Ref{Kind: protocol.KindReport}
	for tick := time.Tick(200 * time.Millisecond); ; {
		if trust, err := protocol.ParseTrust(t.Payload(protocol.Ref{Kind: protocol.KindTrust})); err == nil {
			if report := answer(trust); report != t.Payload(reportRef) {
				t.Put(reportRef, report)
			}
			t.Beat(trust.Audience.Generation, time.Now())
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// Beat writes a heartbeat with any time stamp.
func (t *Tenant) Beat(generation int64, at time.Time) {
	t.Put(protocol.Ref{Kind: protocol.KindHeartbeat}, protocol.Encode(protocol.Heartbeat{Generation: generation, At: at}))
}
