package runner

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/protocol"
)

func resources(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

func container(cpu, memory string) corev1.Container {
	return corev1.Container{Resources: corev1.ResourceRequirements{Requests: resources(cpu, memory)}}
}

func worker(name string, edit func(*corev1.Node)) *node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Allocatable: resources("4", "8Gi"),
		Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	if edit != nil {
		edit(n)
	}
	return condenseNode(n)
}

func TestTheInventoryCountsOnlyRoomThatAnInstanceCouldUse(t *testing.T) {
	taint := func(effect corev1.TaintEffect) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "k", Effect: effect}} }
	}
	podOn := func(node string, labels map[string]string, cpu, memory string) *pod {
		return condensePod(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container(cpu, memory)}},
		})
	}
	got, notes := summarise([]*node{
		worker("hosts-an-instance", nil),
		worker("busy", nil),
		worker("overfull", nil),
		worker("softly-tainted", taint(corev1.TaintEffectPreferNoSchedule)),
		worker("tainted", taint(corev1.TaintEffectNoSchedule)),
		worker("cordoned", func(n *corev1.Node) { n.Spec.Unschedulable = true }),
		worker("down", func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown }),
		worker("control-plane", func(n *corev1.Node) { n.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""} }),
	}, []*pod{
		podOn("hosts-an-instance", map[string]string{protocol.InstanceLabel: testUID}, "2", "4Gi"),
		podOn("busy", nil, "1050m", "1025Mi"),
		podOn("overfull", nil, "5", "9Gi"),
		podOn("", nil, "64", "1Ti"),
	})
	want := protocol.Nodes{
		NotReady: 1, NotReadyNames: []string{"down"}, Workers: 7, AverageCPUMillis: 4000, AverageMemoryBytes: 8 << 30,
		Inventory: []protocol.WorkerShape{
			{CPUMillis: 4000, MemoryBytes: 8 << 30, Count: 2},
			{CPUMillis: 2900, MemoryBytes: 7<<30 - 128<<20, Count: 1},
			{Count: 1},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" || len(notes) != 1 {
		t.Errorf("notes %v, difference (-want +got):\n%s", notes, diff)
	}
}

func TestAPodRequestsWhatTheSchedulerChargesIt(t *testing.T) {
	sidecar := container("1", "1")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	apps := []corev1.Container{container("1", "10"), container("1", "10")}
	for name, c := range map[string]struct {
		spec corev1.PodSpec
		want amount
	}{
		"containers add up":      {corev1.PodSpec{Containers: apps}, amount{2000, 20}},
		"a large init container": {corev1.PodSpec{Containers: apps, InitContainers: []corev1.Container{container("3", "5")}}, amount{3000, 20}},
		"a sidecar before it":    {corev1.PodSpec{Containers: apps, InitContainers: []corev1.Container{sidecar, container("3", "5")}}, amount{4000, 21}},
		"overhead":               {corev1.PodSpec{Containers: apps, Overhead: resources("1", "1")}, amount{3000, 21}},
		"pod-level requests":     {corev1.PodSpec{Containers: apps, Resources: new(container("6", "60").Resources)}, amount{6000, 60}},
	} {
		if got := requestsOf(&corev1.Pod{Spec: c.spec}); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestFiveThousandDifferentNodesFitOneReport(t *testing.T) {
	var nodes []*node
	var room int64
	for i := range int64(5000) {
		n := worker(fmt.Sprint("worker-", i), nil)
		n.allocatable, n.ready = amount{1000 + 13*i, (1 + i*7%500) << 28}, i%10 != 0
		if nodes = append(nodes, n); n.ready {
			room += n.allocatable.cpuMillis
		}
	}
	summary, notes := summarise(nodes, nil)
	report, err := protocol.ParseReport(protocol.Encode(protocol.Report{ConfigID: testTrust.ConfigID(), Nodes: &summary, Notes: notes}))
	if err != nil {
		t.Fatal(err)
	}
	var workers, promised int64
	for _, shape := range report.Nodes.Inventory {
		workers, promised = workers+int64(shape.Count), promised+int64(shape.Count)*shape.CPUMillis
	}
	if workers != 4500 || promised > room || promised < room/2 {
		t.Errorf("%d workers promise %dm of %dm CPU", workers, promised, room)
	}
}
