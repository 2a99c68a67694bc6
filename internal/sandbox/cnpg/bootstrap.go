package cnpg

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

const (
	phaseSettingUp     = "Setting up primary"
	phaseUnrecoverable = "Cluster is unrecoverable and needs manual intervention"
	// failedAttempts is what a failed restore's job shows. The stand-in tries once, where a real job tries again and again.
	failedAttempts = 3
)

var jobKind = kube.Kind{Group: "batch", Version: "v1", Kind: "Job"}

// bootstrap gives the first instance its data. If that cannot be done, it returns the phase in which the Cluster stays.
func (o *Operator) bootstrap(ctx context.Context, cluster *kube.Object) (stuckIn string, err error) {
	if o.databases == nil {
		return "", nil
	}
	claim, err := o.provideVolume(ctx, cluster, primaryOf(cluster))
	if err != nil {
		return "", err
	}
	db, err := o.provideDatabase(ctx, cluster, claim)
	if err != nil || db.HasData() {
		return "", err
	}
	spec, err := specOf(cluster)
	switch {
	case err != nil:
		return "", err
	// An empty database must not take the place of a lost one.
	case kube.String(cluster, "status", "systemID") != "":
		return phaseUnrecoverable, nil
	case spec.Bootstrap.Recovery == nil:
		return "", db.Initialize(ctx)
	}
	job := restoreJob(cluster)
	if _, err := o.client.Get(ctx, jobKind, job.GetNamespace(), job.GetName()); apierrors.IsNotFound(err) {
		failure := o.restore(ctx, cluster, spec, db)
		if failure == nil || ctx.Err() != nil {
			return "", failure
		}
		klog.FromContext(ctx).Error(failure, "The restore has failed", "cluster", klog.KObj(cluster))
		if err := o.client.Ensure(ctx, job); err != nil {
			return "", err
		}
	} else if err != nil {
		return "", err
	}
	return phaseSettingUp, o.client.SetStatus(ctx, job, kube.Fields{"failed": failedAttempts})
}

func (o *Operator) restore(ctx context.Context, cluster *kube.Object, spec clusterSpec, db *database) error {
	recovery := spec.Bootstrap.Recovery
	source := slices.IndexFunc(spec.ExternalClusters, func(external location) bool { return external.Name == recovery.Source })
	if source < 0 {
		return errors.New("the recovery's source is not an external cluster")
	}
	archive, err := o.archiveOf(ctx, cluster, spec.ExternalClusters[source])
	if archive == nil {
		return errors.Join(errors.New("the recovery's source has no archive"), err)
	}
	target := recovery.Target
	return db.Restore(ctx, postgres.Recovery{Archive: archive, BackupID: target.BackupID, Time: target.Time.Time, Immediate: target.Immediate, Major: majorOf(cluster)},
		postgres.Config{Settings: spec.PostgreSQL.Parameters})
}

func restoreJob(cluster *kube.Object) *kube.Object {
	return childOf(cluster, jobKind, instanceName(cluster, 1)+"-full-recovery", kube.Fields{"spec": kube.Fields{"template": kube.Fields{"spec": kube.Fields{
		"restartPolicy": "Never",
		"containers":    []kube.Fields{{"name": "full-recovery", "image": imageOf(cluster), "resources": resourcesOf(cluster)}},
	}}}})
}
