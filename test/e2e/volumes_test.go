//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// provisioner is the storage driver. A volume is a tmpfs, which fills like a disk and grows while it is mounted.
// Its pages count as memory of the pod that wrote them.
type provisioner struct{ client *kube.Client }

func provisionVolumes(t *testing.T) {
	p := provisioner{newClient(t)}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { p.client.NewLoop(kube.Core("PersistentVolumeClaim"), p.provide).Run(t.Context(), 1) })
	running.Go(func() { p.client.NewLoop(kube.Core("PersistentVolume"), p.remove).Run(t.Context(), 1) })
}

func volumePath(name string) string { return filepath.Join(state, "volumes", name) }

func (p provisioner) provide(ctx context.Context, _ cache.ObjectName, claim *kube.Object) error {
	if claim == nil || claim.GetDeletionTimestamp() != nil {
		return nil
	}
	name, asked := "pvc-"+string(claim.GetUID()), kube.String(claim, "spec", "resources", "requests", "storage")
	size, capacity := resource.MustParse(asked), kube.Fields{"storage": asked}
	options := fmt.Sprintf("size=%d,mode=755", size.Value())
	switch node, has := claim.GetAnnotations()["volume.kubernetes.io/selected-node"], kube.String(claim, "status", "capacity", "storage"); {
	case node == "" || has == asked:
		return nil
	case has != "":
		if err := syscall.Mount("none", volumePath(name), "tmpfs", syscall.MS_REMOUNT, options); err != nil {
			return err
		}
		if err := p.client.Merge(ctx, kube.Core("PersistentVolume").New("", name, nil), kube.Fields{"spec": kube.Fields{"capacity": capacity}}); err != nil {
			return err
		}
		return p.client.SetStatus(ctx, claim, kube.Fields{"capacity": capacity})
	default:
		if os.Mkdir(volumePath(name), 0o755) == nil {
			if err := syscall.Mount("none", volumePath(name), "tmpfs", 0, options); err != nil {
				return err
			}
		}
		class, nodes := kube.String(claim, "spec", "storageClassName"), []string{node}
		if class == "network" {
			nodes = workers
		}
		return p.client.Ensure(ctx, kube.Core("PersistentVolume").New("", name, kube.Fields{"spec": kube.Fields{
			"storageClassName": class, "capacity": capacity, "accessModes": []string{"ReadWriteOnce"}, "local": kube.Fields{"path": volumePath(name)},
			"claimRef": kube.Fields{"namespace": claim.GetNamespace(), "name": claim.GetName(), "uid": claim.GetUID()},
			"nodeAffinity": kube.Fields{"required": kube.Fields{"nodeSelectorTerms": []kube.Fields{{
				"matchExpressions": []kube.Fields{{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}},
			}}}},
		}}))
	}
}

func (p provisioner) remove(ctx context.Context, _ cache.ObjectName, volume *kube.Object) error {
	if volume == nil || volume.GetDeletionTimestamp() != nil || kube.String(volume, "status", "phase") != "Released" {
		return nil
	}
	if err := syscall.Unmount(volumePath(volume.GetName()), syscall.MNT_DETACH); err != nil {
		return err
	}
	return p.client.Of(volume).Delete(ctx, volume.GetName(), metav1.DeleteOptions{})
}
