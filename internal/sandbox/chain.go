package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

const (
	providerLabel = "kube-dc.com/infrastructure-provider"
	provider      = "sandbox"
)

// createChain makes what Kube-DC, Cluster API and Kamaji make of a KdcCluster:
// a Cluster, a KamajiControlPlane, a TenantControlPlane and a Secret, each
// owned by the one before.
func (c *Cluster) createChain(ctx context.Context) error {
	select {
	case <-c.sandbox.clusterAPI:
	default:
		return errors.New("the Cluster API and Kamaji CRDs are not installed")
	}
	owner := c.source
	for _, link := range []func(owner *kube.Object) (*kube.Object, kube.Fields){c.capiCluster, c.kamajiControlPlane, c.tenantControlPlane} {
		object, status := link(owner)
		created, err := c.createOwned(ctx, owner, object)
		if err != nil {
			return err
		}
		if err := c.sandbox.management.SetStatus(ctx, created, status); err != nil {
			return err
		}
		owner = created
	}
	if err := c.PublishKubeconfig(ctx); err != nil {
		return err
	}
	return c.sandbox.management.SetStatus(ctx, c.source, kube.Fields{"phase": "Ready", "controlPlaneReady": true, "endpoint": c.port.URL()})
}

// createOwned creates object, or finds it from an earlier attempt. If an earlier incarnation left an
// object of that name, createOwned deletes it and returns an error, so that the caller retries.
func (c *Cluster) createOwned(ctx context.Context, owner, object *kube.Object) (*kube.Object, error) {
	client := c.sandbox.management
	if err := client.Ensure(ctx, object); err != nil {
		return nil, err
	}
	found, err := client.Of(object).Get(ctx, object.GetName(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(found.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() }) {
		return found, nil
	}
	return nil, errors.Join(
		fmt.Errorf("%s %s belongs to an earlier cluster", found.GetKind(), found.GetName()),
		client.Of(found).Delete(ctx, found.GetName(), metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(found.GetUID()))}))
}

func (c *Cluster) capiCluster(source *kube.Object) (*kube.Object, kube.Fields) {
	kind, controlPlane := c.sandbox.definitions.Stored(crds.CAPICluster), c.sandbox.definitions.Stored(crds.KamajiControlPlane)
	ref := kube.Fields{"kind": controlPlane.Kind, "name": c.ControlPlane()}
	status := kube.Fields{"phase": "Provisioned"}
	if kind.Version == "v1beta1" {
		ref["apiVersion"], ref["namespace"] = controlPlane.Group+"/"+controlPlane.Version, c.Project
		status["controlPlaneReady"] = true
	} else {
		ref["apiGroup"] = controlPlane.Group
		status["initialization"] = kube.Fields{"controlPlaneInitialized": true, "infrastructureProvisioned": true}
	}
	cluster := kind.New(c.Project, c.Name, kube.Fields{"spec": kube.Fields{"controlPlaneRef": ref}})
	cluster.SetLabels(map[string]string{providerLabel: provider})
	return kube.ControlledBy(source, cluster), status
}

func (c *Cluster) kamajiControlPlane(cluster *kube.Object) (*kube.Object, kube.Fields) {
	controlPlane := c.sandbox.definitions.Stored(crds.KamajiControlPlane).New(c.Project, c.ControlPlane(), kube.Fields{
		"spec": kube.Fields{"version": tenantVersion},
	})
	controlPlane.SetLabels(map[string]string{"cluster.x-k8s.io/cluster-name": c.Name})
	// Since Cluster API 1.13 this owner is not the controller.
	controlPlane.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: cluster.GetAPIVersion(), Kind: cluster.GetKind(), Name: cluster.GetName(), UID: cluster.GetUID(),
	}})
	return controlPlane, kube.Fields{"ready": true, "version": tenantVersion, "externalManagedControlPlane": true}
}

func (c *Cluster) tenantControlPlane(owner *kube.Object) (*kube.Object, kube.Fields) {
	name := c.ControlPlane()
	controlPlane := crds.TenantControlPlane.New(c.Project, name, kube.Fields{"spec": kube.Fields{
		"controlPlane":   kube.Fields{"service": kube.Fields{"serviceType": "ClusterIP"}},
		"kubernetes":     kube.Fields{"version": tenantVersion, "kubelet": kube.Fields{}},
		"networkProfile": kube.Fields{"port": tenantPort},
	}})
	controlPlane.SetLabels(owner.GetLabels())
	return kube.ControlledBy(owner, controlPlane), kube.Fields{
		"controlPlaneEndpoint": c.inClusterTarget(),
		"kubeconfig":           kube.Fields{"admin": kube.Fields{"secretName": c.SecretName()}},
		"kubernetesResources": kube.Fields{
			"version":    kube.Fields{"status": "Ready", "version": tenantVersion},
			"service":    kube.Fields{"name": name, "namespace": c.Project, "port": tenantPort},
			"deployment": kube.Fields{"name": name, "namespace": c.Project, "selector": "kamaji.clastix.io/name=" + name},
		},
	}
}

// PublishKubeconfig rewrites the admin Secret, as Kamaji would after an edit or a deletion. Its owner is
// the current TenantControlPlane.
func (c *Cluster) PublishKubeconfig(ctx context.Context) error {
	owner, err := c.sandbox.management.Get(ctx, crds.TenantControlPlane, c.Project, c.ControlPlane())
	if err != nil {
		return err
	}
	data, err := c.adminKubeconfigs()
	if err != nil {
		return err
	}
	secret := kube.ControlledBy(owner, kube.Core("Secret").New(c.Project, c.SecretName(), kube.Fields{"data": data}))
	secret.SetLabels(map[string]string{
		"kamaji.clastix.io/project":   "kamaji",
		"kamaji.clastix.io/name":      c.ControlPlane(),
		"kamaji.clastix.io/component": "admin-kubeconfig",
	})
	return c.sandbox.management.Replace(ctx, secret)
}

func (c *Cluster) adminKubeconfigs() (map[string][]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	data := map[string][]byte{}
	for key, identity := range map[string]struct{ user, group string }{
		"admin":       {hubUser, hubGroup},
		"super-admin": {"kubernetes-super-admin", "system:masters"},
	} {
		pair, err := c.clients.Client(identity.user, identity.group)
		if err != nil {
			return nil, err
		}
		credentials := rest.TLSClientConfig{CAData: c.servers.Cert, CertData: pair.Cert, KeyData: pair.Key}
		for suffix, host := range map[string]string{".conf": c.port.URL(), ".svc": "https://" + c.Target()} {
			if data[key+suffix], err = encodeKubeconfig(c.ControlPlane(), &rest.Config{Host: host, TLSClientConfig: credentials}); err != nil {
				return nil, err
			}
		}
	}
	return data, nil
}
