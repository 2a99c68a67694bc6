package runner

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/informing"
	"github.com/servicehub/servicehub/internal/protocol"
)

// clusterView caches a few facts about every node and unfinished pod.
type clusterView struct {
	nodes, pods cache.SharedIndexInformer
}

type node struct {
	metav1.ObjectMeta
	allocatable amount
	worker      bool
	ready       bool
	schedulable bool
	// message is the Ready condition's, if the node is not ready.
	message string
}

type pod struct {
	metav1.ObjectMeta
	node     string
	requests amount
	// instance is empty unless the pod belongs to one, which the hub's ledger already charges.
	instance types.UID
	trouble  *family.Problem
}

// newClusterView calls changed for each change, and instanceChanged too if that is to an instance's pod.
func newClusterView(client kubernetes.Interface, changed func(), instanceChanged func(types.UID)) (*clusterView, error) {
	v := &clusterView{
		nodes: coreinformers.NewNodeInformer(client, 0, nil),
		pods: coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0,
			cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
			func(o *metav1.ListOptions) { o.FieldSelector = "status.phase!=Succeeded,status.phase!=Failed" }),
	}
	for _, informer := range []cache.SharedIndexInformer{v.nodes, v.pods} {
		if err := informer.SetTransform(condense); err != nil {
			return nil, err
		}
		if _, err := informer.AddEventHandler(informing.OnChange(func(metav1.Object) { changed() })); err != nil {
			return nil, err
		}
	}
	_, err := v.pods.AddEventHandler(informing.OnChange(func(p *pod) {
		if p.instance != "" {
			instanceChanged(p.instance)
		}
	}))
	return v, err
}

func (v *clusterView) synced() bool { return v.nodes.HasSynced() && v.pods.HasSynced() }

func (v *clusterView) summarise() (protocol.Nodes, []protocol.Note) {
	return summarise(informing.Typed[*node](v.nodes.GetStore().List()), informing.Typed[*pod](v.pods.GetStore().List()))
}

// trouble returns why the first troubled pod in a namespace does not run, or nil.
func (v *clusterView) trouble(namespace string) *family.Problem {
	items, _ := v.pods.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // the index exists
	pods := slices.DeleteFunc(informing.Typed[*pod](items), func(p *pod) bool { return p.trouble == nil })
	if len(pods) == 0 {
		return nil
	}
	return slices.MinFunc(pods, func(a, b *pod) int { return cmp.Compare(a.Name, b.Name) }).trouble
}

func condense(o any) (any, error) {
	switch o := o.(type) {
	case *corev1.Node:
		return condenseNode(o), nil
	case *corev1.Pod:
		return condensePod(o), nil
	default:
		return o, nil // an informer may offer an object twice
	}
}

func identity(m metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: m.Name, Namespace: m.Namespace, ResourceVersion: m.ResourceVersion}
}

func condenseNode(n *corev1.Node) *node {
	_, controlPlane := n.Labels["node-role.kubernetes.io/control-plane"]
	repels := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
	c := &node{
		ObjectMeta:  identity(n.ObjectMeta),
		allocatable: amountOf(n.Status.Allocatable),
		worker:      !controlPlane,
		schedulable: !n.Spec.Unschedulable && !repels && n.DeletionTimestamp == nil,
		message:     "the node has no Ready condition",
	}
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			c.ready, c.message = condition.Status == corev1.ConditionTrue, condition.Reason+": "+condition.Message
		}
	}
	return c
}

func condensePod(p *corev1.Pod) *pod {
	c := &pod{ObjectMeta: identity(p.ObjectMeta), node: p.Spec.NodeName, requests: requestsOf(p)}
	if c.instance = types.UID(p.Labels[protocol.InstanceLabel]); c.instance != "" {
		c.trouble = family.PodTrouble(&p.Status)
	}
	return c
}
