package kubedc

import (
	"cmp"
	"encoding/base64"
	"net"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const (
	defaultAPIServerPort = 6443
	// adminKey is the kubeconfig that is meant for use inside the management cluster.
	adminKey = "admin.svc"
	// maxKubeconfigBytes is ten times what Kamaji writes. A Project admin can write the Secret too.
	maxKubeconfigBytes = 64 << 10
)

var (
	kamajiControlPlaneKind = schema.GroupKind{Group: "controlplane.cluster.x-k8s.io", Kind: "KamajiControlPlane"}
	tenantControlPlaneKind = schema.GroupKind{Group: "kamaji.clastix.io", Kind: "TenantControlPlane"}
)

// The resources of a hosted control plane.
var (
	KamajiControlPlanes = Resource[KamajiControlPlane]{
		GroupResource: schema.GroupResource{Group: kamajiControlPlaneKind.Group, Resource: "kamajicontrolplanes"},
		Versions:      []string{"v1alpha2", "v1alpha1"},
		Parse:         parseKamajiControlPlane,
	}
	TenantControlPlanes = Resource[TenantControlPlane]{
		GroupResource: schema.GroupResource{Group: tenantControlPlaneKind.Group, Resource: "tenantcontrolplanes"},
		Versions:      []string{"v1alpha1"},
		Parse:         parseTenantControlPlane,
	}
	AdminSecrets = Resource[AdminSecret]{
		GroupResource: schema.GroupResource{Resource: "secrets"},
		Versions:      []string{"v1"},
		Labels:        labels.Set{"kamaji.clastix.io/component": "admin-kubeconfig"},
		Parse:         parseAdminSecret,
	}
)

// KamajiControlPlane is the second link of a Chain.
type KamajiControlPlane struct {
	uid      types.UID
	clusters []types.UID
	// external control planes run in a cluster that the hub cannot see.
	external bool
}

func parseKamajiControlPlane(object *unstructured.Unstructured) KamajiControlPlane {
	external, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "deployment", "externalClusterReference")
	return KamajiControlPlane{uid: object.GetUID(), clusters: owners(object, capiClusterKind), external: external != nil}
}

// TenantControlPlane is the last link of a Chain.
type TenantControlPlane struct {
	uid        types.UID
	controller types.UID
	secretName string
	server     string
	endpoint   string
}

func parseTenantControlPlane(object *unstructured.Unstructured) TenantControlPlane {
	port, _, _ := unstructured.NestedInt64(object.Object, "spec", "networkProfile", "port")
	host := object.GetName() + "." + object.GetNamespace() + ".svc"
	return TenantControlPlane{
		uid:        object.GetUID(),
		controller: controller(object, kamajiControlPlaneKind),
		secretName: cmp.Or(stringAt(object, "status", "kubeconfig", "admin", "secretName"), object.GetName()+"-admin-kubeconfig"),
		endpoint:   stringAt(object, "status", "controlPlaneEndpoint"),
		server:     "https://" + net.JoinHostPort(host, strconv.FormatInt(cmp.Or(port, defaultAPIServerPort), 10)),
	}
}

// AdminSecret holds the admin kubeconfig of a TenantControlPlane.
type AdminSecret struct {
	controller types.UID
	kubeconfig []byte
	oversized  bool
}

func parseAdminSecret(object *unstructured.Unstructured) AdminSecret {
	secret := AdminSecret{controller: controller(object, tenantControlPlaneKind)}
	kubeconfig, err := base64.StdEncoding.DecodeString(stringAt(object, "data", adminKey))
	secret.oversized = len(kubeconfig) > maxKubeconfigBytes
	if err == nil && !secret.oversized {
		secret.kubeconfig = kubeconfig
	}
	return secret
}
