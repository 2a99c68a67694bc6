package cnpg

import (
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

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
	endpoint, err := network.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range o.gauges(r.Context(), instance, cluster) {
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
func (o *Operator) gauges(ctx context.Context, instance cache.ObjectName, clusterName string) map[string]int64 {
	gauges := map[string]int64{"collector_up": 1}
	cluster, claim := o.clusters.Object(cache.NewObjectName(instance.Namespace, clusterName)), o.claims.Object(instance)
	if cluster == nil || claim == nil {
		return gauges
	}
	spec, err := specOf(cluster)
	if err != nil || len(spec.Monitoring.Queries) == 0 {
		return gauges
	}
	if o.databases != nil {
		return o.measure(ctx, claim, spec.Monitoring.Queries[0])
	}
	gauges["servicehub_used_bytes"], gauges["servicehub_standby"] = usedBytes(claim), 1
	if instance.Name != kube.String(cluster, "status", "currentPrimary") {
		if cluster.GetAnnotations()[ReplicationAnnotation] != "cut" {
			gauges["servicehub_streaming"] = 1
		}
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

// measure runs the Cluster's queries on the claim's real server. Like the operator, it leaves out one that fails.
func (o *Operator) measure(ctx context.Context, claim *kube.Object, source corev1.SecretKeySelector) map[string]int64 {
	db := o.databaseOn(claim)
	if db == nil || db.Ping(ctx) != nil {
		return map[string]int64{"collector_up": 0}
	}
	gauges := map[string]int64{"collector_up": 1}
	var queries map[string]struct {
		Query string `json:"query"`
	}
	secret, err := o.client.Secret(ctx, claim.GetNamespace(), source.Name)
	if err != nil || yaml.Unmarshal(secret.Data[source.Key], &queries) != nil {
		return gauges
	}
	for name, query := range queries {
		columns, _ := db.Measure(ctx, query.Query) // The server's log has the failure.
		for column, value := range columns {
			gauges[name+"_"+column] = value
		}
	}
	if used, measured := gauges["servicehub_used_bytes"]; measured {
		gauges["servicehub_used_bytes"] = max(used, usedBytes(claim))
	}
	return gauges
}
