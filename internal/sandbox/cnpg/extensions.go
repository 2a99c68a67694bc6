package cnpg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// imageExtensions are what a simulated database can install. The operator's system images have all of them.
var imageExtensions = strings.Fields(`amcheck bloom btree_gin btree_gist citext cube dblink dict_int fuzzystrmatch hstore intarray isn lo ltree
	pg_buffercache pg_prewarm pg_stat_statements pg_trgm pgcrypto pgstattuple postgres_fdw seg tablefunc unaccent uuid-ossp vector`)

var errNoPrimary = errors.New("the Database's Cluster has no ready primary")

// reconcileDatabase installs a Database's extensions. Like the operator, it does not look again at a generation that it has applied.
func (o *Operator) reconcileDatabase(ctx context.Context, object *kube.Object) error {
	if observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration"); observed == object.GetGeneration() {
		return nil
	}
	cluster, err := o.client.Get(ctx, crds.PostgresCluster, object.GetNamespace(), kube.String(object, "spec", "cluster", "name"))
	if err != nil {
		return apiresult.IgnoreNotFound(err)
	}
	primary, err := o.readyPrimary(ctx, cluster)
	if err != nil {
		return err
	}
	status := kube.Fields{"applied": true, "message": nil, "observedGeneration": object.GetGeneration()}
	var results []kube.Fields
	listed, _, _ := unstructured.NestedSlice(object.Object, "spec", "extensions")
	for i := range listed {
		name := kube.String(firstOf(listed[i:]), "name")
		result := kube.Fields{"name": name, "applied": true}
		if err := install(ctx, primary, kube.String(object, "spec", "name"), name); err != nil {
			result["applied"], result["message"] = false, err.Error()
			status = kube.Fields{"applied": false, "message": "database object reconciliation failed"}
		}
		results = append(results, result)
	}
	status["extensions"] = results
	return o.client.SetStatus(ctx, object, status)
}

// readyPrimary returns a nil database if the operator runs none.
func (o *Operator) readyPrimary(ctx context.Context, cluster *kube.Object) (*database, error) {
	pod, podErr := o.client.Get(ctx, podKind, cluster.GetNamespace(), primaryOf(cluster))
	claim, claimErr := o.client.Get(ctx, claimKind, cluster.GetNamespace(), primaryOf(cluster))
	if err := errors.Join(podErr, claimErr); err != nil || !(instance{pod: pod}).ready() {
		return nil, errors.Join(errNoPrimary, err)
	}
	db := o.databaseOn(claim)
	if o.databases != nil && (db == nil || db.Ping(ctx) != nil) {
		return nil, errNoPrimary
	}
	return db, nil
}

func install(ctx context.Context, primary *database, databaseName, extension string) error {
	switch {
	case primary != nil:
		return primary.Install(ctx, databaseName, extension)
	case !slices.Contains(imageExtensions, extension):
		return fmt.Errorf("extension %q is not available", extension)
	default:
		return nil
	}
}
