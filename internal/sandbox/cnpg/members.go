package cnpg

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

const roleLabel = "cnpg.io/instanceRole"

func instanceName(cluster *kube.Object, n int) string {
	return fmt.Sprintf("%s-%d", cluster.GetName(), n)
}

// ordinalOf is 0 for a name that is not one of the Cluster's instances'.
func ordinalOf(cluster *kube.Object, name string) int {
	n, err := strconv.Atoi(strings.TrimPrefix(name, cluster.GetName()+"-"))
	if err != nil || n < 1 || instanceName(cluster, n) != name {
		return 0
	}
	return n
}

func instanceCount(cluster *kube.Object) int {
	count, _, _ := unstructured.NestedInt64(cluster.Object, "spec", "instances")
	return max(int(count), 1)
}

// primaryOf is the instance that the status asks for. Whoever wants a switchover writes that.
func primaryOf(cluster *kube.Object) string {
	return instanceName(cluster, max(ordinalOf(cluster, kube.String(cluster, "status", "targetPrimary")), 1))
}

// membersOf lists the primary, then the standbys that have a volume, then the new ones. Those past instanceCount are left from before a scale-in.
func (o *Operator) membersOf(ctx context.Context, cluster *kube.Object) ([]string, error) {
	// The cache may still have a claim that has just been deleted.
	claims, err := o.client.In(claimKind, cluster.GetNamespace()).List(ctx, metav1.ListOptions{LabelSelector: clusterLabel + "=" + cluster.GetName()})
	if err != nil {
		return nil, err
	}
	members := []string{primaryOf(cluster)}
	add := func(name string) {
		if ordinalOf(cluster, name) > 0 && !slices.Contains(members, name) {
			members = append(members, name)
		}
	}
	for _, claim := range claims.Items {
		add(claim.GetName())
	}
	for n := 1; len(members) < instanceCount(cluster); n++ {
		add(instanceName(cluster, n))
	}
	return members, nil
}

func roleOf(cluster *kube.Object, name string) string {
	if name == primaryOf(cluster) {
		return "primary"
	}
	return "replica"
}

// demote stops a former primary before its successor is promoted.
func (o *Operator) demote(ctx context.Context, cluster *kube.Object) error {
	former := kube.String(cluster, "status", "currentPrimary")
	if ordinalOf(cluster, former) == 0 || former == primaryOf(cluster) {
		return nil
	}
	// The cache may still show a switchover that has ended.
	current, err := o.client.Get(ctx, crds.PostgresCluster, cluster.GetNamespace(), cluster.GetName())
	if err == nil && kube.String(current, "status", "currentPrimary") == former {
		o.stopDatabase(ctx, cluster, former)
	}
	return err
}

// stopDatabase leaves an instance without a database as it is.
func (o *Operator) stopDatabase(ctx context.Context, cluster *kube.Object, name string) {
	if claim, err := o.client.Get(ctx, claimKind, cluster.GetNamespace(), name); err == nil && o.databaseOn(claim) != nil {
		o.databaseOn(claim).Stop()
	}
}

// stopInstances starts with the primary, which sends its last WAL to the archive and the standbys.
func (o *Operator) stopInstances(ctx context.Context, cluster *kube.Object, members []string) error {
	for _, name := range members {
		o.stopDatabase(ctx, cluster, name)
		if err := o.remove(ctx, podKind.New(cluster.GetNamespace(), name, nil)); err != nil {
			return err
		}
	}
	return nil
}
