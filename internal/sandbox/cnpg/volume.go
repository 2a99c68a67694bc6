package cnpg

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// This file plays the storage driver. A volume, and the folder with its data, are named after the UID of the claim that it was made for.

const volumePrefix = "pvc-"

var volumeKind = kube.Core("PersistentVolume")

// provideVolume makes an instance's claim, and binds and grows it.
func (o *Operator) provideVolume(ctx context.Context, cluster *kube.Object, name string) (*kube.Object, error) {
	claim, err := o.client.Get(ctx, claimKind, cluster.GetNamespace(), name)
	if apierrors.IsNotFound(err) {
		claim = childOf(cluster, claimKind, name, kube.Fields{"spec": kube.Fields{
			"accessModes":      []string{"ReadWriteOnce"},
			"storageClassName": storageField(cluster, "storageClass", "standard"),
			"resources":        kube.Fields{"requests": kube.Fields{"storage": storageField(cluster, "size", "1Gi")}},
		}})
		claim, err = o.client.Of(claim).Create(ctx, claim, metav1.CreateOptions{})
	}
	if err == nil && kube.String(claim, "spec", "volumeName") == "" {
		err = o.bind(ctx, claim)
	}
	if err != nil || kube.String(claim, "status", "capacity", "storage") == requestOf(claim) {
		return claim, err
	}
	return claim, o.client.SetStatus(ctx, claim, kube.Fields{"phase": "Bound", "capacity": kube.Fields{"storage": requestOf(claim)}})
}

func (o *Operator) bind(ctx context.Context, claim *kube.Object) error {
	volume := volumeKind.New("", volumePrefix+string(claim.GetUID()), kube.Fields{"spec": kube.Fields{
		"accessModes": []string{"ReadWriteOnce"}, "capacity": kube.Fields{"storage": requestOf(claim)}, "persistentVolumeReclaimPolicy": "Delete",
		"storageClassName": kube.String(claim, "spec", "storageClassName"),
		"csi":              kube.Fields{"driver": "storage.sandbox.kube-dc.com", "volumeHandle": string(claim.GetUID())},
		"claimRef":         kube.Fields{"namespace": claim.GetNamespace(), "name": claim.GetName(), "uid": string(claim.GetUID())},
	}})
	if err := o.client.Ensure(ctx, volume); err != nil {
		return err
	}
	return o.client.Merge(ctx, claim, kube.Fields{"spec": kube.Fields{"volumeName": volume.GetName()}})
}

// removeUnclaimed stops the server of every claim that is gone. It destroys the volume too, unless that has been bound to another claim.
func (o *Operator) removeUnclaimed(ctx context.Context) (err error) {
	// The claims are read last. Otherwise a new claim's volume could be taken for that of a deleted one.
	var folders []string
	if o.databases != nil {
		if folders, err = o.databases.Host.List(o.databases.Dir); err != nil {
			return err
		}
	}
	volumes, err := o.client.In(volumeKind, "").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	claims, err := o.client.In(claimKind, metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	existing := sets.New[string]()
	for _, claim := range claims.Items {
		existing.Insert(string(claim.GetUID()))
	}
	kept := existing.Clone()
	for _, volume := range volumes.Items {
		switch folder, own := strings.CutPrefix(volume.GetName(), volumePrefix); {
		case !own:
		case existing.Has(kube.String(&volume, "spec", "claimRef", "uid")):
			kept.Insert(folder)
		default:
			// The precondition fails if the volume has been bound anew since it was listed.
			if err := o.client.Of(&volume).Delete(ctx, volume.GetName(), *metav1.NewRVDeletionPrecondition(volume.GetResourceVersion())); err != nil {
				return err
			}
		}
	}
	for _, folder := range folders {
		if !existing.Has(folder) {
			o.closeDatabases(func(claim types.UID) bool { return string(claim) == folder })
		}
		if !kept.Has(folder) {
			klog.FromContext(ctx).Info("Removing the data of a deleted volume claim", "uid", folder)
			err = errors.Join(err, o.databases.Host.Remove(filepath.Join(o.databases.Dir, folder)))
		}
	}
	return err
}
