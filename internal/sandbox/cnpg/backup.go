package cnpg

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// reconcileBackup ends a new Backup at once. One that has a phase is left alone,
// so that a test can hold it there.
func (o *Operator) reconcileBackup(ctx context.Context, backup *kube.Object) error {
	if kube.String(backup, "status", "phase") != "" {
		o.clusters.Resync()
		return nil
	}
	cluster, err := o.client.Get(ctx, crds.PostgresCluster, backup.GetNamespace(), kube.String(backup, "spec", "cluster", "name"))
	if err != nil {
		return err
	}
	method := cmp.Or(kube.String(backup, "spec", "method"), "barmanObjectStore")
	plugins, _, _ := unstructured.NestedSlice(cluster.Object, "spec", "plugins")
	switch {
	case method == "plugin" && len(plugins) == 0, method != "plugin" && storeField(cluster, "destinationPath") == "":
		return o.client.SetStatus(ctx, backup, kube.Fields{"phase": "failed", "error": "the cluster is not set up for this method of backup"})
	case !o.mayArchive(cluster):
		return o.client.SetStatus(ctx, backup, kube.Fields{"phase": "walArchivingFailing"})
	}
	const segment = "000000010000000000000002"
	return o.client.SetStatus(ctx, backup, kube.Fields{
		"phase":           "completed",
		"method":          method,
		"backupId":        backup.GetCreationTimestamp().UTC().Format("20060102T150405"),
		"startedAt":       backup.GetCreationTimestamp(),
		"stoppedAt":       now(),
		"beginWal":        segment,
		"endWal":          segment,
		"majorVersion":    majorOf(cluster),
		"serverName":      serverName(cluster),
		"destinationPath": storeField(cluster, "destinationPath"),
		"endpointURL":     storeField(cluster, "endpointURL"),
	})
}

func storeField(cluster *kube.Object, name string) string {
	return kube.String(cluster, "spec", "backup", "barmanObjectStore", name)
}

func serverName(cluster *kube.Object) string {
	return cmp.Or(storeField(cluster, "serverName"), cluster.GetName())
}
