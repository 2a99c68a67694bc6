package runner

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/servicehub/servicehub/internal/protocol"
)

type amount struct{ cpuMillis, memoryBytes int64 }

// roundingStep is the step to which free capacity is rounded down, so that
// small pods coming and going seldom change the report.
var roundingStep = amount{cpuMillis: 100, memoryBytes: 128 << 20}

func amountOf(list corev1.ResourceList) amount {
	return amount{list.Cpu().MilliValue(), list.Memory().Value()}
}

func (a amount) plus(b amount) amount {
	return amount{a.cpuMillis + b.cpuMillis, a.memoryBytes + b.memoryBytes}
}

func (a amount) less(b amount) amount {
	return amount{max(a.cpuMillis-b.cpuMillis, 0), max(a.memoryBytes-b.memoryBytes, 0)}
}

func (a amount) roundedDown(step amount) amount {
	return amount{a.cpuMillis - a.cpuMillis%step.cpuMillis, a.memoryBytes - a.memoryBytes%step.memoryBytes}
}

// requestsOf returns what the scheduler charges a node for the pod.
func requestsOf(p *corev1.Pod) amount {
	return amountOf(resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{}))
}

func summarise(nodes []*node, pods []*pod) (summary protocol.Nodes, notes []protocol.Note) {
	requested := map[string]amount{}
	for _, p := range pods {
		if p.instance == "" {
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
	summary.Inventory = shapesOf(free, roundingStep)
	return summary, notes
}

// shapesOf groups workers by their free capacity, largest first. It doubles the step until the
// groups fit in a report. It only rounds down, so it never reports capacity that does not exist.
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
