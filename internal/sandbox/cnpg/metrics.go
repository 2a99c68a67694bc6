package cnpg

import (
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
)

// ReplicationAnnotation on a Cluster stops its standbys from streaming, with the value "cut". The Cluster's status shows nothing of that.
const ReplicationAnnotation = "sandbox.kube-dc.com/replication"

// metricsEndpoint returns an instance's endpoint, and whether it was there before.
func (o *Operator) metricsEndpoint(instance cache.ObjectName, cluster string) (*network.Server, bool, error) {
	o.endpointsMu.Lock()
	defer o.endpointsMu.Unlock()
	if endpoint := o.endpoints[instance]; endpoint != nil {
		return endpoint, true, nil
	}
	endpoint, err := network.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for name, value := range o.gauges(instance, cluster) {
			fmt.Fprintf(w, "# TYPE cnpg_%s gauge\ncnpg_%[1]s %d\n", name, value)
		}
	}), nil)
	if err == nil {
		o.endpoints[instance] = endpoint
	}
	return endpoint, false, err
}

// closeEndpoints closes those of the instances that match.
func (o *Operator) closeEndpoints(matches func(cache.ObjectName) bool) {
	o.endpointsMu.Lock()
	defer o.endpointsMu.Unlock()
	for instance, endpoint := range o.endpoints {
		if matches(instance) {
			endpoint.Close()
			delete(o.endpoints, instance)
		}
	}
}

// gauges has the results of the runner's query only for a Cluster that refers to one.
func (o *Operator) gauges(instance cache.ObjectName, clusterName string) map[string]int64 {
	gauges := map[string]int64{"collector_up": 1}
	cluster, claim := o.clusters.Object(cache.NewObjectName(instance.Namespace, clusterName)), o.claims.Object(instance)
	if cluster == nil || claim == nil {
		return gauges
	}
	if queries, _, _ := unstructured.NestedSlice(cluster.Object, "spec", "monitoring", "customQueriesSecret"); len(queries) == 0 {
		return gauges
	}
	gauges["servicehub_used_bytes"], gauges["servicehub_standby"] = usedBytes(claim), 1
	if instance.Name != kube.String(cluster, "status", "currentPrimary") {
		return gauges
	}
	gauges["servicehub_standby"] = 0
	if kube.String(cluster, "spec", "postgresql", "synchronous", "method") != "" {
		gauges["servicehub_awaits_standbys"] = 1
		if ready, _, _ := unstructured.NestedInt64(cluster.Object, "status", "readyInstances"); cluster.GetAnnotations()[ReplicationAnnotation] != "cut" {
			gauges["servicehub_synchronous_standbys"] = max(ready-1, 0)
		}
	}
	return gauges
}
