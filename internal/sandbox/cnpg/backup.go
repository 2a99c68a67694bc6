package cnpg

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

// reconcileBackup ends a new Backup in one go. One that has a phase is left alone,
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
	case asksHibernation(cluster):
		return o.client.SetStatus(ctx, backup, kube.Fields{"phase": "failed", "error": "cannot backup a hibernated cluster"})
	case !o.mayArchive(cluster):
		return o.client.SetStatus(ctx, backup, kube.Fields{"phase": "walArchivingFailing"})
	}
	taken, err := o.takeBackup(ctx, cluster, backup)
	if errors.Is(err, postgres.ErrNotArchiving) || ctx.Err() != nil {
		return err
	} else if err != nil {
		return o.client.SetStatus(ctx, backup, kube.Fields{"phase": "failed", "error": err.Error()})
	}
	return o.client.SetStatus(ctx, backup, kube.Fields{
		"phase":           "completed",
		"method":          method,
		"backupId":        taken.ID,
		"startedAt":       metav1.NewTime(taken.Started),
		"stoppedAt":       metav1.NewTime(taken.Stopped),
		"beginWal":        taken.BeginWAL,
		"endWal":          taken.EndWAL,
		"majorVersion":    majorOf(cluster),
		"serverName":      serverName(cluster),
		"destinationPath": storeField(cluster, "destinationPath"),
		"endpointURL":     storeField(cluster, "endpointURL"),
	})
}

// takeBackup makes one up if the operator runs no databases.
func (o *Operator) takeBackup(ctx context.Context, cluster, backup *kube.Object) (postgres.Backup, error) {
	if o.databases == nil {
		const segment = "000000010000000000000002"
		began := backup.GetCreationTimestamp().UTC()
		return postgres.Backup{ID: began.Format(postgres.BackupIDLayout), Started: began, Stopped: time.Now(), BeginWAL: segment, EndWAL: segment}, nil
	}
	spec, err := specOf(cluster)
	if err != nil {
		return postgres.Backup{}, err
	}
	archive, err := o.archiveOf(ctx, cluster, spec.archive())
	if err != nil {
		return postgres.Backup{}, err
	}
	claim, err := o.client.Get(ctx, claimKind, cluster.GetNamespace(), primaryOf(cluster))
	if err == nil {
		if primary := o.databaseOn(claim); primary != nil {
			return primary.BackUp(ctx, archive, majorOf(cluster))
		}
	}
	return postgres.Backup{}, postgres.ErrNotArchiving
}

func storeField(cluster *kube.Object, name string) string {
	return kube.String(cluster, "spec", "backup", "barmanObjectStore", name)
}

func serverName(cluster *kube.Object) string {
	return cmp.Or(storeField(cluster, "serverName"), cluster.GetName())
}
