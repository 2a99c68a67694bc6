package runner

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/servicehub/servicehub/internal/protocol"
)

type amount struct{ cpuMillis, memoryBytes int64 }

// grain is the step to which free room is rounded down, so that small pods
// coming and going seldom change the report.
var grain = amount{cpuMillis: 100, memoryBytes: 128 << 20}

func amountOf(list corev1.ResourceList) amount {
	return amount{list.Cpu().MilliValue(), list.Memory().Value()}
}

func (a amount) plus(b amount) amount {
	return amount{a.cpuMillis + b.cpuMillis, a.memoryBytes + b.memoryBytes}
}

func (a amount) less(b amount) amount {
	return amount{max(a.cpuMillis-b.cpuMillis, 0), max(a.memoryBytes-b.memoryBytes, 0)}
}

func (a amount) atLeast(b amount) amount {
	return amount{max(a.cpuMillis, b.cpuMillis), max(a.memoryBytes, b.memoryBytes)}
}

func (a amount) roundedDown(step amount) amount {
	return amount{a.cpuMillis - a.cpuMillis%step.cpuMillis, a.memoryBytes - a.memoryBytes%step.memoryBytes}
}

// requestsOf counts as the scheduler does: init containers run one at a time,
// beside the sidecars that started before them.
func requestsOf(spec *corev1.PodSpec) amount {
	var running, peak amount
	for _, c := range spec.InitContainers {
		with := running.plus(amountOf(c.Resources.Requests))
		peak = peak.atLeast(with)
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			running = with
		}
	}
	for _, c := range spec.Containers {
		running = running.plus(amountOf(c.Resources.Requests))
	}
	if spec.Resources != nil {
		peak = peak.atLeast(amountOf(spec.Resources.Requests))
	}
	return running.atLeast(peak).plus(amountOf(spec.Overhead))
}

func summarise(nodes []*node, pods []*pod) (summary protocol.Nodes, notes []protocol.Note) {
	requested := map[string]amount{}
	for _, p := range pods {
		if !p.managed {
			requested[p.node] = requested[p.node].plus(p.requests)
		}
	}
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.Name, b.Name) })
	var total amount
	var free []amount
	for _, n := range nodes {
		if !n.ready {
			if summary.NotReady++; summary.NotReady <= protocol.MaxNodeNames {
				summary.NotReadyNames = append(summary.NotReadyNames, n.Name)
				notes = append(notes, protocol.NewNote(protocol.SourceNode, n.Name, n.message))
			}
		}
		if !n.worker {
			continue
		}
		summary.Workers++
		total = total.plus(n.allocatable)
		if n.ready && n.schedulable {
			free = append(free, n.allocatable.less(requested[n.Name]))
		}
	}
	if workers := int64(summary.Workers); workers > 0 {
		summary.AverageCPUMillis, summary.AverageMemoryBytes = total.cpuMillis/workers, total.memoryBytes/workers
	}
	summary.Inventory = shapesOf(free, grain)
	return summary, notes
}

// shapesOf groups workers by their free room, largest first. It rounds more
// coarsely until the groups fit a report, and so never promises room that is not there.
func shapesOf(free []amount, step amount) []protocol.WorkerShape {
	counts := map[amount]int32{}
	for _, room := range free {
		counts[room.roundedDown(step)]++
	}
	if len(counts) > protocol.MaxWorkerShapes {
		return shapesOf(free, step.plus(step))
	}
	var shapes []protocol.WorkerShape
	for room, count := range counts {
		shapes = append(shapes, protocol.WorkerShape{CPUMillis: room.cpuMillis, MemoryBytes: room.memoryBytes, Count: count})
	}
	slices.SortFunc(shapes, func(a, b protocol.WorkerShape) int {
		return cmp.Or(cmp.Compare(b.CPUMillis, a.CPUMillis), cmp.Compare(b.MemoryBytes, a.MemoryBytes))
	})
	return shapes
}
